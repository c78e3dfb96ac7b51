"""g-and-k margins joined by a Gaussian copula."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from skabc.models.base import Model, Size, Value, as_shape
from skabc.models.g_and_k import transform
from skabc.problem.prior import Prior
from skabc.utils.validation import check_count

# With more columns, under one in 10,000 uniform draws of the correlations is a valid matrix.
_MAX_DEFAULT_COLUMNS = 6
# A correlation matrix with a smaller eigenvalue may fail to factor.
_LEAST_EIGENVALUE = 1e-12


@dataclass(repr=False, eq=False)
class MultivariateGAndK(Model):
    """Rows of correlated standard normals, each column passed through its own g-and-k map.

    ``a``, ``b``, ``g`` and ``k`` are vectors with an entry for each column, as in `GAndK`. ``rho``
    holds the normals' correlations in the order (0, 1), (0, 2), ..., (1, 2), ...; the data are NaN
    unless they form a positive definite matrix. The default prior is uniform: a on (-10, 10), b on
    (0, 10), g on (-5, 5), k on (0, 5), and rho on the valid matrices.

    Parameters
    ----------
    n_columns : int, default=2

    References
    ----------
    Drovandi and Pettitt (2011), Computational Statistics & Data Analysis 55, 2541-2556.
    """

    n_columns: int = 2

    @property
    def default_prior(self) -> Prior:
        width = check_count(self.n_columns, "n_columns", 2)
        if width > _MAX_DEFAULT_COLUMNS:
            raise ValueError(
                f"There is no default prior beyond {_MAX_DEFAULT_COLUMNS} columns. Pass one that "
                "puts rho near a valid correlation matrix."
            )
        ranges = {"a": (-10, 20), "b": (0, 10), "g": (-5, 10), "k": (0, 5)}
        priors = {name: stats.uniform(np.full(width, x), dx) for name, (x, dx) in ranges.items()}
        priors["rho"] = stats.uniform(np.full(math.comb(width, 2), -1), 2)
        return Prior(priors, is_correlation)

    def __call__(
        self,
        a: Value,
        b: Value,
        g: Value,
        k: Value,
        rho: Value,
        size: Size,
        rng: np.random.Generator,
    ) -> np.ndarray:
        *batch, n = as_shape(size)
        width = check_count(self.n_columns, "n_columns", 2)
        margins = [
            _entries(x, name, batch, width) for name, x in zip("abgk", (a, b, g, k), strict=True)
        ]
        rho = _entries(rho, "rho", batch, math.comb(width, 2))[..., 0]
        valid = is_correlation(rho)
        root = np.linalg.cholesky(_matrices(np.where(valid[..., None], rho, 0)))
        root[~valid] = np.nan
        # Columns first, so that NumPy's inner loops run along the observations.
        return transform(root @ rng.standard_normal((*batch, width, n)), *margins).mT


def is_correlation(rho: np.ndarray) -> np.ndarray:
    """The default prior's constraint: which draws of ``rho`` form a positive definite matrix."""
    return np.linalg.eigvalsh(_matrices(rho))[..., 0] > _LEAST_EIGENVALUE


def _matrices(rho: np.ndarray) -> np.ndarray:
    width = math.isqrt(2 * rho.shape[-1]) + 1
    matrices = np.ones((*rho.shape[:-1], width, width))
    rows, columns = np.triu_indices(width, 1)
    matrices[..., rows, columns] = matrices[..., columns, rows] = rho
    return matrices


def _entries(value: Value, name: str, batch: list[int], count: int) -> np.ndarray:
    """A vector parameter as ``(*batch, count, 1)``. One number serves for every entry."""
    entries = np.reshape(value, (*batch, -1, 1))
    if entries.shape[-2] not in (1, count):
        raise ValueError(
            f"{name} has {entries.shape[-2]} entries; expected {count}, or one for all. Match the "
            "prior to n_columns."
        )
    return np.broadcast_to(entries, (*batch, count, 1))
