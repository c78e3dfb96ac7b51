"""The scale of a sample, and the lattice on which it lies."""

import numpy as np
from scipy import stats

from skabc.utils.autocorrelation import autocorrelations, standardise

# Minus the log of the chance below which whole numbers count as rounded more coarsely.
_LATTICE_EVIDENCE = 7.0
# An autocorrelation of this many standard errors shows that the order of the rows matters.
_DEPENDENT = 2.5


def robust_scale(sample: np.ndarray) -> float:
    """A standard deviation that outliers do not move; 0 only for a constant sample.

    It comes from the interquartile range or, where ties make that 0, from the typical deviation
    of the other values.
    """
    lower, median, upper = np.quantile(sample, [0.25, 0.5, 0.75])
    if upper > lower:
        return float(upper - lower) / 1.349
    deviations = np.abs(sample[sample != median] - median)
    return float(np.quantile(deviations, 0.5, method="lower")) if len(deviations) else 0.0


def lattice_step(sample: np.ndarray) -> float:
    """The usual gap between neighbouring values, which for rounded data is the rounding step."""
    values, counts = np.unique(sample, return_counts=True)
    whole = (values == np.rint(values)).all()
    # One repeated value is an atom, such as the zeros of censored data, not a sign of rounding.
    if len(values) == 1 or (not whole and (counts > 1).sum() == 1):
        return float(whole)
    step = float(np.quantile(np.diff(values), 0.25, method="lower"))
    # A few counts may lie far apart, or on multiples of some number, by chance.
    evidence = (len(sample) - counts.max()) * np.log(step)
    return 1.0 if whole and (counts.max() == 1 or evidence < _LATTICE_EVIDENCE) else step


def on_lattice(sample: np.ndarray, observed: np.ndarray, step: float) -> np.ndarray:
    """Which values lie a whole number of steps from a middle observation."""
    steps = (sample - np.quantile(observed, 0.5, method="lower")) / step
    return np.abs(steps - np.rint(steps)) < 1e-3


def is_sorted(sample: np.ndarray) -> bool:
    """Whether some column only rises, or only falls."""
    return bool(np.not_equal(*_directions(sample)).any())


def are_sorted_samples(datasets: list[np.ndarray], observed: np.ndarray) -> bool:
    """Whether a simulator sorts its rows, so that their order means nothing.

    A column that rises beside others that do not, in the data too, may be the time of a series.
    """
    rising, falling = np.stack([_directions(x) for x in datasets], axis=1)
    monotone, varied = (rising | falling).all(axis=0), (rising != falling).any(axis=0)
    return bool((monotone & varied).any() and (monotone.all() or not is_sorted(observed)))


def _directions(sample: np.ndarray) -> np.ndarray:
    """``(2, k)``: whether each column never falls, and never rises."""
    steps = np.diff(sample.reshape(len(sample), -1), axis=0)
    return np.array([(steps >= 0).all(axis=0), (steps <= 0).all(axis=0)])


def is_series(sample: np.ndarray) -> bool:
    """Whether neighbouring rows are alike in level or size, and are not just sorted."""
    levels = standardise(stats.rankdata(sample.reshape(len(sample), -1).T, axis=1))
    alike = autocorrelations(np.vstack([levels, standardise(abs(levels))]), 1)
    return bool(abs(alike).max() * np.sqrt(len(sample)) > _DEPENDENT) and not is_sorted(sample)
