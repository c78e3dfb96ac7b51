"""What must hold for any data and any budget."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import skabc
from skabc.distances import as_distance
from tests.hard_inputs.common import (
    DISTANCES,
    ESTIMATORS,
    Y,
    assert_posterior,
    draws,
    kinds,
    location,
    location_likelihood,
    make,
    unsettled,
)

pytestmark = unsettled

SEEDS = st.integers(0, 2**32 - 1)
SHAPES = st.tuples(st.integers(10, 60), st.sampled_from([(), (2,), (3,)]))
# The power of the data's units that each distance has on one column.
UNITS = {"wasserstein": 1, "energy": 0.5}


def samples(seed, shape, counts):
    """The data, and three simulations."""
    rng, size = np.random.default_rng(seed), (4, shape[0], *shape[1])
    values = rng.poisson(3, size).astype(float) if counts else rng.standard_t(3, size)
    return values[0], values[1:]


def measure(kind, x, simulated):
    return as_distance(kind).fit(x, lambda _: list(simulated)).measure(simulated)


@kinds(DISTANCES)
@settings(max_examples=15)
@given(SEEDS, SHAPES, st.booleans())
def test_a_distance_ignores_the_order_of_rows(kind, seed, shape, counts):
    x, simulated = samples(seed, shape, counts and kind != "kl")
    rng = np.random.default_rng(seed)
    shuffled = measure(kind, rng.permutation(x), rng.permutation(simulated, axis=1))
    np.testing.assert_allclose(shuffled, measure(kind, x, simulated), rtol=1e-5)


@kinds(DISTANCES)
@settings(max_examples=15)
@given(SEEDS, SHAPES, st.floats(-9, 9), st.floats(-1e5, 1e5))
def test_a_distance_follows_the_units(kind, seed, shape, exponent, shift):
    x, simulated = samples(seed, shape, False)
    scale, power = 10**exponent, UNITS.get(kind, 0) * (kind == "wasserstein" or x.ndim == 1)
    converted = measure(kind, scale * (x + shift), scale * (simulated + shift))
    # A value on the edge of a bin may fall either side.
    np.testing.assert_allclose(converted, scale**power * measure(kind, x, simulated), rtol=0.02)


@kinds(["hellinger", "cvm", "wasserstein"])
@settings(max_examples=4)
@given(st.permutations(range(len(Y))))
def test_a_fit_ignores_the_order_of_rows(kind, order):
    estimator = make(kind, n_simulations=1500)
    np.testing.assert_array_equal(draws(estimator.fit(Y[order])), draws(estimator.fit(Y)))


@kinds(ESTIMATORS, "minimum")
@settings(max_examples=2)
@given(st.permutations(["mu", "idle", "count"]).filter(lambda order: order[0] != "mu"))
def test_the_order_of_parameters_orders_the_results_and_no_more(kind, order):
    laws = {"mu": stats.uniform(-1, 2.6), "idle": stats.norm(5, 2), "count": stats.randint(0, 4)}
    exact = {name: (law.mean(), law.std()) for name, law in laws.items()} | {"mu": (0.3, 0.2)}
    simulator = skabc.vectorized(lambda mu, idle, count, size, rng: location(mu, size, rng))
    likelihood = skabc.vectorized(lambda y, mu, idle, count: location_likelihood(y, mu))
    fit = make(kind, simulator, {name: laws[name] for name in order}, likelihood).fit(Y)
    assert list(fit.params_.index) == order
    assert_posterior(kind, fit, *np.transpose([exact[name] for name in order]))


@kinds(ESTIMATORS)
@settings(max_examples=10)
@given(st.integers(10, 3000), st.integers(2, 2000), st.floats(0, 0.7), SEEDS, st.data())
def test_the_budget_is_never_exceeded(kind, budget, n_particles, failing, seed, data):
    sizes = []

    def counted(mu):
        sizes.append(len(mu))
        return np.where(mu > 3 - 5 * failing, np.nan, mu)

    options = {"n_simulations": budget * (30 if kind == "synthetic" else 1), "random_state": seed}
    if kind != "minimum":
        options["n_particles"] = n_particles
    if kind not in ("minimum", "synthetic", "exact"):
        options["sampler"] = data.draw(st.sampled_from(["smc", "rejection", "mcmc"]))
    simulator = skabc.vectorized(lambda mu, size, rng: location(counted(mu), size, rng))
    likelihood = skabc.vectorized(lambda y, mu: location_likelihood(y, counted(mu)))
    refusal = "n_simulations"
    try:
        fit = make(kind, simulator, likelihood=likelihood, **options).fit(Y)
        assert getattr(fit, "n_evaluations_" if kind == "exact" else "n_simulations_") == sum(sizes)
    except ValueError as error:
        refusal = str(error)
    assert any(remedy in refusal for remedy in ("n_simulations", "n_evaluations", "the prior"))
    assert sum(sizes) <= options["n_simulations"]
