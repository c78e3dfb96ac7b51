"""The predictive law of a column's cells, in the data's own units.

For each of S draws of the parameters, a network gives a cell some atoms and a mixture of warped
normals, which may be cut at bounds and rounded to a lattice. The predictive law is their mean.
It is the law of a cell that is not missing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from skabc.methods.neural.outcomes import Outcome

# A component's moments leave out the tails that hold this share of the law: the simulations
# showed the network nothing of them, and on a logarithmic scale they would have no mean.
_UNSEEN = 1e-5
# Normal scores at which a component is read for its moments: if smooth, and on a lattice.
_NODES = np.linspace(-4.7, 4.7, 32), np.linspace(-4.7, 4.7, 200)
# A quantile is sought as centre + scale sinh(t), within this range and to this precision in t.
_REACH, _PRECISION = 40.0, 1e-9
# The least tail probability that a distribution function resolves.
_LEAST_TAIL = 1e-15


@dataclass(frozen=True)
class Law:
    """Arrays end in ``(S, n)``, for draws and cells; a first axis is of components or atoms."""

    outcome: Outcome
    anchor: float  # a point of the lattice, if there is one
    location: np.ndarray
    scale: np.ndarray
    tail: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    shares: np.ndarray  # of each component's uncut normal
    atoms: np.ndarray  # the probability of each

    @classmethod
    def of(cls, outcome: Outcome, anchor: float, outputs: np.ndarray, room: int) -> Self:
        """From the fields of a network's law ``(rows, S, n)``, which has ``room`` for atoms."""
        (location, log_scale, tail), kinds = outputs[:3], np.exp(outputs[-1 - room :])
        log_shares, means, sds = np.split(outputs[3 : -1 - room], 3)
        atoms = kinds[1 : 1 + len(outcome.atoms)] * ~np.isnan(outcome.atoms)[:, None, None]
        spread = kinds[0] * outcome.spreads
        total = (spread + atoms.sum(axis=0)).clip(np.finfo(float).tiny)
        shares = np.exp(log_shares)
        law = cls(outcome, anchor, location, np.exp(log_scale), tail, means, sds, shares, atoms)
        low, high = law._limits()
        inside = (shares * (high - low)).sum(axis=0).clip(_LEAST_TAIL)
        return replace(law, shares=shares * spread / total / inside, atoms=atoms / total)

    def _mapped(self, function: Callable[[np.ndarray], Any]) -> Self:
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: function(array) for name, array in arrays.items()})

    def apart(self) -> Self:
        """The law of each draw alone, as ``S × n`` cells."""
        return self._mapped(lambda x: x.reshape(*x.shape[:-2], 1, self.location.size))

    def _below(self, codes: np.ndarray | float) -> np.ndarray:
        """Each component's uncut distribution function."""
        warped = np.arcsinh(self.tail * (codes - self.location) / self.scale) / self.tail
        return special.ndtr((warped - self.means) / self.sds)

    def _limits(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        low, high = self.outcome.coded_bounds
        lowest = self._below(low) if low > -np.inf else 0.0
        highest = self._below(high) if high < np.inf else 1.0
        return lowest, highest

    def _values(self, codes: np.ndarray | float) -> np.ndarray:
        warped = self.outcome.centre + self.outcome.scale * np.asarray(codes)
        origin = self.outcome.origin
        return warped if origin is None else origin + np.exp(np.minimum(warped, 300))

    def _rounded(self, values: np.ndarray, how: np.ufunc = np.rint) -> np.ndarray:
        step = self.outcome.step
        return self.anchor + step * how((values - self.anchor) / step) if step else values

    def cdf(self, values: np.ndarray, *, strict: bool = False) -> np.ndarray:
        """``(n,)``: the probability of at most each value or, if ``strict``, of less."""
        outcome, step = self.outcome, self.outcome.step
        # A value within rounding of a point of the lattice is that point.
        edges = self._rounded(values + (-1e-6 if strict else 1e-6) * step, np.floor) + step / 2
        codes = outcome.standardise(edges).clip(*outcome.coded_bounds)
        total = (self.shares * (self._below(codes) - self._limits()[0])).sum(axis=0)
        passed = (np.less if strict else np.less_equal)(outcome.atoms[:, None, None], values)
        return (total + (self.atoms * passed).sum(axis=0)).mean(axis=0)

    def normal_scores(self, values: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
        """Φ⁻¹ of the distribution function, taken these ``shares`` of the way up any jump."""
        levels = self.cdf(values)
        if self.outcome.step or len(self.outcome.atoms):
            levels -= (1 - shares) * (levels - self.cdf(values, strict=True))
        return np.where(np.isnan(values), np.nan, _probit(levels))

    def quantile(self, levels: np.ndarray | float) -> np.ndarray:
        """``(n,)``: the least value at which the distribution function reaches each level."""
        centre, n = self._values(0.0), self.location.shape[1]
        scale = self._values(1.0) - centre

        def excess(t: np.ndarray, cells: np.ndarray, target: np.ndarray) -> np.ndarray:
            law = self if len(cells) == n else self._mapped(lambda x: x[..., cells.astype(int)])
            return _probit(law.cdf(centre + scale * np.sinh(t))) - target

        t = elementwise.find_root(
            excess,
            (-_REACH, _REACH),
            args=(np.arange(n), _probit(np.clip(levels, 1e-7, 1 - 1e-7))),
            tolerances={"xatol": _PRECISION},
        ).x
        values = self._rounded(centre + scale * np.sinh(t))
        for atom in self.outcome.atoms:
            values[np.abs(np.arcsinh((atom - centre) / scale) - t) < 2 * _PRECISION] = atom
        return values

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sd ``(n,)``, by quadrature in each component."""
        (low, high), centre = self._limits(), self._values(self.location.mean(axis=0))
        nodes = _NODES[self.outcome.step > 0]
        masses, weights = self.shares * (high - low), special.softmax(-(nodes**2) / 2)
        reach = -special.ndtri(_UNSEEN / np.maximum(masses, 2 * _UNSEEN))
        gaps = np.nan_to_num(self.outcome.atoms)[:, None, None] - centre
        first, second = ((self.atoms * gaps**power).sum(axis=0) for power in (1, 2))
        for node, weight in zip(nodes, weights, strict=True) if self.outcome.spreads else ():
            scores = np.clip(node, -reach, reach)
            if np.ndim(high - low):
                scores = _probit(low + (high - low) * special.ndtr(scores))
            warped = np.sinh((self.tail * (self.means + self.sds * scores)).clip(-50, 50))
            codes = (self.location + self.scale * warped / self.tail).clip(
                *self.outcome.coded_bounds
            )
            gaps = self._rounded(self._values(codes)) - centre
            first += weight * (masses * gaps).sum(axis=0)
            second += weight * (masses * gaps**2).sum(axis=0)
        first, second = first.mean(axis=0), second.mean(axis=0)
        return centre + first, np.sqrt((second - first**2).clip(0))


def _probit(levels: np.ndarray) -> np.ndarray:
    return special.ndtri(np.clip(levels, _LEAST_TAIL, 1 - _LEAST_TAIL))
