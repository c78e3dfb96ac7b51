"""The axis on which one column of a model is standard normal."""

import numpy as np
from scipy import special

# The scores at which the model's quantiles are read.
_KNOTS = np.linspace(-3.5, 3.5, 57)


class ColumnScores:
    """The normal scores of one column. Beyond the model's range they grow as a logarithm."""

    def __init__(self, values: np.ndarray) -> None:
        values = np.sort(values[np.isfinite(values)]) if np.isfinite(values).any() else np.zeros(1)
        self.knots = np.unique(values[(special.ndtr(_KNOTS) * len(values)).astype(int)])
        below, up_to = (np.searchsorted(values, self.knots, side) for side in ("left", "right"))
        self.scores = special.ndtri((below + up_to) / (2 * len(values)))
        self.step = np.ptp(self.knots) / np.ptp(_KNOTS) or 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        beyond = values - values.clip(self.knots[0], self.knots[-1])
        scores = np.interp(values, self.knots, self.scores)
        return np.nan_to_num(scores + np.sign(beyond) * np.log1p(np.abs(beyond) / self.step))
