"""Telling a sample's separate modes apart."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from skabc.samplers.mixture import Mixture, fit_mixture

# Two components belong to one mode unless their means are further apart than this, in sds of
# their mean covariance. The halves of a normal are 2.6 apart, and those of a uniform 3.5.
_SEPARATION = 5.0
# Draws for each component and dimension: fewer than a proposal needs, since only the split matters.
_DRAWS_PER_DIMENSION = 3


def _fit(points: np.ndarray) -> Mixture:
    # Unweighted, so that a light mode gets its component. The seed only starts the EM.
    return fit_mixture(points, None, np.random.default_rng(0), _DRAWS_PER_DIMENSION)


def label_pieces(points: np.ndarray, least: int) -> np.ndarray:
    """Number points ``(n, d)`` by a few compact pieces, each of at least ``least`` if it can."""
    terms = _fit(points).log_terms(points)
    counts = np.bincount(terms.argmax(axis=0), minlength=len(terms))
    return terms[counts >= min(least, counts.max())].argmax(axis=0)


def label_modes(points: np.ndarray) -> np.ndarray:
    """Number the points ``(n, d)`` by their mode: the groups that a valley divides."""
    points = points[:, np.ptp(points, axis=0) > 0]
    if not points.size:
        return np.zeros(len(points), int)
    mixture = _fit(points)
    scale = points.std(axis=0)
    roots, means = mixture.roots / scale[:, None], mixture.means / scale
    covariances = roots @ roots.mT
    gaps = means[:, None] - means
    solved = np.linalg.solve((covariances[:, None] + covariances) / 2, gaps[..., None])[..., 0]
    _, modes = connected_components(np.vecdot(gaps, solved) < _SEPARATION**2)
    return modes[mixture.log_terms(points).argmax(axis=0)]
