"""CalibratedABC and MDEstimator against exact Bayes and maximum likelihood, on the same data sets.

Usage: python benchmarks/calibrated.py [part ...] [--scale FRACTION] [--jobs N] [--seed N]

Prints Markdown. Fits are kept in benchmarks/results, so an interrupted run resumes. ``--scale``
multiplies the numbers of replications.
"""

import argparse
import functools
import warnings

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning
from study import HERE, MIXTURE, PROBLEMS, joined, mixture, print_markdown, print_problems

import skabc
from skabc import model_selection
from skabc.models import Normal, NormalMixture
from skabc.utils.samples import robust_scale


@skabc.vectorized
def poisson(rate, size, rng):
    return rng.poisson(rate, size)


@skabc.vectorized
def cauchy(centre, scale, size, rng):
    return centre + scale * np.tan(np.pi * (rng.random(size) - 0.5))


@skabc.vectorized
def shifted_exponential(start, scale, size, rng):
    return start + scale * rng.standard_exponential(size)


@skabc.vectorized
def weibull(shape, scale, size, rng):
    return scale * rng.standard_exponential(size) ** (1 / shape)


# Simulator, log density up to a constant, prior and truth.
POSITIVE, REAL = stats.uniform(0, 20), stats.norm(0, 10)
MODELS = {
    "Poisson": (poisson, lambda y, rate: special.xlogy(y, rate) - rate, {"rate": POSITIVE}, [4]),
    "Cauchy": (
        cauchy,
        lambda y, centre, scale: np.log(scale / (scale**2 + (y - centre) ** 2)),
        {"centre": REAL, "scale": POSITIVE},
        [1, 2],
    ),
    "shifted exponential": (
        shifted_exponential,
        lambda y, start, scale: np.where(y < start, -np.inf, (start - y) / scale - np.log(scale)),
        {"start": REAL, "scale": POSITIVE},
        [1, 2],
    ),
    "Weibull": (
        weibull,
        lambda y, shape, scale: (
            np.log(shape / scale) + (shape - 1) * np.log(y / scale) - (y / scale) ** shape
        ),
        {"shape": stats.uniform(0.2, 10), "scale": POSITIVE},
        [1.5, 2],
    ),
}


def gross_errors(y, rng, share=0.1):
    """Replace a share of the values by ones 10 to 20 robust sds above the median."""
    errors = np.median(y) + robust_scale(y) * rng.uniform(10, 20, len(y))
    return np.where(rng.random(len(y)) < share, errors.astype(y.dtype), y)


def run(name, estimators, generator, truth, size, options):
    study = model_selection.replicate(
        estimators,
        generator,
        truth,
        max(round(options.scale * size), 2),
        store=HERE / "results" / f"calibrated-{name}.jsonl",
        n_jobs=options.jobs,
        random_state=options.seed,
    )
    print_problems(study)
    return study


def errors(study, name):
    """Estimate minus truth, with a row for each replication."""
    records = study.records[study.records["estimator"] == name]
    table = records.assign(error=records["estimate"] - records["truth"])
    return table.pivot(index="replication", columns="parameter", values="error")[
        records["parameter"].unique()
    ]


def rmse_ratio(ours, theirs):
    """The ratio of RMSEs on paired data sets, as text with its Monte Carlo error."""
    both = ours.notna().all(axis=1) & theirs.notna().all(axis=1)
    ours, theirs = ours[both] ** 2, theirs[both] ** 2
    ratio = np.sqrt(ours.mean() / theirs.mean())
    error = ratio / 2 * (ours / ours.mean() - theirs / theirs.mean()).sem()
    return ", ".join(f"{r:.2f} ± {e:.2f}" for r, e in zip(ratio, error, strict=True))


def coverage(study, name):
    return joined(100 * study.table().loc[name, "coverage"], 0)


def row(study, clean, name="calibrated"):
    return {
        "RMSE over exact Bayes on clean data": rmse_ratio(
            errors(study, name), errors(clean, "exact")
        ),
        "Coverage, %": coverage(study, name),
    }


def run_tables(options):
    rows, clean = [], {}
    for part, problem in PROBLEMS.items():
        estimators = {"calibrated": skabc.CalibratedABC(problem.model)}
        if part != "contaminated":
            estimators["exact"] = skabc.ExactBayes(problem.model)
        study = run(part, estimators, problem.generator, problem.truth, 200, options)
        exact = clean.setdefault(type(problem.model), study)
        rows.append(
            {"Problem": problem.title}
            | row(study, exact)
            | {"Exact Bayes on clean data covers": coverage(exact, "exact")}
        )
    print_markdown(rows)


