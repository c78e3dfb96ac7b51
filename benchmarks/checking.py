"""Do the checks work? Size and power of check_fit, calibration, and exact model probabilities.

Usage: python benchmarks/checking.py [size] [power] [calibration] [choice] [--scale 1] [--jobs 1]
"""

import argparse
import copy
import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy import special, stats
from sklearn.base import clone

import skabc
from skabc import datasets, diagnostics, models, summaries

NORMAL = {"mu": stats.norm(0, 2), "sigma": stats.uniform(0.5, 2.5)}
# A tenth of the default budget, so that hundreds of fits are affordable.
SMALL = {"n_simulations": 50_000, "n_particles": 256}
X = np.linspace(-2, 2, 100)


@skabc.vectorized
def poisson(rate, size, rng):
    return rng.poisson(rate, size)


@skabc.vectorized
def geometric(p, size, rng):
    return rng.geometric(p, size) - 1


@skabc.vectorized
def line(a, b, sigma, X, size, rng):
    return rng.normal(a + b * X, sigma, size)


@skabc.vectorized
def pair(mu, rho, size, rng):
    first, noise = rng.standard_normal((2, *size))
    return np.stack([mu + first, rho * first + np.sqrt(1 - rho**2) * noise], axis=-1)


def normal_data(rng):
    return (rng.normal(1, 2, 100),)


def mixture_data(rng):
    return (datasets.make_normal_mixture(random_state=rng),)


def contaminated_data(rng):
    return (datasets.contaminate(*mixture_data(rng), random_state=rng),)


def volatile_data(rng):
    return (datasets.make_stochastic_volatility(random_state=rng),)


COUNTS = {
    "Poisson": (poisson, {"rate": stats.expon()}),
    "geometric": (geometric, {"p": stats.uniform()}),
}
LINE = {"a": stats.norm(0, 3), "b": stats.norm(0, 3), "sigma": stats.uniform(0, 3)}
PAIR = {"mu": stats.norm(0, 3), "rho": stats.uniform(-1, 2)}
ON_SUMMARIES = {"n_simulations": 10_000, "n_particles": 256}
MA_SUMMARY = {"summary": summaries.Autocovariances(1), **ON_SUMMARIES}
# Estimator, data, replications.
SIZE = {
    "normal, ExactBayes": (skabc.ExactBayes(models.Normal(), NORMAL), normal_data, 200),
    "normal, MDEstimator": (
        skabc.MDEstimator(models.Normal(), NORMAL, n_simulations=20_000),
        normal_data,
        200,
    ),
    "mixture, HellingerABC": (
        skabc.HellingerABC(models.NormalMixture(), **SMALL),
        mixture_data,
        200,
    ),
    "g-and-k, WassersteinABC": (
        skabc.WassersteinABC(models.GAndK(), **SMALL),
        lambda rng: (datasets.make_g_and_k(random_state=rng),),
        200,
    ),
    "MA(1), SummaryABC": (
        skabc.SummaryABC(models.MovingAverage(1), **MA_SUMMARY),
        lambda rng: (datasets.make_moving_average(theta=0.6, random_state=rng),),
        200,
    ),
    "Poisson, SummaryABC": (
        skabc.SummaryABC(*COUNTS["Poisson"], summary=summaries.Moments(1), **ON_SUMMARIES),
        lambda rng: (rng.poisson(2, 100),),
        200,
    ),
    "regression, SummaryABC": (
        skabc.SummaryABC(
            line,
            LINE,
            summary=skabc.vectorized(
                lambda y: np.column_stack([y.mean(axis=1), y @ X, np.diff(y).std(axis=1)])
            ),
            **ON_SUMMARIES,
        ),
        lambda rng: (X, line(1, 2, 1, X, 100, rng)),
        200,
    ),
    "two columns, WassersteinABC": (
        skabc.WassersteinABC(pair, PAIR, method="sliced", n_simulations=5000, n_particles=128),
        lambda rng: (pair(1, 0.6, (100,), rng),),
        200,
    ),
}
POWER = {
    "contaminated mixture, HellingerABC": (
        SIZE["mixture, HellingerABC"][0],
        contaminated_data,
        100,
    ),
    "contaminated mixture, WassersteinABC": (
        skabc.WassersteinABC(models.NormalMixture(), **SMALL),
        contaminated_data,
        50,
    ),
    "MA(1) on SV, SummaryABC": (SIZE["MA(1), SummaryABC"][0], volatile_data, 20),
    "the same, standardised": (
        SIZE["MA(1), SummaryABC"][0],
        lambda rng: (stats.zscore(*volatile_data(rng)),),
        20,
    ),
}


