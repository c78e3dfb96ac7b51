"""A scan for stretches of the model's axis that hold far more observations than they should."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from skabc.distances.base import count_rows
from skabc.methods.outliers.normal_scores import N_BINS, NormalScores

# The share of simulated data sets that pass the threshold for a suspect.
_SUSPICION = 0.4
# Widths of the windows, in bins. Each moves in steps of a quarter of its width.
_WIDTHS = (1, 2, 4, 6, 9, 14, 20, 30, 45)
# The best window clips the edges of a cluster, so the mask extends on each side by at least and
# at most so many bins, and otherwise until it would lose this many ordinary observations.
_PADDING, _PADDING_COST = (1, 10), 0.7
# There are more narrow windows, so those under this width need more evidence in proportion.
_FULL_WIDTH = 14
# Evidence needed for each share of the sample in a window: outliers are expected to be few, and
# a false alarm does harm in proportion.
_SHARE_PENALTY = 12.0
# Within this many bins of the median a cluster does little harm, and a false alarm hides a peak
# of the model, so a window needs this much more evidence.
_BULK, _BULK_PENALTY = 60, 4.0
# The most that may be masked, as a share of the observations.
_MOST = 0.4
# Among fewer rows none can be called an outlier.
FEWEST_ROWS = 10
# A design effect that uncertain parameters alone do not reach, and the fewest independent rows
# that clustered ones must be worth.
_CLUSTERED, _FEWEST_CLUSTERS = 5.0, 20
# A larger share of outliers is more likely a model that does not fit.
MANY_OUTLIERS = 0.25

_STARTS = np.concatenate([np.arange(1 - w, N_BINS, max(w // 4, 1)) for w in _WIDTHS])
_ENDS = np.concatenate([np.arange(1, N_BINS + w, max(w // 4, 1)) for w in _WIDTHS])
_KINDS = np.unique_inverse(_ENDS - _STARTS)[1]
_PENALTIES = np.log(_FULL_WIDTH / (_ENDS - _STARTS)).clip(0).astype(np.float32)
_PENALTIES += _BULK_PENALTY * (np.abs(_STARTS + _ENDS - N_BINS) < 2 * _BULK)
_STARTS, _ENDS = _STARTS.clip(0), _ENDS.clip(0, N_BINS)


class Standard(NamedTuple):
    """The evidence that a cluster of outliers needs."""

    false_alarms: float  # the share of simulated data sets that have as much
    # Its count over the expected one, so that a large sample from a model that is slightly off
    # does not lose its bulk.
    least_ratio: float


# A likelihood takes more from a tail than a distance does, and loses more with it.
FOR_DISTANCES, FOR_LIKELIHOODS = Standard(0.02, 3.0), Standard(0.005, 6.0)


def scan(
    axis: NormalScores,
    sample: np.ndarray,
    simulated: list[np.ndarray],
    lenient: bool,
    standard: Standard = FOR_DISTANCES,
) -> np.ndarray:
    """Mask the bins ``(directions, N_BINS)`` that hold outliers of a sample.

    The threshold comes from the ``simulated`` data sets, which allows for the many windows, for
    uncertain parameters and for dependence between rows. If ``lenient``, one window is masked on
    weaker evidence.
    """
    observed = axis.bins(sample)
    counts = np.array([c for group in axis.groups(simulated) for c in _counts(axis, group)])
    sizes = counts[:, :1].sum(axis=2, keepdims=True)
    # One more observation, so that no window is impossible.
    chances = (_window_counts(counts.sum(axis=0)) + 1) / sizes.sum()
    dispersion, highest = np.empty_like(chances), np.full(len(counts), -np.inf)
    for j, chance in enumerate(chances):
        windows = _window_counts(counts[:, j])
        # Counts in wide windows vary more than Poisson's, with the parameters and with dependence.
        variances = ((windows - sizes[:, 0] * chance) ** 2).mean(axis=0)
        ratios = variances / (sizes.mean() * chance)
        # Where rows come in clusters they would in an empty window too, as in the sparse ones.
        sparse = sizes.mean() * chance < 1
        usual = np.bincount(_KINDS, variances * sparse) / (
            np.bincount(_KINDS, sizes.mean() * chance * sparse) + 1e-9
        )
        dispersion[j] = np.maximum(ratios, usual[_KINDS]).clip(1)
        surprise = _surprise(windows, sizes[:, 0], chance, dispersion[j], standard)
        highest = np.maximum(highest, surprise.max(axis=1))
    levels = [1 - _SUSPICION, 1 - standard.false_alarms]
    weak, strong = np.quantile(highest, levels, method="higher").clip(0)

    expected = counts.sum(axis=0) * observed.shape[1] / sizes.sum()
    mask = np.zeros((len(observed), N_BINS), bool)
    # Whatever lies in an end bin is an outlier, even if it is alone.
    beyond = (observed == 0) | (observed == N_BINS - 1)
    n, kept = observed.shape[1], np.ones(observed.shape[1], bool)
    # Among a few clusters, as among a few rows, an odd one is to be expected.
    few = _design_effect(counts) > max(_CLUSTERED, n / _FEWEST_CLUSTERS)
    beyond &= axis.is_gross(sample) if few else True
    if beyond.any(axis=0).mean() <= _MOST:
        mask[np.nonzero(beyond)[0], observed[beyond]] = True
        kept = ~beyond.any(axis=0)
    for _ in range(0 if few else n):
        windows = _window_counts(count_rows(observed[:, kept], N_BINS))
        surprise = _surprise(windows, n, chances, dispersion, standard)
        line, window = np.unravel_index(surprise.argmax(), surprise.shape)
        start, end = _pad(_STARTS[window], _ENDS[window], expected[line])
        kept &= (observed[line] < start) | (observed[line] >= end)
        if surprise[line, window] <= (weak if lenient else strong) or kept.mean() < 1 - _MOST:
            break
        mask[line, start:end] = True
        lenient = lenient and surprise[line, window] > strong
    return mask


def _design_effect(counts: np.ndarray) -> float:
    """How many times more the share below the median varies than among independent rows."""
    sizes = counts[:, :1].sum(axis=2)
    shares = counts[..., : N_BINS // 2].sum(axis=2) / sizes
    return float(4 * shares.var(axis=0).max() / np.mean(1 / sizes))


def _counts(axis: NormalScores, datasets: list[np.ndarray]) -> list[np.ndarray]:
    """For each data set, its rows in each bin: ``(directions, N_BINS)``."""
    ends = np.cumsum([len(dataset) for dataset in datasets])
    each = np.split(axis.bins(np.concatenate(datasets)), ends[:-1], axis=1)
    return [count_rows(bins, N_BINS).astype(np.float32) for bins in each]


def _pad(start: int, end: int, expected: np.ndarray) -> tuple[int, int]:
    below, above = (
        int(np.clip(np.searchsorted(side.cumsum(), _PADDING_COST), *_PADDING))
        for side in (expected[:start][::-1], expected[end:])
    )
    return max(start - below, 0), end + above


def _window_counts(counts: np.ndarray) -> np.ndarray:
    totals = np.cumulative_sum(counts, axis=-1, include_initial=True)
    return totals.take(_ENDS, axis=-1) - totals.take(_STARTS, axis=-1)


def _surprise(
    counts: np.ndarray,
    n: int | np.ndarray,
    chances: np.ndarray,
    dispersion: np.ndarray,
    standard: Standard,
) -> np.ndarray:
    """The quasi-Poisson log-likelihood ratio of each large surplus, less penalties."""
    expected = np.broadcast_to(n * chances, counts.shape)
    large = counts >= standard.least_ratio * expected
    found, expected = counts[large], expected[large]
    ratios = np.zeros(large.shape, np.float32)
    ratios[large] = xlogy(found, found / expected) - found + expected
    return ratios / dispersion - _PENALTIES - counts * (_SHARE_PENALTY / n)
