import numpy as np
import pytest
from scipy.signal import lfilter

from skabc.utils.chains import chain_ess, split_r_hat


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_ess_of_an_autoregression(rho):
    noise = np.random.default_rng(0).standard_normal((8, 10_000, 1))
    draws = lfilter([1], [1, -rho], noise, axis=1)
    assert chain_ess(draws)[0] == pytest.approx(80_000 * (1 - rho) / (1 + rho), rel=0.15)
    assert split_r_hat(draws)[0] < 1.01


def test_chains_in_different_places_are_noticed():
    draws = np.random.default_rng(0).standard_normal((4, 500, 1))
    draws[0] += 5
    assert split_r_hat(draws)[0] > 2
    assert chain_ess(draws)[0] < 20