def pvalue(estimator, generator, seed):
    for_data, for_fit, for_check = np.random.default_rng(seed).spawn(3)
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(estimator).set_params(random_state=for_fit, verbose=False)
        fitted.fit(*generator(for_data))
    return diagnostics.check_fit(fitted, random_state=for_check).pvalue


def rejections(cases, scale, jobs):
    for name, (estimator, generator, count) in cases.items():
        seeds = range(round(scale * count))
        p = np.array(Parallel(jobs)(delayed(pvalue)(estimator, generator, s) for s in seeds))
        print(
            f"{name:38} rejects {np.sum(p <= 0.05)} of {len(p)} at 5%: "
            f"{np.mean(p <= 0.05):.1%}; mean p {p.mean():.2f}",
            flush=True,
        )


class Distorted(skabc.ExactBayes):
    """The exact posterior, stretched about its mean and moved by some of its sds."""

    def __init__(self, simulator, prior, stretch, shift, random_state=None):
        super().__init__(simulator, prior, n_particles=512, random_state=random_state)
        self.stretch, self.shift = stretch, shift

    def fit(self, X=None, y=None):
        posterior = copy.copy(super().fit(X, y).posterior_)
        mean, sd = posterior.mean().to_numpy(), posterior.std().to_numpy()
        posterior.particles = mean + self.stretch * (posterior.particles - mean) + self.shift * sd
        self.posterior_ = posterior
        return self


def calibration(scale, jobs):
    cases = {
        "ExactBayes": skabc.ExactBayes(models.Normal(), NORMAL),
        "CalibratedABC": skabc.CalibratedABC(models.Normal(), NORMAL),
        "sd times 0.7": Distorted(models.Normal(), NORMAL, 0.7, 0),
        "sd times 1.5": Distorted(models.Normal(), NORMAL, 1.5, 0),
        "shifted by 0.5 sd": Distorted(models.Normal(), NORMAL, 1, 0.5),
    }
    for name, estimator in cases.items():
        report = diagnostics.check_calibration(
            estimator,
            100,
            n_replications=round(200 * scale),
            n_jobs=jobs,
            random_state=0,
            verbose=False,
        )
        print(f"\n{name}\n{report}", flush=True)


def exact_poisson_probability(y):
    """Against the geometric law, under the conjugate priors of `COUNTS`."""
    n, total = len(y), y.sum()
    first = special.gammaln(total + 1) - (total + 1) * np.log(n + 1) - special.gammaln(y + 1).sum()
    return special.expit(first - special.betaln(n + 1, total + 1))


def compare(n, settings, seed):
    rng = np.random.default_rng(seed)
    simulator, prior = list(COUNTS.values())[seed % 2]
    y = simulator(*(law.rvs(random_state=rng) for law in prior.values()), n, rng)
    with warnings.catch_warnings(action="ignore"):
        result = diagnostics.compare_models(COUNTS, y, **settings, random_state=rng, verbose=False)
    gap = result.probabilities["Poisson"] - exact_poisson_probability(y)
    return gap, result.errors["Poisson"], result.tolerance == 0, bool(result.warnings)


CHOICE = {
    "n = 5, Wasserstein": (5, {"distance": "wasserstein"}),
    "n = 5, Hellinger": (5, {}),
    "n = 100, Hellinger": (100, {}),
    "n = 100, the mean alone": (100, {"summary": summaries.Moments(1)}),
}


def choice(cases, scale, jobs):
    for name, (n, settings) in cases.items():
        tasks = (delayed(compare)(n, settings, seed) for seed in range(round(20 * scale)))
        gaps, errors, matched, warned = np.transpose(Parallel(jobs)(tasks))
        z = (gaps / np.maximum(errors, 1e-12))[matched > 0]
        print(
            f"{name:24} error: mean {np.abs(gaps).mean():.3f}, largest {np.abs(gaps).max():.3f}; "
            f"{warned.sum():.0f} of {len(gaps)} warned; {len(z)} at tolerance 0, where "
            f"error / mcse has rms {np.sqrt(np.sum(z**2) / max(len(z), 1)):.2f}",
            flush=True,
        )


PARTS = {
    "size": lambda *options: rejections(SIZE, *options),
    "power": lambda *options: rejections(POWER, *options),
    "calibration": calibration,
    "choice": lambda *options: choice(CHOICE, *options),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="factor on the replications")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.scale, arguments.jobs)
