"""The simulated method of moments against a textbook routine and estimagic, on the same data sets.

Usage: python benchmarks/moments.py [part ...] [--problems NAME ...] [--size N] [--estimagic PYTHON]

Prints Markdown. Fits are kept in benchmarks/results/moments.jsonl, so an interrupted run resumes;
delete it after a change to the estimator. estimagic needs an environment of its own, with skabc
installed too, whose interpreter is ``--estimagic``.
"""

import argparse
import functools
import json
import runpy
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, stats
from statsmodels.stats.sandwich_covariance import S_hac_simple
from study import joined, print_markdown

import skabc
from skabc.models import ARMA, MovingAverage
from skabc.summaries import Autocovariances, Means, Moments, Summary, as_summary

HERE = Path(__file__).parent
STORE = HERE / "results" / "moments.jsonl"
SAVING = runpy.run_path(str(HERE.parent / "examples" / "life_cycle.py"))
# The textbook routine's data sets at each point, and for its weights.
N_AVERAGED, N_WEIGHTS = 20, 300


@dataclass
class Problem:
    simulator: Any
    prior: Any
    summary: Any
    truth: dict
    n_rows: int
    steps: list  # of the textbook routine's differences: about a standard error
    n_covariates: int = 0

    def simulate(self, values, X, rng, count=1):
        """``count`` data sets at a vector of parameter values."""
        prior = self.joint_prior
        given = {} if X is None else {"X": X}
        named = prior.parameters(prior.points(np.tile(values, (count, 1))))
        if getattr(self.simulator, "is_vectorized", False):
            named = {name: value[:, None] for name, value in named.items()}
            return self.simulator(**named, **given, size=(count, self.n_rows), rng=rng)
        named = {name: value[0] for name, value in named.items()}
        return np.array([self.simulator(**named, size=self.n_rows, rng=rng) for _ in range(count)])

    @functools.cached_property
    def joint_prior(self):
        return skabc.Prior(self.prior) if isinstance(self.prior, dict) else self.prior

    @property
    def values(self):
        return np.hstack(list(self.truth.values()), dtype=float)

    def draw(self, seed):
        rng, X = np.random.default_rng([seed, 0]), None
        if self.n_covariates:
            X = rng.normal(size=(self.n_rows, self.n_covariates))
            X += 0.5 * rng.normal(size=(self.n_rows, 1))
        return X, self.simulate(self.values, X, rng)[0]

    def fitted_summary(self, X, y):
        return as_summary(self.summary, y, argparse.Namespace(covariates=X))


@skabc.vectorized
def probit(a, beta, X, size, rng):
    return 1.0 * (a + beta[:, 0] @ X.T + rng.standard_normal(size) > 0)


class Products(Summary):
    """The means of y times 1, each covariate, and three of their squares."""

    def fit(self, observed, pilot=None):
        X = pilot.covariates
        self.instruments_ = np.column_stack([np.ones(len(X)), X, X[:, 1:4] ** 2])
        self.names_ = [f"product {j}" for j in range(self.instruments_.shape[1])]
        return self

    def compute(self, datasets):
        return datasets @ self.instruments_ / len(self.instruments_)

    def terms(self, data):
        return data[:, None] * self.instruments_


PROBLEMS = {
    "probit": Problem(
        probit,
        {"a": stats.norm(0, 3), "beta": stats.norm(np.zeros(7), 3)},
        Products(),
        {"a": 0.2, "beta": [-0.15, 0.3, 0.55, -0.45, -0.45, 0.05, 0]},
        750,
        [0.05] * 8,
        n_covariates=7,
    ),
    "AR(2)": Problem(
        ARMA(2, 0),
        ARMA(2, 0).default_prior,
        [Moments(1), Autocovariances(4)],
        {"phi1": 1.3, "phi2": -0.35, "mu": 6, "sigma": 0.3},
        500,
        [0.002, 0.002, 0.1, 0.01],
    ),
    "life cycle": Problem(
        functools.partial(SAVING["life_cycle"], period=8),
        SAVING["PRIOR"],
        Means(SAVING["terms"]),
        SAVING["TRUTH"],
        300,
        [0.001, 0.1, 0.002, 0.1, 0.002],
    ),
    "MA(1)": Problem(
        MovingAverage(1),
        MovingAverage(1).default_prior,
        Autocovariances(4),
        {"theta1": 0.5},
        500,
        [0.01],
    ),
}
SETTINGS = {
    "default": {},
    "1,500 simulations": {"n_simulations": 1500},
    "HAC": {"cov_type": "hac"},
    "block bootstrap": {"cov_type": "block_bootstrap"},
    "diagonal": {"weights": "diagonal"},
}


def by_skabc(problem, seed, settings):
    fit = (
        skabc.MDEstimator(
            problem.simulator, problem.prior, distance=problem.summary, verbose=False, **settings
        )
        .set_params(random_state=seed)
        .fit(*problem.draw(seed))
    )
    lower, upper = fit.conf_int().to_numpy().T
    return {
        "estimate": fit.params_.tolist(),
        # A missing interval covers nothing.
        "covered": ((lower < problem.values) & (problem.values < upper)).tolist(),
        "pvalue": fit.j_test_.pvalue,
        "ok": bool((fit.status_ == "ok").all()),
        "calls": fit.n_simulations_,
    }


