import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skabc
from skabc import datasets, models
from skabc.diagnostics import check_fit
from skabc.diagnostics.conditional import conditional_test
from skabc.methods.final_check import answer_draws
from skabc.preprocessing import LagEmbedding

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PRIOR = {"mu": stats.norm(0, 3), "sigma": stats.uniform(0, 5)}
QUICK = {"n_simulations": 6000, "n_particles": 100, "random_state": 0}
# A true model gives less than this once in a hundred; the least possible is about half of it.
SMALL = 0.01


def exact(y, prior=PRIOR):
    return skabc.ExactBayes(models.Normal(), prior, n_particles=300, random_state=0).fit(y)


@pytest.fixture(scope="module")
def fitted():
    return exact(np.random.default_rng(0).normal(1, 2, 100))


def test_pvalue_is_that_of_the_chi_squared_test_with_fitted_parameters():
    # Four unit normals whose means lie in a plane: the residual is χ² on 2 degrees of freedom.
    rng, n_cases = np.random.default_rng(0), 40
    plane, groups = np.linalg.qr(rng.normal(size=(4, 2)))[0].T, np.full(4, "all")
    found, plain, right = np.empty((3, n_cases))
    for case, observed in enumerate(rng.normal(size=(n_cases, 4))):
        draws = plane @ observed + rng.normal(size=(5000, 2))
        simulated = draws @ plane + rng.normal(size=(5000, 4))
        found[case] = conditional_test(observed, simulated, draws, groups)[0]
        plain[case] = conditional_test(observed, simulated, 0 * draws, groups)[0]
        right[case] = stats.chi2.sf(observed @ observed - np.sum((plane @ observed) ** 2), 2)
    # The reference has 1,000 rows; twice their standard error allows for the learned plane.
    limit = 2 * 0.5 / np.sqrt(1000)
    assert np.sqrt(np.mean((found - right) ** 2)) < limit < np.mean(plain - right)


def test_true_model_passes_and_a_seed_repeats(fitted):
    check = check_fit(fitted, random_state=0)
    assert check.pvalue > SMALL
    assert check.pvalues.equals(check_fit(fitted, random_state=0).pvalues)
    assert "no sign" in repr(check)


def test_units_do_not_matter(fitted):
    prior = {"mu": stats.norm(0, 3e-6), "sigma": stats.uniform(0, 5e-6)}
    first, second = (
        check_fit(e, random_state=0) for e in (fitted, exact(1e-6 * fitted.observed_, prior))
    )
    assert np.allclose(first.pvalues, second.pvalues, atol=0.01)


@pytest.mark.parametrize(
    ("aspect", "make"),
    [
        ("shape", lambda rng: rng.uniform(-1, 1, 200)),
        ("autocorrelation", lambda rng: datasets.make_moving_average(200, random_state=rng)),
        ("volatility", lambda rng: rng.normal(size=300) * np.tile(np.repeat([1, 3], 15), 10)),
        ("trend", lambda rng: rng.normal(np.linspace(0, 2, 200))),
    ],
)
def test_misfit_is_found_and_named(aspect, make):
    check = check_fit(exact(make(np.random.default_rng(0))), random_state=0)
    assert check.pvalue < SMALL
    assert aspect in check.summary().notes[0]


def test_one_wild_value_under_a_robust_fit():
    y = np.append(np.random.default_rng(0).normal(size=100), 1e12)
    check = check_fit(skabc.HellingerABC(models.Normal(), PRIOR, **QUICK).fit(y), random_state=0)
    assert check.pvalues["tails"] < SMALL
    check.plot().canvas.draw()


def test_a_prior_that_holds_the_fit_away_from_the_data_is_a_misfit(fitted):
    far = exact(fitted.observed_, {"mu": stats.uniform(3, 1), "sigma": 2})
    assert check_fit(far, random_state=0).pvalue < SMALL


def test_sorted_rows_are_not_a_series(fitted):
    ordered = exact(np.sort(fitted.observed_))
    assert check_fit(ordered, random_state=0).pvalue > SMALL
    assert "lags=0" in repr(check_fit(ordered, lags=3, random_state=0))


def test_own_statistic_sees_what_the_others_do_not(fitted):
    rounded = exact(fitted.observed_.round(1))
    check = check_fit(rounded, statistics=lambda y: len(set(y)), random_state=0)
    assert check.pvalues.index[check.pvalues < SMALL].tolist() == ["statistics"]


@skabc.vectorized
def line(a, b, X, size, rng):
    return rng.normal(a + b * X, 1, size)


@pytest.mark.parametrize("curvature", [0, 1])
def test_regression(curvature):
    rng, prior = np.random.default_rng(0), dict.fromkeys("ab", stats.norm(0, 3))
    x = rng.uniform(-2, 2, 100)
    y = line(1, 3, x, 100, rng) + curvature * x**2
    summary = skabc.vectorized(lambda y: np.column_stack([y.mean(axis=1), y @ x]))
    check = check_fit(
        skabc.SummaryABC(line, prior, summary=summary, **QUICK).fit(x, y), random_state=0
    )
    assert (check.pvalues["covariates"] < SMALL) == (check.pvalue < SMALL) == bool(curvature)


