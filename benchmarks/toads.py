"""Synthetic likelihood for the movements of Fowler's toads, beside a published analysis.

Usage: python benchmarks/toads.py [--data FOLDER] [--particles N] [--jobs N]

The folder holds toad_real.csv: 66 toads on 63 days, NaN where unseen (Marchand, Boenke and Green,
2017; shipped with the R package BSL). The model is their random return model.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import skabc

PRIOR = {"alpha": stats.uniform(1, 1), "gamma": stats.uniform(0, 100), "p0": stats.uniform(0, 0.9)}
# From the draws in Drovandi and Frazier's repository, cdrovandi/ABC-dist-compare.
REFERENCE = pd.DataFrame({"mean": [1.667, 33.91, 0.608], "sd": [0.099, 2.47, 0.028]}, list(PRIOR))
LAGS = (1, 2, 4, 8)
# A shorter displacement, in metres, is a return.
RETURN = 10


def stable(alpha, shape, rng):
    """Symmetric stable draws by Chambers, Mallows and Stuck's formula, in single precision."""
    angle = np.pi * (rng.random(shape, np.float32) - 0.5)
    ratio = np.cos((1 - alpha) * angle) / rng.standard_exponential(shape, np.float32)
    log_size = ((1 - alpha) * np.log(ratio) - np.log(np.abs(np.cos(angle)))) / alpha
    return np.sin(alpha * angle) * np.exp(log_size)


class Toads:
    """The model and its summaries, for the days on which each toad was seen."""

    def __init__(self, seen):
        self.seen = seen
        self.starts = {lag: np.flatnonzero(seen[:-lag] & seen[lag:]) for lag in LAGS}

    @skabc.vectorized
    def simulate(self, alpha, gamma, p0, size, rng):
        """Each day a toad takes a stable step or, with probability p0, returns to an old site."""
        alpha, gamma, p0 = (value.astype(np.float32) for value in (alpha, gamma, p0))
        shape = (size[1], size[0], self.seen.shape[1])  # days, data sets, toads
        returns = rng.random(shape, np.float32) < p0
        days = np.arange(size[1], dtype=np.float32)[:, None, None]
        earlier = np.floor(rng.random(shape, np.float32) * days)
        origins = (days - 1 + returns * (earlier - days + 1)).astype(np.intp)
        positions = gamma * stable(alpha, shape, rng) * ~returns
        origins = origins * positions[0].size + np.arange(positions[0].size).reshape(shape[1:])
        positions[0] = 0
        for day in range(1, size[1]):
            positions[day] += positions.take(origins[day])
        return np.where(self.seen, positions.swapaxes(0, 1), np.nan)

    @skabc.vectorized
    def summarise(self, positions):
        """For each lag: the returns, and the median and log decile gaps of the other moves."""
        flat, columns = positions.reshape(len(positions), -1), []
        for lag, starts in self.starts.items():
            ends = starts + lag * self.seen.shape[1]
            moves = np.sort(np.abs(flat.take(ends, axis=1) - flat.take(starts, axis=1)))
            n, n_returns = len(starts), (moves < RETURN).sum(axis=1, keepdims=True)
            # Hazen's quantiles of the moves that follow the returns in each sorted row.
            places = n_returns + np.linspace(0, 1, 11) * (n - n_returns) - 0.5
            places = places.clip(n_returns, n - 1)
            rows, below = np.arange(len(moves))[:, None], places.astype(int)
            lower, upper = moves[rows, below], moves[rows, np.minimum(below + 1, n - 1)]
            deciles = lower + (places - below) * (upper - lower)
            columns += [n_returns, deciles[:, 5:6], np.log(np.diff(deciles))]
        return np.hstack(columns)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--particles", type=int, default=1024, help="the ESS to reach")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    if not (options.data / "toad_real.csv").exists():
        parser.error(f"toad_real.csv is not in {options.data}; name its folder with --data")
    positions = pd.read_csv(options.data / "toad_real.csv")
    toads = Toads(positions.notna().to_numpy())
    started = time.perf_counter()
    fitted = skabc.SyntheticLikelihood(
        toads.simulate,
        PRIOR,
        summary=toads.summarise,
        n_particles=options.particles,
        n_jobs=options.jobs,
        random_state=0,
    ).fit(positions)
    table = fitted.summary()
    table["error / sd"] = (table["mean"] - REFERENCE["mean"]) / REFERENCE["sd"]
    table["sd ratio"] = table["sd"] / REFERENCE["sd"]
    print(table.round(3).to_string())
    print(
        f"ESS {fitted.posterior_.ess:.0f}, {fitted.n_replicates_} replicates, noise "
        f"{fitted.noise_:.2f}, {fitted.n_simulations_:,} simulations, "
        f"{time.perf_counter() - started:.0f} s"
    )


if __name__ == "__main__":
    main()
