"""Priors: named SciPy distributions, fixed values and a constraint."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skabc.problem.distributions import Block, as_block
from skabc.utils.derived import entry_names
from skabc.utils.validation import check_count, check_rng, check_signature

# A proposal's covariance has to be learned from some thousands of draws.
MAX_PARAMETERS = 100
# Draws that may all miss the support before it counts as empty.
_MAX_MISSES = 2_000_000
# Draws held at once while looking for the support.
_MAX_CHUNK = 100_000

Draw = Callable[[int, np.random.Generator], np.ndarray]


class Prior:
    """A joint prior over named parameters.

    Parameters
    ----------
    distributions : dict
        Maps each name to a SciPy distribution (frozen or new-style; continuous, discrete or
        multivariate), or to a number or NumPy array, which fixes that parameter.
    constraint : callable, optional
        Restricts the support. It takes, by name, arrays whose first axis runs over draws, and
        returns one boolean a draw. It may name only the parameters that it needs.

    Attributes
    ----------
    names : list of str
        The free scalars, in order. A vector ``beta`` gives ``beta[0]``, ``beta[1]``, ...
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
        self, distributions: Mapping[str, Any], constraint: Callable[..., Any] | None = None
    ) -> None:
        if not isinstance(distributions, Mapping):
            raise TypeError(
                "The prior must be a dict from parameter names to SciPy distributions, such as "
                f"{{'mu': stats.norm(0, 1)}}; got {type(distributions).__name__}."
            )
        self.distributions = dict(distributions)
        self.constraint = constraint
        self.fixed: dict[str, Any] = {}
        self._blocks: dict[str, tuple[Block, slice]] = {}
        self.names: list[str] = []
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
        if constraint is not None:
            self._constrained = _arguments(constraint, list(self.distributions))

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
            # A copy, since new-style distributions store what they have computed.
            block = as_block(copy.deepcopy(distribution))
        except ValueError as error:
            raise ValueError(f"The prior of {name!r} {error}.") from None
        self._blocks[name] = block, slice(self.dim, self.dim + block.width)
        self.dim += block.width
        self.names += entry_names(name, block.shape)

    def __repr__(self) -> str:
        entries = ", ".join(f"{k!r}: {_describe(v)}" for k, v in self.distributions.items())
        constraint = "" if self.constraint is None else f", constraint={self.constraint!r}"
        return f"Prior({{{entries}}}{constraint})"

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each free parameter."""
        return {name: block.shape for name, (block, _) in self._blocks.items()}

    @property
    def bounds(self) -> np.ndarray:
        """Lower and upper bound of each of `names`, as ``(len(names), 2)``."""
        return np.vstack([_pairs(b.lower, b.upper, b.shape) for b, _ in self._blocks.values()])

    @property
    def discrete(self) -> np.ndarray:
        """Which of `names` are discrete."""
        return np.hstack([np.full(b.shape, b.discrete).ravel() for b, _ in self._blocks.values()])

    @property
    def limits(self) -> np.ndarray:
        """Like `bounds`, for the coordinates of a point: ``(dim, 2)``."""
        return np.vstack([_pairs(*b.limits(), (b.width,)) for b, _ in self._blocks.values()])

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
        return np.hstack([block.draw(size, rng) for block, _ in self._blocks.values()])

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
        return np.sum([b.log_density(points[:, part]) for b, part in self._blocks.values()], 0)

    @np.errstate(all="ignore")
    def log_density_of(self, parameters: dict[str, np.ndarray]) -> np.ndarray:
        """Log density of values, given as by `parameters`; minus infinity off the constraint."""
        total: Any = 0.0
        for name, (block, _) in self._blocks.items():
            law, values = getattr(block, "distribution", self.distributions[name]), parameters[name]
            draws_last = type(law).__name__.startswith(("dirichlet", "wishart", "invwishart"))
            density = law.logpmf if block.discrete else law.logpdf
            terms = density(values.T if draws_last else values)
            total = total + np.reshape(terms, (len(values), -1)).sum(axis=1)
        if self.constraint is None:
            return total
        return np.where(self._call_constraint(self.constraint, parameters), total, -np.inf)

    @np.errstate(all="ignore")
    def contains(self, points: np.ndarray) -> np.ndarray:
        """Which points lie in the support."""
        inside = np.ones(len(points), bool)
        for block, part in self._blocks.values():
            inside &= block.contains(points[:, part])
        if self.constraint is not None and inside.any():
            parameters = self.parameters(points[inside])
            allowed = self._call_constraint(self.constraint, parameters)
            if allowed.dtype != bool or allowed.shape != (inside.sum(),):
                raise ValueError(
                    f"The constraint must return one boolean a draw, shape ({inside.sum()},); "
                    f"got {allowed.dtype} of shape {allowed.shape}."
                )
            inside[inside] = allowed
        return inside

    def _call_constraint(self, constraint: Callable[..., Any], parameters: dict) -> np.ndarray:
        try:
            return np.asarray(constraint(**{name: parameters[name] for name in self._constrained}))
        except Exception as error:
            error.add_note(
                "Raised by the prior's constraint, which receives arrays of draws: "
                "write (a > b) & (b > 0), not 'and', 'if' or a chained comparison."
            )
            raise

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


def is_fixed(entry: Any) -> bool:
    """Whether an entry of a prior is a value, and not a distribution."""
    return isinstance(entry, Real | np.ndarray)


def _pairs(lower: Any, upper: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.column_stack([np.full(shape, bound, float).ravel() for bound in (lower, upper)])


def _arguments(constraint: Callable[..., Any], names: list[str]) -> list[str]:
    """The parameters that a constraint asks for."""
    if callable(constraint):
        arguments = inspect.signature(constraint).parameters
        if all(argument.kind != argument.VAR_KEYWORD for argument in arguments.values()):
            names = [name for name in names if name in arguments]
    check_signature(constraint, "constraint", names)
    return names


def _describe(distribution: Any) -> str:
    if not hasattr(distribution, "kwds"):
        return str(distribution)
    arguments = [*map(str, distribution.args), *(f"{k}={v}" for k, v in distribution.kwds.items())]
    return f"{distribution.dist.name}({', '.join(arguments)})"