@pytest.mark.parametrize("rho", [0, 0.6])
def test_columns(rho):
    simulate = skabc.vectorized(lambda mu, size, rng: rng.normal(mu[..., None], 1, (*size, 2)))
    y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 80)
    estimator = skabc.CvMABC(simulate, {"mu": stats.norm()}, **QUICK)
    check = check_fit(estimator.fit(pd.DataFrame(y, columns=["a$b$", "c"])), random_state=0)
    assert (check.pvalues["columns"] < SMALL) == (check.pvalue < SMALL) == bool(rho)
    assert check.plot("a$b$").axes[0].get_xlabel() == r"a\$b\$"


def test_pipeline_with_a_transformer():
    y = np.exp(datasets.make_moving_average(150, theta=0.6, random_state=0))
    last = skabc.CvMABC(models.MovingAverage(1), transformer=LagEmbedding(1), **QUICK)
    check = check_fit(make_pipeline(FunctionTransformer(np.log), last).fit(y), random_state=0)
    assert check.pvalue > SMALL
    assert np.allclose(check.observed, np.log(y))


def test_point_estimate_spreads_by_its_covariance_on_a_logarithmic_prior(fitted):
    prior = PRIOR | {"sigma": stats.loguniform(1e-3, 1e3)}
    estimator = skabc.MDEstimator(models.Normal(), prior, n_simulations=20_000, random_state=0)
    estimator.fit(5 * fitted.observed_)
    points = answer_draws(vars(estimator), estimator.prior_)(5000, np.random.default_rng(0))
    sd = estimator.prior_.values(points).std(axis=0)
    assert np.allclose(sd, estimator.bse_, rtol=4 / np.sqrt(2 * 5000))
    assert check_fit(estimator, random_state=0).pvalue > SMALL


@pytest.mark.parametrize("n", [6, 40])
def test_samples_of_varying_length(n):
    def simulate(mu, size, rng):
        return rng.normal(mu, 1, rng.poisson(6))

    estimator = skabc.WassersteinABC(
        simulate, {"mu": stats.norm()}, n_simulations=500, random_state=0
    )
    estimator.fit(np.random.default_rng(0).normal(size=n))
    check = check_fit(estimator, n_simulations=1500, random_state=0)
    assert (check.pvalue < 0.05) == (n == 40)
    check.plot()


def test_missing_values_are_copied_to_the_simulations(fitted):
    y = np.where(np.arange(100) % 2, np.nan, fitted.observed_)
    summary = skabc.vectorized(lambda y: np.column_stack([np.nanmean(y, 1), np.nanstd(y, 1)]))
    estimator = skabc.SummaryABC(models.Normal(), PRIOR, summary=summary, **QUICK).fit(y)
    assert check_fit(estimator, random_state=0).pvalue > SMALL


def test_a_single_count_leaves_nothing_to_test():
    simulate = skabc.vectorized(lambda p, size, rng: rng.binomial(2, p, size))
    estimator = skabc.SummaryABC(simulate, {"p": stats.uniform()}, **QUICK).fit([1])
    check = check_fit(estimator, random_state=0)
    assert check.pvalue > 0.3
    check.plot()


@pytest.mark.parametrize("n_columns", [6, 50])
def test_many_columns_get_more_simulations_up_to_a_limit(n_columns):
    simulate = skabc.vectorized(
        lambda mu, size, rng: rng.normal(mu[..., None], 1, (*size, n_columns))
    )
    estimator = skabc.SummaryABC(simulate, {"mu": stats.norm()}, summary=np.mean, **QUICK)
    estimator.fit(np.random.default_rng(0).normal(size=(20, n_columns)))
    if n_columns == 6:
        assert check_fit(estimator, random_state=0).pvalue > SMALL
    else:
        with pytest.raises(ValueError, match="the limit is"):
            check_fit(estimator)


def test_mistakes(fitted):
    with pytest.raises(NotFittedError):
        check_fit(skabc.CvMABC(models.Normal()))
    with pytest.raises(TypeError, match="estimator of skabc"):
        check_fit(fitted.posterior_)
    with pytest.raises(ValueError, match="lags=100"):
        check_fit(fitted, lags=100)
    with pytest.raises(ValueError, match="Raise n_simulations to"):
        check_fit(fitted, lags=50, n_simulations=1500)
    bare = skabc.ExactBayes(lambda y, mu: -((y[0] - mu) ** 2), {"mu": stats.norm()}, n_particles=99)
    with pytest.raises(TypeError, match="only a log-likelihood"):
        check_fit(bare.fit([0.0]))


@pytest.mark.parametrize(("df", "fits"), [(1000, True), (2.5, False)])
def test_the_shocks_of_a_persistent_series_are_checked(df, fits):
    y = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).standard_t(df, 300))[100:]
    estimator = skabc.ExactBayes(skabc.models.ARMA(1, 0), n_particles=200, random_state=0).fit(y)
    assert (check_fit(estimator, random_state=0).pvalues["innovations"] > 0.01) == fits
