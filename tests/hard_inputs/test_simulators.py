import itertools

import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.simulation import workers
from tests.hard_inputs.common import (
    ESTIMATORS,
    EVERY,
    MEAN,
    SD,
    Y,
    assert_posterior,
    draws,
    kinds,
    location,
    location_likelihood,
    make,
    unsettled,
)

pytestmark = unsettled

UNIT = {"mu": stats.uniform()}


def smallest(kind):
    return {"n_simulations": 40_000 if kind in ("synthetic", "exact") else 1500}


@kinds(ESTIMATORS)
def test_failure_on_most_of_the_prior(kind):
    failed = []

    def spoil(mu, values):
        failed.append((mu > 0.4).sum())
        return np.where(mu > 0.4, np.nan, values)

    simulator = skabc.vectorized(lambda mu, size, rng: spoil(mu, location(mu, size, rng)))
    likelihood = skabc.vectorized(lambda y, mu: spoil(mu[:, 0], location_likelihood(y, mu)))
    fit = make(kind, simulator, UNIT, likelihood).fit(Y - 0.1)
    assert fit.n_failed_ == sum(failed) > 0
    if kind == "minimum":
        assert fit.params_["mu"] == pytest.approx(0.2, abs=5 * SD / 10)
    else:
        assert_posterior(kind, fit, 0.2, stats.truncnorm(-1, 1, 0.2, SD).std(), widest=1.1)
        assert fit.posterior_["mu"].max() <= 0.4


@kinds(ESTIMATORS, "exact")
def test_failure_everywhere_is_an_early_error(kind):
    sizes = []

    @skabc.vectorized
    def simulator(mu, size, rng):
        sizes.append(len(mu))
        return np.nan * rng.random(size)

    with pytest.raises(ValueError, match=r"All [\d,]+ simulations failed"):
        make(kind, simulator, n_simulations=500_000).fit(Y)
    assert sum(sizes) < 25_000


def test_a_likelihood_that_is_nan_everywhere():
    likelihood = skabc.vectorized(lambda y, mu: np.nan * mu)
    with pytest.raises(ValueError, match="zero or undefined"):
        make("exact", likelihood=likelihood).fit(Y)


@kinds(ESTIMATORS)
def test_an_exception_names_the_parameter_and_the_remedy(kind):
    def checked(mu):
        if mu > 0.9:
            raise OverflowError
        return mu

    estimator = make(
        kind,
        lambda mu, size, rng: location(checked(mu), size, rng),
        UNIT,
        lambda y, mu: location_likelihood(y, checked(mu)),
    )
    with pytest.raises(OverflowError, match=r"mu=0\.9\d+\. To reject.*return (NaN|-inf)"):
        estimator.fit(Y)


@kinds(ESTIMATORS)
def test_a_wrong_call_shows_what_was_expected(kind):
    for simulator, likelihood, message in [
        (lambda mean, size, rng: 0, lambda y, mean: 0, r"mu=\.\.\..*mean"),
        (lambda mu, size: 0, lambda mu: 0, "will be called as"),
        (lambda mu, size, rng: rng.normal(mu), lambda y, mu: y - mu, r"shape \(.*expected"),
    ]:
        for mark in (lambda f: f, skabc.vectorized):
            with pytest.raises((TypeError, ValueError), match=message):
                make(kind, mark(simulator), likelihood=mark(likelihood)).fit(Y)


@kinds(ESTIMATORS, "exact")
@pytest.mark.filterwarnings("error::skabc.SimulatorWarning")
def test_randomness_from_elsewhere_is_reported(kind):
    for simulator, message in [
        (lambda mu, size, rng: location(mu, size, np.random.default_rng(1)), "seeds itself"),
        (lambda mu, size, rng: stats.norm.rvs(mu, size=size), "global generator"),
    ]:
        with pytest.raises(skabc.SimulatorWarning, match=message):
            make(kind, simulator).fit(Y)


@kinds(EVERY, "exact")
def test_samples_of_any_length_or_none(kind):
    empty = []

    def simulator(mu, size, rng):
        empty.append(rng.random() < 0.1)
        return rng.normal(mu, 1, 0 if empty[-1] else 1 + rng.poisson(5))

    y = MEAN + stats.norm.ppf((np.arange(6) + 0.5) / 6)
    budget = 36_000 if kind == "synthetic" else 3000
    fit = make(kind, simulator, {"mu": stats.uniform(MEAN - 3, 6)}, n_simulations=budget).fit(y)
    # The mean of 1 + Poisson(5) values has a variance of (1 - exp(-5)) / 5.
    assert_posterior(kind, fit, MEAN, np.sqrt(0.2), widest=2.2 if kind == "kl" else 1.5)
    assert fit.n_failed_ == sum(empty)


@kinds(ESTIMATORS)
def test_changed_arguments_and_a_reused_buffer_do_no_harm(kind):
    buffer = np.empty(1_000_000)

    def messy(values, mu):
        mu[...] = 99
        buffer[: values.size] = values.ravel()
        return buffer[: values.size].reshape(values.shape)

    simulator = skabc.vectorized(lambda mu, size, rng: messy(location(mu, size, rng), mu))
    likelihood = skabc.vectorized(lambda y, mu: messy(location_likelihood(y, mu), mu))
    tidy = make(kind, **smallest(kind)).fit(Y)
    fit = make(kind, simulator, likelihood=likelihood, **smallest(kind)).fit(Y)
    np.testing.assert_array_equal(draws(fit), draws(tidy))


@kinds(ESTIMATORS)
def test_closures_of_uneven_speed_give_the_same_draws_on_two_workers(kind, monkeypatch):
    monkeypatch.setattr(workers.Workers, "worthwhile", lambda self, *times: self.count > 1)
    calls = itertools.count()
    here = []

    def pause(mu):
        here.append(len(mu))  # A worker appends to its own copy.
        sum(range(20_000 * (next(calls) % 2)))
        return mu

    simulator = skabc.vectorized(lambda mu, size, rng: location(pause(mu), size, rng))
    likelihood = skabc.vectorized(lambda y, mu: location_likelihood(y, pause(mu)))
    estimator = make(kind, simulator, likelihood=likelihood, **smallest(kind))
    y = np.random.default_rng(0).normal(size=25 if kind == "synthetic" else 500)
    serial, n_serial = draws(estimator.fit(y)), sum(here)
    np.testing.assert_array_equal(draws(estimator.set_params(n_jobs=2).fit(y)), serial)
    assert sum(here) < 2 * n_serial
