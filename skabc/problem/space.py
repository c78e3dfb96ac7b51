"""Where parameters may lie, apart from any density: what a posterior keeps of its prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle
import numpy as np

from skabc.problem.distributions import Block, Box
from skabc.problem.smoothing import SmoothLaw
from skabc.utils.derived import named_columns


@dataclass(frozen=True, eq=False)
class Constraint:
    """A user's function of the parameters ``arguments``."""

    function: Callable[..., Any]
    arguments: list[str]

    def __call__(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        try:
            return np.asarray(self.function(**{name: parameters[name] for name in self.arguments}))
        except Exception as error:
            error.add_note(
                "Raised by the prior's constraint, which receives arrays of draws: "
                "write (a > b) & (b > 0), not 'and', 'if' or a chained comparison."
            )
            raise

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A posterior can then be pickled, even if its prior's constraint is a lambda.
        return _load_constraint, (cloudpickle.dumps(self.function), self.arguments)


def _load_constraint(function: bytes, arguments: list[str]) -> Constraint:
    return Constraint(cloudpickle.loads(function), arguments)


@dataclass(frozen=True, eq=False)
class Space:
    """The coordinates of each free parameter, the values of the others, and the constraints."""

    blocks: dict[str, Block]
    fixed: dict[str, Any]
    constraints: list[Constraint]

    @classmethod
    def of_bounds(cls, names: Sequence[str], bounds: np.ndarray, discrete: np.ndarray) -> Self:
        """The space of draws that came with no prior."""
        blocks: dict[str, Block] = {
            name: Box(bounds[columns, 0], bounds[columns, 1], bool(discrete[columns].all()))
            for name, columns in named_columns(names).items()
        }
        return cls(blocks, {}, [])

    def smooth(self, draws: Mapping[str, np.ndarray], weights: np.ndarray, ess: float) -> SmoothLaw:
        """A law for the coordinates of some parameters, from their values ``(n, *shape)``."""
        blocks = [self.blocks[name] for name in draws]
        points = [
            block.points(values) for block, values in zip(blocks, draws.values(), strict=True)
        ]
        limits = np.vstack([as_pairs(*block.limits(), (block.width,)) for block in blocks])
        continuous = np.hstack([np.full(block.width, not block.discrete) for block in blocks])
        return SmoothLaw(np.hstack(points, dtype=float), weights, ess, limits, continuous)


def as_pairs(lower: Any, upper: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Bounds that broadcast to a shape, with a row for each entry."""
    return np.column_stack([np.full(shape, end, float).ravel() for end in (lower, upper)])
