import numpy as np
import pandas as pd
import pytest
from scipy import stats

import skabc
from tests.hard_inputs.common import Y, kinds, location, location_likelihood, make, unsettled

pytestmark = unsettled

LATEX = {
    "a$b$^": r"a\$b\$\textasciicircum{}",
    "<b>": r"\textless{}b\textgreater{}",
    "σ²": r"\ensuremath{\sigma}\textsuperscript{2}",
    "*Λ₁": r"{*}\ensuremath{\Lambda}\textsubscript{1}",
}


@kinds(["wasserstein", "minimum", "exact"])
def test_names_stay_text(kind):
    simulator = skabc.vectorized(lambda size, rng, **p: location(p["σ²"], size, rng))
    likelihood = skabc.vectorized(lambda y, **p: location_likelihood(y, p["σ²"]))
    fit = make(kind, simulator, dict.fromkeys(LATEX, stats.uniform()), likelihood).fit(Y)
    table = fit.summary()
    assert list(table.index) == list(LATEX)
    assert "&lt;b&gt;" in table._repr_html_()
    assert "<b>" not in table._repr_html_()
    assert table.as_latex().isascii()
    assert all(f"\n{name} & " in table.as_latex() for name in LATEX.values())


def test_names_stay_text_in_plots():
    names = [r"$\nonsense$", "<b>", "σ²"]
    posterior = skabc.Posterior(np.random.default_rng(0).normal(size=(50, 3)), names=names)
    for figure in (posterior.plot(), skabc.plot.overlay({names[0]: posterior})):
        figure.canvas.draw()  # raises if it reads a name as mathematics
        assert {r"\$\nonsense\$", *names[1:]} <= {ax.get_xlabel() for ax in figure.axes}


@pytest.mark.parametrize("name", ["size", "rng", "X", "v[1]"])
def test_a_clash_of_names_is_an_error(name):
    with pytest.raises(ValueError, match=r"clashes with .* Rename"):
        skabc.Prior({"v": stats.norm([0, 0]), name: stats.norm()})


def test_a_series_keeps_its_name():
    fit = make("calibrated").fit(pd.Series(Y, name="height"))
    assert fit.plot_outliers().get_xlabel() == "height"
    fit.score(pd.Series(Y, name="other"))
