"""The checks that compare a prior with the data, with the posterior, and with other priors."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import skabc
from skabc.diagnostics import check_convergence, check_prior, check_sensitivity, reweight


@skabc.vectorized
def binomial(p, unused, size, rng):
    return rng.binomial(5, p, size)


def fit(prior, **settings):
    return skabc.SummaryABC(binomial, prior, tolerance=0, random_state=0, **settings).fit([4])


UNIFORM = {"p": stats.uniform(), "unused": stats.randint(0, 3)}


@pytest.fixture(scope="module")
def fitted():
    return fit(UNIFORM)


@pytest.mark.parametrize(
    "estimator",
    [
        lambda: fit(UNIFORM),
        lambda: fit(UNIFORM, sampler="mcmc", n_particles=400),
        # Sampled on a logarithmic axis, which the new prior does not share.
        lambda: fit(UNIFORM | {"p": stats.beta(0.3, 5)}),
    ],
)
def test_reweighting_gives_the_conjugate_posterior(estimator):
    fitted, right = estimator(), stats.beta(3 + 4, 4 + 1)
    mean, _, _, _, error = reweight(fitted, {"p": stats.beta(3, 4)}).summary().loc["p"]
    assert abs(mean - right.mean()) < 4 * error < abs(fitted.params_["p"] - right.mean())


def test_reweighting_a_vector():
    prior = {"p": stats.dirichlet([1, 1, 1])}
    likelihood = skabc.vectorized(lambda y, p: np.log(p[:, 0]) @ y)
    fitted = skabc.ExactBayes(likelihood, prior, random_state=0).fit([3, 1, 0])
    assert reweight(fitted, prior).ess == pytest.approx(fitted.posterior_.ess)
    table = reweight(fitted, {"p": stats.dirichlet([1, 2, 2])}).summary()
    assert (np.abs(table["mean"] - np.array([4, 3, 2]) / 9) < 4 * table["mcse"]).all()


def test_a_new_constraint_cuts_the_posterior(fitted):
    cut = reweight(fitted, skabc.Prior(UNIFORM, lambda p: p > 0.6))
    assert cut.particles[:, 0].min() > 0.6


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"p": stats.beta(1, 60)}, "effective draws"),
        ({"p": stats.uniform(0, 1e-6)}, "Only 0 effective draws"),
        ({"unused": stats.randint(0, 9)}, "reaches its bound of 2"),
        ({"p": 0.5}, "cannot fix or free"),
        ({"unused": stats.uniform(0, 2)}, "whether it is discrete"),
        ({"q": stats.uniform()}, "No parameter 'q'"),
    ],
)
def test_reweighting_is_refused(fitted, prior, message):
    with pytest.raises(ValueError, match=f"Prior 'other': .*{message}"):
        check_sensitivity(fitted, {"other": prior})


def test_a_far_bound_may_be_lifted_but_not_a_constraint():
    prior = {"mu": stats.uniform(-20, 40), "sigma": 1}
    estimator = skabc.ExactBayes(skabc.models.Normal(), prior, random_state=0).fit([2.0])
    mean, _, _, _, error = reweight(estimator, {"mu": stats.norm()}).summary().loc["mu"]
    assert abs(mean - 1) < 4 * error
    with pytest.raises(ValueError, match="ruled out"):
        reweight(fit(skabc.Prior(UNIFORM, lambda p: p < 0.8)), skabc.Prior(UNIFORM))


def test_sensitivity_table_and_plot(fitted):
    report = check_sensitivity(fitted, {"<b>": {"p": stats.beta(3, 4)}})
    shift = (7 / 12 - 5 / 7) / stats.beta(5, 2).std()
    error = 1 / np.sqrt(report.posteriors["<b>"].ess)
    assert report.summary().loc[("p", "<b>"), "z"] == pytest.approx(shift, abs=4 * error)
    assert "<b>" not in report._repr_html_()
    assert len(report.plot().axes) == 2


def test_only_the_parameter_that_the_data_inform_has_moved(fitted):
    report = check_convergence(fitted)
    assert report.moved.to_dict() == {"p": True, "unused": False}
    grid = np.linspace(0, 1, 1000)
    gap = np.abs(stats.beta.cdf(grid, 5, 2) - grid).max()
    error = 0.5 / np.sqrt(fitted.posterior_.ess)
    assert report.summary().loc["p", "gap"] == pytest.approx(gap, abs=4 * error)
    axes = pyplot.subplots(1, 3)[1]
    assert report.plot("p", ax=axes) is axes[0].figure
    assert [ax.get_ylabel() for ax in axes] == ["tolerance", "effective size", "mean of p"]
    assert np.array_equal(
        axes[2].lines[0].get_xydata(), fitted.history_[["n_simulations", "mean_p"]]
    )
    assert len(report.plot_prior().axes) == 2


def test_prior_predictive_has_the_closed_form_and_flags_a_miss():
    estimator = skabc.CvMABC(skabc.models.Normal(), {"mu": stats.norm(0, 3), "sigma": 4})
    report = check_prior(estimator, pd.Series([40.0], name="a$b$"), random_state=0)
    assert stats.kstest(np.ravel(report.datasets), stats.norm(0, 5).cdf).pvalue > 1e-3
    assert stats.kstest(np.ravel(report.datasets), stats.norm(0, 3).cdf).pvalue < 1e-3
    assert "reach the observed median of a$b$" in repr(report)
    assert report.plot().axes[0].get_xlabel() == r"a\$b\$"
    assert "reach" not in repr(check_prior(estimator, [1.0], n_datasets=50, random_state=0))
    assert not hasattr(estimator, "observed_")


def test_prior_check_takes_the_data_of_a_fit(fitted):
    given, implied = (check_prior(fitted, data, random_state=0).summary() for data in ([4], None))
    assert given.equals(implied)
    with pytest.raises(ValueError, match="fit the estimator first"):
        check_prior(skabc.CvMABC(binomial, UNIFORM))
