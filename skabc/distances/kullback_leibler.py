"""The Kullback-Leibler divergence, estimated from nearest neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from skabc.distances.base import Distance, Pilot, count_rows
from skabc.utils.samples import robust_scale


@dataclass(repr=False, eq=False)
class KullbackLeibler(Distance):
    """exp(D), for the estimate D = (k/n) Σ log(ν_i / ρ_i) + log(m / (n - 1)) of KL(data ‖ model).

    ρ_i and ν_i are the distances from observation i to its nearest other observation and to its
    nearest simulated one, after each of the k columns is divided by a robust scale. D can be
    negative, hence the exponential. The data must be continuous: ties are an error.

    References
    ----------
    Jiang, Wu and Wong (2018), Proceedings of AISTATS, PMLR 84, 1711-1721.
    """

    def fit(self, observed: np.ndarray, pilot: Pilot | None = None) -> Self:
        rows = observed.reshape(len(observed), -1)
        if len(rows) < 2 or (n_distinct := len(np.unique(rows, axis=0))) < len(rows):
            found = "1 sample" if len(rows) < 2 else f"{len(rows) - n_distinct} repeated rows"
            raise ValueError(
                f"The nearest-neighbour divergence needs distinct rows, and the data have {found}. "
                "Use the Hellinger distance."
            )
        self.scales_ = np.array([robust_scale(column) or 1.0 for column in rows.T])
        self.observed_ = np.sort(rows, axis=0) if observed.ndim == 1 else rows
        self.observed_ = self.observed_ / self.scales_
        self.own_ = np.log(KDTree(self.observed_).query(self.observed_, [2])[0]).mean()
        return self

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        (n, k), scaled = self.observed_.shape, simulated / self.scales_
        if simulated.ndim == 2:
            nearest = _nearest_on_line(self.observed_[:, 0], scaled)
        else:
            nearest = np.array([KDTree(sample).query(self.observed_)[0] for sample in scaled])
        with np.errstate(divide="ignore"):
            return (
                np.exp(k * (np.log(nearest).mean(axis=1) - self.own_)) * scaled.shape[1] / (n - 1)
            )


def _nearest_on_line(ordered: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """The distance ``(batch, n)`` from each sorted observation to each sample's nearest value."""
    simulated = np.sort(simulated, axis=1)
    n_below = count_rows(np.searchsorted(ordered, simulated), len(ordered) + 1).cumsum(axis=1)
    padded = np.pad(simulated, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    left, right = (np.take_along_axis(padded, n_below[:, :-1] + side, axis=1) for side in (0, 1))
    return np.minimum(ordered - left, right - ordered)
