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
WIDEST = {"exact": 1, "synthetic": 1.05, "summary": 1.1, "calibrated": 1.2, "kl": 3.5}
WIDEST_DISTANCE = 1.8
# CalibratedABC learns its statistic from simulations, which adds this error, in posterior sds.
LEARNING_ERROR = 0.2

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
    """Estimates, their sds, and the effective draws behind them."""
    if isinstance(fit, skabc.MDEstimator):
        # Its regression's error is that of a mean of over a hundred simulations.
        return fit.params_.to_numpy(), fit.bse_.to_numpy(), 100
    return fit.params_.to_numpy(), fit.posterior_.std().to_numpy(), fit.posterior_.ess


def assert_posterior(kind, fit, mean=MEAN, sd=SD, *, bias=0.0, widest=None):
    """Means and sds to five Monte Carlo errors, plus ``bias`` sds and the method's excess width."""
    means, sds, ess = results(fit)
    assert ess > 30
    error = sds * np.sqrt(1 / ess + (kind == "calibrated") * LEARNING_ERROR**2)
    np.testing.assert_array_less(np.abs(means - mean), 5 * error + bias * np.array(sd))
    # The relative error of an sd is √(2 / ess) for an exponential law, the most skewed here.
    margin, widest = 5 * np.sqrt(2 / ess), widest or WIDEST.get(kind, WIDEST_DISTANCE)
    np.testing.assert_array_less(np.log(sds / sd), np.log(widest) + margin)
    np.testing.assert_array_less(-margin, np.log(sds / sd))


def draws(fit):
    """Everything random in a result."""
    if isinstance(fit, skabc.MDEstimator):
        return np.array([fit.params_, fit.bse_])
    return fit.posterior_.samples
