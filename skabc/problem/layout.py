"""Data that are no table of rows, held as one: a dict or tuple of arrays, or three dimensions.

Summaries, distance functions and ``sample`` give them back in the form that they came in.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skabc.utils.data import as_floats


@dataclass(frozen=True)
class Cells:
    """Each row is an array of this shape, whose cells are held as columns."""

    shape: tuple[int, ...]

    def pack(self, output: Any, batch: int | None = None) -> np.ndarray:
        data, n_leading = as_floats(output), 1 if batch is None else 2
        if data.shape[n_leading:] != self.shape:
            raise ValueError(
                f"The simulator returned shape {data.shape}, but each row of the data has shape "
                f"{self.shape}."
            )
        return data.reshape(*data.shape[:n_leading], math.prod(self.shape))

    def unpack(self, data: np.ndarray, batched: bool = False) -> np.ndarray:
        return data.reshape(*data.shape[: 1 + batched], *self.shape)


@dataclass(frozen=True)
class Parts:
    """The arrays of a dict or tuple: held as columns if they could be, and otherwise end to end.

    A simulation whose parts have other sizes than the data's begins with those sizes.
    """

    shapes: dict[Any, tuple[int, ...]]  # by key, or by position in a tuple
    named: bool

    @property
    def are_columns(self) -> bool:
        return len(set(self.shapes.values())) == 1 and len(next(iter(self.shapes.values()))) == 1

    @property
    def size(self) -> int:
        """What the simulator is asked for: the length of the first array, or else their number."""
        return next((shape[0] for shape in self.shapes.values() if shape), len(self.shapes))

    @property
    def _sizes(self) -> list[int]:
        return list(map(math.prod, self.shapes.values()))

    def pack(self, output: Any, batch: int | None = None) -> np.ndarray:
        try:
            parts = [as_floats(output[key]) for key in self.shapes]
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(
                f"The data have the parts {list(self.shapes)}, and the simulator must return the "
                f"same; it returned a {type(output).__name__} ({error!r})."
            ) from None
        if self.are_columns:
            return np.stack(parts, axis=-1)
        if batch is not None:
            return np.hstack([part.reshape(batch, -1) for part in parts])
        sizes, values = [part.size for part in parts], [part.ravel() for part in parts]
        if sizes == self._sizes:
            return np.concatenate(values)
        # The length alone must show that the sizes are there.
        padding = [0] * (len(sizes) + sum(sizes) == sum(self._sizes))
        return np.concatenate([sizes, *values, padding])

    def unpack(self, data: np.ndarray, batched: bool = False) -> Any:
        if self.are_columns:
            columns = data.reshape(*data.shape[: 1 + batched], len(self.shapes))
            return dict(zip(self.shapes, np.moveaxis(columns, -1, 0), strict=True))
        sizes: Any = self._sizes
        if data.shape[-1] != sum(sizes):
            heads, data = np.split(np.atleast_2d(data), [len(sizes)], axis=1)
            sizes, data = heads[0].astype(int), data if batched else data[0]
        parts, pieces = {}, np.split(data, np.cumsum(sizes), axis=-1)
        for (key, shape), piece in zip(self.shapes.items(), pieces, strict=False):
            own = (piece.shape[-1] // math.prod(shape[1:]), *shape[1:]) if shape else ()
            parts[key] = piece.reshape((*piece.shape[:-1], *own))[()]
        return parts if self.named else tuple(parts.values())


Layout = Cells | Parts


def find_layout(data: Any) -> Layout | None:
    """The layout that data need; None for a table of rows."""
    if isinstance(data, Mapping) and not sparse.issparse(data):
        return Parts({key: np.shape(part) for key, part in data.items()}, True) if data else None
    if isinstance(data, tuple) and len(set(map(np.shape, data))) > 1:
        return Parts(dict(enumerate(map(np.shape, data))), False)
    return Cells(data.shape[1:]) if getattr(data, "ndim", 0) > 2 else None


def is_table(layout: Layout | None) -> bool:
    """Whether what is held has a row for each observation."""
    return not isinstance(layout, Parts) or layout.are_columns
