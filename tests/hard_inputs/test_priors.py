import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.utils.weights import normalise, resample
from tests.hard_inputs.common import (
    ESTIMATORS,
    EVERY,
    MEAN,
    SD,
    Y,
    assert_posterior,
    kinds,
    location,
    location_likelihood,
    make,
    unsettled,
)

pytestmark = unsettled

UNIT = {"a": stats.uniform(), "b": stats.uniform()}


def model(mean):
    """The simulator and the likelihood of N(mean(**parameters), 1)."""
    return {
        "simulator": skabc.vectorized(lambda size, rng, **p: location(mean(**p), size, rng)),
        "likelihood": skabc.vectorized(lambda y, **p: location_likelihood(y, mean(**p))),
    }


@kinds(ESTIMATORS)
def test_tiny_and_vast_parameters_together(kind):
    @skabc.vectorized
    def simulator(a, b, size, rng):
        return rng.normal(4e9 * a, 4e-9 * b, size)

    @skabc.vectorized
    def likelihood(y, a, b):
        return stats.norm.logpdf(y, 4e9 * a, 4e-9 * b).sum(axis=-1)

    y, cells = Y + 1.7, (np.arange(100) + 0.5) / 100
    grid = np.stack(np.meshgrid(1e-9 * cells, 1e9 * cells), axis=-1).reshape(-1, 2)
    exact = skabc.Posterior(grid, normalise(likelihood(y, *grid.T[:, :, None])))
    prior = {"a": stats.uniform(0, 1e-9), "b": stats.uniform(0, 1e9)}
    options = {"summary": skabc.summaries.Moments(2)} if kind in ("summary", "synthetic") else {}
    fit = make(kind, simulator, prior, likelihood, **options).fit(y)
    # A scale's posterior is skewed: its mode is half an sd down, and a wider one has a higher mean.
    bias = np.array([0, 0 if kind == "exact" else 1])
    widest = 1.5 if kind == "synthetic" else None  # A variance of 25 rows is not normal.
    assert_posterior(kind, fit, exact.mean().values, exact.std().values, bias=bias, widest=widest)


@kinds(ESTIMATORS)
def test_a_prior_ten_thousand_times_wider_than_the_posterior(kind):
    budget = 2_000_000 if kind == "synthetic" else 100_000
    fit = make(kind, prior={"mu": stats.norm(0, 10_000 * SD)}, n_simulations=budget).fit(Y)
    assert_posterior(kind, fit)


@kinds(ESTIMATORS)
def test_a_cauchy_prior(kind):
    assert_posterior(kind, make(kind, prior={"mu": stats.cauchy(MEAN, 10)}).fit(Y))


@kinds(EVERY, "kl")
def test_a_discrete_parameter_gives_the_enumerated_posterior(kind):
    simulator = skabc.vectorized(lambda n, size, rng: rng.binomial(n, 0.5, size))
    likelihood = skabc.vectorized(lambda y, n: stats.binom.logpmf(y, n, 0.5))
    options = {"summary": None} if kind in ("summary", "synthetic") else {}
    fit = make(kind, simulator, {"n": stats.randint(1, 11)}, likelihood, **options).fit([3])
    n = np.arange(1, 11)
    if kind == "minimum":
        assert fit.params_["n"] in (5, 6, 7)  # The likelihood peaks at 5 and 6; the mean is 3 at 6.
        return
    exact = stats.binom.pmf(3, n, 0.5)
    if kind == "synthetic":
        exact = stats.norm.pdf(3, n / 2, np.sqrt(n) / 2)
    exact /= exact.sum()
    found = fit.posterior_.weights @ (fit.posterior_.particles == n)
    errors = np.sqrt(exact * (1 - exact) / fit.posterior_.ess)
    # A density estimated from replicates has somewhat heavier tails than the normal.
    assert np.all(np.abs(found - exact) <= 5 * errors + 0.01 * (kind == "synthetic"))


