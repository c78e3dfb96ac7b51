"""Checks of the matrices and starting values that users give."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skabc.problem import Prior
from skabc.utils.derived import entry_names, unlabelled
from skabc.utils.validation import check_option

# Published matrices are rounded, so correlations may be asymmetric or indefinite by this much.
_ROUNDING = 1e-6
# Draws from the prior, one of which must go with the starting values.
_N_TRIED = 10_000


def check_weights(weights: Any, names: list[str]) -> str | np.ndarray:
    """Return "optimal", "diagonal" or a matrix."""
    if not isinstance(weights, str):
        return check_matrix(weights, "weights", names)
    check_option(weights, "weights, unless it is a matrix,", ("optimal", "diagonal", "identity"))
    return np.eye(len(names)) if weights == "identity" else weights


def check_matrix(given: Any, argument: str, names: list[str]) -> np.ndarray:
    """Return a positive semidefinite matrix ``(f, f)``. A DataFrame's labels give its order."""
    if isinstance(given, pd.DataFrame) and not pd.api.types.is_integer_dtype(given.columns):
        given = given.rename(index=str, columns=str)
        if not sorted(given.index) == sorted(given.columns) == sorted(names):
            raise ValueError(
                f"The rows and columns of {argument} must be labelled by the moments, {names}; got "
                f"{list(given.index)} and {list(given.columns)}. An array is matched by position."
            )
        given = given.loc[names, names]
    try:
        matrix = np.array(given, float)
    except (TypeError, ValueError):
        raise TypeError(f"{argument} must be a matrix of numbers; got {given!r}.") from None
    if matrix.shape != (len(names), len(names)) or not np.isfinite(matrix).all():
        raise ValueError(
            f"{argument} must be a finite matrix with a row and a column for each of the "
            f"{len(names)} moments; got shape {matrix.shape}. For a diagonal one, use numpy.diag."
        )
    scales = np.sqrt(np.abs(np.where(np.diag(matrix) != 0, np.diag(matrix), 1)))
    scaled = matrix / np.outer(scales, scales)
    flaw = max(np.abs(scaled - scaled.T).max(), -np.linalg.eigvalsh(scaled)[0])
    if flaw > _ROUNDING or not matrix.any():
        raise ValueError(f"{argument} must be symmetric, positive semidefinite and not zero.")
    return (matrix + matrix.T) / 2


def check_start(start: Any, prior: Prior) -> np.ndarray:
    """Return a point, with NaN for the parameters that ``start`` leaves out."""
    if start is None:
        return np.full(prior.dim, np.nan)
    if not isinstance(start, Mapping | pd.Series):
        raise TypeError(f"start must be a dict or Series of values by name; got {start!r}.")
    given: dict[str, float] = {}
    for name, value in start.items():
        name = unlabelled(name, prior.labels)
        shape = prior.shapes.get(name, ())
        if name not in prior.shapes and name not in prior.names:
            raise ValueError(f"start names {name!r}, but the free parameters are {prior.names}.")
        values = np.asarray(value)
        if values.shape not in (shape, ()) or values.dtype.kind not in "fiu":
            raise ValueError(f"start[{name!r}] must be numbers of shape {shape}; got {value!r}.")
        given |= zip(entry_names(name, shape), np.broadcast_to(values, shape).flat, strict=True)
    values = prior.values(prior.draw(_N_TRIED, np.random.default_rng(0)))
    values[:, list(map(prior.names.index, given))] = list(given.values())
    points = prior.points(values)
    if not (np.isfinite(points).all() and prior.contains(points).any()):
        raise ValueError(
            f"start={start!r} is not strictly inside the prior's bounds and constraint. Move it."
        )
    return np.where(np.ptp(points, axis=0) == 0, points[0], np.nan)
