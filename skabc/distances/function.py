"""A user's own function as a distance."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skabc.distances.base import Distance, Pilot
from skabc.utils.functions import is_vectorized


@dataclass(repr=False, eq=False)
class FunctionDistance(Distance):
    """The distance ``function(observed, simulated)``.

    Parameters
    ----------
    function : callable
        Returns a number that is not negative; NaN or infinity rejects the draw. If it is marked
        `skabc.vectorized`, ``simulated`` is a batch and it returns one number for each.
    """

    function: Callable[[np.ndarray, np.ndarray], Any]
    is_whole_sample = False

    def fit(self, observed: np.ndarray, pilot: Pilot | None = None) -> Self:
        try:
            inspect.signature(self.function).bind(None, None)
        except TypeError as error:
            raise TypeError(
                f"A distance is called as f(observed, simulated): {error}. A summary is called "
                "as f(data), and may take X and groups too."
            ) from None
        self.observed_, self.layout_ = observed, getattr(pilot, "layout", None)
        return self

    def _call(self, simulated: np.ndarray, batched: bool) -> Any:
        # Copies, since the function may sort or shift its arguments in place.
        observed, simulated = self.observed_.copy(), simulated.copy()
        if self.layout_:
            return self.function(
                self.layout_.unpack(observed), self.layout_.unpack(simulated, batched)
            )
        return self.function(observed, simulated)

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        if is_vectorized(self.function):
            output = self._call(simulated, True)
        else:
            output = [self._call(sample, False) for sample in simulated]
        distances = np.asarray(output)
        if distances.size != len(simulated) or distances.dtype.kind not in "fiub":
            raise ValueError(
                "The distance must return one number for each data set; for "
                f"{len(simulated)} it gave {distances.dtype} of shape {distances.shape}."
            )
        if (distances < 0).any():
            raise ValueError(
                f"The distance returned {np.nanmin(distances):g}. It must not be negative: "
                "take an absolute value or a norm."
            )
        return distances.astype(float).ravel()
