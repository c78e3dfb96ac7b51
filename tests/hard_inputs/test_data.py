import numpy as np
import pandas as pd
import pytest
from scipy import stats

import skabc
from skabc.distances import NAMED, CvM, Hellinger
from skabc.summaries import Moments
from tests.hard_inputs.common import (
    ESTIMATORS,
    EVERY,
    FLAT,
    MEAN,
    SD,
    Y,
    assert_posterior,
    draws,
    kinds,
    location,
    location_likelihood,
    make,
    never,
    unsettled,
)

pytestmark = unsettled


@pytest.mark.parametrize(("mean", "sd"), [(MEAN + SD, SD), (MEAN, 2 * SD), (MEAN, SD / 2.5)])
def test_the_check_fails_a_wrong_answer(mean, sd):
    with pytest.raises(AssertionError):
        assert_posterior("summary", make("summary").fit(Y), mean, sd)


@kinds(ESTIMATORS)
def test_bad_data_are_refused_before_any_simulation(kind):
    estimator = make(kind, never, likelihood=None)
    for column, message in [
        ([1, np.inf, -np.inf], "2 infinite of 3 values in column 'b'. Drop"),
        (["x", "y", "z"], "3 text values, such as 'x', in column 'b'. Drop"),
        (pd.date_range("2020", periods=3), "3 dates or times in column 'b'. Drop"),
        ([1, np.nan, 2], r"1 missing \(NaN\) of 3 values in column 'b'.*dropna"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.fit(pd.DataFrame({"a": [1, 2, 3], "b": column}))
    with pytest.raises(ValueError, match="empty"):
        estimator.fit([])


@kinds(["summary", "synthetic", "calibrated", "minimum"])
def test_nan_means_missing_for_a_users_summary(kind):
    @skabc.vectorized
    def with_gaps(mu, size, rng):
        return np.where(np.arange(size[1]) < 25, location(mu, size, rng), np.nan)

    summary = [skabc.vectorized(lambda datasets: np.nanmean(datasets, axis=1))]
    argument = "summary" if kind in ("summary", "synthetic") else "distance"
    fit = make(kind, with_gaps, **{argument: summary}).fit(np.append(Y, [np.nan] * 10))
    assert_posterior(kind, fit, widest=1.2)
    assert fit.n_failed_ == 0


@kinds(ESTIMATORS)
def test_every_container_gives_the_same_fit_and_is_left_alone(kind):
    whole = np.rint(Y * 3).astype(int)
    frozen = whole.astype(float)
    frozen.flags.writeable = False
    estimator = make(kind, n_simulations=40_000 if kind in ("synthetic", "exact") else 1500)
    expected = draws(estimator.fit(whole.tolist()))
    for data in [
        frozen,
        whole[:, None].astype(np.float32),
        pd.Series(whole, index=range(50, 25, -1), dtype="Int64"),
        pd.DataFrame({"y": whole}),
    ]:
        np.testing.assert_array_equal(draws(estimator.fit(data)), expected)
        np.testing.assert_array_equal(np.ravel(data), whole)


@kinds(EVERY)
def test_constant_data_give_their_value_or_name_the_cause(kind):
    estimator, y = make(kind), np.full(25, MEAN)
    if kind in ("wasserstein", "energy", "summary", "synthetic", "exact"):
        assert_posterior(kind, estimator.fit(y))
    else:
        with pytest.raises(ValueError, match=r"constant.*Wasserstein|24 repeated rows"):
            estimator.fit(y)


@pytest.mark.parametrize("name", ["hellinger", "cvm", "mmd"])
def test_a_constant_column_is_named(name):
    with pytest.raises(ValueError, match=r"column 1, counting from 0: .*constant"):
        make(name, never).fit(np.column_stack([Y, np.full(25, 2.5)]))


@kinds(EVERY, "kl", "calibrated", "minimum", "synthetic")
def test_counts_that_are_all_zero(kind):
    simulator = skabc.vectorized(lambda rate, size, rng: rng.poisson(rate, size))
    likelihood = skabc.vectorized(lambda y, rate: -len(y) * rate)
    fit = make(kind, simulator, {"rate": stats.expon()}, likelihood).fit([0] * 20)
    assert_posterior(kind, fit, 1 / 21, 1 / 21, widest=1.1)


@kinds(EVERY, "kl")
def test_over_half_the_values_equal(kind):
    censored = skabc.vectorized(lambda mu, size, rng: location(mu, size, rng).clip(0))
    y = (stats.norm.ppf((np.arange(50) + 0.5) / 50) - 0.5).clip(0)

    @skabc.vectorized
    def likelihood(y, mu):
        return location_likelihood(y[y > 0], mu) + (y == 0).sum() * stats.norm.logcdf(-mu[:, 0])

    grid = np.linspace(-2, 1, 601)[:, None]
    exact = skabc.Posterior(grid, np.exp(likelihood(y, grid)))
    fit = make(kind, censored, FLAT, likelihood).fit(y)
    # No statistic here is sufficient, and each skews its posterior a little.
    assert_posterior(kind, fit, *exact.mean(), *exact.std(), bias=0.4, widest=1.8)


def test_an_atom_does_not_narrow_the_kernel():
    # The upper quartile is just off the atom, and the other values have a half-normal's spread.
    y = (stats.norm.ppf((np.arange(200) + 0.5) / 200) - 0.65).clip(0)
    assert 0.03 < Hellinger().fit(y).bandwidth_ < 0.1


@kinds(EVERY, "kl")
def test_whole_numbers_on_a_few_levels_from_a_continuous_simulator(kind):
    # Rounding adds a twelfth to the variance, unless the method takes the numbers as exact.
    sd = SD * np.sqrt(1 + (kind not in ("summary", "synthetic", "exact")) / 12)
    assert_posterior(kind, make(kind).fit(np.rint(Y - MEAN)), 0, sd)


@kinds(EVERY)
def test_three_observations(kind):
    fit = make(kind, prior={"mu": stats.uniform(-7, 16)}).fit([0.2, 1, 1.8])
    assert_posterior(kind, fit, 1, np.sqrt(1 / 3), widest=2 if kind == "kl" else 1.5)


@kinds(EVERY, "wasserstein", "energy", "kl", "summary", "synthetic", "exact")
def test_distances_that_all_tie_are_an_error(kind):
    with pytest.raises(ValueError, match="All distances tie"):
        make(kind).fit(Y + 1000)


@kinds(EVERY, "wasserstein", "energy", "summary", "synthetic", "exact")
def test_one_vast_value_leaves_the_clean_answer(kind):
    y = np.append(MEAN + stats.norm.ppf((np.arange(100) + 0.5) / 100), 1e12)
    # On ranks it counts as one high value, which moves the middle by a fifth of an sd.
    assert_posterior(kind, make(kind).fit(y), MEAN, 0.1, bias=0.25)


@pytest.mark.parametrize("distance", [Hellinger, CvM])
def test_one_vast_value_adds_little_work(distance):
    clean, dirty = (distance().fit(y).features(Y[None]).size for y in (Y, np.append(Y, 1e12)))
    assert dirty < 1.5 * clean


@kinds(EVERY)
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1, 1e6)])
def test_other_units(kind, scale, shift):
    simulator = skabc.vectorized(lambda mu, size, rng: mu + scale * rng.standard_normal(size))
    likelihood = skabc.vectorized(lambda y, mu: location_likelihood(y / scale, mu / scale))
    prior = {"mu": stats.uniform(shift - 2 * scale, 5 * scale)}
    fit = make(kind, simulator, prior, likelihood).fit(shift + scale * Y)
    assert_posterior(kind, fit, shift + scale * MEAN, scale * SD)


