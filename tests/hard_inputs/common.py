"""Every estimator at a small budget, on a model whose posterior is known."""

import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.summaries import Moments

CLASSES = {
    "hellinger": skabc.HellingerABC,
    "cvm": skabc.CvMABC,
    "wasserstein": skabc.WassersteinABC,
    "summary": skabc.SummaryABC,
    "calibrated": skabc.CalibratedABC,
    "minimum": skabc.MDEstimator,
    "synthetic": skabc.SyntheticLikelihood,
    "exact": skabc.ExactBayes,
}
ESTIMATORS = list(CLASSES)
EVERY = [*CLASSES, *(name for name in skabc.distances.NAMED if name not in CLASSES)]
DISTANCES = list(skabc.distances.NAMED)

# The posterior's sd over that of exact Bayes, at most: what each method loses, at these budgets.
WIDEST = {"exact": 1, "synthetic": 1.05, "summary": 1.05, "calibrated": 1.1, "minimum": 1.2}
WIDEST_DISTANCE = 1.4

# Quantiles of N(0.3, 1). Being symmetric, they give every distance the mean as its best fit.
Y = 0.3 + stats.norm.ppf((np.arange(25) + 0.5) / 25)
MEAN, SD = 0.3, 0.2
FLAT = {"mu": stats.uniform(-2, 5)}

# At these budgets a fit may or may not call itself settled; the tests judge its values.
unsettled = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def kinds(names, *left_out):
    return pytest.mark.parametrize("kind", [name for name in names if name not in left_out])


@skabc.vectorized
def location(mu, size, rng):
    return mu + rng.standard_normal(size)


@skabc.vectorized
def location_likelihood(y, mu):
    return -0.5 * ((y - mu) ** 2).sum(axis=-1)


def never(mu, size, rng):
    raise AssertionError("simulated")


def make(kind, simulator=location, prior=FLAT, likelihood=location_likelihood, **options):
    options = {"random_state": 0, "verbose": False} | options
    if kind != "minimum":
        options.setdefault("n_particles", 300)
    if kind == "exact":
        options["n_evaluations"] = options.pop("n_simulations", 1_000_000)
        return skabc.ExactBayes(likelihood, prior, **options)
    options.setdefault("n_simulations", 200_000 if kind == "synthetic" else 15_000)
    if kind in ("summary", "synthetic"):
        options.setdefault("summary", Moments(1))
    if kind not in CLASSES:
        options["distance"] = kind
    return CLASSES.get(kind, skabc.DistanceABC)(simulator, prior, **options)


def results(fit):
    """Estimates and their sds, and the Monte Carlo errors of the estimates and of the log sds."""
    if isinstance(fit, skabc.MDEstimator):
        # Its regression's errors are those of over two hundred normal simulations.
        return fit.params_.to_numpy(), (sds := fit.bse_.to_numpy()), sds / 200**0.5, 1 / 400**0.5
    posterior = fit.posterior_
    assert posterior.ess > 30
    means, sds, errors = posterior.summary()[["mean", "sd", "mcse"]].to_numpy().T
    kurtosis = posterior.weights @ ((posterior.particles - means) / sds) ** 4
    # Between seeds, the sd of weighted draws varies 1.5 times as much as that of independent ones.
    return means, sds, errors, 1.5 * np.sqrt(np.maximum(kurtosis - 1, 2) / (4 * posterior.ess))


def assert_posterior(kind, fit, mean=MEAN, sd=SD, *, bias=0.0, widest=None):
    """Means and sds to four Monte Carlo errors, plus ``bias`` sds and the method's excess width.

    A fit may be wider than that only if it says so.
    """
    means, sds, errors, log_errors = results(fit)
    np.testing.assert_array_less(np.abs(means - mean), 4 * errors + bias * np.array(sd))
    widest = widest or WIDEST.get(kind, WIDEST_DISTANCE)
    if any("wider than the data allow" in text for text in fit.warnings_):
        widest = max(widest, 3.5 if kind == "kl" else 2)
    np.testing.assert_array_less(np.log(sds / sd), np.log(widest) + 4 * log_errors)
    np.testing.assert_array_less(-4 * log_errors, np.log(sds / sd))


def draws(fit):
    """Everything random in a result."""
    if isinstance(fit, skabc.MDEstimator):
        return np.array([fit.params_, fit.bse_])
    return fit.posterior_.samples
