"""Polynomials of the parameters."""

import itertools

import numpy as np


def monomials(points: np.ndarray, degree: int) -> np.ndarray:
    """``(n, terms)``: a constant, the coordinates of ``points (n, d)``, and then their products."""
    padded = np.hstack([np.ones((len(points), 1)), points])
    factors = np.array(
        list(itertools.combinations_with_replacement(range(padded.shape[1]), degree))
    )
    result = padded[:, factors[:, 0]]
    for column in factors.T[1:]:
        result *= padded[:, column]
    return result
