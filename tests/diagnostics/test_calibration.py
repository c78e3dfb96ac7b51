from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

import skabc
from skabc.diagnostics import Calibration, check_calibration
from skabc.diagnostics.bands import LEVELS, simultaneous_band
from skabc.estimators.base import Estimator, posterior_results
from skabc.samplers import Particles

PRIOR = {"mu": stats.norm(), "sigma": 1}
# Tests of a right answer then fail once in a thousand.
STRICT = {"alpha": 0.001, "random_state": 0}


@dataclass(repr=False, eq=False, kw_only=True)
class Conjugate(Estimator):
    """The posterior of a normal mean in closed form, stretched and shifted."""

    stretch: float = 1
    shift: float = 0
    limit: float = np.inf

    def _fit(self, simulation, rng, messages):
        observed = simulation.problem.observed
        if observed.mean() > self.limit:
            raise ValueError("Too large.")
        precision = len(observed) + 1
        noise = rng.normal(self.shift, self.stretch, (500, 1)) / np.sqrt(precision)
        draws = Particles(observed.sum() / precision + noise, np.full(500, 1 / 500), noise)
        return posterior_results(draws, simulation.prior, rng)


def conjugate(**distortion):
    return Conjugate(skabc.models.Normal(), PRIOR, **distortion)


def test_band_holds_its_level_where_a_pointwise_one_does_not():
    n, n_samples = 100, 10_000
    counts = np.random.default_rng(0).multinomial(n, np.full(40, 1 / 40), n_samples)
    curves = counts.cumsum(axis=1)[:, :-1] / n

    def escapes(lower, upper):
        return ((curves < lower) | (curves > upper)).any(axis=1).mean()

    error = np.sqrt(0.05 * 0.95 / n_samples)
    assert escapes(*simultaneous_band(n, 0.05)) == pytest.approx(0.05, abs=4 * error)
    assert escapes(*np.divide(stats.binom.interval(0.95, n, LEVELS), n)) > 0.05 + 4 * error


@pytest.mark.parametrize(
    ("stretch", "shift", "verdict"),
    [
        (1, 0, "calibrated"),
        (0.6, 0, "too narrow"),
        (0.02, 0, "too narrow"),
        (1.7, 0, "too wide"),
        (1, 0.7, "biased high"),
        (1, -6, "biased low"),
        (0.5, 0.7, "too narrow, biased high"),
    ],
)
def test_verdicts(stretch, shift, verdict):
    ranks = stats.norm.cdf(stats.norm.ppf((np.arange(200) + 0.5) / 200), shift, stretch)
    report = Calibration(pd.DataFrame({"a$b$": ranks}))
    assert report.verdict.tolist() == [verdict]
    assert report.passed == (verdict == "calibrated")


def test_right_posterior_passes_and_a_shifted_one_is_measured():
    assert check_calibration(conjugate(), 10, n_replications=100, **STRICT).passed
    table = check_calibration(conjugate(shift=1), 10, n_replications=100, **STRICT).summary()
    assert table.loc["mu", "verdict"] == "biased high"
    assert table.loc["mu", "bias"] == pytest.approx(1, abs=4 / np.sqrt(100))


def test_another_simulator_shows_what_a_wrong_model_does():
    def noisier(mu, sigma, size, rng):
        return rng.normal(mu, 3 * sigma, size)

    with pytest.warns(ConvergenceWarning, match="of 60 fits gave a warning"):
        report = check_calibration(conjugate(), 10, n_replications=60, simulator=noisier, **STRICT)
    assert report.verdict["mu"] == "too narrow"


def test_ties_of_a_discrete_parameter_are_broken():
    simulate = skabc.vectorized(lambda k, size, rng: rng.binomial(k, 0.9, size))
    estimator = skabc.SummaryABC(simulate, {"k": stats.randint(1, 4)}, sampler="rejection")
    estimator.set_params(n_simulations=1000, n_particles=10, tolerance=0)
    assert check_calibration(estimator, 1, n_replications=60, **STRICT).passed


def test_failed_fits_are_counted_and_all_failing_is_an_error():
    with pytest.warns(FitFailedWarning, match="of 40 fits failed.*Too large"):
        report = check_calibration(conjugate(limit=1), 10, n_replications=40, **STRICT)
    assert f"{40 - len(report.ranks)} of 40 fits failed" in repr(report)
    with pytest.raises(ValueError, match="Too large"):
        check_calibration(conjugate(limit=-np.inf), 10)


def test_size_comes_from_a_number_the_data_or_the_fit():
    y, settings = np.ones(7), {"n_replications": 20, "random_state": 0}
    ranks = check_calibration(conjugate(), 7, **settings).ranks
    assert ranks.equals(check_calibration(conjugate(), y, **settings).ranks)
    assert ranks.equals(check_calibration(conjugate().fit(y), **settings).ranks)
    with pytest.raises(ValueError, match="number of rows"):
        check_calibration(conjugate())


def test_plot_keeps_names_as_text_and_skips_a_parameter_without_ranks():
    report = Calibration(pd.DataFrame({"a$b$": np.linspace(0, 1, 50), "c": np.nan}))
    assert report.verdict["c"] == "unknown"
    assert [ax.get_title() for ax in report.plot().axes] == [r"a\$b\$: calibrated", ""]
