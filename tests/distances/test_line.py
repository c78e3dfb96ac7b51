"""Distances between samples of one column, against SciPy, POT and naive versions."""

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skabc.distances import (
    MMD,
    NAMED,
    CvM,
    DensityLp,
    Energy,
    Hellinger,
    TotalVariation,
    Wasserstein,
    as_distance,
)
from skabc.utils.samples import robust_scale

reals = st.lists(st.floats(-1e3, 1e3).map(lambda x: round(x, 6)), min_size=2, max_size=30)
reals = reals.filter(lambda values: len(set(values)) > 1)
counts = st.lists(st.integers(0, 5).map(float), min_size=1, max_size=30)
samples = st.one_of(reals, counts).map(np.array)


def pair(n=100, m=80):
    rng = np.random.default_rng(n)
    return rng.standard_t(3, n), rng.normal(0.3, 1.5, m)


@given(samples, samples, st.sampled_from([1, 1.5, 2, 7]))
def test_wasserstein_matches_pot(x, y, p):
    expected = ot.wasserstein_1d(x, y, p=p) ** (1 / p)
    assert Wasserstein(p)(x, y) ** p == pytest.approx(expected**p, rel=1e-7, abs=1e-9)


def test_wasserstein_of_large_order_is_the_largest_gap():
    x, y = pair(50, 50)
    largest = np.abs(np.sort(x) - np.sort(y)).max()
    assert Wasserstein(np.inf)(x, y) == largest
    assert Wasserstein(5000)(x, y) == pytest.approx(largest, rel=1e-3)


@pytest.mark.parametrize(("n", "m"), [(100, 100), (30, 71), (2, 500), (5000, 300)])
def test_cvm_matches_scipy(n, m):
    x, y = pair(n, m)
    x[0] = 1e12
    expected = stats.cramervonmises_2samp(x, y, method="asymptotic").statistic
    assert n * m / (n + m) * CvM()(x, y) ** 2 == pytest.approx(expected)


@given(samples, samples)
def test_infinite_order_is_kolmogorov_smirnov(x, y):
    pooled = np.append(x, y)
    gaps = stats.ecdf(x).cdf.evaluate(pooled) - stats.ecdf(y).cdf.evaluate(pooled)
    assert CvM(np.inf)(x, y) == pytest.approx(np.abs(gaps).max())


@given(samples, samples, st.sampled_from([1, 2, 3.5]))
def test_cvm_matches_a_naive_version_with_ties(x, y, p):
    pooled = np.append(x, y)[:, None]
    right = (x <= pooled).mean(1) - (y <= pooled).mean(1)
    left = (x < pooled).mean(1) - (y < pooled).mean(1)
    assert CvM(p)(x, y) ** p == pytest.approx(np.mean(np.abs([left, right]) ** p), abs=1e-12)


@pytest.mark.parametrize("outlier", [0.0, 1e12])
def test_density_distances_match_direct_integration(outlier):
    x, y = pair()
    x[0] = outlier
    centre, scale, bandwidth = np.median(x), 2 * robust_scale(x), 0.2
    axis, step = np.linspace(-6, 32, 8000, retstep=True)
    f, g = (
        stats.norm.pdf(axis[:, None], np.arcsinh((s - centre) / scale), bandwidth / scale).mean(1)
        for s in (x, y)
    )
    close = {"rel": 0.05}  # binning moves each value by up to a sixth of the bandwidth
    hellinger = np.sqrt(1 - np.sqrt(f * g).sum() * step)
    assert Hellinger(bandwidth)(x, y) == pytest.approx(hellinger, **close)
    assert TotalVariation(bandwidth)(x, y) == pytest.approx(np.abs(f - g).sum() * step / 2, **close)
    l2 = np.sqrt(((f - g) ** 2).sum() * step)
    assert DensityLp(bandwidth=bandwidth)(x, y) == pytest.approx(l2, **close)


def test_counts_are_compared_by_their_frequencies():
    rng = np.random.default_rng(0)
    x, y = rng.poisson(2, 60), rng.poisson(3, 90)
    f, g = (np.bincount(s, minlength=20) / len(s) for s in (x, y))
    assert Hellinger()(x, y) == pytest.approx(np.sqrt(1 - np.sqrt(f * g).sum()))
    assert Hellinger()(x / 10, y / 10) == pytest.approx(Hellinger()(x, y))
    assert TotalVariation()(x, y) == pytest.approx(np.abs(f - g).sum() / 2)
    assert Hellinger()(x, x[::-1]) == 0
    assert Hellinger()([4, 0, 4, 0, 0], [1, 3, 1, 3, 1]) == 1


def test_rounded_data_and_a_continuous_model_get_a_kernel_as_wide_as_the_step():
    x, y = np.random.default_rng(0).normal(0, 2, (2, 500))
    distance = Hellinger().fit(x.round(), lambda size: [y])
    assert distance.bandwidth_ == 1
    assert distance.measure(y[None]) < 0.1


def test_an_outlier_does_not_stretch_the_grid():
    x, _ = pair()
    clean, dirty = (Hellinger().fit(s).grid_.kernel.shape[1] for s in (x, np.append(x, 1e12)))
    assert dirty < clean + 30


@pytest.mark.parametrize("name", NAMED)
def test_a_batch_equals_its_rows_in_any_order_and_units(name):
    rng = np.random.default_rng(0)
    x, batch = rng.normal(size=50), rng.normal(size=(7, 40))
    batch[3, :2] = x[0] + 1e-3 * (name == "kl")
    distance = as_distance(name)
    rows = [distance(rng.permutation(x), rng.permutation(row)) for row in batch]
    np.testing.assert_allclose(distance.fit(x).measure(batch), rows, rtol=1e-5)
    unit = {"wasserstein": 1e-3, "energy": 1e-3**0.5}.get(name, 1)
    moved = distance.fit(x / 1e3 + 1e3).measure(batch / 1e3 + 1e3)
    np.testing.assert_allclose(moved / unit, rows, rtol=1e-2)


@given(samples, samples)
def test_energy_matches_scipy(x, y):
    assert Energy()(x, y) ** 2 == pytest.approx(stats.energy_distance(x, y) ** 2, abs=1e-9)


def test_mmd_matches_the_sum_over_pairs():
    x, y = pair()

    def mean_kernel(a, b):
        return np.exp(-0.5 * ((a[:, None] - b) / 0.8) ** 2).mean()

    expected = np.sqrt(mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y))
    assert MMD(0.8)(x, y) == pytest.approx(expected, rel=0.02)