@kinds(EVERY, "kl", "minimum", "synthetic", "exact")
def test_exact_matches_give_the_beta_posterior_and_stop_early(kind):
    simulator = skabc.vectorized(lambda p, size, rng: rng.binomial(2, p, size))
    fit = make(kind, simulator, {"p": stats.uniform()}, n_simulations=500_000).fit([1])
    assert_posterior("exact", fit, 0.5, stats.beta(2, 2).std())
    assert fit.n_simulations_ < 20_000
    assert kind == "calibrated" or fit.tolerance_ == 0


@kinds(ESTIMATORS)
def test_a_constraint_with_uninformative_data(kind):
    prior = skabc.Prior(UNIT, lambda a, b: a > b)
    fit = make(kind, prior=prior, **model(lambda a, b: MEAN + 0 * a)).fit(Y)
    if kind == "minimum":
        assert fit.params_["a"] > fit.params_["b"]
        assert fit.bse_.isna().all()
    else:
        assert_posterior("exact", fit, [2 / 3, 1 / 3], np.sqrt(1 / 18))
        assert np.all(fit.posterior_["a"] > fit.posterior_["b"])


@kinds(ESTIMATORS)
def test_an_impossible_constraint_is_an_error(kind):
    prior = skabc.Prior(UNIT, lambda a, b: a > b + 1)
    with pytest.raises(ValueError, match=r"Only 0 of .* Check the constraint"):
        make(kind, prior=prior, **model(lambda a, b: a)).fit(Y)


@kinds(ESTIMATORS)
def test_only_a_sum_is_identified(kind):
    prior = {"a": stats.norm(MEAN), "b": stats.norm()}
    fit = make(kind, prior=prior, **model(lambda a, b: a + b)).fit(Y)
    if kind == "minimum":
        assert fit.params_.sum() == pytest.approx(MEAN, abs=SD)
        assert (fit.status_ == "not identified").all()
        return
    # The sum is as if it were the one parameter, and the difference keeps its prior.
    assert_posterior("exact", fit, [MEAN, 0], np.sqrt(0.5 + SD**2 / 4), widest=1.05)
    assert (fit.posterior_["a"] + fit.posterior_["b"]).std() < 2.5 * SD


@kinds(ESTIMATORS, "minimum")
def test_eight_parameters_with_ten_particles(kind):
    prior = {"v": stats.norm(np.zeros(8))}
    fit = make(kind, prior=prior, n_particles=10, **model(lambda v: v.sum(axis=-1))).fit(Y)
    assert np.isfinite(fit.summary().to_numpy()).all()
    assert fit.params_.sum() == pytest.approx(MEAN, abs=5 * SD)  # The prior's sd is 14 times SD.


@pytest.mark.parametrize(
    ("kind", "options"), [*((kind, {}) for kind in ESTIMATORS), ("summary", {"adjust": "linear"})]
)
def test_a_posterior_piled_on_a_bound(kind, options):
    def inside(mu):
        assert np.all(mu >= 0.5)
        return mu

    fit = make(kind, prior={"mu": stats.uniform(0.5, 3)}, **model(inside), **options).fit(Y)
    if kind == "minimum":
        assert fit.params_["mu"] == pytest.approx(0.5, abs=0.01)
        assert fit.status_["mu"] == "on bound"
        return
    exact = stats.truncnorm(1, np.inf, MEAN, SD)
    # Against a bound, a posterior that is wider also has its mean further in.
    bias = {"exact": 0, "synthetic": 0.1, "summary": 0.1}.get(kind, 0.8)
    assert_posterior(kind, fit, exact.mean(), exact.std(), bias=bias)
    assert fit.posterior_["mu"].min() >= 0.5
    assert fit.posterior_.plot().axes[0].get_xlim()[0] >= 0.5


def test_vast_log_weights_normalise_and_resample():
    weights = normalise(-1e12 + np.log([1, 3]))
    np.testing.assert_allclose(weights, [0.25, 0.75], rtol=1e-3)
    assert resample(weights, 100, np.random.default_rng(0)).sum() == pytest.approx(75, abs=1)


def test_a_vast_constant_in_the_log_likelihood():
    likelihood = skabc.vectorized(lambda y, mu: location_likelihood(y, mu) - 1e12)
    assert_posterior("exact", make("exact", likelihood=likelihood).fit(Y))
