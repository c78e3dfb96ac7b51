"""The predictive law's formulas, against draws that are made by its definition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from skabc.methods.forecasting.law import Law
from skabc.methods.neural.outcomes import Outcome

INF, NONE, N = np.inf, np.empty(0), 100_000
OUTCOMES = {
    "real": Outcome(NONE, np.ones(1), 0.0, (-INF, INF), None, 50.0, 3.0),
    "positive": Outcome(NONE, np.ones(1), 0.0, (0.0, INF), 0.0, 1.0, 0.2),
    "censored": Outcome(np.array([0.0, np.nan]), np.ones(3), 0.0, (0.0, INF), None, 1.0, 2.0),
    "counts": Outcome(NONE, np.ones(1), 1.0, (-0.5, INF), -1.0, 1.0, 0.3),
    "halves": Outcome(NONE, np.ones(1), 0.5, (-INF, 2.25), None, 1.0, 2.0),
    "categories": Outcome(np.array([1.0, 2, 7]), np.array([1e-6, 1, 1, 1]), 0.0, (-INF, INF), None),
}


def law_and_draws(outcome, seed):
    """One cell under two draws of the parameters, with two components each."""
    rng = np.random.default_rng(seed)
    location, log_scale, tail = rng.normal(0, 0.3, (3, 2, 1)) ** [[[1]], [[1]], [[2]]] + 0.02
    shares, kinds = (special.softmax(rng.normal(size=(k, 2, 1)), 0) for k in (2, 4))
    means, sds = rng.normal(0, 0.7, (2, 2, 1)), rng.uniform(0.4, 1, (2, 2, 1))
    outputs = np.vstack([[location, log_scale, tail], np.log(shares), means, sds, np.log(kinds)])
    draws = []
    for s in range(2):
        c = rng.choice(2, 4 * N, p=shares[:, s, 0])
        z = np.sinh(tail[s] * rng.normal(means[c, s, 0], sds[c, s, 0])) / tail[s]
        x = outcome.centre + outcome.scale * (location[s] + np.exp(log_scale[s]) * z)
        x = x if outcome.origin is None else outcome.origin + np.exp(x)
        x = np.resize(x[(x > outcome.bounds[0]) & (x < outcome.bounds[1])], N)
        x = np.rint(x / outcome.step) * outcome.step if outcome.step else x
        odds = (
            kinds[: 1 + len(outcome.atoms), s, 0] * np.r_[outcome.spreads, ~np.isnan(outcome.atoms)]
        )
        kind = rng.choice(len(odds), N, p=odds / odds.sum())
        draws.append(np.where(kind, np.r_[0, outcome.atoms][kind], x))
    return Law.of(outcome, 0.0, outputs, 3), np.concatenate(draws)


@pytest.mark.parametrize("kind", OUTCOMES)
@settings(max_examples=2)
@given(st.integers(0, 1000))
def test_moments_quantiles_and_residuals_are_those_of_the_draws(kind, seed):
    law, draws = law_and_draws(OUTCOMES[kind], seed)
    [mean], [sd] = law.moments()
    # The quadrature of a lattice errs by about a hundredth of an sd, five times the draws' error.
    assert mean == pytest.approx(draws.mean(), abs=0.025 * sd)
    assert sd == pytest.approx(draws.std(), rel=0.025)
    for level in 0.01, 0.3, 0.95:
        [value], error = law.quantile(level), 5 * np.sqrt(level * (1 - level) / N)
        assert np.mean(draws < value) - error <= level <= np.mean(draws <= value) + error
        assert kind in ("real", "positive") or value in draws or (kind == "censored" and value > 0)
    rng = np.random.default_rng(seed)
    scores = law.normal_scores(rng.choice(draws, 5000), rng.random(5000))
    assert stats.kstest(scores, "norm").pvalue > 1e-4
