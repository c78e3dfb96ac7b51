import numpy as np
import pytest
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc.estimators.synthetic import SyntheticLikelihood

PRIOR = {"mu": stats.norm(0, 1)}


@skabc.vectorized
def normal(mu, size, rng):
    return mu + rng.standard_normal(size)


def fit(y, simulator=normal, prior=PRIOR, **settings):
    settings = {"random_state": 0, "n_particles": 500} | settings
    return SyntheticLikelihood(simulator, prior, **settings).fit(y)


def assert_moments(posterior, mean, sd):
    """Within four Monte Carlo errors."""
    error = 4 / np.sqrt(posterior.ess)
    assert posterior.mean().item() == pytest.approx(mean, abs=error * sd)
    assert posterior.std().item() == pytest.approx(sd, rel=error)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"likelihood": "unbiased", "n_replicates": 10},
        {"likelihood": "semiparametric", "n_replicates": 300},
        {"shrinkage": 0.5},
    ],
)
def test_conjugate_posterior(settings):
    estimator = fit([1.0, 2.0, 1.4], **settings)
    assert_moments(estimator.posterior_, 1.1, 0.5)
    assert estimator.posterior_.ess >= 500
    assert estimator.posterior_.r_hat is None
    assert estimator.unmatched_ == []


def test_the_monte_carlo_error_is_honest():
    settings = {"likelihood": "unbiased", "n_replicates": 16, "n_particles": 200}
    tables = [fit([1.0, 2.0, 1.4], random_state=s, **settings).summary() for s in range(60)]
    z = np.array([(table["mean"].item() - 1.1) / table["mcse"].item() for table in tables])
    # The weights have heavy tails, and so has z: over many seeds its root mean square is 1.1.
    assert 0.7 < np.sqrt(np.mean(z**2)) < 1.45


def test_two_modes_are_found_and_weighed():
    squared = skabc.vectorized(lambda mu, size, rng: normal(mu**2, size, rng))
    posterior = fit([9.0], squared, {"mu": stats.norm(1, 2)}).posterior_
    grid = np.linspace(-5, 5, 2000)
    share = special.softmax(-((grid - 1) ** 2) / 8 - (9 - grid**2) ** 2 / 2)[grid < 0].sum()
    error = np.sqrt(share * (1 - share) / posterior.ess)
    assert np.mean(posterior["mu"] < 0) == pytest.approx(share, abs=4 * error)


def test_automatic_replicates_give_a_noise_near_one():
    y = 1.3 * stats.norm.ppf(np.arange(0.5, 15) / 15)
    estimator = fit(y, n_particles=100)
    replicates = np.random.default_rng(0).normal(size=(200, estimator.n_replicates_, 15))
    values = [stats.multivariate_normal(r.mean(0), np.cov(r.T)).logpdf(y) for r in replicates]
    assert estimator.n_replicates_ > 110
    assert np.std(values) == pytest.approx(1, abs=0.4)  # The choice is good to about a tenth.


def test_a_gross_misfit_warns_stops_early_and_keeps_both_modes():
    # No mu brings the mean near the data, and the variance is largest at the two ends.
    far = skabc.vectorized(lambda mu, size, rng: (1 + 0.2 * mu**2) * rng.standard_normal(size))
    with pytest.warns(ConvergenceWarning) as caught:
        estimator = fit([25.0], far, {"mu": stats.uniform(-1, 2)})
    assert ["cannot match" in str(w.message) for w in caught] == [True, False]
    assert "hardly move" in str(caught[1].message)
    assert estimator.n_simulations_ < 1_000_000
    assert 0 < np.mean(estimator.posterior_["mu"] < 0) < 1
    assert np.median(np.abs(estimator.posterior_["mu"])) > 0.7


def test_a_misfit_in_the_joint_law_alone_warns():
    twins = skabc.vectorized(
        lambda mu, size, rng: normal(mu, (size[0], 1), rng) + normal(0, size, rng) / 5
    )
    with pytest.warns(ConvergenceWarning, match="Mahalanobis"):
        fit([-0.7, 0.7], twins, n_particles=100)


@pytest.mark.parametrize("form", ["mean", "variance"])
def test_robust_forms_set_aside_the_summary_that_cannot_be_matched(form):
    y = np.array([0.2, 12.0, -0.2, 0.0])
    estimator = fit(y, robust=form)
    assert estimator.unmatched_ == [estimator.mismatch_.index[1]]
    mu, gamma = np.linspace(-3, 4, 200)[:, None, None], np.arange(-20, 20, 0.02) + 0.01
    shift, sd = (gamma, 1) if form == "mean" else (0, np.hypot(1, gamma))
    terms = stats.norm.pdf(y[:, None], mu + shift, sd) @ stats.laplace.pdf(gamma, scale=0.5)
    weights = special.softmax(np.log(terms).sum(axis=1) - mu.ravel() ** 2 / 2)
    mean = weights @ mu.ravel()
    assert_moments(estimator.posterior_, mean, np.sqrt(weights @ (mu.ravel() - mean) ** 2))


def test_failed_simulations_count_against_a_parameter_as_in_abc():
    @skabc.vectorized
    def failing(mu, size, rng):
        return np.where(rng.random(size) < 0.3 + 0.7 * mu, rng.standard_normal(size), np.nan)

    with pytest.warns(ConvergenceWarning, match="failures shape the result"):
        estimator = fit([1.0], failing, {"mu": stats.uniform()}, likelihood="unbiased")
    mean, square = (0.15 + 0.7 / 3) / 0.65, (0.1 + 0.7 / 4) / 0.65
    assert_moments(estimator.posterior_, mean, np.sqrt(square - mean**2))
    assert estimator.n_failed_ > 0


def test_other_units_give_the_same_posterior():
    scaled = skabc.vectorized(lambda mu, size, rng: 1e6 + 1e-3 * normal(mu, size, rng))
    assert_moments(fit(1e6 + 1e-3 * np.array([1.0, 2.0, 1.4]), scaled).posterior_, 1.1, 0.5)


def test_shrinkage_allows_few_replicates_and_repeated_summaries():
    few = fit(np.linspace(-0.5, 0.5, 30), shrinkage=1, n_replicates=30, n_particles=100)
    assert few.params_.item() == pytest.approx(0, abs=4 / np.sqrt(31 * few.posterior_.ess))
    # Taken for independent, a repeated summary counts twice.
    twice = fit([1.5], summary=skabc.vectorized(lambda x: np.tile(x, 2)), shrinkage=1)
    assert_moments(twice.posterior_, 1, 3**-0.5)


def test_the_budget_is_kept():
    with pytest.warns(ConvergenceWarning, match="effective sample size"):
        estimator = fit([1.0], n_simulations=33_000, n_particles=5000)
    assert estimator.history_["n_simulations"].iloc[-1] <= estimator.n_simulations_ <= 33_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"summary": [np.mean, len]}, "no density: len"),
        ({"summary": [np.mean, np.max, np.sum]}, "singular: sum"),
        ({"n_replicates": 5}, "too few for the covariance of 3"),
        ({"n_replicates": "many"}, "n_replicates"),
        ({"n_simulations": 1000}, "need at least"),
        ({"shrinkage": 2}, "shrinkage must"),
        ({"shrinkage": 0.5, "likelihood": "unbiased"}, "would bias"),
        ({"robust": "mean", "likelihood": "semiparametric"}, "likelihood='gaussian'"),
        ({"robust": True}, "robust must"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fit([1.0, 2.0, 1.4], **settings)
