"""What identifies a fit, for checkpoints and for the stores of studies.

Stored work belongs to a fit if the `describe`d settings and data are the same, and if some of
that work, done again, `agree`s with what was stored. So functions count by what they do: their
code would miss a file that they read, and would change with the version of Python.
"""

import functools
import hashlib
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy

# Arguments that cannot change a result, or that are judged in another way.
_NOT_SETTINGS = {"n_jobs", "verbose", "checkpoint", "random_state"}
# Numbers may differ by this share, as single precision does from one processor to another.
_ROUNDING = 1e-6


def describe(estimator: Any) -> dict[str, Any]:
    """An estimator's kind and its settings, as text by name. Of a function, only that it is one."""
    settings = {
        f"settings ({name})": _setting(value)
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] not in _NOT_SETTINGS
    }
    return {"estimator": type(estimator).__name__} | settings


def _setting(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Real):
        return f"{float(value):.15g}"  # As text, NaN equals itself.
    if isinstance(value, Mapping):
        return {str(key): _setting(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_setting(entry) for entry in value]
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
        return digest(value)
    return "a function" if callable(value) else type(value).__name__


def digest(data: Any) -> str | None:
    """Text that stands for data: an array, a frame, or a tuple of these."""
    if data is None:
        return None
    if isinstance(data, tuple):
        return "; ".join(str(digest(part)) for part in data)
    if isinstance(data, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(data)
        return f"{list(frame)} {digest(pd.util.hash_pandas_object(frame).to_numpy())}"
    if isinstance(data, np.ndarray) and not data.dtype.hasobject:
        return f"shape {data.shape}, digest {hashlib.sha256(data.tobytes()).hexdigest()[:16]}"
    return joblib.hash(data)


@functools.cache
def release() -> str:
    """The code that fits run on, apart from the user's own."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    own = hashlib.sha256(source).hexdigest()[:16]
    return f"skabc {own}, NumPy {np.__version__}, SciPy {scipy.__version__}"


def check_sums(datasets: np.ndarray) -> np.ndarray:
    """Sums ``(batch, 2, ...)`` over the rows of data sets, which any change to them would move.

    Positive and negative parts are summed apart, so that nothing cancels and rounding stays small.
    """
    values = np.moveaxis(np.nan_to_num(datasets, posinf=0, neginf=0), 1, -1)
    weights = 2 + np.cos(np.arange(values.shape[-1]))
    return np.stack([values.clip(0) @ weights, values.clip(None, 0) @ weights], axis=1)


def exact_sum(values: np.ndarray) -> int:
    """A sum of the numbers' bits, which any change to one moves, and their order does not."""
    return int(np.ascontiguousarray(values, float).reshape(-1).view(np.uint32).sum(dtype=np.uint64))


def agree(then: Any, now: Any, scale: Any = 0.0) -> bool:
    """Whether two arrays are equal but for rounding, of their entries or of ``scale``."""
    return np.shape(then) == np.shape(now) and np.allclose(
        now, then, _ROUNDING, _ROUNDING * scale, equal_nan=True
    )
