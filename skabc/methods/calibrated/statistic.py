"""A few linear combinations of the features that carry their information on the parameters."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from skabc.methods.local_regression import Design, Quadratic, n_terms
from skabc.samplers.modes import label_modes, label_pieces
from skabc.simulation import Statistic

# A further combination is kept if the parameters move it by this share of its noise variance.
_LEAST_SIGNAL = 0.03
# Combinations beyond one a parameter, for the curvature of a skewed posterior. More cost more in
# tolerance than they bring.
_EXTRA = 2
# A combination that is mostly noise is matched loosely, and left to the reweighting:
# its weight is its ratio of signal to noise, to this power.
_LOOSENESS = 0.75
# Share of the mean noise variance added to each feature's, so that its inverse stays tame.
_RIDGE = 0.02
# What the statistic leaves unexplained lengthens the distance, at this rate, once it passes both
# this quantile of the design's and this multiple of the data's.
_GATE_SLOPE, _GATE_QUANTILE, _GATE = 20.0, 0.9, 1.1
# Simulations that a piece of the design needs for each coefficient of its own regression.
_PIECE_PER_TERM = 10


@dataclass(frozen=True)
class LocalStatistic:
    """The gap between a simulated and the observed statistic, in noise sds, and its length.

    The statistic identifies the parameters only locally, so the length gains a penalty where the
    features as a whole are far from those that go with such a statistic near the estimate.
    """

    features: Statistic
    centre: np.ndarray  # (f,)
    scales: np.ndarray  # (f,)
    directions: np.ndarray  # (f, k)
    loadings: np.ndarray  # (k, f): the regression of the features on the statistic
    observed: np.ndarray  # (k,)
    radius: float

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        """Columns ``(batch, 1 + k)``: the distance, then the gaps."""
        centred = (self.features(datasets) - self.centre) / self.scales
        values = centred @ self.directions
        centred -= values @ self.loadings
        gaps = values - self.observed
        excess = np.maximum(np.sqrt(np.vecdot(centred, centred)) / self.radius - 1, 0)
        return np.column_stack([np.sqrt(np.vecdot(gaps, gaps)) + _GATE_SLOPE * excess, gaps])


def learn_statistic(
    design: Design, features: Statistic, observed: np.ndarray, optimal: bool, rescale: bool
) -> LocalStatistic:
    """Find the directions in which the parameters move the mean of the features.

    For one mode and a linear mean they span the Jacobian J, and the statistic is the one-step
    minimum-distance estimate. Curvature and further modes add directions.
    If ``optimal``, features are weighted by their inverse covariance.
    ``rescale`` is for features that do not share a unit.
    """
    centre, scales = design.features.mean(axis=0), np.ones(len(observed))
    if rescale:
        scales = np.where(np.ptp(design.features, axis=0) > 0, design.features.std(axis=0), 1)
    centred, target = (design.features - centre) / scales, (observed - centre) / scales
    noise = _noise(design.points, centred)
    signal = centred.T @ centred / len(centred) - noise

    floor = np.eye(len(centre)) * (np.mean(np.diag(noise) + 1e-6 * np.diag(signal)) or 1.0)
    ridge = 1e-4 if rescale else _RIDGE
    _, vectors = linalg.eigh(signal, noise + ridge * floor if optimal else floor)
    n_modes = len(np.unique(label_modes(design.points)))
    vectors = vectors[:, -(design.points.shape[1] * n_modes + _EXTRA * optimal) :]
    ratios, rotation = linalg.eigh(
        vectors.T @ signal @ vectors, vectors.T @ (noise + 1e-6 * floor) @ vectors
    )
    # One a parameter counts in full, however little a bound let the design move it.
    ratios[-design.points.shape[1] :] = 1
    keep = ratios >= _LEAST_SIGNAL
    directions = vectors @ rotation[:, keep] * np.minimum(ratios[keep], 1) ** _LOOSENESS

    loadings = np.linalg.lstsq(centred @ directions, centred)[0]
    usual, own = (np.linalg.norm(x - x @ directions @ loadings, axis=-1) for x in (centred, target))
    # Where the statistic is all the features, rounding alone is left.
    least = 1e-3 * np.linalg.norm(centred, axis=1).mean() or 1.0
    radius = float(max(np.quantile(usual, _GATE_QUANTILE), _GATE * own, least))
    return LocalStatistic(
        features, centre, scales, directions, loadings, target @ directions, radius
    )


def _noise(points: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The covariance of the features about a piecewise quadratic in the points."""
    size = n_terms(points.shape[1])
    labels = label_pieces(points, _PIECE_PER_TERM * size)
    pieces = [labels == label for label in np.unique(labels)]
    residuals = np.concatenate([Quadratic(points[p], features[p]).residuals for p in pieces])
    return residuals.T @ residuals / (len(points) - len(pieces) * size)
