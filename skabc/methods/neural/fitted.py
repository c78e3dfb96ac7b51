"""The likelihood that a fit leaves behind."""

from dataclasses import dataclass

import numpy as np

from skabc.methods.neural.correction import Correction
from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.outliers import Outliers, observed_cells


@dataclass(frozen=True)
class Likelihood:
    """Networks, with the correction and the outliers of one data set. It holds NumPy arrays."""

    learned: Learned
    correction: Correction
    outliers: Outliers | None

    def __call__(self, u: np.ndarray) -> np.ndarray:
        """``(n,)``: of the data without their outliers, in their own units, at coordinates u."""
        encoder, (moved, bias) = self.learned.encoder, self.correction(u)
        kept = encoder.context.problem.compared
        kept = kept if self.outliers is None else kept[~self.outliers.rows]
        values = self.learned.at(moved, observed_cells(self.learned, self.outliers))
        return values.mean(axis=1) - bias + encoder.log_jacobian(kept)
