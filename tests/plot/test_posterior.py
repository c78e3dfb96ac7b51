import numpy as np
import pytest
from matplotlib import pyplot

from skabc import Posterior


@pytest.fixture
def posterior():
    rng = np.random.default_rng(0)
    draws = np.column_stack([rng.exponential(size=20_000), rng.poisson(2, 20_000)])
    bounds = [(0, np.inf)] * 2
    return Posterior(draws, names=["a$b^$", "n"], bounds=bounds, discrete=[False, True])


def test_a_density_piled_on_a_bound_stays_inside_and_keeps_its_height(posterior):
    figure = posterior.plot(truth={"n": 2})
    figure.canvas.draw()  # Would raise if the name were read as mathematics.
    x, density = figure.axes[0].lines[0].get_data()
    assert x.min() >= 0
    np.testing.assert_allclose(density, np.exp(-x), atol=0.1)


def test_a_discrete_marginal_shows_probabilities(posterior):
    ax = pyplot.subplots()[1]
    assert posterior.plot(["n"], ax=ax) is ax.figure
    levels, masses = ax.lines[0].get_data()
    assert levels[0] == 0
    assert masses[0] == pytest.approx(np.exp(-2), abs=0.01)
