import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skabc.utils.weights import normalise, resample, whitener


@given(st.lists(st.floats(-30, 0), min_size=1, max_size=30), st.sampled_from([0, -1e12, 1e6]))
def test_resampling_gives_each_draw_its_share_to_within_one(logs, offset):
    weights = normalise(np.array(logs) + offset)
    counts = np.bincount(resample(weights, 500, np.random.default_rng(0)), minlength=len(logs))
    assert np.abs(counts - 500 * weights).max() < 1 + 1e-9


def test_whitener_copes_with_any_units():
    scales = np.array([1e-9, 1e9])
    covariance = np.array([[1, 0.9], [0.9, 1]]) * np.outer(scales, scales)
    white = whitener(covariance)
    np.testing.assert_allclose(white.T @ covariance @ white, np.eye(2), atol=1e-9)
