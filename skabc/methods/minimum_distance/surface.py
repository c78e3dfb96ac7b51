"""The local model of any distance: a quadratic response surface, with a bootstrap."""

from dataclasses import dataclass

import numpy as np

from skabc.distances import Distance
from skabc.methods.local_regression import Quadratic

# A direction is flat unless its curvature exceeds this many standard errors.
_SIGNIFICANCE = 3.0
# A replicate's curvature is at least this share of the mean, so that its minimum stays near.
_LEAST_CURVATURE = 0.25


@dataclass(frozen=True)
class SquaredDistances:
    """The statistic ``(batch, len(distances))``: each simulation against several samples."""

    distances: list[Distance]

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return np.column_stack([distance.measure(datasets) ** 2 for distance in self.distances])


class SurfaceModel:
    """A quadratic in θ for the squared distance to the data and to each bootstrap sample.

    All share one set of simulations, so minimising again for each costs no more of them. The
    regression's first column is the data's.
    """

    def __init__(self, regression: Quadratic) -> None:
        self.regression = regression
        self.hessians = regression.hessians()
        self.scale = float(np.abs(self.hessians.mean(axis=0)).max()) or 1.0

    def objective(self, local: np.ndarray) -> tuple[float, np.ndarray]:
        regression = self.regression
        return regression(local)[0] / self.scale, regression.jacobian(local)[0] / self.scale

    def uncertainty(self, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = self.regression.residuals
        curvatures, axes = np.linalg.eigh(self.hessians.mean(axis=0))
        # The sd of a second derivative, in a regression on normal points.
        error = residuals.mean(axis=1).std() * np.sqrt(2 * len(local) / len(residuals))
        firm = curvatures > _SIGNIFICANCE * error
        basis = axes[:, firm] / np.sqrt(curvatures[firm])
        relative, turns = np.linalg.eigh(basis.T @ self.hessians @ basis)
        inverses = turns / np.maximum(relative, _LEAST_CURVATURE)[:, None] @ turns.mT
        inverses = basis @ inverses @ basis.T
        minima = np.matvec(inverses[1:], self.regression.jacobian(local)[1:])
        noise = inverses[0] @ self.regression.gradient_covariance(local, 0) @ inverses[0]
        return np.atleast_2d(np.cov(minima.T)) + noise, axes[:, ~firm]

    def bends(self, directions: np.ndarray) -> np.ndarray:
        """Nothing: a direction is flat only if the surface has no curvature along it."""
        return np.zeros(directions.shape[1])
