"""Priors: named SciPy distributions, fixed values and a constraint."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from scipy import stats

from skabc.problem.distributions import Block, as_block
from skabc.problem.smoothing import SmoothLaw
from skabc.problem.space import Constraint, Space, as_pairs
from skabc.utils.derived import entry_names
from skabc.utils.validation import check_count, check_rng, check_signature

# A proposal's covariance has to be learned from some thousands of draws.
MAX_PARAMETERS = 100
# Draws that may all miss the support before it counts as empty.
_MAX_MISSES = 2_000_000
# Draws held at once while looking for the support.
_MAX_CHUNK = 100_000

Draw = Callable[[int, np.random.Generator], np.ndarray]


@runtime_checkable
class Earlier(Protocol):
    """A posterior, as a prior sees it."""

    space: Space

    def smoothed(self, names: list[str]) -> SmoothLaw:
        """The joint law of the coordinates of these parameters."""


class Prior:
    """A joint prior over named parameters.

    Parameters
    ----------
    distributions : dict or Posterior
        Maps each name to a SciPy distribution (frozen or new-style; continuous, discrete or
        multivariate), or to a number or NumPy array, which fixes that parameter. An earlier
        `Posterior` may stand for the whole dict, or be the entry of some of its own parameters.
        Those keep their correlations, their bounds, and any constraint among them.
    constraint : callable, optional
        Restricts the support. It takes, by name, arrays whose first axis runs over draws, and
        returns one boolean a draw. It may name only the parameters that it needs.

    Notes
    -----
    A von Mises prior covers one turn about its ``loc``. In SciPy 1.17 a copied or pickled
    ``stats.Normal(mu=3, sigma=2)`` draws from N(0, 1); importing skabc mends that for the whole
    process, by a ``copyreg`` rule.

    Attributes
    ----------
    names : list of str
        The free scalars, in order. A vector ``beta`` gives ``beta[0]``, ``beta[1]``, ...
    labels : dict
        How tables and plots show those of `names` that go with a column of X.
    fixed : dict
        The values of the other parameters.
    dim : int
        The length of a *point*: the real vector that samplers move, and `values` decodes.

    Examples
    --------
    >>> from scipy import stats
    >>> prior = Prior({"a": stats.uniform(), "b": stats.uniform()}, constraint=lambda a, b: a > b)
    >>> prior.sample(100_000, random_state=0).mean().round(2).to_dict()
    {'a': 0.67, 'b': 0.33}
    """

    def __init__(
        self,
        distributions: Mapping[str, Any] | Earlier,
        constraint: Callable[..., Any] | None = None,
    ) -> None:
        if isinstance(distributions, Earlier):
            space = distributions.space
            distributions = dict.fromkeys(space.blocks, distributions) | space.fixed
        if not isinstance(distributions, Mapping):
            raise TypeError(
                "The prior must be a dict from parameter names to SciPy distributions, such as "
                f"{{'mu': stats.norm(0, 1)}}, or an earlier fit's posterior_; got "
                f"{type(distributions).__name__}."
            )
        self.distributions = dict(distributions)
        self.constraint = constraint
        self.fixed: dict[str, Any] = {}
        self._blocks: dict[str, tuple[Block, slice]] = {}
        self.names: list[str] = []
        self.labels: dict[str, str] = {}
        self.dim = 0
        for name, distribution in self.distributions.items():
            self._add(name, distribution)
        if not 0 < self.dim <= MAX_PARAMETERS:
            raise ValueError(
                f"The prior has {self.dim} free parameters; give a distribution to at least 1 "
                f"and at most {MAX_PARAMETERS}, and fix the others."
            )
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise ValueError(
                f"The parameter name {repeated[0]!r} clashes with an entry of a vector parameter. "
                "Rename one of them."
            )
        self._constraints: list[Constraint] = []
        if constraint is not None:
            arguments = _arguments(constraint, list(self.distributions))
            self._constraints.append(Constraint(constraint, arguments))
        # Parameters that share a posterior have one law, and the others have their own.
        self._joint: list[tuple[SmoothLaw, np.ndarray]] = []
        self._alone = dict(self._blocks)
        for entry in {id(v): v for v in self.distributions.values()}.values():
            if isinstance(entry, Earlier):
                self._join(entry)

    def _join(self, posterior: Earlier) -> None:
        names = [name for name, entry in self.distributions.items() if entry is posterior]
        columns = np.r_[*(self._alone.pop(name)[1] for name in names)]
        self._joint.append((posterior.smoothed(names), columns))
        known = set(self.distributions)
        self._constraints += [
            constraint
            for constraint in posterior.space.constraints
            if known >= set(constraint.arguments) and set(names) & set(constraint.arguments)
        ]

    def _add(self, name: str, distribution: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"Parameter names must be strings; got {name!r}.")
        if name in ("size", "rng", "X"):
            raise ValueError(
                f"The parameter name {name!r} clashes with the simulator's own argument "
                f"{name!r}. Rename the parameter."
            )
        if is_fixed(distribution):
            if np.isnan(np.asarray(distribution, float)).any():
                raise ValueError(f"The parameter {name!r} is fixed at NaN. Give it a value.")
            self.fixed[name] = distribution
            return
        try:
            block = _block(name, distribution)
        except ValueError as error:
            raise ValueError(f"The prior of {name!r} {error}.") from None
        self._blocks[name] = block, slice(self.dim, self.dim + block.width)
        self.dim += block.width
        self.names += entry_names(name, block.shape)

    def __repr__(self) -> str:
        entries = ", ".join(f"{k!r}: {_describe(v)}" for k, v in self.distributions.items())
        constraint = "" if self.constraint is None else f", constraint={self.constraint!r}"
        return f"Prior({{{entries}}}{constraint})"

    def labelled(self, columns: list[str] | None) -> Self:
        """This prior, in which a vector as long as X has ``columns`` takes their names."""
        labels = {
            f"{name}[{j}]": f"{name}[{column}]"
            for name, shape in self.shapes.items()
            if columns and shape == (len(set(columns)),) == (len(columns),)
            for j, column in enumerate(columns)
        }
        # With columns such as "1" and "2", a label would be another entry's name.
        labels = {} if set(labels.values()) & set(self.names) else labels
        if labels == self.labels:
            return self
        labelled = copy.copy(self)
        labelled.labels = labels
        return labelled

    @property
    def space(self) -> Space:
        """All but the density."""
        blocks = {name: block for name, (block, _) in self._blocks.items()}
        return Space(blocks, self.fixed, self._constraints)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each free parameter."""
        return {name: block.shape for name, (block, _) in self._blocks.items()}

    @property
    def bounds(self) -> np.ndarray:
        """Lower and upper bound of each of `names`, as ``(len(names), 2)``."""
        return np.vstack([as_pairs(b.lower, b.upper, b.shape) for b, _ in self._blocks.values()])

    @property
    def discrete(self) -> np.ndarray:
        """Which of `names` are discrete."""
        return np.hstack([np.full(b.shape, b.discrete).ravel() for b, _ in self._blocks.values()])

    @property
    def limits(self) -> np.ndarray:
        """Like `bounds`, for the coordinates of a point: ``(dim, 2)``."""
        return np.vstack([as_pairs(*b.limits(), (b.width,)) for b, _ in self._blocks.values()])

    @property
    def continuous(self) -> np.ndarray:
        """Which coordinates of a point are not rounded."""
        return np.hstack([np.full(b.width, not b.discrete) for b, _ in self._blocks.values()])

    def sample(self, size: int, random_state: Any = None) -> pd.DataFrame:
        """Draw from the prior: a row a draw, a column for each of `names`."""
        points, _ = self.draw_inside(check_count(size, "size"), check_rng(random_state))
        return self.frame(points)

    def frame(self, points: np.ndarray) -> pd.DataFrame:
        """The `values` at points, which may be none, by name."""
        return pd.DataFrame(self.values(points) if len(points) else None, None, self.names, float)

    @np.errstate(all="ignore")
    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Points ``(size, dim)`` with the density `log_density`: the constraint is ignored."""
        points = np.empty((size, self.dim))
        for law, columns in self._laws:
            points[:, columns] = law.draw(size, rng)
        return points

    @property
    def _laws(self) -> list[tuple[Any, Any]]:
        """Independent laws, and the coordinates of each."""
        return [*self._alone.values(), *self._joint]

    def draw_inside(
        self, size: int, rng: np.random.Generator, draw: Draw | None = None
    ) -> tuple[np.ndarray, int]:
        """Call ``draw`` (the prior's own by default) until ``size`` points lie in the support.

        Returns those points, and how many draws it took to get them.
        """
        found: list[np.ndarray] = []
        n_found = n_drawn = 0
        while n_found < size:
            if n_drawn >= _MAX_MISSES * (1 + n_found / 100):
                raise ValueError(
                    f"Only {n_found} of {n_drawn:,} draws satisfy the prior's bounds and "
                    "constraint. Check the constraint, or reparameterise so that it holds often."
                )
            wanted = size - n_found
            chunk = min(int(1.1 * wanted * (n_drawn + 1) / (n_found + 1)) + 16, _MAX_CHUNK)
            points = (draw or self.draw)(chunk, rng)
            inside = np.flatnonzero(self.contains(points))[:wanted]
            found.append(points.take(inside, axis=0))
            n_found += len(inside)
            n_drawn += int(inside[-1]) + 1 if n_found == size else chunk
        return np.concatenate(found), n_drawn

    @np.errstate(all="ignore")
    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Log density of points ``(n, dim)`` before the constraint, which `contains` applies."""
        total = np.sum([law.log_density(points[:, columns]) for law, columns in self._laws], 0)
        for name, (block, part) in self._blocks.items():
            if name not in self._alone:
                total[~block.contains(points[:, part])] = -np.inf
        return total

    @np.errstate(all="ignore")
    def log_density_of(self, parameters: dict[str, np.ndarray]) -> np.ndarray:
        """Log density of values, given as by `parameters`; minus infinity off the constraint."""
        total = np.sum([b.log_density_of(parameters[k]) for k, (b, _) in self._blocks.items()], 0)
        if self._joint:
            # A block's density of values, over that of its coordinates, is their Jacobian.
            inside, points = np.isfinite(total), np.zeros((len(total), self.dim))
            for name, (block, part) in self._blocks.items():
                if name not in self._alone:
                    points[:, part] = block.points(parameters[name])
                    total -= block.log_density(points[:, part])
            total += sum(law.log_density(points[:, columns]) for law, columns in self._joint)
            total[~inside] = -np.inf
        for constraint in self._constraints:
            total = np.where(constraint(parameters), total, -np.inf)
        return total

    @np.errstate(all="ignore")
    def contains(self, points: np.ndarray) -> np.ndarray:
        """Which points lie in the support."""
        inside = np.ones(len(points), bool)
        for block, part in self._blocks.values():
            inside &= block.contains(points[:, part])
        for constraint in self._constraints:
            if not inside.any():
                break
            allowed = constraint(self.parameters(points[inside]))
            if allowed.dtype != bool or allowed.shape != (inside.sum(),):
                raise ValueError(
                    f"The constraint must return one boolean a draw, shape ({inside.sum()},); "
                    f"got {allowed.dtype} of shape {allowed.shape}."
                )
            inside[inside] = allowed
        return inside

    def parameters(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """An array ``(n, *shape)`` for every parameter; those of fixed ones are read-only."""
        free = {name: b.values(points[:, part]).copy() for name, (b, part) in self._blocks.items()}
        fixed = {
            name: np.broadcast_to(v, (len(points), *np.shape(v))) for name, v in self.fixed.items()
        }
        return free | fixed

    def values(self, points: np.ndarray) -> np.ndarray:
        """The free parameters' values at points, as ``(n, len(names))``."""
        columns = [b.values(points[:, part]) for b, part in self._blocks.values()]
        return np.hstack([column.reshape(len(points), -1) for column in columns], dtype=float)

    @np.errstate(all="ignore")
    def points(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `values`."""
        blocks = [block for block, _ in self._blocks.values()]
        parts = np.split(values, np.cumsum([math.prod(b.shape) for b in blocks])[:-1], axis=1)
        columns = [b.points(v.reshape(-1, *b.shape)) for b, v in zip(blocks, parts, strict=True)]
        return np.hstack(columns, dtype=float)


def rounded(prior: Prior, points: np.ndarray) -> np.ndarray:
    """Points with their discrete coordinates made whole."""
    return np.where(prior.continuous, points, np.rint(points))


def is_fixed(entry: Any) -> bool:
    """Whether an entry of a prior is a value, and not a distribution."""
    return isinstance(entry, Real | np.ndarray)


def _block(name: str, distribution: Any) -> Block:
    if not isinstance(distribution, Earlier):
        # A copy, since new-style distributions store what they have computed.
        return as_block(copy.deepcopy(distribution))
    if name not in distribution.space.blocks:
        raise ValueError(f"is a posterior that has only {', '.join(distribution.space.blocks)}")
    return distribution.space.blocks[name]


def _arguments(constraint: Callable[..., Any], names: list[str]) -> list[str]:
    """The parameters that a constraint asks for."""
    if callable(constraint):
        arguments = inspect.signature(constraint).parameters
        if all(argument.kind != argument.VAR_KEYWORD for argument in arguments.values()):
            names = [name for name in names if name in arguments]
    check_signature(constraint, "constraint", names)
    return names


def _describe(distribution: Any) -> str:
    if isinstance(distribution, Earlier | stats.gaussian_kde):
        return type(distribution).__name__
    if not hasattr(distribution, "kwds"):
        return str(distribution)
    arguments = [*map(str, distribution.args), *(f"{k}={v}" for k, v in distribution.kwds.items())]
    return f"{distribution.dist.name}({', '.join(arguments)})"
