"""Simulators that raise or hang."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import skabc
from skabc.simulation.timeout import call_within
from tests.hard_inputs.common import (
    ESTIMATORS,
    FLAT,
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


def fragile(function):
    def call(*data, mu, **others):
        if np.any(mu > 2):
            raise ZeroDivisionError
        return function(*data, mu=mu, **others)

    return call


@kinds(ESTIMATORS)
def test_exceptions_reject_their_own_draws_only(kind):
    functions = [skabc.vectorized(fragile(f)) for f in (location, location_likelihood)]
    estimator = make(kind, functions[0], FLAT, functions[1])
    with pytest.raises(ZeroDivisionError, match="on_error='reject'"):
        estimator.fit(Y)
    fit = estimator.set_params(on_error="reject").fit(Y)
    assert_posterior(kind, fit)
    assert len(fit.failed_) == fit.n_failed_ > 0
    assert fit.failed_["mu"].min() > 2


def test_a_table_lists_its_failures():
    table = skabc.simulate(
        fragile(location), FLAT, 2000, size=25, on_error="reject", random_state=0
    )
    assert table.failed_.equals(table.parameters.query("mu > 2"))


def test_a_crashed_checkpoint_goes_on_with_rejection(tmp_path):
    estimator = make("cvm", fragile(location), {"mu": stats.norm(0, 0.9)}, n_simulations=3000)
    whole = draws(estimator.set_params(on_error="reject").fit(Y)), estimator.failed_
    with pytest.raises(ZeroDivisionError):
        estimator.set_params(on_error="raise", checkpoint=tmp_path / "fit").fit(Y)
    for _ in range(2):
        estimator.set_params(on_error="reject", timeout=60).fit(Y)
        np.testing.assert_array_equal(draws(estimator), whole[0])
        assert estimator.failed_.equals(whole[1])


def spin():
    while True:
        try:
            sum(range(100))
        except Exception:
            continue


@pytest.mark.parametrize("hang", [spin, lambda: time.sleep(30)])
def test_a_call_is_stopped_in_any_thread(hang):
    with pytest.raises(TimeoutError):
        call_within(0.02, hang)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call_within, 30, divmod, 7, 2).result() == (3, 1)
        assert isinstance(pool.submit(call_within, 30, divmod, 7, 0).exception(), ZeroDivisionError)
        assert isinstance(pool.submit(call_within, 0.02, hang).exception(10), TimeoutError)


def test_a_slow_call_is_an_error_or_a_failure():
    def slow(mu, size, rng):
        return spin() if mu > 2.5 else rng.normal(mu, 1, size)

    with pytest.raises(TimeoutError, match=r"mu=2\.[5-9]"):
        skabc.simulate(slow, FLAT, 40, size=5, timeout=0.2, random_state=0)
    table = skabc.simulate(slow, FLAT, 40, size=5, timeout=0.2, on_error="reject", random_state=0)
    assert 0 < len(table.failed_) == (table.parameters["mu"] > 2.5).sum()


@pytest.mark.parametrize("options", [{"on_error": "skip"}, {"timeout": 0}, {"timeout": "1s"}])
def test_bad_rules_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make("cvm", **options).fit(Y)
