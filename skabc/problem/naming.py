"""Matching a simulator's labelled output to the data by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skabc.utils.data import as_floats, as_pandas


def row_labels(index: pd.Index | None) -> list[str] | None:
    """The labels of rows, if they are names. Numbers and dates may have been shuffled with them."""
    return (
        list(index)
        if index is not None and index.inferred_type == "string" and index.is_unique
        else None
    )


def by_name(output: Any, names: list[str] | None, labels: list[str] | None) -> Any:
    """A frame, Series or dict, in the order of the data's column names and row labels."""
    output = as_pandas(output)
    if isinstance(output, Mapping):
        wanted, found = labels or names, {str(key): value for key, value in output.items()}
        if labels and names and set(names) <= set(found):
            wanted = names
        if not wanted or not set(wanted) <= set(found):
            raise ValueError(
                f"The simulator returned a dict of {list(found)}, but the data have "
                f"{wanted or 'no names'}. Give the data as a dict with the same keys."
            )
        parts = np.stack([as_floats(found[key]) for key in wanted], axis=-1)
        return parts.squeeze(-2) if wanted is labels and parts.shape[-2:-1] == (1,) else parts
    if isinstance(output, pd.DataFrame):
        output = output.iloc[:, _positions(output.columns, names)]
    if isinstance(output, pd.DataFrame | pd.Series) and output.index.inferred_type == "string":
        return output.iloc[
            _positions(output.index, labels or (names if output.ndim == 1 else None))
        ]
    return output


def _positions(index: pd.Index, wanted: list[str] | None) -> Any:
    """Where the wanted names stand. Other names altogether are taken in their order."""
    found = list(map(str, index))
    if not wanted or found == wanted or len(set(wanted)) < len(wanted):
        return slice(None)
    if set(wanted) <= set(found):
        return list(map(found.index, wanted))
    if any(name in wanted and [name] != wanted[j : j + 1] for j, name in enumerate(found)):
        raise ValueError(
            f"The simulator returned {found[:10]}, which lacks the data's "
            f"{next(name for name in wanted if name not in found)!r}. Return the same names."
        )
    return slice(None)