def run_sweep(options):
    study = model_selection.sweep_outliers(
        {
            "calibrated": skabc.CalibratedABC(NormalMixture()),
            "exact": skabc.ExactBayes(NormalMixture()),
        },
        mixture,
        MIXTURE,
        max(round(options.scale * 50), 2),
        zeta=options.zeta or [-10, -7, -6, -5, -4, -3, -2, 0, 2, 3, 4, 5, 6, 7, 10],
        store=HERE / "results" / "calibrated-sweep.jsonl",
        n_jobs=options.jobs,
        random_state=options.seed,
    )
    rows = []
    for zeta, table in study.table().groupby("zeta"):
        ours, exact = (table.xs(name, level="estimator") for name in ("calibrated", "exact"))
        worst = ours.iloc[ours["rmse"].argmax()]
        rows.append(
            {
                "ζ": f"{zeta:g}",
                "Largest RMSE": f"{worst['rmse']:.2f} ± {worst['rmse_mcse']:.2f}",
                "Exact Bayes": f"{exact['rmse'].max():.2f}",
                "Ratio": f"{worst['rmse'] / exact['rmse'].max():.2f}",
                "Coverage, %": joined(100 * ours["coverage"], 0),
                "Exact Bayes' least": f"{100 * exact['coverage'].min():.0f}",
            }
        )
    print_markdown(rows)
    print_problems(study)


def run_models(options):
    rows = []
    for title, (simulator, log_density, prior, values) in MODELS.items():
        truth = dict(zip(prior, values, strict=True))
        likelihood = skabc.vectorized(lambda y, f=log_density, **p: f(y, **p).sum(axis=-1))
        ours = {"calibrated": skabc.CalibratedABC(simulator, prior)}
        for n in (30, 1000):
            draw = functools.partial(simulator, *values, n)
            both = ours | {"exact": skabc.ExactBayes(likelihood, prior)}
            clean = run("models", both, draw, truth, 100, options)
            dirty = run(
                "models", ours, lambda rng, f=draw: gross_errors(f(rng), rng), truth, 100, options
            )
            for data, study in (("clean", clean), ("10% gross errors", dirty)):
                rows.append({"Model": title, "n": n, "Data": data} | row(study, clean))
    print_markdown(rows)


class MaximumLikelihood(skabc.MDEstimator):
    """The local maximum nearest the truth, dressed for `replicate`."""

    def fit(self, y):
        truth = pd.Series(TRUTHS[type(self.simulator)], dtype=float)
        best = optimize.minimize(
            lambda t: -np.sum(self.simulator.log_likelihood(y, *t)), truth, method="Nelder-Mead"
        )
        self.params_, self.bse_ = pd.Series(best.x, truth.index), truth * np.nan
        self.prior_ = self.simulator.default_prior
        return self


TRUTHS = {Normal: {"mu": 10, "sigma": 2}, NormalMixture: MIXTURE}


def run_md(options):
    rows = []
    for kind, truth in TRUTHS.items():
        estimators = {"hellinger": skabc.MDEstimator(kind()), "mle": MaximumLikelihood(kind())}
        if kind is Normal:
            estimators["cvm"] = skabc.MDEstimator(kind(), distance="cvm")
        draw = functools.partial(kind(), *truth.values(), 1000)
        study = run("md", estimators, draw, truth, 200, options)
        for name in [name for name in estimators if name != "mle"]:
            ratio = rmse_ratio(errors(study, name), errors(study, "mle"))
            rows.append(
                {"Model": kind.__name__, "Distance": name, "RMSE over maximum likelihood": ratio}
                | {"Coverage, %": coverage(study, name)}
            )
    print_markdown(rows)


def run_approach(options):
    """How far each ABC posterior mean lies from the minimum-distance estimate, as n grows."""
    rows, truth = [], TRUTHS[Normal]
    for n in (25, 100, 400, 1600):
        estimators = {
            "Hellinger": skabc.HellingerABC(Normal(), n_simulations=100_000),
            "CvM": skabc.CvMABC(Normal(), n_simulations=100_000),
            "hellinger": skabc.MDEstimator(Normal()),
            "cvm": skabc.MDEstimator(Normal(), distance="cvm"),
        }
        study = run(
            "approach", estimators, functools.partial(Normal(), 10, 2, n), truth, 12, options
        )
        gaps = {
            name: errors(study, name) - errors(study, name.lower()) for name in ("Hellinger", "CvM")
        }
        # In standard errors of maximum likelihood, which shrink as 1/√n.
        unit = 2 / np.sqrt([n, 2 * n])
        rows.append({"n": n} | {k: joined(np.sqrt((v**2).mean()) / unit) for k, v in gaps.items()})
    print_markdown(rows)


def main(parts, description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--zeta", type=float, nargs="+", help="the sweep's points")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # They are printed with the results.
    for part in options.parts or parts:
        print(f"### {part}\n")
        parts[part](options)
        print(flush=True)


if __name__ == "__main__":
    parts = [run_tables, run_sweep, run_models, run_md, run_approach]
    main({part.__name__.removeprefix("run_"): part for part in parts}, __doc__)
