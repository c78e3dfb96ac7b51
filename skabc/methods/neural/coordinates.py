"""Unbounded coordinates for the parameters, and the networks' inputs."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skabc.problem import Prior
from skabc.problem.unbounded import Unbounding
from skabc.utils.weights import whitener

# Beyond this many sds of the simulations an input stays as it is: a network extrapolates badly.
_REACH = 8.0
# Whitened simulations lie at about the root of their dimension, and hardly this far beyond.
_KNOWN = 3.0


class Unbounded(Unbounding):
    """A prior in coordinates without bounds: probits of intervals, and logs of half-lines.

    Ridges that bend along a bound, such as GARCH's near a unit root, are then nearly straight.
    """

    def __init__(self, prior: Prior) -> None:
        super().__init__(prior.limits, prior.continuous)
        self.prior = prior

    def locate(self, parameters: dict[str, Any]) -> tuple[np.ndarray, tuple[int, ...]]:
        """Coordinates ``(n, d)`` of named values, NaN off the support, and their common shape."""
        shapes = self.prior.shapes
        if parameters.keys() != shapes.keys():
            raise TypeError(f"Give the free parameters {list(shapes)}; got {list(parameters)}.")
        given = {name: np.asarray(parameters[name], float) for name in shapes}
        leads = []
        for name, own in shapes.items():
            leads.append(given[name].shape[: given[name].ndim - len(own)])
            if given[name].shape != leads[-1] + own:
                raise ValueError(f"{name} must end in the shape {own}; got {given[name].shape}.")
        lead = np.broadcast_shapes(*leads)
        columns = [
            np.broadcast_to(given[name], lead + own).reshape(math.prod(lead), math.prod(own))
            for name, own in shapes.items()
        ]
        points = self.prior.points(np.hstack(columns))
        inside = self.prior.contains(points)[:, None]
        return np.where(inside, self.coordinates(points), np.nan), lead

    def contains(self, u: np.ndarray) -> np.ndarray:
        return self.prior.contains(self.points(u))

    def log_density(self, u: np.ndarray) -> np.ndarray:
        """As `Prior.log_density`."""
        return self.prior.log_density(self.points(u)) + self.log_slopes(u)


@dataclass(frozen=True)
class Inputs:
    """A constant, the whitened coordinates, and the standardised values of those with bounds.

    A likelihood may be simple in either: in a scale's logarithm, or in a slope that nears a bound.
    """

    space: Unbounded
    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, space: Unbounded, u: np.ndarray) -> Self:
        plain, d = _plain(space, u), space.dim
        plain = plain.clip(*np.quantile(plain, [0.005, 0.995], axis=0))
        sds = plain.std(axis=0)
        sds[sds == 0] = 1.0
        matrix = np.diag(1 / sds)
        matrix[:d, :d] = whitener(np.cov(plain[:, :d].T, bias=True) + np.diag(1e-8 * sds[:d] ** 2))
        return cls(space, plain.mean(axis=0), matrix)

    def __call__(self, u: np.ndarray) -> np.ndarray:
        """``(n, width)``, padded with zeros so that few shapes are compiled."""
        inputs = ((_plain(self.space, u) - self.centre) @ self.matrix).clip(-_REACH, _REACH)
        padding = np.zeros((len(u), -(1 + inputs.shape[1]) % 4))
        return np.hstack([np.ones((len(u), 1)), inputs, padding])

    def covers(self, u: np.ndarray) -> np.ndarray:
        """Which points the simulations surround."""
        return np.linalg.norm(self(u)[:, 1 : 1 + u.shape[1]], axis=1) < np.sqrt(u.shape[1]) + _KNOWN

    def jacobian(self, u: np.ndarray) -> np.ndarray:
        """``(n, d, width)``: zero along a discrete coordinate."""
        steps = 1e-5 / np.abs(self.matrix[: u.shape[1]]).max(axis=1)
        moves = np.diag(steps * self.space.continuous)
        return np.stack([self(u + move) - self(u - move) for move in moves], 1) / (
            2 * steps[:, None]
        )


def _plain(space: Unbounded, u: np.ndarray) -> np.ndarray:
    values = space.points(u)[:, space.bounded].clip(-1e100, 1e100)
    return np.hstack([np.where(space.continuous, u, np.rint(u)), values])
