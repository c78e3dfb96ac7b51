import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skabc
from skabc.methods.scoring import energy_score
from skabc.model_selection import predictive_scorer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SMALL = {"n_simulations": 8000, "n_particles": 100, "random_state": 0}


def naive(x, y):
    x, y = (np.reshape(rows, (len(rows), -1)) for rows in (x, y))
    return cdist(x, y).mean() - pdist(x).mean() / 2


@given(st.lists(st.integers(-5, 5), min_size=2), st.lists(st.integers(-5, 5), min_size=1))
def test_one_column_is_exact_with_ties(x, y):
    assert energy_score(np.array(x), np.array(y)) == pytest.approx(naive(x, y))


@pytest.mark.parametrize("k", [2, 3, 10])
def test_several_columns_match_the_definition(k):
    x, y = np.random.default_rng(0).normal(size=(2, 300, k)) * np.arange(1, k + 1)
    assert energy_score(x, y + 1) == pytest.approx(naive(x, y + 1), rel=0.02)


def test_one_vast_draw_changes_nothing():
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    assert energy_score(np.append(x, 1e200), y) == energy_score(np.append(x, 10), y)


def test_score_is_the_closed_form_and_ignores_order_and_seed():
    y = np.random.default_rng(0).normal(size=1000)
    estimator = skabc.ExactBayes(skabc.models.Normal(), {"mu": stats.norm(0, 1e-6), "sigma": 1})
    score = estimator.fit(y).score(y)
    exact = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - 1 / np.sqrt(np.pi)
    # The noise is 2 ∫ (F - G) δF, with F - G about 0.02 and δF about 0.001, over a range of 4.
    assert score == pytest.approx(-exact.mean(), abs=4e-4)
    assert score == estimator.score(y[::-1]) == predictive_scorer(0)(estimator, y)


def test_a_grid_search_prefers_the_true_model():
    candidates = [skabc.models.Normal(), skabc.models.NormalMixture()]
    grid = {"simulator": candidates, "p": [1, 2]}
    search = GridSearchCV(
        skabc.WassersteinABC(candidates[0], **SMALL | {"n_simulations": 40_000}), grid, cv=2
    )
    search.fit(skabc.datasets.make_normal_mixture(400, mu=-3, random_state=0))
    assert search.cv_results_["rank_test_score"][[1, 3]].max() == 2


def test_cross_validation_prefers_a_prior_that_admits_the_truth():
    y = np.random.default_rng(0).normal(3, 1, 90)
    right, wrong = (
        cross_validate(skabc.ExactBayes(skabc.models.Normal(), p, random_state=0), y, cv=2)
        for p in (None, {"mu": stats.uniform(0, 2), "sigma": 1})
    )
    assert (right["test_score"] > wrong["test_score"]).all()


def test_only_the_lagged_score_sees_dependence():
    @skabc.vectorized
    def autoregression(sigma, rho, size, rng):
        shocks = rng.standard_normal(size)
        shocks[:, 1:] *= np.sqrt(1 - rho**2)
        return sigma * signal.lfilter([1], [1, -rho[0, 0]], shocks)

    rng = np.random.default_rng(0)
    y = autoregression(1, np.array([[-0.9]]), (1, 900), rng)[0]
    priors = [{"sigma": stats.uniform(0, 5), "rho": rho} for rho in (0.0, -0.9)]
    pipeline = make_pipeline(
        FunctionTransformer(np.negative), skabc.CvMABC(autoregression, **SMALL)
    )
    scoring = {"rows": predictive_scorer(0), "pairs": predictive_scorer(1)}
    search = GridSearchCV(
        pipeline, {"cvmabc__prior": priors}, scoring=scoring, cv=TimeSeriesSplit(2), refit=False
    ).fit(y)
    gain = {name: np.diff(search.cv_results_[f"mean_test_{name}"])[0] for name in scoring}
    assert gain["pairs"] > 5 * abs(gain["rows"])
    with pytest.raises(ValueError, match="fewer lags"):
        predictive_scorer(3)(pipeline.set_params(cvmabc__prior=priors[0]).fit(y[:50]), y[:3])
