import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import skabc

DRAWS = np.random.default_rng(0).normal(size=(20_000, 2))
POSTERIORS = {
    "_a$^$": skabc.Posterior(DRAWS, names=["x$^$", "y"]),
    "shifted": skabc.Posterior(DRAWS[:, :1] + 2, names=["y"]),
}


def test_overlay_draws_each_density_and_keeps_labels_as_text():
    figure = skabc.plot.overlay(POSTERIORS, truth={"y": 1})
    figure.canvas.draw()  # Would raise if a label were read as mathematics.
    assert len(figure.legends[0].texts) == 3
    assert [len(panel.lines) for panel in figure.axes] == [1, 3]
    x, density = figure.axes[1].lines[1].get_data()
    np.testing.assert_allclose(density, stats.norm.pdf(x, 2), atol=0.03)


def test_overlay_uses_given_axes_and_names_mistakes():
    ax = pyplot.subplots()[1]
    assert skabc.plot.overlay(POSTERIORS, "y", ax=ax) is ax.figure
    with pytest.raises(ValueError, match="No parameter 'z'"):
        skabc.plot.overlay(POSTERIORS, ["z"])
    with pytest.raises(TypeError, match="Fit it first"):
        skabc.plot.overlay({"new": skabc.CvMABC(skabc.models.Normal())})
