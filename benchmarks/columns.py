"""Several columns, regressions and lagged series: coverage, accuracy and the cost of transport.

Usage: python benchmarks/columns.py [part ...] [--scale FRACTION] [--jobs N] [--seed N]

Prints Markdown. ``--scale`` multiplies the numbers of replications.
"""

import functools
import itertools
import time

import numpy as np
import ot
import pandas as pd
from calibrated import coverage, errors, main, rmse_ratio, run
from scipy import stats
from study import HERE, joined, print_markdown

import skabc
from skabc.distances import Wasserstein
from skabc.models import MovingAverage, MultivariateGAndK, StochasticVolatility
from skabc.models.g_and_k import transform
from skabc.preprocessing import LagEmbedding


class Bivariate:
    """The bivariate normal."""

    is_vectorized = True

    def __call__(self, m1, m2, s1, s2, rho, size, rng):
        a, b = rng.standard_normal((2, *np.atleast_1d(size)))
        return np.stack([m1 + s1 * a, m2 + s2 * (rho * a + np.sqrt(1 - rho**2) * b)], axis=-1)

    def log_likelihood(self, y, m1, m2, s1, s2, rho):
        a, b = (y[:, 0] - m1) / s1, (y[:, 1] - m2) / s2
        squares = (a**2 - 2 * rho * a * b + b**2) / (1 - rho**2)
        return (-0.5 * squares - np.log(s1 * s2 * np.sqrt(1 - rho**2))).sum(axis=-1)


def with_errors(y, share, rng):
    """Add to a share of the rows an error of 10 to 20 sds, of either sign."""
    shifts = y.std(axis=0) * rng.uniform(10, 20, y.shape) * rng.choice([-1, 1], y.shape)
    return y + (shifts.T * (rng.random(len(y)) < share)).T


def run_bivariate(options):
    model, truth = Bivariate(), {"m1": 1, "m2": -1, "s1": 1, "s2": 2, "rho": 0.6}
    real, positive = stats.norm(0, 5), stats.uniform(0, 10)
    prior = {"m1": real, "m2": real, "s1": positive, "s2": positive, "rho": stats.uniform(-1, 2)}

    def study(kinds, share, size):
        def generate(rng):
            return with_errors(model(**truth, size=200, rng=rng), share, rng)

        estimators = {kind.__name__: kind(model, prior) for kind in kinds}
        return run("bivariate", estimators, generate, truth, size, options)

    clean = study([skabc.ExactBayes, skabc.CalibratedABC], 0, 100)
    named = study([skabc.HellingerABC, skabc.CvMABC, skabc.WassersteinABC], 0, 30)
    cases = [
        ("clean", clean, "CalibratedABC"),
        ("5% outliers", study([skabc.CalibratedABC], 0.05, 100), "CalibratedABC"),
    ]
    cases += [("clean", named, name) for name in named.records["estimator"].unique()]
    exact, rows = errors(clean, "ExactBayes"), []
    for data, fits, name in cases:
        ours = errors(fits, name)
        rows.append(
            {"Estimator": name, "Data": data, "Replications": len(ours)}
            | {"RMSE over exact Bayes on clean data": rmse_ratio(ours, exact.loc[ours.index])}
            | {"Coverage, %": coverage(fits, name), "Pooled": pooled(fits, name)}
        )
    print_markdown(rows)


@skabc.vectorized
def skewed(a, beta, b, g, k, X, size, rng):
    return transform(rng.standard_normal(size), a, b, g, k) + np.vecdot(beta, X)


@skabc.vectorized
def tobit(a, beta, b, X, size, rng):
    return np.maximum(a + np.vecdot(beta, X) + b * rng.standard_normal(size), 0)


def pooled(study, name):
    """Coverage over all parameters, with the error from its spread across replications."""
    records = study.records[study.records["estimator"] == name]
    hits = records["truth"].between(records["lower"], records["upper"])
    shares = 100 * hits.groupby(records["replication"]).mean()
    return f"{shares.mean():.0f} ± {shares.sem():.0f}"


