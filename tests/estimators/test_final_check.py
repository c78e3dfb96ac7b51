"""The check against fresh simulations, on answers whose faults are known."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.estimators.base import Estimator, posterior_results
from skabc.samplers import Particles
from tests.hard_inputs.common import FLAT, Y, assert_posterior, kinds, location, make, unsettled

pytestmark = unsettled


@dataclass(repr=False, eq=False, kw_only=True)
class Claim(Estimator):
    """Answers with a normal law, whatever the data."""

    mean: float = 0.3
    sd: float = 0.2

    def _fit(self, simulation, rng, messages):
        points = rng.normal(self.mean, self.sd, (1000, 1))
        # The check is sized by what the fit spent.
        simulation.run(np.zeros((min(simulation.remaining, 10_000), 1)), lambda x: x[:, 0])
        particles = Particles(points, np.full(1000, 1e-3), points)
        return posterior_results(particles, simulation.prior, rng)


def said(prior=FLAT, y=Y, **options):
    return " ".join(Claim(location, prior, **{"random_state": 0} | options).fit(y).warnings_)


@pytest.mark.parametrize("budget", [2000, 40_000])
def test_a_right_answer_passes(budget):
    assert not any(said(n_simulations=budget, random_state=seed) for seed in range(20))


def test_the_width_is_measured():
    assert not said(sd=0.25)
    assert float(said(sd=0.5).split("mu ")[1][:3]) == pytest.approx(2.5, rel=0.15)


def test_a_misplaced_answer_is_found_but_the_pull_of_the_prior_is_allowed():
    assert float(said(mean=0.05).split("estimate: mu ")[1][:4]) == pytest.approx(1.25, abs=0.3)
    assert not said(mean=0.2)
    y = 0.3 + stats.norm.ppf((np.arange(400) + 0.5) / 400)
    assert not said({"mu": stats.norm(-0.1, 0.05)}, y, mean=0.1, sd=0.05 / 2**0.5)
    assert "sds from the estimate" in said(y=y, mean=0.1, sd=0.05 / 2**0.5)


def test_data_unlike_the_fit_are_told_but_outliers_are_not():
    assert "unlike all" in said(y=Y + 3)
    assert not said(y=np.append(Y, [50, 60, -70]))


@pytest.mark.parametrize("options", [{"mean": 0.5}, {"sd": 0.15}, {"sd": 0.27}])
def test_the_helper_of_these_tests_fails_a_wrong_answer(options):
    assert_posterior("calibrated", Claim(location, FLAT, random_state=0).fit(Y))
    with pytest.raises(AssertionError):
        assert_posterior("calibrated", Claim(location, FLAT, random_state=0, **options).fit(Y))


@kinds(["cvm", "summary", "calibrated", "minimum", "synthetic"])
def test_the_check_counts_within_the_budget(kind):
    calls = []
    counted = skabc.vectorized(
        lambda mu, size, rng: calls.append(size[0]) or location(mu, size, rng)
    )
    fit = make(kind, counted).fit(Y)
    assert (
        fit.history_["n_simulations"].max() < fit.n_simulations_ == sum(calls) <= fit.n_simulations
    )


@kinds(["cvm", "summary"])
def test_simulations_of_another_length_are_told(kind):
    fit = make(kind, lambda mu, size, rng: rng.normal(mu, 1, 4 * size), n_simulations=3000).fit(Y)
    assert "about 100 rows and the data have 25" in fit.warnings_[-1]


@pytest.mark.parametrize(
    ("chance", "told"),
    [(lambda mu: mu > 0.4, True), (lambda mu: mu > 2, False), (lambda mu: 0.2, False)],
)
def test_failures_are_told_if_they_shape_the_posterior(chance, told):
    def simulator(mu, size, rng):
        return np.where(rng.random(mu.shape) < chance(mu), np.nan, location(mu, size, rng))

    fit = make("summary", skabc.vectorized(simulator)).fit(Y)
    assert any("failures shape the result" in text for text in fit.warnings_) == told


def test_scales_that_a_grid_cannot_resolve_are_told():
    @skabc.vectorized
    def bins(w, size, rng):
        chosen = (rng.random((*size, 1)) > w.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        edges = np.array([0, 1e-4, 1e-3, 1e-2, 1])
        return rng.uniform(edges[chosen], edges[chosen + 1])

    y = bins(np.array([0.1, 0.1, 0.1, 0.7]), (300,), np.random.default_rng(0))
    fit = make("hellinger", bins, {"w": stats.dirichlet(np.ones(4))}).fit(y)
    assert "use NeuralLikelihood or CalibratedABC" in fit.warnings_[-1]


def test_too_few_particles_for_the_parameters_are_told():
    simulator = skabc.vectorized(lambda m, size, rng: rng.normal(m, 1, (*size, 8)))
    estimator = make("summary", simulator, {"m": stats.norm(np.zeros(8))}, n_particles=10)
    fit = estimator.set_params(n_simulations=1000).fit(np.zeros((1, 8)))
    assert any("cannot describe a posterior of 8" in text for text in fit.warnings_)


def test_a_distance_that_is_blind_to_the_order_of_rows_is_told():
    y = skabc.datasets.make_moving_average(100, theta=-0.7, random_state=0)
    fit = make("cvm", skabc.models.MovingAverage(1), None).fit(y)
    assert "the order of the rows" in fit.warnings_[-1]


@pytest.mark.parametrize(("summary", "told"), [(np.mean, False), (np.var, True)])
def test_a_skewed_summary_that_is_taken_to_be_normal_is_told(summary, told):
    """The variance of five normal rows has a skewness of √2."""
    prior = (
        {"mu": stats.norm(0, 3), "sigma": 1.0}
        if summary is np.mean
        else {"mu": 0.0, "sigma": stats.uniform(0.5, 1)}
    )
    summary = skabc.vectorized(lambda y, f=summary: f(y, axis=1))
    estimator = skabc.SyntheticLikelihood(
        skabc.models.Normal(), prior, summary=summary, random_state=0
    )
    assert ("skewness" in " ".join(estimator.fit([-1.2, -0.5, 0, 0.6, 1.3]).warnings_)) == told
