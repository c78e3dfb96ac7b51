"""Forecasts against exact ones and arch's, and two batches in turn against one fit of both.

Usage: python benchmarks/forecasts.py [part ...] [--datasets N]

Prints Markdown. Results are kept in benchmarks/results/forecasts.jsonl, so a run resumes.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from neural_problems import g_and_k, garch, volatility
from scipy import special, stats
from study import print_markdown

import skabc

STORE = Path(__file__).parent / "results" / "forecasts.jsonl"
LEVELS, N_PATHS = [0.01, 0.05, 0.95, 0.99], 100_000


def kept(name, compute, count):
    """A frame of ``compute(seed)``, from the store where it has them."""
    STORE.parent.mkdir(exist_ok=True)
    with STORE.open("a+") as store:
        store.seek(0)
        found = {tuple(key): row for key, row in map(json.loads, store)}
        for seed in range(count):
            if (name, seed) not in found:
                found[name, seed] = compute(seed)
                print(json.dumps([[name, seed], found[name, seed]]), file=store, flush=True)
    return pd.DataFrame([found[name, seed] for seed in range(count)])


def report(name, compute, count):
    for figure, values in kept(name, compute, count).items():
        summary = f"{values.mean():.3f} ± {values.sem():.3f}"
        yield {"Case": name, "Figure": figure, "Mean": summary, "Greatest": f"{values.max():.3f}"}


def fit(simulator, prior, y, seed, kind=skabc.NeuralLikelihood):
    return kind(simulator, prior, random_state=seed, verbose=False).fit(y)


def rms(x):
    return float(np.sqrt(np.mean(np.square(x))))


def next_variance(variance, y, sd, persistence, share, df):
    return sd**2 * (1 - persistence) + persistence * (share * y**2 + (1 - share) * variance)


def exact_draws(task, y, posterior, rng):
    """By importance sampling with the true likelihood, from a widened fit to a posterior."""
    prior, (low, high) = skabc.Prior(task.prior), posterior.bounds.T
    u = special.ndtri((posterior.samples - low) / (high - low))
    proposal = stats.multivariate_t(u.mean(axis=0), 2 * np.cov(u.T), 5)
    u = proposal.rvs(20_000, rng).clip(-7, 7)
    points = low + (high - low) * special.ndtr(u)
    given = {name: values[:, None] for name, values in prior.parameters(points).items()}
    heights = task.log_likelihood(y, **given) + stats.norm.logpdf(u).sum(axis=1)
    chosen = rng.choice(len(u), N_PATHS, p=special.softmax(heights - proposal.logpdf(u)))
    return prior.parameters(points[chosen])


def on_garch(seed):
    task, rng = garch(), np.random.default_rng(seed)
    y = task.data(seed)
    fitted = fit(task.simulator, task.prior, y, seed)
    draws = exact_draws(task, y, fitted.posterior_, rng)
    true, variance, exact = [task.truth["sd"] ** 2], draws["sd"] ** 2, []
    for value in y:
        exact.append(variance.mean())
        true.append(next_variance(true[-1], value, **task.truth))
        variance = next_variance(variance, value, **draws)
    steps = []
    for _ in range(10):
        steps.append(rng.standard_t(draws["df"]) * np.sqrt(variance * (1 - 2 / draws["df"])))
        variance = next_variance(variance, steps[-1], **draws)
    ours, theirs = (
        np.quantile([paths[:, -1], paths.sum(axis=1)], LEVELS, axis=1)
        for paths in (fitted.forecast(10, N_PATHS), np.transpose(steps))
    )
    sd, errors = fitted.one_step()["sd"], np.abs(ours / theirs - 1).max(axis=0)
    return {
        "filtered sd against the truth's": rms(sd / np.sqrt(true[:-1]) - 1),
        "the same for exact Bayes": rms(np.sqrt(np.divide(exact, true[:-1])) - 1),
        "filtered sd against exact Bayes": rms(sd / np.sqrt(exact) - 1),
        "worst quantile of the tenth step": errors[0],
        "worst quantile of the ten steps' sum": errors[1],
    }


def on_volatility(seed):
    task = volatility(3000)
    y, truth = task.data(seed), {name: np.array([[v]]) for name, v in task.truth.items()}
    ours = fit(task.simulator, task.prior, y[:1000], seed).score_samples(y[1000:]).mean()
    [total] = task.log_likelihood(y, **truth) - task.log_likelihood(y[:1000], **truth)
    return {
        "log score lost to a grid filter at the truth": total / 2000 + stats.norm.logpdf(0) - ours
    }


def on_returns(seed):
    from arch import arch_model
    from arch.data import sp500

    returns = 100 * np.log(sp500.load()["Adj Close"]).diff().loc["2005":]
    y, later = returns[:"2010"], returns["2011":]
    fitted = fit(skabc.models.GARCH("t", mean=True), None, y, seed)
    peer = arch_model(returns, dist="t").fit(last_obs=len(y), disp="off")
    sds = np.sqrt(peer.forecast(start=len(y) - 1).variance.to_numpy()[:-1])
    shocks = peer.model.distribution.ppf(LEVELS[:2], peer.params[["nu"]])
    limits = {
        "skabc": fitted.one_step(later, quantiles=LEVELS[:2])[LEVELS[:2]].to_numpy(),
        "arch": peer.params["mu"] + sds * shocks,
    }
    return {
        f"{name}, {level:.0%}: breaches in {len(later):,} days": int((later < limit).sum())
        for name, both in limits.items()
        for level, limit in zip(LEVELS, both.T, strict=False)
    }


def in_turn(kind):
    def compute(seed):
        task = g_and_k()
        y, prior = task.data(seed), task.prior
        both = fit(task.simulator, prior, y, seed, skabc.ExactBayes).posterior_
        for batch in np.split(y, 2):
            prior = fit(task.simulator, prior, batch, seed, kind).posterior_
        return {
            "gap between the means, in sds": rms((prior.mean() - both.mean()) / both.std()),
            "gap between the widths": rms(prior.std() / both.std() - 1),
        }

    return compute


if __name__ == "__main__":
    parts = {
        "garch": on_garch,
        "volatility": on_volatility,
        "returns": on_returns,
        "batches-exact": in_turn(skabc.ExactBayes),
        "batches-neural": in_turn(skabc.NeuralLikelihood),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--datasets", type=int, default=4, help="for returns, the seeds")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names = options.parts or parts
    print_markdown([row for name in names for row in report(name, parts[name], options.datasets)])
