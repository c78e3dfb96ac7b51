"""Least-squares steps that stay within the prior's bounds and constraint."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from skabc.problem import Prior
from skabc.problem.prior import rounded

# Points at which a ray is tested in one call of the prior.
_GRID = 24
# A step stays this many axes' lengths inside an edge, where rounding cannot carry it over.
_MARGIN = 1e-5
# The offset, in axes' lengths, of the rays that find a constraint's tangent plane.
_OFFSET = 0.01


class Step(NamedTuple):
    """A move ``(d,)`` in units of the axes, and the normals ``(k, d)`` of edges that stopped it."""

    move: np.ndarray
    edges: np.ndarray


def share_inside(prior: Prior, origin: np.ndarray, rays: np.ndarray, digits: int = 1) -> np.ndarray:
    """How much of each ray ``(n, d)`` from a point lies in the support, to within 24^-digits."""
    shares, grid = np.zeros(len(rays)), np.arange(1.0, _GRID + 1)
    for _ in range(digits):
        grid = grid / _GRID
        points = origin + (shares[:, None] + grid)[..., None] * rays[:, None]
        inside = prior.contains(points.reshape(-1, len(origin))).reshape(len(rays), -1)
        shares = np.minimum(shares + grid[0] * inside.cumprod(axis=1).sum(axis=1), 1)
    return shares


class Support:
    """The support near ``point``, as half-spaces, in coordinates z of ``point + z @ axes``.

    A constraint has no formula, so it is learned by cutting planes (Kelley, 1960): where a step
    leaves the support, the tangent plane there is added and the step is taken again. ``anchor``
    is a point well inside, and a step covers at most the share ``reach`` of the way to an edge.
    """

    def __init__(
        self, prior: Prior, point: np.ndarray, axes: np.ndarray, anchor: np.ndarray, reach: float
    ) -> None:
        self.prior, self.point, self.axes = prior, point, axes
        self.anchor, self.reach = anchor, reach
        self.normals, self.slacks = np.empty((0, len(point))), np.empty(0)
        lower, upper = prior.limits.T
        self._add(np.vstack([-axes.T, axes.T]), np.append(point - lower, upper - point))

    def _add(self, normals: np.ndarray, slacks: np.ndarray) -> None:
        lengths = np.linalg.norm(normals, axis=1)
        real = np.isfinite(slacks) & (lengths > 0)
        self.normals = np.vstack([self.normals, normals[real] / lengths[real, None]])
        slacks = self.reach * slacks[real] / lengths[real] - _MARGIN
        self.slacks = np.append(self.slacks, slacks.clip(0))

    def step(self, slopes: np.ndarray, gap: np.ndarray, basis: np.ndarray, damping: float) -> Step:
        """Minimise |gap + z @ slopes|² + damping |z|², over z in the span of ``basis`` ``(d, k)``.

        Discrete coordinates are then rounded, and the others moved to their best values given that.
        """
        step = self._inside(slopes, gap, basis, damping, np.zeros(len(basis)))
        if not (discrete := ~self.prior.continuous).any():
            return step
        whole = np.rint(step.move @ self.axes)[discrete]
        offset = np.linalg.lstsq(self.axes.T[discrete], whole)[0]
        rest = basis @ linalg.null_space(self.axes.T[discrete] @ basis)
        return self._inside(slopes, gap, rest, damping, offset)

    def moved(self, move: np.ndarray) -> np.ndarray:
        """The point that a move leads to."""
        return rounded(self.prior, self.point + move @ self.axes)

    def _inside(
        self, slopes: np.ndarray, gap: np.ndarray, basis: np.ndarray, damping: float, at: np.ndarray
    ) -> Step:
        matrix = np.vstack([slopes.T @ basis, np.sqrt(damping) * np.eye(basis.shape[1])])
        target = np.append(-gap - at @ slopes, np.zeros(basis.shape[1]))
        for _ in range(len(basis) + 4):
            slacks = (self.slacks - self.normals @ at).clip(0)
            solution, active = constrained_least_squares(
                matrix, target, self.normals @ basis, slacks
            )
            step = Step(at + basis @ solution, self.normals[active])
            ray = step.move @ self.axes / self.reach
            if (share := share_inside(self.prior, self.point, ray[None])[0]) == 1:
                return step
            self._cut(self.point + ray * (share + 1 / _GRID))
        share = share_inside(self.prior, self.point, ray[None], 3)[0]
        return Step(share * step.move, np.vstack([step.edges, self.normals[-1:]]))

    def _cut(self, outside: np.ndarray) -> None:
        """Add the tangent plane at the edge between the anchor and a point outside."""
        ray = outside - self.anchor
        ray = ray * share_inside(self.prior, self.anchor, ray[None], 4)
        rays = 2 * (ray + _OFFSET * np.vstack([np.zeros(len(ray)), self.axes]))
        # On a ray v, the plane n·v = 1 lies at the share 1 / n·v.
        heights = 0.5 / share_inside(self.prior, self.anchor, rays, 6).clip(1e-9)
        normal = (heights[1:] - heights[0]) / _OFFSET
        edge = np.linalg.lstsq(self.axes.T, self.anchor + ray - self.point)[0]
        self._add(normal[None], np.array([normal @ edge]))


def constrained_least_squares(
    matrix: np.ndarray, target: np.ndarray, normals: np.ndarray, slacks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The x that minimises |matrix x - target| given normals x ≤ slacks, and which of those bind.

    The matrix has full column rank, and x = 0 is allowed. Lawson and Hanson (1974, chapter 23)
    turn this into the shortest y in a polyhedron, and that into non-negative least squares.
    """
    q, r = np.linalg.qr(matrix)
    inverse = np.linalg.inv(r)
    free, rows = inverse @ (q.T @ target), normals @ inverse
    if (normals @ free <= slacks).all():
        return free, np.zeros(len(slacks), bool)
    lengths = np.linalg.norm(rows, axis=1).clip(np.finfo(float).tiny ** 0.25)
    excess = (normals @ free - slacks) / lengths
    system = np.vstack([-rows.T / lengths, excess / excess.max()])
    unit = np.eye(len(system))[-1]
    multipliers = optimize.nnls(system, unit, maxiter=30 * len(slacks))[0]
    residual = system @ multipliers - unit
    if residual[-1] > -1e-14:  # The polyhedron has shrunk to the point x = 0.
        return np.zeros(len(free)), multipliers > 0
    return free - inverse @ residual[:-1] * excess.max() / residual[-1], multipliers > 0
