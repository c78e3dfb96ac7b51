"""SMC with default settings against independent references at the tolerance that it reached.

Usage: python benchmarks/samplers.py [target ...] [--seeds N] [--first-seed N]

Most targets are x = g(θ) + noise, observed at 0. Their ABC posterior is that of g⁻¹(noise + u),
for u uniform in the tolerance's ball, weighted by the prior and the Jacobian. The reference for the
others is plain importance sampling from a fixed proposal, kept in benchmarks/results.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import skabc
from skabc import datasets

RESULTS = Path(__file__).resolve().parent / "results"
SIZE = 400_000


def flat(low, high):
    return stats.uniform(low, np.subtract(high, low))


def normal(sd):
    return lambda shape, rng: sd * rng.standard_normal(shape)


def sometimes_wide(share):
    return lambda shape, rng: (
        np.where(rng.random((shape[0], 1)) < share, 1, 0.1) * rng.standard_normal(shape)
    )


@dataclass
class Located:
    """``inverse(x, rng)`` is a random one of the θ with g(θ) = x, and |dθ/dx| there."""

    law: object
    noise: Callable
    g: Callable = lambda t: t
    inverse: Callable = lambda x, rng: (x, 1.0)

    def fit(self, seed):
        @skabc.vectorized
        def simulate(t, size, rng):
            x = self.g(t[:, 0])
            return (x + self.noise(x.shape, rng))[:, None]

        width = self.g(self.law.median()[None]).shape[1]
        norm = skabc.vectorized(lambda _, x: np.linalg.norm(x.reshape(len(x), -1), axis=1))
        estimator = skabc.DistanceABC(simulate, {"t": self.law}, distance=norm, random_state=seed)
        return estimator.set_params(verbose=False).fit(np.zeros((1, width)))

    def reference(self, tolerance):
        rng, k = np.random.default_rng(0), self.g(self.law.median()[None]).shape[1]
        shape = SIZE // k, k
        ball = rng.standard_normal(shape)
        ball *= (tolerance * rng.random(len(ball)) ** (1 / k) / np.linalg.norm(ball, axis=1))[
            :, None
        ]
        with np.errstate(invalid="ignore"):
            points, jacobian = self.inverse(ball - self.noise(shape, rng), rng)
        weights = np.nan_to_num(self.law.pdf(points).prod(axis=1) * jacobian)
        return points[weights > 0], weights[weights > 0]


def roots(x, rng):
    t = np.sqrt(x + 4) * rng.choice([-1, 1], x.shape)
    return t, 1 / np.abs(t).prod(axis=1)


def folded(t):
    """Two modes of equal mass under the prior below; one is ten times as wide in each direction."""
    return np.where(t[:, :1] > 0, t - 20, (t + 20) * 10)


def unfolded(x, rng):
    wide = rng.random((len(x), 1)) < 0.5
    return np.where(wide, x + 20, x / 10 - 20), np.where(wide[:, 0], 1, 0.01)


def ridge(x, rng):
    along = rng.uniform(-3, 3, (len(x), 2))
    return np.column_stack([x[:, 0] + along[:, 0] ** 2 / 2, along]), 1.0


@dataclass
class Sampled:
    """A built-in model on a whole sample. Half of the reference is drawn from a box."""

    model: object
    data: np.ndarray
    distance: str
    box: tuple

    def fit(self, seed):
        options = {"distance": self.distance, "random_state": seed, "verbose": False}
        return skabc.DistanceABC(self.model, **options).fit(self.data)

    def reference(self, tolerance):
        path = RESULTS / f"reference-{type(self.model).__name__}-{self.distance}.npy"
        if not path.exists():
            RESULTS.mkdir(exist_ok=True)
            np.save(path, self.simulate(20_000_000))
        table = np.load(path)
        assert tolerance < table[:, 0].max()
        return table[table[:, 0] <= tolerance, 2:], table[table[:, 0] <= tolerance, 1]

    def simulate(self, size):
        rng, prior, box = np.random.default_rng(0), self.model.default_prior, flat(*self.box)
        distance, kept, limit = skabc.distances.as_distance(self.distance).fit(self.data), [], None
        for _ in range(size // 400_000):
            t = np.vstack([prior.draw(200_000, rng), box.rvs((200_000, prior.dim), rng)])
            d = np.concatenate(
                [
                    distance.measure(self.model(*p.T[:, :, None], (400, len(self.data)), rng))
                    for p in np.split(t, 1000)
                ]
            )
            limit = limit or np.quantile(d, 0.05)
            t, d = t[d < limit], d[d < limit]
            weights = 1 / (1 + box.pdf(t).prod(axis=1) / np.exp(prior.log_density(t)))
            kept.append(np.column_stack([d, weights, t]))
        return np.vstack(kept)


def vector(dim, value):
    return np.full(dim, float(value))


TARGETS = {
    "half the mass ten times as wide": Located(flat(vector(2, -10), 10), sometimes_wide(0.5)),
    "a twentieth ten times as wide": Located(flat(vector(2, -10), 10), sometimes_wide(0.05)),
    "wide and narrow, 4 parameters": Located(flat(vector(4, -10), 10), sometimes_wide(0.3)),
    "t tails": Located(flat(vector(3, -50), 50), lambda shape, rng: rng.standard_t(4, shape)),
    "a mode of 5%": Located(stats.norm([0.75], 1), normal(0.1), lambda t: t**2 - 4, roots),
    "eight modes": Located(stats.norm(vector(3, 0.3), 1), normal(0.2), lambda t: t**2 - 4, roots),
    "a narrow mode of 1%": Located(flat(vector(2, -40), 40), normal(1), folded, unfolded),
    "a curved ridge": Located(
        flat([-5, -3, -3], [5, 3, 3]), normal(0.02), lambda t: t[:, :1] - t[:, 1:2] ** 2 / 2, ridge
    ),
    "a corner of the prior": Located(flat(vector(3, 0.1), 5), normal(0.2)),
    "sixteen orders of magnitude": Located(
        stats.loguniform(vector(3, 1e-8), 1e8),
        normal(0.3),
        np.log,
        lambda x, rng: (np.exp(x), np.exp(x.sum(axis=1))),
    ),
    "a prior a million times too wide": Located(stats.norm(vector(4, 0), 1e6), normal(1)),
    "10 parameters": Located(flat(vector(10, -10), 10), normal(0.3)),
    "20 parameters": Located(stats.norm(vector(20, 1), 5), normal(0.3)),
    "g-and-k, Wasserstein": Sampled(
        skabc.models.GAndK(),
        datasets.make_g_and_k(random_state=0),
        "wasserstein",
        ([2.4, 0.2, 0, 0], [3.8, 2.4, 10, 1.3]),
    ),
    "mixture, CvM": Sampled(
        skabc.models.NormalMixture(),
        datasets.make_normal_mixture(random_state=0),
        "cvm",
        ([-2.6, 0.1, 0.3, 0.3], [-0.001, 0.9, 3.2, 3.2]),
    ),
}


def moments(points, weights):
    mean = np.average(points, 0, weights)
    return mean, np.sqrt(np.average((points - mean) ** 2, 0, weights))


def measure(target, seeds):
    rows, started = [], time.process_time()
    fits = [target.fit(seed) for seed in seeds]
    seconds = (time.process_time() - started) / len(fits)
    for fit in fits:
        mean, sd = moments(*target.reference(fit.tolerance_))
        table = fit.posterior_.summary()
        rows.append([table["sd"] / sd, table["mean"] - mean, table["mean"], table["mcse"]])
    ratios, errors, means, mcse = np.moveaxis(np.array(rows), 1, 0)
    noise = (mcse**2).mean(axis=0)
    return {
        "Parameters": len(noise),
        "Sd / reference": np.sqrt((ratios**2).mean()),
        "Worst parameter": max(np.sqrt((ratios**2).mean(axis=0)), key=lambda r: abs(r - 1)),
        "Within 10%": (abs(ratios - 1) < 0.1).mean(),
        "Error / mcse": np.sqrt(((errors**2).mean(axis=0) / noise).mean()),
        "Spread / mcse": np.sqrt((means.var(axis=0, ddof=1) / noise).mean()),
        "Tolerance": np.median([fit.tolerance_ for fit in fits]),
        "Least ESS": min(fit.posterior_.ess for fit in fits),
        "Warned": np.mean([bool(fit.warnings_) for fit in fits]),
        "Seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", type=int, help="by position; by default all")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    names = [list(TARGETS)[i] for i in options.targets] or TARGETS
    table = pd.DataFrame({name: measure(TARGETS[name], seeds) for name in names}).T
    print(table.to_string(float_format="{:.3g}".format))
    print(f"Pooled spread / mcse: {np.sqrt((table['Spread / mcse'] ** 2).mean()):.2f}")


if __name__ == "__main__":
    main()
