"""A few linear combinations of the features that carry their information on the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from skabc.methods.local_regression import Design, Quadratic, blocks, n_terms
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
# An extreme is at an edge of the support if it is skewed inward half as much as an exponential law,
# and the parameters move it by this share of its noise variance.
_SKEWED, _MOVED = 1.0, 0.3
# The reweighting takes noise to be normal, so an edge is matched this many times more closely.
_AT_EDGE = 4.0
# The variance of a final design's parameters, over that of the posterior.
_SPREAD = 1.6
# The features' own axis is random too, which was measured to add about a fifth to their error.
_AXIS = 1.2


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
    error: float  # the sd, in noise sds, that the design's own randomness gives the observed value

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        """Columns ``(batch, 1 + k)``: the distance, then the gaps."""
        centred = (self.features(datasets) - self.centre) / self.scales
        values = centred @ self.directions
        centred -= values @ self.loadings
        gaps = values - self.observed
        excess = np.maximum(np.sqrt(np.vecdot(centred, centred)) / self.radius - 1, 0)
        return np.column_stack([np.sqrt(np.vecdot(gaps, gaps)) + _GATE_SLOPE * excess, gaps])


def learn_statistic(
    design: Design,
    features: Statistic,
    observed: np.ndarray,
    optimal: bool,
    rescale: bool,
    extremes: bool,
) -> LocalStatistic:
    """Find the directions in which the parameters move the mean of the features.

    For one mode and a linear mean they span the Jacobian J, and the statistic is the one-step
    minimum-distance estimate. Curvature and further modes add directions.
    If ``optimal``, features are weighted by their inverse covariance.
    ``rescale`` is for features that do not share a unit. With ``extremes``, the last two are the
    least and the greatest value.
    """
    (n, dim), centre = design.points.shape, design.features.mean(axis=0, dtype=float)
    scales = np.ones(len(observed))
    if rescale:
        scales = np.where(np.ptp(design.features, axis=0) > 0, design.features.std(axis=0), 1)

    def centred() -> Iterator[np.ndarray]:
        return ((design.features[rows] - centre) / scales for rows in blocks(n, len(centre)))

    target, basis = (observed - centre) / scales, _piecewise_quadratics(design.points)
    total, fit = np.zeros((len(centre), len(centre))), np.zeros((basis.shape[1], len(centre)))
    for rows, x in zip(blocks(n, len(centre)), centred(), strict=True):
        total += x.T @ x
        fit += basis[rows].T @ x
    noise = (total - fit.T @ fit) / (n - len(fit))
    signal = total / n - noise

    floor = np.eye(len(centre)) * (np.mean(np.diag(noise) + 1e-6 * np.diag(signal)) or 1.0)
    ridge = 1e-4 if rescale else _RIDGE
    metric = noise + ridge * floor if optimal else floor
    n_modes = len(np.unique(label_modes(design.points)))
    first = max(len(centre) - dim * n_modes - _EXTRA * optimal, 0)
    vectors = linalg.eigh(signal, metric, subset_by_index=[first, len(centre) - 1])[1]
    noise = noise + 1e-6 * floor
    edges = np.zeros((len(centre), 0))
    if extremes:
        ends = design.features[:, -2:] - centre[-2:] - basis @ fit[:, -2:]
        variances = np.diag(noise)[-2:]
        inward = (ends**3).mean(axis=0) * [1, -1] > _SKEWED * variances**1.5
        at_edge = inward & (np.diag(signal)[-2:] > _MOVED * variances)
        edges = (np.eye(len(centre))[:, -2:] / np.sqrt(variances))[:, at_edge]
    # The other directions are for what the edges leave.
    vectors -= edges @ np.linalg.solve(edges.T @ noise @ edges, edges.T @ noise @ vectors)
    ratios, rotation = linalg.eigh(
        vectors.T @ signal @ vectors, vectors.T @ noise @ vectors + 1e-9 * np.eye(vectors.shape[1])
    )
    # One a parameter counts in full, however little a bound let the design move it.
    ratios[max(len(ratios) - dim + edges.shape[1], 0) :] = 1
    keep = ratios >= _LEAST_SIGNAL
    smooth = vectors @ rotation[:, keep] * np.minimum(ratios[keep], 1) ** _LOOSENESS
    directions = np.hstack([smooth, _AT_EDGE * edges])

    loadings = np.linalg.lstsq(directions.T @ total @ directions, directions.T @ total)[0]
    usual = np.hstack([np.linalg.norm(x - x @ directions @ loadings, axis=1) for x in centred()])
    rest = target - target @ directions @ loadings
    # Where the statistic is all the features, rounding alone is left.
    least = 1e-3 * np.sqrt(np.trace(total) / n) or 1.0
    radius = max(np.quantile(usual, _GATE_QUANTILE), _GATE * np.linalg.norm(rest), least)
    # The directions err as regression slopes do, and the data's other features multiply that.
    weighted = np.linalg.solve(metric, rest)
    # Without optimal weights, in proportion to the noise along the directions themselves.
    weighted *= 1 if optimal else np.diag(directions.T @ metric @ directions).mean()
    error = _AXIS * np.sqrt(max(weighted @ noise @ weighted, 0) * (optimal + 1 / _SPREAD) / n)
    return LocalStatistic(
        features,
        centre,
        scales,
        directions,
        loadings,
        target @ directions,
        float(radius),
        float(error),
    )


def _piecewise_quadratics(points: np.ndarray) -> np.ndarray:
    """An orthonormal basis ``(n, b)`` for functions that are quadratic on each of a few pieces."""
    labels = label_pieces(points, _PIECE_PER_TERM * n_terms(points.shape[1]))
    columns = []
    for label in np.unique(labels):
        piece = labels == label
        fit = Quadratic(points[piece], points[piece, :0])
        own = linalg.orth(fit.terms((points[piece] - fit.centre) @ fit.whiten), 1e-5)
        columns.append(np.zeros((len(points), own.shape[1])))
        columns[-1][piece] = own
    return np.hstack(columns)
