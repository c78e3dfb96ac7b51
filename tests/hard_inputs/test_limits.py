import tracemalloc

import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.distances import CvM, Hellinger, Wasserstein, as_distance
from skabc.methods import features
from skabc.methods.scoring import energy_score
from tests.hard_inputs.common import (
    DISTANCES,
    ESTIMATORS,
    MEAN,
    Y,
    assert_posterior,
    kinds,
    make,
    never,
    unsettled,
)

pytestmark = unsettled


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@kinds(["hellinger", "cvm", "wasserstein", "summary"])
def test_memory_does_not_follow_the_budget(kind):
    y = normal(10_000)
    small, large = (
        peak_bytes(lambda n=n: make(kind, n_simulations=n, n_particles=20).fit(y))
        for n in (200, 2000)
    )
    # The extra data sets would take 144 MB.
    assert large < small + 5e6


@kinds(DISTANCES)
@pytest.mark.parametrize("shape", [(200_000,), (5000, 10)])
def test_a_distance_takes_memory_in_proportion_to_the_data(kind, shape):
    x, simulated = normal(*shape), normal(1, *shape, seed=1)
    assert peak_bytes(lambda: as_distance(kind).fit(x).measure(simulated)) < 80e6


@kinds(ESTIMATORS)
@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 10**6), "1,000,000 columns; the limit is 20,000. .* transpose"),
        ((10**9,), "limit is 100,000,000.* sample of the rows"),
    ],
)
def test_vast_data_are_refused_before_they_are_copied(kind, shape, message):
    with pytest.raises(ValueError, match=message):
        make(kind, never).fit(np.broadcast_to(0.0, shape))


@pytest.mark.parametrize(
    ("kind", "options", "shape", "message"),
    [
        ("wasserstein", {"method": "exact"}, (100_000, 2), "at most 5,000 rows.*'sliced'"),
        ("hellinger", {}, (5, 2001), "4,000 directions.*n_projections=4000"),
        ("cvm", {"n_projections": 2000}, (100_000, 2), "128,000,000.*n_projections=1280"),
        ("summary", {"summary": None}, (100_000,), "limit is 20,000.*Quantiles"),
        ("synthetic", {"summary": np.sort}, (100_000,), "limit is 20,000"),
        ("minimum", {"distance": "energy"}, (20_000, 10), "2,000,000; got 2,200,000.*'cvm'"),
    ],
)
def test_a_request_past_a_limit_names_it_and_the_alternative(kind, options, shape, message):
    with pytest.raises(ValueError, match=message):
        make(kind, never, **options).fit(normal(*shape))


def test_too_many_parameters():
    with pytest.raises(ValueError, match="at most 100, and fix the others"):
        skabc.Prior({"v": stats.norm(np.zeros(101))})


def test_too_many_summaries_for_optimal_weights(monkeypatch):
    monkeypatch.setattr(features, "_MAX_FEATURES", 24)
    with pytest.raises(ValueError, match=r"25 summaries.*at most 24. Use fewer"):
        make("minimum", distance=skabc.distances.Summaries()).fit(Y)


def test_folded_features_keep_the_estimate_and_its_error(monkeypatch):
    monkeypatch.setattr(features, "_MAX_FEATURES", 100)
    monkeypatch.setattr(features, "_N_SKETCHED", 100)
    simulator = skabc.vectorized(lambda mu, size, rng: rng.normal(mu[..., None], 1, (*size, 2)))
    x = normal(50, 2)
    fit = make("minimum", simulator, distance="cvm").fit(MEAN + np.vstack([x, -x]))
    # Folding breaks the symmetry, and adds an error of under half the mean's.
    assert_posterior("minimum", fit, MEAN, np.sqrt(1 / 200), bias=1, widest=1.2)


def shuffled_and_intact(n_columns):
    """Rows with a common factor, the same with each column shuffled, and a second such sample."""
    x, again = (normal(100, 1, seed=s) + 0.1 * normal(100, n_columns, seed=s + 1) for s in (0, 2))
    return x, np.random.default_rng(0).permuted(x, axis=0), again


@pytest.mark.parametrize("distance", [Hellinger(), CvM(), Wasserstein(method="sliced")])
def test_dependence_among_many_columns_is_seen(distance):
    x, shuffled, again = shuffled_and_intact(130)
    assert distance(x, shuffled) > 0.5 * distance(x, again)


def test_the_score_sees_dependence_among_many_columns():
    x, shuffled, _ = shuffled_and_intact(70)
    assert energy_score(shuffled, x) > 1.02 * energy_score(x, x)


def test_few_directions_still_see_every_column():
    x = normal(100, 10)
    assert CvM(n_projections=3)(x, x + 10 * (np.arange(10) == 9)) > 0.1
