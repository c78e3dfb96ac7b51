"""The local model of a Euclidean distance between features, and its sandwich covariance."""

import numpy as np

from skabc.methods.local_regression import Quadratic

# A direction is flat unless its squared slope is this many times what noise alone would give,
# and its standard error under this many sds of the design.
_SIGNIFICANCE, _FLAT = 10.0, 8.0


class FeatureModel:
    """|observed - μ(θ)|², where μ is the mean of the features of one simulated data set.

    Matching that mean, not the features of one large sample, leaves no bias from a nonlinear
    feature such as the root of a noisy density.

    Parameters
    ----------
    regression : Quadratic
        Of the features on the parameters.
    observed : ndarray of shape (f,)
    noise : ndarray of shape (f, f), optional
        The covariance of the observed features, estimated from the data. By default it is the
        simulations'.
    """

    def __init__(
        self, regression: Quadratic, observed: np.ndarray, noise: np.ndarray | None
    ) -> None:
        self.regression, self.observed, self.trusts_model = regression, observed, noise is None
        simulated = regression.noise()
        noise = simulated if noise is None else noise
        largest = np.linalg.eigvalsh(simulated)[-1] or 1.0
        self.scale = largest**-0.5
        self.noise, self.simulated_noise = noise / largest, simulated / largest

    def _gap(self, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scaled model minus data, and its Jacobian."""
        gap = (self.regression(local) - self.observed) * self.scale
        return gap, self.scale * self.regression.jacobian(local)

    def _gap_covariance(self, local: np.ndarray) -> np.ndarray:
        return self.noise + self.regression.leverage(local) * self.simulated_noise

    def objective(self, local: np.ndarray) -> tuple[float, np.ndarray]:
        gap, jacobian = self._gap(local)
        return float(gap @ gap), 2 * gap @ jacobian

    def uncertainty(self, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gap, jacobian = self._gap(local)
        curvatures, axes = np.linalg.eigh(jacobian.T @ jacobian)
        slopes = jacobian @ axes
        meat = slopes.T @ self._gap_covariance(local) @ slopes
        leverages = np.diag(axes.T @ self.regression.gradient_leverage(local) @ axes)
        by_noise = np.maximum(leverages * np.trace(self.simulated_noise), 1e-11 * curvatures[-1])
        firm = (curvatures > _SIGNIFICANCE * by_noise) & (np.diag(meat) < (_FLAT * curvatures) ** 2)
        bread, basis = np.diag(curvatures[firm]), axes[:, firm]
        if not self.trusts_model:
            # If the model is wrong the gap does not vanish, and the curvature of μ counts too.
            bending = np.tensordot(self.scale * gap, self.regression.hessians(), 1)
            full = bread + basis.T @ bending @ basis
            bread = full if (np.linalg.eigvalsh(full - 0.25 * bread) > 0).all() else bread
        influence = basis @ np.linalg.inv(bread)
        return influence @ meat[np.ix_(firm, firm)] @ influence.T, axes[:, ~firm]

    def bends(self, directions: np.ndarray) -> np.ndarray:
        hessians = self.scale * self.regression.hessians()
        return np.linalg.norm((directions * (hessians @ directions)).sum(axis=1), axis=0) / 2
