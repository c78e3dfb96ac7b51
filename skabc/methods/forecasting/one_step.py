"""Each row's predictive law, given the rows before it, averaged over the posterior."""

from collections.abc import Iterator, Sequence

import numpy as np

from skabc.methods.forecasting.predictor import Predictor, log_mean
from skabc.utils.weights import moments, resample, whitener

# Draws of the parameters: for one column, and where they must carry the earlier columns too.
_N_DRAWS = (32, 128)
# Sets of draws, of which the most like the posterior is used.
_N_SETS = 300
# Draws times rows that are held at once.
_BLOCK = 32_768
# A fit has one set of residuals. Their seed must not be one that users make data with.
_SEED = 8_275_310_649


def typical_draws(u: np.ndarray, weights: np.ndarray, n_columns: int) -> np.ndarray:
    """A few of the weighted draws ``u``, which have nearly their mean and variances."""
    size, rng = _N_DRAWS[n_columns > 1], np.random.default_rng(0)
    centre, covariance = moments(u, weights)
    white = (u - centre) @ whitener(covariance)
    sets = np.array([resample(weights, size, rng) for _ in range(_N_SETS)])
    errors = white[sets].mean(axis=1) ** 2 + (white[sets].std(axis=1) - 1) ** 2
    return u[sets[errors.sum(axis=1).argmin()]]


def _blocks(
    predictor: Predictor, first: int, aside: np.ndarray | None, n_draws: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For the rows from ``first``, some at a time: their places, features and values."""
    rows = np.argsort(predictor.layout.order)[first:]
    features = predictor.features(predictor.context, predictor.codes(predictor.values, aside), rows)
    for part in np.array_split(np.arange(len(rows)), len(rows) * n_draws // _BLOCK + 1):
        yield part, features[..., part], predictor.values[..., rows[part]]


def one_step(
    predictor: Predictor,
    u: np.ndarray,
    first: int,
    aside: np.ndarray | None,
    levels: Sequence[float],
) -> np.ndarray:
    """``(rows, k, 3 + len(levels))``: the mean, sd, normal score and quantiles of each cell.

    A normal score is given the earlier columns of its row too, so that all are independent. At
    an atom or a count it is randomised (Dunn and Smyth, 1996).
    """
    (_, k, m), rng = predictor.values.shape, np.random.default_rng(_SEED)
    result = np.empty((m - first, k, 3 + len(levels)))
    for part, features, values in _blocks(predictor, first, aside, len(u)):
        drawn = values.repeat(len(u), axis=0)
        for j in range(k):
            given = predictor.law(j, u, features, values)[0]
            law = predictor.law(j, u, features, drawn)[0] if j else given
            scores = given.normal_scores(values[0, j], rng.random(len(part)))
            result[part, j] = np.column_stack([*law.moments(), scores, *map(law.quantile, levels)])
            if j < k - 1:  # One draw from each slice of this column's law.
                slices = rng.permuted(np.indices(drawn[:, j].shape)[0], axis=0)
                strata = (slices + rng.random(slices.shape)) / len(u)
                drawn[:, j] = law.apart().quantile(strata.ravel()).reshape(strata.shape)
    if (blank := predictor.encoder.blank) is not None:  # No simulation showed these cells.
        result[: max(len(blank) - first, 0)][blank[first:m]] = np.nan
    return result


def log_scores(
    predictor: Predictor, u: np.ndarray, first: int, aside: np.ndarray | None
) -> np.ndarray:
    """``(rows,)``: the log predictive density of each row; NaN if all its cells are missing."""
    scores = []
    for _, features, values in _blocks(predictor, first, aside, len(u)):
        terms = [predictor.law(j, u, features, values)[1] for j in range(values.shape[1])]
        scores.append(np.where(np.any(terms, axis=(0, 1)), log_mean(np.sum(terms, axis=0)), np.nan))
    return np.concatenate(scores)


def residuals(predictor: Predictor, point: np.ndarray, datasets: np.ndarray) -> np.ndarray:
    """The normal scores of whole data sets, in their shape, at one ``point (1, d)``.

    An atom has the middle of its jump, so that this is a function of the data alone.
    """
    if (blank := predictor.encoder.blank) is not None:
        datasets = np.where(blank.reshape(datasets.shape[1:]), np.nan, datasets)
    values, rows = predictor.arranged(datasets), np.argsort(predictor.layout.order)
    features = predictor.features(predictor.context, predictor.codes(values), rows)
    cells = values[..., rows].swapaxes(0, 1).reshape(1, values.shape[1], -1)
    features = features.reshape(len(features), 1, cells.shape[2])
    scores = [
        predictor.law(j, point, features, cells)[0].normal_scores(column, 0.5)
        for j, column in enumerate(cells[0])
    ]
    return np.stack(scores, axis=-1).reshape(datasets.shape)
