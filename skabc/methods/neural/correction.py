"""Bartlett's identities on held-out simulations, and the corrections that restore them.

At the θ that made a data set, a true likelihood's score s = ∇ log q has mean zero and covariance
V equal to the mean curvature J. A network's slight errors add up over the rows, so its score has
a mean b(θ). The quadratic whose gradient is b is subtracted. Where V then exceeds J, as when the
context misses some dependence, the likelihood is stretched to the sandwich's width.

References
----------
Ribatet, Cooley and Davison (2012), Statistica Sinica 22, 813-845.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from skabc.methods.neural.likelihood import Learned, blocks
from skabc.methods.neural.outliers import Outliers, simulated_cells
from skabc.methods.neural.structure import Datasets
from skabc.methods.neural.tempering import Draws
from skabc.samplers.modes import label_modes
from skabc.utils.weights import moments, resample, whitener

# Cells whose curvature is taken, and its step, in sds of the held-out points.
_CURVED_CELLS, _STEP = 250_000, 0.05
# A mode is corrected if it has this many simulations for each parameter plus one.
_FEWEST = 8
# A mode with less of the mass is left alone: correcting it would mostly change its mass.
_MINOR = 0.15
# Information, in units of the posterior's, below which a direction is the prior's concern.
_SLIGHT = 0.2
# The share of normal scores that would be capped.
_CAPPED = 1e-4
# The share of a normal posterior that lies beyond the reach of the quadratic.
_BEYOND = 0.01
# Standard errors by which V must exceed J.
_SIGNIFICANT = 3.0


class Scores(NamedTuple):
    """Of simulations that the networks have not seen, each at its own parameters."""

    u: np.ndarray  # (n, d)
    values: np.ndarray  # (n,): log likelihoods
    gradients: np.ndarray  # (2, n, d): by member
    steps: np.ndarray  # (n, d): random, or zero where none was taken
    changes: np.ndarray  # (n, d): in the mean gradient over those steps

    def join(self, other: "Scores") -> "Scores":
        return Scores(
            *(
                np.concatenate(pair, axis=pair[0].ndim // 3)
                for pair in zip(self, other, strict=True)
            )
        )


def held_out_scores(
    learned: Learned,
    u: np.ndarray,
    datasets: Datasets,
    outliers: Outliers | None,
    rng: np.random.Generator,
) -> Scores:
    """Evaluate simulations, after treating them as the data were."""
    space, size = learned.inputs.space, learned.encoder.context.problem.compared.size
    root = np.linalg.inv(whitener(np.atleast_2d(np.cov(u.T, bias=True))))
    steps = _STEP * rng.standard_normal(u.shape) @ root * space.continuous
    n_curved, parts, changes = max(_CURVED_CELLS // size, 4 * space.dim), [], np.zeros_like(u)
    for block in blocks(datasets):
        factors = simulated_cells(learned, datasets[block], outliers, rng)
        parts.append(learned.scores(u[block], factors))
        if block.start < n_curved:
            moved = learned.scores(u[block] + steps[block], factors)
            changes[block] = (moved - parts[-1])[..., 1:].mean(axis=0)
        else:
            steps[block] = 0
    outputs = np.concatenate(parts, axis=1)
    return Scores(u, outputs[..., 0].mean(axis=0), outputs[..., 1:], steps, changes)


@dataclass(frozen=True)
class Mode:
    """The correction about one mode, in coordinates z that whiten the posterior there."""

    mass: float
    centre: np.ndarray
    whiten: np.ndarray  # (d, c): onto the c continuous coordinates
    shift: np.ndarray  # (c,): b at the centre
    slopes: np.ndarray  # (c, c): of b
    stretch: np.ndarray  # (d, d): takes a point's offset to that at which q is evaluated
    ratio: float  # the most by which an sd is widened
    noise: np.ndarray  # (d, d): covariance of the posterior mean, from training and from b's error
    gap: np.ndarray  # (d, d): the part of it that the members' difference shows
    apart: np.ndarray  # (c,): half the difference between the members' own b at the centre

    def bias(self, u: np.ndarray) -> np.ndarray:
        z = (u - self.centre) @ self.whiten
        # Further out each term stays as it is: along a ridge, or toward a bound, it could make a
        # mode. The slope must reach as far as it moves the posterior.
        radius, sizes = np.sqrt(special.chdtri(z.shape[1], _BEYOND)), np.linalg.norm(z, axis=1)
        near, reached = (
            z * np.minimum(limit / (sizes + 1e-12), 1)[:, None]
            for limit in (radius, 2 * radius + np.linalg.norm(self.shift))
        )
        return reached @ self.shift + np.vecdot(near, near @ self.slopes) / 2


@dataclass(frozen=True)
class Correction:
    """A `Mode` for each of the posterior's."""

    modes: tuple[Mode, ...] = ()

    def __call__(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where to evaluate the networks for these points, and what to subtract there."""
        moved, bias = u.copy(), np.zeros(len(u))
        labels = _nearest(u, [(mode.centre, mode.whiten) for mode in self.modes])
        for label, mode in enumerate(self.modes):
            rows = labels == label
            moved[rows] = mode.centre + (u[rows] - mode.centre) @ mode.stretch
            bias[rows] = mode.bias(moved[rows])
        return moved, bias

    def member_gap(self, u: np.ndarray) -> np.ndarray:
        """Half the difference between the members' biases, which cancels in their mean."""
        labels = _nearest(u, [(mode.centre, mode.whiten) for mode in self.modes])
        gaps = [(u - mode.centre) @ mode.whiten @ mode.apart for mode in self.modes]
        return np.choose(labels, gaps or [0.0])

    def lesser(self) -> list["Correction"]:
        """Without the sandwich; and without the quadratic too. The noise stays as it was found."""
        plain = [replace(m, stretch=np.eye(len(m.centre)), ratio=1.0) for m in self.modes]
        none = [
            replace(m, shift=0 * m.shift, slopes=0 * m.slopes, apart=0 * m.apart) for m in plain
        ]
        return [Correction(tuple(modes)) for modes in (plain, none) if modes]

    @property
    def ratio(self) -> float:
        return max((mode.ratio for mode in self.modes), default=1.0)


def _nearest(u: np.ndarray, frames: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    distances = [np.linalg.norm((u - centre) @ whiten, axis=1) for centre, whiten in frames]
    return np.argmin(distances, axis=0) if frames else np.zeros(len(u), int)


def fit_correction(
    scores: Scores, posterior: Draws, continuous: np.ndarray, rng: np.random.Generator
) -> Correction:
    """Regress the scores on the parameters about each mode of the posterior."""
    if not continuous.any():
        return Correction()
    draws = posterior.u[resample(posterior.weights, len(posterior.u), rng)]
    labels, frames, masses = label_modes(draws[:, continuous]), [], []
    for label in np.unique(labels):
        own = draws[labels == label]
        if len(np.unique(own, axis=0)) > 2 * len(continuous):
            centre, covariance = moments(own, np.full(len(own), 1 / len(own)))
            whiten = np.zeros((len(centre), continuous.sum()))
            whiten[continuous] = whitener(covariance[np.ix_(continuous, continuous)])
            frames.append((centre, whiten))
            masses.append(len(own) / len(draws))
    nearest = _nearest(scores.u, frames)
    return Correction(
        tuple(_fit_mode(scores, nearest == i, masses[i], *frame) for i, frame in enumerate(frames))
    )


def _fit_mode(
    scores: Scores, rows: np.ndarray, mass: float, centre: np.ndarray, whiten: np.ndarray
) -> Mode:
    (d, c), n, colour = whiten.shape, rows.sum(), np.linalg.pinv(whiten)
    if n < _FEWEST * (c + 1) or mass < _MINOR:
        nothing = np.zeros((d, d))
        return Mode(
            mass,
            centre,
            whiten,
            np.zeros(c),
            np.zeros((c, c)),
            np.eye(d),
            1.0,
            nothing,
            nothing,
            np.zeros(c),
        )
    z, members = (scores.u[rows] - centre) @ whiten, scores.gradients[:, rows] @ colour.T
    design = np.column_stack([np.ones(n), z])
    # Far points, of which a wide design has some, say less about the centre.
    weights = 1 / (1 + np.vecdot(z, z) / (8 * c)) ** 2
    weights *= _huber(members.mean(axis=0))
    solver = np.linalg.pinv(design * np.sqrt(weights)[:, None]) * np.sqrt(weights)
    mean, half_gap = members.mean(axis=0), (members[0] - members[1]) / 2
    coefficients, apart = solver @ mean, solver[0] @ half_gap
    residuals, half_gap = (x - design @ (solver @ x) for x in (mean, half_gap))
    variances = solver**2 @ residuals**2
    slopes = (coefficients[1:] + coefficients[1:].T) / 2
    # James and Stein's shrinkage: a bias that may be only noise is mostly left alone.
    kept = _shrinkage(coefficients[0], variances[0].sum())
    noises = (variances[1:] + variances[1:].T) / 4 * (1 + np.eye(c))
    slopes *= np.maximum(1 - noises / (slopes**2 + 1e-300), 0)

    shares = weights / weights.sum()
    spread, gap = ((x.T * shares) @ x * n / (n - c - 1) for x in (residuals, half_gap))
    steps, changes = scores.steps[rows] @ whiten, scores.changes[rows] @ colour.T
    root = np.sqrt(weights)[:, None]
    curvature = -np.linalg.lstsq(steps * root, changes * root)[0]
    stretch, ratio = np.eye(c), 1.0
    if (steps != 0).any(axis=1).sum() >= 2 * c:
        stretch, ratio = _sandwich(
            spread, (curvature + curvature.T) / 2 + slopes, residuals, shares
        )
    # The prior and a ridge's bend keep the mean from following a score all the way.
    response = ratio * np.linalg.inv(_at_least(spread, 1.0)) @ colour
    error = (residuals.T * solver[0] ** 2) @ residuals
    noise, gap = (response.T @ x @ response for x in (gap + max(kept, 0.5) * error, gap))
    stretch = np.eye(d) + whiten @ (stretch - np.eye(c)) @ colour
    return Mode(
        mass,
        centre,
        whiten,
        kept * coefficients[0],
        slopes,
        stretch,
        ratio,
        noise,
        gap,
        apart,
    )


def _huber(gradients: np.ndarray) -> np.ndarray:
    """Weights that cap the size of each score, as of a series that came near to exploding."""
    centred, weights = gradients - np.median(gradients, axis=0), np.ones(len(gradients))
    for _ in range(5):
        white = centred @ whitener((centred.T * weights) @ centred / weights.sum())
        sizes = np.vecdot(white, white)
        weights = 1 / np.maximum(sizes / special.chdtri(white.shape[1], _CAPPED), 1)
    return weights


def _shrinkage(coefficients: np.ndarray, noise: float) -> float:
    return float(max(1 - noise / ((coefficients**2).sum() + 1e-300), 0))


def _at_least(matrix: np.ndarray, least: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, least)) @ vectors.T


def _sandwich(
    spread: np.ndarray, curvature: np.ndarray, residuals: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, float]:
    """The map that widens q where V clearly exceeds J, and the greatest factor on an sd."""
    slight = _SLIGHT * np.eye(len(spread))
    ratios, vectors = linalg.eigh(spread + slight, _at_least(curvature, 0) + slight)
    squares = (residuals @ vectors) ** 2 / ratios
    # The greatest of several ratios is larger by chance, about as in Wigner's law.
    errors = np.sqrt(shares**2 @ (squares - shares @ squares) ** 2)
    ratios = np.where(
        np.log(ratios) > (_SIGNIFICANT + np.sqrt(2 * len(ratios) - 2)) * errors, ratios, 1
    )
    return np.linalg.solve(vectors.T, (vectors / np.sqrt(ratios)).T), float(np.sqrt(ratios.max()))