def by_textbook(problem, seed, hac):
    """Two steps from the truth, with common random numbers: diagonal weights, and then optimal."""
    X, y = problem.draw(seed)
    summary, calls = problem.fitted_summary(X, y), []
    prior = problem.joint_prior

    def simulate(values, count, stream):
        calls.append(count)
        return summary(problem.simulate(values, X, np.random.default_rng([seed, stream]), count))

    @functools.cache
    def gap(*values):
        if not prior.contains(prior.points(np.array([values])))[0]:
            return np.full(len(summary.observed), np.nan)
        return simulate(np.array(values), N_AVERAGED, 1).mean(axis=0) - summary.observed

    def jacobian(values):
        ahead = np.array([gap(*values + step) for step in np.diag(problem.steps)])
        behind = np.array([gap(*values - step) for step in np.diag(problem.steps)])
        return np.nanmean([ahead - gap(*values), gap(*values) - behind], axis=0).T / problem.steps

    def covariance(values):
        if not hac:
            return np.cov(simulate(values, N_WEIGHTS, 2).T)
        terms = summary.terms(y)
        return S_hac_simple(terms - terms.mean(axis=0), int(len(y) ** 0.5) - 1) / len(y) ** 2

    values = problem.values
    for first in (True, False):
        sigma = covariance(values)
        root = np.linalg.inv(np.linalg.cholesky(np.diag(np.diag(sigma)) if first else sigma))
        values = optimize.least_squares(
            lambda x, root=root: root @ gap(*x),
            values,
            lambda x, root=root: root @ jacobian(x),
            x_scale="jac",
            ftol=1e-3,
            max_nfev=20,
        ).x
    return {"estimate": values.tolist(), "calls": sum(calls)}


def by_estimagic(name, seed, n_averaged, python):
    command = [python, str(HERE / "moments_estimagic.py"), name, str(seed), str(n_averaged)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return json.loads(output.splitlines()[-1])


def fits(name, method, size, fit):
    """Columns of results for the first ``size`` data sets, from the store where it has them."""
    STORE.parent.mkdir(exist_ok=True)
    with STORE.open("a+") as store:
        store.seek(0)
        rows = [json.loads(line) for line in store if line.endswith("\n")]
        found = {r["seed"]: r for r in rows if (r["problem"], r["method"]) == (name, method)}
        for seed in sorted(set(range(size)) - set(found)):
            found[seed] = {"problem": name, "method": method, "seed": seed} | fit(seed)
            print(json.dumps(found[seed]), file=store, flush=True)
    return {key: np.array([found[seed][key] for seed in range(size)]) for key in found[0]}


def ours(name, method, size):
    return fits(name, method, size, lambda seed: by_skabc(PROBLEMS[name], seed, SETTINGS[method]))


def textbook(name, size, hac=False):
    method = "textbook" + ", HAC" * hac
    return fits(name, method, size, lambda seed: by_textbook(PROBLEMS[name], seed, hac))


def rmse_ratio(name, one, other):
    """The mean over the parameters ± its bootstrap error, and the greatest."""
    squares = np.array([(fit["estimate"] - PROBLEMS[name].values) ** 2 for fit in (one, other)])
    rows = np.random.default_rng(0).integers(squares.shape[1], size=(500, squares.shape[1]))
    ratios, draws = (np.sqrt(x[0] / x[1]) for x in (squares.mean(1), squares[:, rows].mean(2)))
    return f"{ratios.mean():.2f} ± {draws.mean(axis=1).std():.2f} ({ratios.max():.2f})"


def inference(fit):
    shares = 100 * fit["covered"].mean(axis=0)
    return {
        "Coverage, %": f"{shares.mean():.1f} ({joined([shares.min(), shares.max()], 0)})",
        "J rejects, %": f"{100 * np.mean(fit['pvalue'] < 0.05):.1f}",
        "Not ok": int((~fit["ok"]).sum()),
        "Simulations": f"{np.median(fit['calls']):,.0f}",
    }


def run_accuracy(options):
    rows, size = [], options.size or 200
    for name in options.problems or list(PROBLEMS)[:3]:
        default = ours(name, "default", size)
        others = {
            "default": ("textbook", textbook(name, size)),
            "HAC": ("textbook, HAC", textbook(name, size, hac=True)),
            "1,500 simulations": ("default", default),
        }
        for method, (label, other) in others.items():
            fit = ours(name, method, size)
            ratio = {"Against": label, "RMSE ratio": rmse_ratio(name, fit, other)}
            rows.append({"Problem": name, "Setting": method} | ratio | inference(fit))
    print_markdown(rows)


def run_errors(options):
    methods = ["default", "HAC", "block bootstrap", "diagonal"]
    size = options.size or 400
    print_markdown([{"Setting": m} | inference(ours("MA(1)", m, size)) for m in methods])


def run_estimagic(options):
    if not options.estimagic:
        print("Pass --estimagic.")
        return
    rows, size = [], options.size or 5
    for name in options.problems or list(PROBLEMS)[:3]:
        results = {m: ours(name, m, size) for m in ("default", "1,500 simulations")}
        peer = functools.partial(by_estimagic, name, n_averaged=10, python=options.estimagic)
        results["estimagic"] = fits(name, "estimagic", size, peer)
        # The unit is the textbook routine's RMSE, which needs more data sets than these.
        truth = PROBLEMS[name].values
        unit = np.sqrt(((textbook(name, 200)["estimate"] - truth) ** 2).mean(axis=0))
        for method, fit in results.items():
            errors = np.sqrt((((fit["estimate"] - truth) / unit) ** 2).mean(axis=1))
            rows.append(
                {"Problem": name, "Method": method, "Simulations": f"{fit['calls'].mean():,.0f}"}
                | {"Error on each data set": joined(errors)}
            )
    print_markdown(rows)


if __name__ == "__main__":
    parts = {"accuracy": run_accuracy, "errors": run_errors, "estimagic": run_estimagic}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--size", type=int, help="the number of data sets")
    parser.add_argument("--estimagic", metavar="PYTHON")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # The tables count the fits that are not ok.
    for part in options.parts or parts:
        print(f"### {part}\n")
        parts[part](options)
        print(flush=True)
