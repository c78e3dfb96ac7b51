"""Known errors in the likelihood of a normal mean, which the correction must find."""

import numpy as np
import pytest

from skabc.methods.neural.correction import Scores, fit_correction
from skabc.methods.neural.tempering import Draws

N, SCALES = 4000, np.array([1e-4, 50.0])


def correct(shift=0.0, slope=0.0, confidence=(1, 1), gap=0.0):
    """The true posterior is N(0, diag(SCALES²))."""
    rng = np.random.default_rng(0)
    z, noise, steps, apart, draws = rng.normal(size=(5, N, 2))
    gradients = confidence * noise + shift + slope * z
    members = np.stack([gradients + gap * apart, gradients - gap * apart]) / SCALES
    changes = (slope - np.array(confidence)) * steps / SCALES
    scores = Scores(z * SCALES, np.zeros(N), members, steps * SCALES, changes)
    posterior = Draws(draws * SCALES, np.full(N, 1 / N), np.zeros(N), None, True)
    return fit_correction(scores, posterior, np.ones(2, bool), rng)


def test_a_bias_in_the_score_is_subtracted():
    z = np.array([[0.0, 0], [1, 0], [-1, 2]])
    moved, bias = correct(shift=np.array([2.0, -1]), slope=0.3)(z * SCALES)
    np.testing.assert_array_equal(moved, z * SCALES)
    np.testing.assert_allclose(bias - bias[0], z @ [2, -1] + 0.15 * (z**2).sum(1), atol=0.12)


def test_an_overconfident_direction_is_widened_to_the_sandwich():
    correction = correct(confidence=(9, 1))
    assert correction.ratio == pytest.approx(3, rel=0.06)
    moved = correction(3 * np.diag(SCALES))[0]
    np.testing.assert_allclose(moved / SCALES, np.diag([1, 3]), atol=0.15)


def test_the_members_difference_is_the_noise_of_training():
    [mode] = correct(gap=0.2).modes
    np.testing.assert_allclose(np.sqrt(np.diag(mode.noise)) / SCALES, 0.2, rtol=0.1)
