"""The local model of a Euclidean distance between features, and its sandwich covariance."""

import numpy as np
from scipy import stats

from skabc.methods.local_regression import Quadratic
from skabc.utils.weights import whitener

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
    optimal : bool
        Whether to weight the features by their inverse covariance.
    """

    def __init__(
        self, regression: Quadratic, observed: np.ndarray, noise: np.ndarray | None, optimal: bool
    ) -> None:
        self.regression, self.observed, self.trusts_model = regression, observed, noise is None
        simulated = regression.noise()
        noise = simulated if noise is None else noise
        if optimal:
            self.metric = _inverse_root(noise)
            noise, simulated = (self.metric.T @ c @ self.metric for c in (noise, simulated))
        else:
            largest = np.linalg.eigvalsh(simulated)[-1] or 1.0
            self.metric = np.eye(len(noise)) / np.sqrt(largest)
            noise, simulated = noise / largest, simulated / largest
        self.noise, self.simulated_noise = noise, simulated

    def _gap(self, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted model minus data, and its Jacobian."""
        gap = (self.regression(local) - self.observed) @ self.metric
        return gap, self.metric.T @ self.regression.jacobian(local)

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
            bending = np.tensordot(self.metric @ gap, self.regression.hessians(), 1)
            full = bread + basis.T @ bending @ basis
            bread = full if (np.linalg.eigvalsh(full - 0.25 * bread) > 0).all() else bread
        influence = basis @ np.linalg.inv(bread)
        return influence @ meat[np.ix_(firm, firm)] @ influence.T, axes[:, ~firm]

    def j_test(self, local: np.ndarray) -> tuple[float, int, float]:
        """Hansen's statistic, its degrees of freedom and its p-value, for optimal weights."""
        gap, _ = self._gap(local)
        statistic = float(gap @ np.linalg.solve(self._gap_covariance(local), gap))
        df = len(gap) - len(local) + self.uncertainty(local)[1].shape[1]
        return statistic, df, float(stats.chi2.sf(statistic, df)) if df > 0 else np.nan


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix W ``(f, rank)`` with WᵀΣW = I, which drops constant and repeated features."""
    whiten = whitener(covariance)
    variances, axes = np.linalg.eigh(whiten.T @ covariance @ whiten)
    return whiten @ axes[:, variances > 0.5]
