"""Lists for messages."""

from collections.abc import Sequence

import pandas as pd

# The most entries that a message names.
_SHOWN = 5


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + ", ..." * (len(names) > _SHOWN)


def largest(values: pd.Series, spec: str) -> str:
    """The names and values of those greatest in size."""
    shown = values.sort_values(key=abs, ascending=False).head(_SHOWN)
    return ", ".join(f"{name} {value:{spec}}" for name, value in shown.items())
