import numpy as np
import pytest

from skabc.methods.neural.outcomes import describe

N, OWNERS = 20_000, np.arange(20_000) // 100


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_normal_column_is_plain(rng):
    outcome = describe(rng.normal(3, 2, N), OWNERS)
    assert (outcome.form[:3], outcome.origin) == ((0, False, False), None)
    np.testing.assert_allclose([outcome.centre, outcome.scale], [3, 2], atol=0.06)


def test_a_censoring_point_is_an_atom_and_a_bound(rng):
    outcome = describe(np.minimum(rng.normal(size=N), 0.7), OWNERS)
    assert (outcome.atoms.tolist(), outcome.bounds) == ([0.7], (-np.inf, 0.7))


def test_skewed_amounts_are_logged_beside_their_zeros(rng):
    outcome = describe(rng.lognormal(7, 1.5, N) * (rng.random(N) < 0.3), OWNERS)
    assert (outcome.atoms.tolist(), outcome.origin) == ([0], 0)
    np.testing.assert_allclose([outcome.centre, outcome.scale], [7, 1.5], atol=0.08)


@pytest.mark.parametrize("levels", [[0, 1], [-1, 0.5, 7], [*range(0, 60, 5)]])
def test_categories_are_atoms(rng, levels):
    shares = 1 + 2 * (np.arange(len(levels)) % 2)
    outcome = describe(1.0 * rng.choice(levels, N, p=shares / shares.sum()), OWNERS)
    assert (outcome.atoms.tolist(), outcome.spreads) == (levels, False)


@pytest.mark.parametrize("step", [1, 0.05])
def test_counts_lie_on_a_lattice_and_only_surplus_zeros_are_an_atom(rng, step):
    counts = step * rng.poisson(12, N) * 1.0
    assert not len(describe(counts, OWNERS).atoms)
    outcome = describe(counts * (rng.random(N) < 0.8), OWNERS)
    assert (outcome.atoms.tolist(), outcome.step) == ([0], pytest.approx(step))


def test_a_missing_cell_is_an_atom(rng):
    outcome = describe(np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)), OWNERS)
    assert outcome.which_atom(np.array([0.3, np.nan])).tolist() == [0, 1]


def test_a_value_that_moves_with_the_parameters_is_no_atom(rng):
    values = np.maximum(rng.normal(size=N), rng.normal(size=200)[OWNERS])
    assert not len(describe(values, OWNERS).atoms)