@skabc.vectorized
def auxiliary(y, X):
    """The coefficients of Huber's regression, and quantiles of its residuals."""
    design = np.column_stack([np.ones(len(X)), X])
    solver = np.linalg.pinv(design).T
    coefficients = np.median(y, axis=1, keepdims=True) * [1, 0, 0, 0]
    for _ in range(6):
        residuals = y - coefficients @ design.T
        limit = 2 * np.sort(np.abs(residuals))[:, [len(X) // 2]]
        coefficients += residuals.clip(-limit, limit) @ solver
    ranks = (np.array([0.1, 0.25, 0.5, 0.75, 0.9]) * len(X)).astype(int)
    return np.hstack([coefficients, np.sort(y - coefficients @ design.T)[:, ranks]])


def run_auxiliary(options):
    """The other way to show a fit the covariates, on the same data sets as `run_regression`."""
    summaries = functools.partial(
        skabc.CalibratedABC, distance=skabc.distances.Summaries(auxiliary)
    )
    run_regression(options, {"auxiliary fit": summaries}, ["Tobit"])


def run_regression(options, kinds=None, titles=("Tobit", "g-and-k errors")):
    kinds = kinds or {"CalibratedABC": skabc.CalibratedABC, "MDEstimator": skabc.MDEstimator}
    truth = {"a": 1, "beta": np.array([1, -0.5, 0]), "b": 1}
    prior = {"a": stats.norm(0, 5), "beta": stats.norm([0, 0, 0], 5), "b": stats.uniform(0, 5)}
    shape = {"g": stats.uniform(-3, 6), "k": stats.uniform(0, 2)}
    problems = {
        "Tobit": (tobit, prior, truth),
        "g-and-k errors": (skewed, prior | shape, truth | {"g": 0.5, "k": 0.2}),
    }
    rows = []
    for title, share in itertools.product(titles, (0, 0.05)):
        model, prior, truth = problems[title]

        def generate(rng, model=model, truth=truth, share=share):
            X = rng.standard_normal((500, 3))
            return X, with_errors(model(**truth, X=X, size=500, rng=rng), share, rng)

        estimators = {name: kind(model, prior) for name, kind in kinds.items()}
        study = run("regression", estimators, generate, truth, 32, options)
        rows += [
            {"Model": title, "Gross errors": f"{share:.0%}", "Estimator": name}
            | {"Coverage, %": coverage(study, name), "Pooled": pooled(study, name)}
            | {"RMSE": joined(table["rmse"], 3), "Seconds": f"{table['time'].iloc[0]:.0f}"}
            for name, table in study.table().groupby("estimator")
        ]
    print_markdown(rows)


def run_series(options):
    volatility = StochasticVolatility(), {"omega": -0.736, "rho": 0.9, "sigma_v": 0.36}
    problems = [(MovingAverage(1), {"theta1": -0.5}, 1, 60), (*volatility, 1, 30)]
    problems.append((*volatility, [1, 5, 10], 40))
    rows = []
    for (model, truth, lags, size), share in itertools.product(problems, (0, 0.01)):

        def generate(rng, model=model, truth=truth, share=share):
            return with_errors(model(**truth, size=1000, rng=rng), share, rng)

        estimators = {"ours": skabc.CalibratedABC(model, transformer=LagEmbedding(lags))}
        study = run("series", estimators, generate, truth, size, options)
        table = study.table().loc["ours"]
        rows.append(
            {"Model": type(model).__name__, "Lags": lags, "Outliers": f"{share:.0%}"}
            | {"Replications": len(errors(study, "ours"))}
            | {"Mean": joined(table["mean"]), "RMSE": joined(table["rmse"])}
            | {"Coverage, %": coverage(study, "ours"), "Pooled": pooled(study, "ours")}
        )
    print_markdown(rows)


def run_volatility(options):
    """Coverage over truths drawn from the prior, which a right posterior has whatever the prior."""
    model = StochasticVolatility()

    def contaminated(omega, rho, sigma_v, size, rng):
        return with_errors(model(omega, rho, sigma_v, size, rng), 0.01, rng)

    estimator, rows = skabc.CalibratedABC(model, transformer=LagEmbedding(1)), []
    settings = {"n_replications": round(60 * options.scale), "n_jobs": options.jobs}
    for title, simulator in (("0%", None), ("1%", contaminated)):
        report = skabc.diagnostics.check_calibration(
            estimator, 1000, simulator=simulator, random_state=options.seed, **settings
        )
        covered = ((report.ranks > 0.025) & (report.ranks < 0.975)).mean()
        rows.append({"Outliers": title, "Coverage, %": joined(100 * covered, 0)})
    print_markdown(rows)


def run_signs(options):
    """Posterior means of an MA(1) coefficient, n = 200, from pairs of neighbours."""
    model, rows = MovingAverage(1), []
    kinds = (skabc.HellingerABC, skabc.CvMABC, skabc.WassersteinABC)
    estimators = {"ExactBayes": skabc.ExactBayes(model)}
    estimators |= {kind.__name__: kind(model, transformer=LagEmbedding()) for kind in kinds}
    for theta in (-0.6, 0.3):
        generate = functools.partial(model, theta1=theta, size=200)
        study = run(
            "signs", estimators, lambda rng, f=generate: f(rng=rng), {"theta1": theta}, 10, options
        )
        table = study.table().droplevel("parameter")
        cells = {name: f"{row['mean']:.2f} ({row['rmse']:.2f})" for name, row in table.iterrows()}
        rows.append({"θ": theta} | cells)
    print_markdown(rows)


def run_returns(options):
    """The trivariate g-and-k model of the Australian dollar returns, under the published bounds."""
    returns = pd.read_csv(HERE.parents[1] / "shared" / "data" / "aud_returns.csv")
    model, ones = MultivariateGAndK(3), np.ones(3)
    bounds = {"a": (-0.1, 0.2), "b": (0, 0.05), "g": (-1, 2), "k": (-0.2, 0.7)}
    default = model.default_prior
    margins = {name: stats.uniform(low * ones, width) for name, (low, width) in bounds.items()}
    prior = skabc.Prior(default.distributions | margins, default.constraint)
    started = time.perf_counter()
    fitted = skabc.CalibratedABC(model, prior, random_state=options.seed).fit(returns)
    print(f"{time.perf_counter() - started:.0f} s\n\n{fitted.summary()}\n")

    def statistics(data):
        quantiles = np.quantile(data, [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99], axis=0)
        return np.append(quantiles, stats.spearmanr(data).statistic[np.triu_indices(3, 1)])

    replicates = np.array([statistics(data) for data in fitted.sample(500)])
    z = (statistics(returns.to_numpy()) - replicates.mean(axis=0)) / replicates.std(axis=0)
    print(
        f"Predictive z of 21 quantiles: {joined(z[:21], 1)}; of correlations: {joined(z[21:], 1)}"
    )


def run_transport(options):
    x, *batch = np.random.default_rng(options.seed).standard_normal((201, 100, 3))
    exact, sliced = (Wasserstein(method=method).fit(x) for method in ("exact", "sliced"))
    weights = np.full(100, 0.01)
    jobs = {
        "exact": lambda: exact.measure(np.array(batch)),
        "POT, exact": lambda: [
            ot.emd2(weights, weights, ot.dist(x, y, "euclidean")) for y in batch
        ],
        "sliced": lambda: sliced.measure(np.array(batch)),
        "POT, sliced": lambda: [
            ot.sliced_wasserstein_distance(x, y, p=1, projections=sliced.directions_.T)
            for y in batch
        ],
    }
    best = dict.fromkeys(jobs, np.inf)
    for name, job in 5 * list(jobs.items()):
        started = time.perf_counter()
        job()
        best[name] = min(best[name], time.perf_counter() - started)
    print_markdown([{name: f"{1e6 * value / len(batch):.0f} µs" for name, value in best.items()}])


if __name__ == "__main__":
    parts = [
        run_bivariate,
        run_regression,
        run_auxiliary,
        run_series,
        run_volatility,
        run_signs,
        run_returns,
        run_transport,
    ]
    main({part.__name__.removeprefix("run_"): part for part in parts}, __doc__)