@kinds(["summary", "calibrated", "minimum", "synthetic"])
def test_constant_and_repeated_summaries_work_or_are_named(kind):
    one = skabc.vectorized(lambda datasets: {"one": np.ones(len(datasets))})
    argument = "summary" if kind in ("summary", "synthetic") else "distance"
    for extra, message in [(one, "no density: one. Drop"), (Moments(1), "singular: mean #2. Drop")]:
        estimator = make(kind, **{argument: [Moments(1), extra]})
        if kind == "synthetic":
            with pytest.raises(ValueError, match=message):
                estimator.fit(Y)
        else:
            assert_posterior(kind, estimator.fit(Y), widest=1.2)


def test_more_summaries_than_replicates():
    with pytest.raises(ValueError, match=r"too few for the covariance of 25 summaries.*shrinkage"):
        make("synthetic", summary=None, n_replicates=20).fit(Y)


@pytest.mark.parametrize("name", [name for name in NAMED if name != "kl"])
@pytest.mark.parametrize("n_columns", [2, 3, 12])
def test_equal_rows_of_counts_stay_tied_in_every_direction(name, n_columns):
    x = np.random.default_rng(0).poisson(3, (37, n_columns)).astype(float)
    distances = skabc.distances.as_distance(name).fit(x).measure(np.stack([x, x[::-1], x]))
    # The densities are in single precision, and the Hellinger distance takes a root.
    assert distances.max() < 1e-3


def test_counts_in_two_columns_match_exactly():
    simulator = skabc.vectorized(lambda p, size, rng: rng.binomial(2, p[..., None], (*size, 2)))
    fit = make("cvm", simulator, {"p": stats.uniform()}, n_simulations=200_000)
    assert fit.fit([[0, 1], [2, 1], [1, 2]]).tolerance_ == 0
    assert_posterior("exact", fit, stats.beta(8, 6).mean(), stats.beta(8, 6).std())


def test_small_values_do_not_pass_for_an_atom_of_the_model():
    amounts = np.random.default_rng(0).lognormal(7, 1.5, 100)
    data, near = np.append(amounts, np.zeros(400)), np.append(amounts, np.full(400, 1e-3))
    distance = skabc.distances.Hellinger().fit(data, lambda _: [data])
    np.testing.assert_allclose(distance.measure(np.array([data, near])), [0, 0.8**0.5], atol=0.12)
