"""A Monte Carlo test of statistics, given the part of them that the fit has already matched.

Data are closer to a model fitted to them than its simulations are, so a plain posterior predictive
p-value is rarely small. But that closeness lies along the combinations s of the statistics that
estimate the parameters. What is left given s has, to first order, the same law for the data as for
a simulation, whichever estimator made the fit.

References
----------
Bayarri and Berger (2000), "P values for composite null models", JASA 95, 1127-1142.
"""

import numpy as np
from scipy import stats

from skabc.utils.weights import whitener

# Share of the simulations that learn s, and of the others, nearest in s, that are the reference.
_TRAINING, _NEAREST = 0.4, 1 / 3
# Added to the variances of standardised statistics, so that what s fixes counts for nothing.
_RIDGE = 1e-3
# If s lies beyond this share of the simulations, the fit has matched nothing to allow for.
_MATCHED = 0.99
# A misfit with a plain p-value below this would leak through s, and get other groups blamed too.
_GROSS = 0.002
# Simulations that are needed for each statistic or parameter of a regression.
_PER_TERM = 10


def simulations_needed(n_statistics: int, n_parameters: int) -> int:
    """The fewest simulations with which the test's regressions are sound."""
    return int(_PER_TERM * max(n_statistics / _TRAINING, n_parameters / _NEAREST / (1 - _TRAINING)))


def conditional_test(
    observed: np.ndarray, simulated: np.ndarray, parameters: np.ndarray, groups: np.ndarray
) -> tuple[float, dict[str, float]]:
    """The p-value of all groups together, and that of each.

    ``observed`` and ``groups`` are ``(f,)``. ``simulated`` is ``(m, f)``, in random order, at
    ``parameters`` ``(m, d)`` that spread around the estimate.
    """
    n_training = int(_TRAINING * len(simulated))
    centre, scale = simulated.mean(axis=0), simulated.std(axis=0)
    scale = np.where(scale > 1e-12 * np.abs(centre), scale, np.maximum(1e-9 * np.abs(centre), 1e-9))
    training = (simulated[:n_training] - centre) / scale
    # From here on the data are row 0, and are treated like any other row.
    rows = (np.vstack([observed, simulated[n_training:]]) - centre) / scale
    names = list(dict.fromkeys(groups.tolist()))
    each = plain = _pvalues(rows, groups, names)
    # Ranks, since a posterior may have heavy tails.
    targets = stats.zscore(stats.rankdata(_varying(parameters[:n_training]), axis=0))
    if targets.size:
        training = training - training.mean(axis=0)
        gram = training.T @ training / n_training + _RIDGE * np.eye(len(observed))
        estimates = rows @ np.linalg.solve(gram, training.T @ targets / n_training)
        each = _pvalues(_given(rows, estimates), groups, names)
    overall = _share_at_least(-each.min(axis=0))[0]
    shown = plain if plain[:, 0].min() < _GROSS else each
    return float(overall), dict(zip(names, shown[:, 0].tolist(), strict=True))


def _pvalues(rows: np.ndarray, groups: np.ndarray, names: list[str]) -> np.ndarray:
    """Of each group in each row, against all the rows: ``(len(names), len(rows))``."""
    return np.array([_share_at_least(_mahalanobis(rows[:, groups == name])) for name in names])


def _varying(columns: np.ndarray) -> np.ndarray:
    return columns[:, np.ptp(columns, axis=0) > 0]


def _given(rows: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """The rows whose estimates are nearest to those of row 0, less their regression on them."""
    white = (estimates - estimates[1:].mean(axis=0)) @ whitener(_covariance(estimates[1:]))
    if _share_at_least(np.vecdot(white, white))[0] < 1 - _MATCHED:
        return rows
    gaps = white - white[0]
    near = np.argsort(np.vecdot(gaps, gaps), kind="stable")[: int(_NEAREST * len(rows))]
    design = np.column_stack([np.ones(len(near)), gaps[near]])
    return rows[near] - design @ np.linalg.lstsq(design, rows[near])[0]


def _covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows.T))


def _mahalanobis(rows: np.ndarray) -> np.ndarray:
    covariance = _covariance(rows) + _RIDGE * np.eye(rows.shape[1])
    white = (rows - rows.mean(axis=0)) @ whitener(covariance)
    # Rounded, so that equal data sets tie.
    return np.vecdot(white, white).round(9)


def _share_at_least(values: np.ndarray) -> np.ndarray:
    return stats.rankdata(-values, "max") / len(values)
