"""A posterior, or a kernel estimate, as the next prior."""

import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.base import clone

import skabc
from skabc import Posterior, Prior

RNG = np.random.default_rng(0)


@skabc.vectorized
def normal(y, mu, sigma):
    return stats.norm.logpdf(y, mu, sigma).sum(axis=-1)


@skabc.vectorized
def binomial(y, n, p):
    return stats.binom.logpmf(y, n, p).sum(axis=-1)


@skabc.vectorized
def shares(y, w):
    return np.log(w[:, 0]) @ np.bincount(y.astype(int), minlength=3)


@skabc.vectorized
def square(y, t):
    return -0.5 * ((y - t**2) ** 2).sum(axis=-1)


CASES = {
    "on a bound": (normal, {"mu": stats.uniform(), "sigma": stats.expon()}, RNG.normal(size=30)),
    "constrained": (
        normal,
        Prior({"mu": stats.norm(), "sigma": stats.expon()}, lambda mu, sigma: mu < sigma),
        RNG.normal(1, 1, 30),
    ),
    "discrete": (
        binomial,
        {"n": stats.randint(1, 20), "p": stats.uniform()},
        RNG.binomial(6, 0.7, 30),
    ),
    "simplex": (shares, {"w": stats.dirichlet([1, 1, 1])}, RNG.choice(3, 60, p=[0.6, 0.3, 0.1])),
    "two modes": (square, {"t": stats.norm(0.2, 1)}, RNG.normal(4, 1, 20)),
    "fixed": (normal, {"mu": stats.norm(), "sigma": 2.0}, RNG.normal(1, 2, 30)),
}


@pytest.mark.parametrize("case", CASES)
def test_two_batches_in_turn_are_one_fit_of_both(case):
    likelihood, prior, y = CASES[case]
    estimator = skabc.ExactBayes(likelihood, prior, random_state=0)
    both, first = (clone(estimator).fit(data).posterior_ for data in (y, y[::2]))
    first = pickle.loads(pickle.dumps(first))
    second = clone(estimator.set_params(prior=first)).fit(y[1::2]).posterior_
    # Three sets of 2,000 draws give errors of 0.04 sd and 3%; a skewed law doubles the second.
    np.testing.assert_array_less(np.abs(second.mean() - both.mean()), 0.16 * both.std())
    np.testing.assert_allclose(second.std(), both.std(), rtol=0.15)
    np.testing.assert_array_equal(second.bounds, both.bounds)
    if case == "constrained":
        assert (second["mu"] < second["sigma"]).all()


@pytest.fixture(scope="module")
def curved():
    a = RNG.gamma(3, size=4000)
    b = special.expit(np.log(a) - 1 + 0.3 * RNG.normal(size=4000))
    return Posterior(np.c_[a, b], names=["a", "b"], bounds=[[0, np.inf], [0, 1]])


def test_the_density_is_that_of_the_draws_and_sums_to_one(curved):
    prior = Prior(curved)
    a, b = np.linspace(0, 20, 600), np.linspace(0, 1, 300)
    grid = np.stack(np.meshgrid(a, b, indexing="ij"), axis=-1)
    density = np.exp(prior.log_density(grid.reshape(-1, 2))).reshape(grid.shape[:2])
    marginal = integrate.trapezoid(density, b)
    assert integrate.trapezoid(marginal, a) == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose(marginal[20:], stats.gamma(3).pdf(a[20:]), atol=0.025)
    draws = prior.sample(4000, random_state=0)
    assert stats.kstest(draws["a"], stats.gamma(3).cdf).statistic < 0.04
    assert draws.corr().iloc[0, 1] == pytest.approx(curved.to_frame().corr().iloc[0, 1], abs=0.03)
    points = prior.points(draws.to_numpy())
    np.testing.assert_allclose(
        prior.log_density_of(prior.parameters(points)), prior.log_density(points)
    )


def test_some_parameters_of_a_posterior_join_new_ones(curved):
    draws = Prior({"b": curved, "new": stats.norm(), "a": curved}).sample(4000, random_state=0)
    assert list(draws) == ["b", "new", "a"]
    assert draws.corr().loc["a", "b"] > 0.8 > 0.07 > abs(draws.corr().loc["a", "new"])
    alone = Prior({"b": curved}).sample(4000, random_state=0)
    assert stats.ks_2samp(alone["b"], curved["b"]).statistic < 0.04
    with pytest.raises(ValueError, match="'c' is a posterior that has only a, b"):
        Prior({"c": curved})


def test_the_density_of_values_allows_for_logarithmic_coordinates():
    old = Prior({"s": stats.loguniform(1e-4, 1e4)})
    posterior = Posterior(RNG.lognormal(size=(4000, 1)), names=["s"], space=old.space)
    s = np.array([0.3, 1, 3])
    found = Prior(posterior).log_density_of({"s": s})
    np.testing.assert_allclose(found, stats.lognorm(1).logpdf(s), atol=0.1)


def test_draws_without_a_density_are_refused(curved):
    with pytest.raises(ValueError, match="follows from the others"):
        Prior(curved.derive(x=lambda a: a, y=lambda a: 2 * a))
    with pytest.raises(ValueError, match="too rough"):
        Prior(Posterior(curved.particles[:9]))


@pytest.mark.parametrize("dim", [1, 3])
def test_a_kernel_estimate_is_scipys(dim):
    data = 1e4 + RNG.normal(size=(dim, 200)).cumsum(axis=0)
    kernel = stats.gaussian_kde(data, weights=RNG.random(200))
    prior = Prior({"x": kernel})
    points = prior.draw(4000, RNG)
    assert prior.shapes == {"x": (3,) if dim == 3 else ()}
    np.testing.assert_allclose(prior.log_density(points), kernel.logpdf(points.T), atol=1e-7)
    np.testing.assert_allclose(points.mean(axis=0), data @ kernel.weights, atol=0.15)


def test_a_simulator_takes_the_posterior_with_its_fixed_values():
    y, prior = RNG.normal(1, 2, 60), {"mu": stats.norm(), "sigma": 2.0}
    first = skabc.ExactBayes(normal, prior, random_state=0).fit(y[:30]).posterior_
    second = (
        skabc.SummaryABC(
            skabc.models.Normal(), first, summary=np.mean, n_particles=400, n_simulations=20_000
        )
        .set_params(random_state=0)
        .fit(y[30:])
    )
    assert second.params_["mu"] == pytest.approx(y.sum() / 64, abs=0.06)
    assert second.posterior_.std()["mu"] == pytest.approx(0.25, rel=0.15)
    assert "'mu': Posterior" in repr(second.prior_)
