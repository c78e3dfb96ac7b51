from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

from skabc.methods.neural.structure import Structure, find_structure
from skabc.problem import Prior, Problem

N, PRIOR = 200, Prior({"a": stats.norm()})
X = np.sort(np.random.default_rng(1).normal(size=N))
GROUPS = np.random.default_rng(2).integers(40, size=N)
NOTHING, POSITION, MEMORY = Structure(), Structure(position=True), Structure(True, True)


def filtered(x, lag=1):
    return signal.lfilter([1], np.r_[1, np.zeros(lag - 1), -0.4], x)


CASES = {
    "sample": (lambda a, e: a + np.exp(a) * e(N), {}, NOTHING),
    "binary": (lambda a, e: 1.0 * (e(N) > a), {}, NOTHING),
    "sorted sample": (lambda a, e: np.sort(a + e(N)), {}, NOTHING),
    "ordered covariate": (lambda a, e: a * X**3 + e(N), {"covariates": X}, NOTHING),
    "idle groups": (lambda a, e: a + e(N), {"groups": GROUPS}, NOTHING),
    "trend": (lambda a, e: a * np.arange(N) / 100 + e(N), {}, POSITION),
    "trend beside X": (
        lambda a, e: a * np.arange(N) / 50 + e(N),
        {"covariates": X[GROUPS]},
        POSITION,
    ),
    "autoregression": (lambda a, e: a + filtered(e(N)), {}, MEMORY),
    "season": (lambda a, e: filtered(e(N), 12), {}, MEMORY),
    "volatility": (lambda a, e: np.exp(filtered(filtered(e(N)))) * e(N), {}, MEMORY),
    "running total": (lambda a, e: np.cumsum(e(N) ** 2), {}, MEMORY),
    "shared shock": (lambda a, e: a + 0.3 * e(1) + e(N), {}, replace(MEMORY, shared=True)),
    "random effects": (lambda a, e: 0.4 * e(40)[GROUPS] + e(N), {"groups": GROUPS}, MEMORY),
    "series beside ones": (lambda a, e: np.c_[np.ones(N), filtered(e(N))], {}, MEMORY),
    "series beside time": (lambda a, e: np.c_[np.arange(N), filtered(e(N))], {}, MEMORY),
    "summaries": (lambda a, e: a + np.arange(8) + e(8), {}, Structure(vector=True)),
}


@pytest.mark.parametrize("case", CASES)
def test_pairs_show_what_a_row_depends_on(case):
    (simulate, given, expected), rng = CASES[case], np.random.default_rng(0)
    pairs = [
        tuple(np.c_[simulate(a, rng.standard_normal)] for _ in range(2))
        for a in rng.normal(size=48)
    ]
    problem = Problem(None, PRIOR, pairs[0][0].squeeze(), **given)
    assert replace(find_structure(problem, pairs, "auto"), patterned=False) == expected
    assert find_structure(problem, pairs, "independent") == NOTHING
