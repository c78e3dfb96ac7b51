import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from skabc.methods.neural.context import Context, Layout
from skabc.methods.neural.encoding import Encoder
from skabc.methods.neural.structure import Structure
from skabc.problem import Prior, Problem

PRIOR, MEMORY = Prior({"a": stats.norm()}), Structure(True, True)
LABELS = st.lists(st.integers(0, 3), min_size=8, max_size=25).map(np.array)


@given(LABELS, st.sampled_from([-0.6, 0.0, 0.9, 1.0]))
def test_totals_are_of_the_earlier_rows_of_a_group(groups, decay):
    x = np.random.default_rng(0).normal(size=len(groups))
    layout = Layout.of(Problem(None, PRIOR, x, groups=groups), len(x), np.empty((len(x), 0)))
    for row, got in zip(layout.order, layout.total(x[layout.order], decay), strict=True):
        past = x[:row][groups[:row] == groups[row]][::-1]
        np.testing.assert_allclose(got, decay ** np.arange(len(past)) @ past, atol=1e-9)


@given(LABELS, st.integers(0, 7), st.integers(0, 1))
def test_no_cell_is_in_its_own_context_or_an_earlier_cells(groups, row, column):
    rng = np.random.default_rng(0)
    datasets = rng.normal(size=(30, len(groups), 2))
    datasets[rng.random(datasets.shape) < 0.1] = np.nan
    problem = Problem(None, PRIOR, datasets[0], rng.normal(size=len(groups)), groups)
    encoder, changed = Encoder.fit(problem, MEMORY, list(datasets), rng), datasets[0].copy()
    changed[row, column] = 3.0
    for j, (old, new) in enumerate(zip(encoder([datasets[0]]), encoder([changed]), strict=True)):
        later = (groups[old.rows] == groups[row]) & (2 * old.rows + j > 2 * row + column)
        moved = ~np.isclose(old.context, new.context, atol=1e-5).all(axis=0)
        assert not moved[~later].any()
        assert moved[later][:1].all()


def series(coefficients, shape):
    noise = np.random.default_rng(0).normal(size=shape)
    return signal.lfilter([1], np.r_[1, -np.array(coefficients)], noise)


def test_a_gap_is_filled_as_by_a_smoother():
    codes, gaps = series([0.8], (200, 1, 300)), np.isin(np.arange(300), [50, 120, 200])
    context = Context(Problem(None, PRIOR, codes[0, 0]), MEMORY, False).fit(codes)
    smoothed = 0.8 / 1.64 * (np.roll(codes, 1, 2) + np.roll(codes, -1, 2))
    filled = context.fill(codes + 50 * gaps, gaps)
    np.testing.assert_allclose(filled, np.where(gaps, smoothed, codes), atol=0.1)


def test_a_season_adds_its_lag():
    codes = series([0.3] + [0] * 10 + [0.5], (60, 1, 300))
    assert 12 in Context(Problem(None, PRIOR, codes[0, 0]), MEMORY, False).fit(codes).lags


def test_series_that_explode_do_not_set_the_scale():
    rng = np.random.default_rng(0)
    slopes = np.repeat([0.5, 1.2], [15, 25])
    datasets = [signal.lfilter([1], [1, -slope], rng.normal(size=100)) for slope in slopes]
    problem = Problem(None, PRIOR, datasets[0])
    free, anchored = (Encoder.fit(problem, MEMORY, datasets, rng, x) for x in (False, True))
    assert free.columns[0].scale > 10
    np.testing.assert_allclose(anchored.columns[0].scale, 0.75**-0.5, rtol=0.15)
