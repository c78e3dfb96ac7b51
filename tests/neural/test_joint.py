import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

from skabc.methods.neural.joint import stepwise
from skabc.methods.neural.polynomials import monomials


def test_selection_finds_the_terms_that_matter_and_their_least_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 40)) + rng.normal(size=(500, 1))
    X[:, 1] = X[:, 0]
    y = X[:, [0, 7]] @ [2, -1] + rng.normal(size=500)
    table = np.column_stack([X, y])
    slopes = stepwise(table.T @ table, np.arange(40), 40, 500)
    assert np.flatnonzero(slopes).tolist() == [0, 7]
    np.testing.assert_allclose(slopes[[0, 7]], np.linalg.lstsq(X[:, [0, 7]], y)[0])


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(1, 5), st.integers(1, 3))
def test_the_monomials_are_those_of_scikit_learn(dim, degree):
    points = np.random.default_rng(dim).normal(size=(4, dim))
    found, expected = monomials(points, degree), PolynomialFeatures(degree).fit_transform(points)
    np.testing.assert_allclose(np.sort(found), np.sort(expected))
    np.testing.assert_array_equal(found[:, 1 : 1 + dim], points)
