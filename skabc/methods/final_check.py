"""The check with which every fit ends: its answer against fresh simulations.

Draw θ from the answer, simulate a data set for each, and regress θ on statistics of those. If the
answer is the posterior, a second data set tells as much as the first did, and so explains half the
variance of θ at most; if it is k times too wide, R² = k² / (1 + k²). At the observed statistics the
regression should give back the answer's own mean; if that is δ sds off, it moves by R² δ.
Statistics with only a share k² < 1 of the information add noise of sd (1 - R²) √(1 - k²) to that.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import RidgeCV

from skabc.methods.aspects import Aspects
from skabc.methods.failures import shaped_by_failures
from skabc.methods.ignored import blind_spot
from skabc.methods.outliers.notes import doubtful
from skabc.methods.outliers.scan import FEWEST_ROWS, MANY_OUTLIERS
from skabc.problem import Prior
from skabc.problem.matching import LONGER
from skabc.problem.prior import Draw
from skabc.samplers import Particles
from skabc.simulation import Simulation, Statistic
from skabc.utils.samples import is_sorted
from skabc.utils.text import largest

# The check's share of the budget; the fewest simulations worth it, and enough to measure 2%.
_SHARE, _FEWEST, _MOST = 0.03, 60, 4000
# The most that it adds to a fit that ended far within its budget.
_OF_SPENT = 0.1
# Whole data sets, which show the model's range: a share of those, and the most sets and numbers.
_WHOLE_SHARE, _MOST_WHOLE, _WHOLE_NUMBERS = 0.15, 200, 2_000_000
# More columns, or lags, would drown the regression in statistics.
_MOST_COLUMNS, _LAGS = 10, 2
# What is too wide, as a multiple of the sd that the statistics give, and too far off, in sds.
_TOO_WIDE, _TOO_FAR = 1.4, 0.65
# At an edge of the support a second sample divides the variance by 4, not 2, and reads as √3
# times too wide. So this much more is allowed, in full at that posterior's skewness of 2.
_AT_EDGE = 0.4
# Data with a statistic beyond those of all simulations may hold outliers, which move the statistics
# but not a robust fit. Then only this many sds are too far.
_TOO_FAR_FOR_OUTLIERS = 1.5
# The skewness at which a summary is far from normal.
_SKEWED = 0.6
# Simulations for each row of a regression that let each residual be a statistic of its own.
# With fewer, so many statistics would blur the others.
_PER_ROW = 30
# A second data set can tell far more than the first of which of fewer whole numbers is right.
_FEWEST_VALUES = 8
# Standard errors that a shift must stand out by: a fit has many parameters, and few faults. The
# second is for an error of which only an upper bound is known.
_MARGIN, _BOUND_MARGIN = 3.5, 2.0
# The quantiles at which distribution functions are compared, and the ridge penalties tried.
_LEVELS, _PENALTIES = np.linspace(0, 1, 21), np.logspace(-6, 1, 8)


class Answer(NamedTuple):
    """What a fit claims, and what it compared to get there."""

    draw: Draw  # points from the posterior, or from the normal law of an estimate
    uses_prior: bool
    summary: Statistic | None  # if the data were compared by the user's summaries
    is_whole_sample: bool  # if they were compared as samples
    by_distance: bool  # whether simulations were taken to be as noisy as the data
    takes_normal: bool  # whether the summaries were taken to be normal
    is_sharp: bool  # whether it aims at all the information, with no width added on request
    outliers: np.ndarray | None  # ending with the rows that were compared


class Findings(NamedTuple):
    """A warning, if any; and the sds by which the rows left out would move each estimate."""

    message: str | None = None
    pull: pd.Series | None = None


def answer_draws(results: Mapping[str, Any], prior: Prior) -> Draw:
    """From a fit's attributes, points from its posterior or the normal law of its estimate."""
    particles: Particles = results["particles_"]
    if "posterior_" in results:
        return particles.draw
    points = particles.points
    # The covariance is of values. Those without a standard error stay where they are.
    steps = 1e-6 * np.where(points[0] == 0, 1, np.abs(points[0]))
    slopes = (prior.values(points + np.diag(steps)) - prior.values(points)) / steps[:, None]
    covariance = results["cov_params_"].fillna(0).to_numpy()
    sd = np.sqrt(np.diag(covariance))
    sd = np.where(sd > 0, sd, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    root = (vectors * np.sqrt(values.clip(0))).T * sd @ np.linalg.pinv(slopes) * prior.continuous
    return lambda size, rng: points + rng.standard_normal((size, len(root))) @ root


def n_checked(budget: int) -> int:
    """The simulations of a budget that are kept for the check."""
    size = min(int(_SHARE * budget), _MOST)
    return size if size >= _FEWEST else 0


def check_answer(simulation: Simulation, answer: Answer, rng: np.random.Generator) -> Findings:
    """Simulate from the answer, and return what the user must be told."""
    observed, affordable = simulation.problem.compared, int(_OF_SPENT * simulation.n_spent)
    size = min(n_checked(simulation.budget), simulation.remaining, max(affordable, _FEWEST))
    if size < _FEWEST:
        return Findings()

    def draw(size: int) -> np.ndarray:
        return simulation.prior.draw_inside(size, rng, answer.draw)[0]

    if simulation.n_failed:
        size //= 2
        if message := shaped_by_failures(simulation, draw(_MOST), size, rng):
            return Findings(message)
    n_whole = max(min(int(_WHOLE_SHARE * size), _MOST_WHOLE, _WHOLE_NUMBERS // observed.size), 2)
    datasets, n = simulation.datasets(points := draw(n_whole)), len(observed)
    if not (lengths := list(map(len, datasets))):
        return Findings()
    if not min(lengths) / LONGER <= n <= max(lengths) * LONGER:
        return Findings(_other_length(int(np.median(lengths)), n) if answer.by_distance else None)
    statistic, samples = answer.summary, [observed] * 2
    if answer.is_whole_sample:
        if n <= 2:
            return Findings()
        if n >= FEWEST_ROWS and (message := _unlike(observed, datasets)):
            return Findings(message)
        if message := blind_spot(simulation.problem, points, datasets, rng):
            return Findings(message)
        is_regression = simulation.problem.covariates is not None and set(lengths) == {n}
        by_row = is_regression and size >= _PER_ROW * n
        statistic = _FirstColumns(observed, datasets, by_row)
        samples[1] = _ordinary(observed, datasets, answer.outliers, by_row)
    if statistic is None or not answer.is_sharp:
        return Findings()
    if answer.takes_normal and size // 3 >= _FEWEST:
        if message := _skewed(simulation, draw(size // 3), statistic):
            return Findings(message)
        size -= size // 3
    points, targets = draw(size - n_whole), np.vstack([statistic(x[None]) for x in samples])
    values = simulation.run(points, statistic, targets.shape[1:])
    if (kept := ~np.isnan(values[:, 0])).sum() < _FEWEST / 2:
        return Findings()
    # A fitted mean and scale cost the first sample rows that they do not cost the second.
    slack = (n - 1) / (n - 2) if answer.is_whole_sample else 1.0
    return _compare(simulation.prior, answer, points[kept], values[kept], targets, slack)


def _ordinary(
    observed: np.ndarray, datasets: list[np.ndarray], outliers: Any, by_row: bool
) -> np.ndarray:
    """The rows that are not set aside, nor beyond the range of the data sets."""
    ends, n = np.array([[-np.fmin.reduce(x), np.fmax.reduce(x)] for x in datasets]), len(observed)
    below, above = np.nan_to_num(ends, nan=np.inf).max(axis=0)
    beyond = (observed < -below) | (observed > above)
    odd = beyond.reshape(n, -1).any(axis=1) | (False if outliers is None else outliers[-n:])
    kept = ~odd | (odd.all() or np.isnan(observed).any())
    # A row that is a statistic cannot be left out, so a simulated one takes its place.
    return np.where(kept, observed.T, datasets[0].T).T if by_row else observed[kept]


def _skewed(simulation: Simulation, draws: np.ndarray, summary: Statistic) -> str | None:
    """A warning if a summary is far from normal, at the most central of the draws."""
    ranks = stats.rankdata(draws, axis=0) - len(draws) / 2
    points = draws[[np.abs(ranks).sum(axis=1).argmin()] * len(draws)]
    shape = summary(simulation.problem.compared[None]).shape[1:]
    values = simulation.run(points, summary, shape)
    if len(values := values[~np.isnan(values[:, 0])]) < _FEWEST:
        return None
    cubes = np.nan_to_num(stats.zscore(values).T) ** 3
    skews = np.abs(cubes.mean(axis=1))
    if (skews < np.maximum(_SKEWED, _MARGIN * stats.sem(cubes, axis=1))).all():
        return None
    return (
        f"A summary has a skewness of {skews.max():.1f}, and is taken to be normal, so the "
        "posterior's width and tails may be wrong. Transform it, or use "
        "likelihood='semiparametric' or NeuralLikelihood."
    )


def _unlike(observed: np.ndarray, datasets: list[np.ndarray]) -> str | None:
    """A warning if the data's distribution is further off than outliers could put it."""
    samples = [x.reshape(len(x), -1)[:, :_MOST_COLUMNS].T for x in (observed, *datasets)]
    gaps = np.zeros(len(samples))
    for columns in zip(*samples, strict=True):
        knots = np.quantile(np.nan_to_num(columns[0]), _LEVELS)
        # Both sides of each knot, which may be an atom. NaN sorts last.
        knots = np.append(knots, np.nextafter(knots, np.inf))
        levels = np.array([np.sort(x).searchsorted(knots) / len(x) for x in columns])
        gaps = np.maximum(gaps, np.abs(levels - levels[1:].mean(axis=0)).max(axis=1))
    if gaps[0] <= max(MANY_OUTLIERS, gaps[1:].max() * (1 + _MARGIN / len(datasets))):
        return None
    return (
        f"The data are unlike all that the fitted model simulates: their distribution functions "
        f"differ by {gaps[0]:.0%}, too much for outliers. Check the model, the units, and that the "
        "prior and its bounds cover the data."
    )


class _FirstColumns:
    """Statistics that describe any sample, of its first few columns; and, ``by_row``, the first."""

    def __init__(self, observed: np.ndarray, datasets: list[np.ndarray], by_row: bool) -> None:
        self.columns = slice(_MOST_COLUMNS if observed.ndim > 1 else None)
        some = [data[..., self.columns] for data in datasets]
        lags, own = 0 if is_sorted(observed) else _LAGS, _first_column if by_row else None
        self.aspects = Aspects(observed[..., self.columns], some, None, lags, own)

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return self.aspects(datasets[..., self.columns])


def _first_column(datasets: np.ndarray) -> np.ndarray:
    return np.arcsinh(np.nan_to_num(np.atleast_3d(datasets)[..., 0]))


def _other_length(m: int, n: int) -> str:
    return (
        f"The simulator returns about {m:,} rows and the data have {n:,}, so the uncertainty is "
        f"that of a sample of another length: too {'small' if m > n else 'large'}. Make it return "
        "as many rows as its size argument asks."
    )


def _compare(
    prior: Prior,
    answer: Answer,
    points: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    slack: float,
) -> Findings:
    """Regress the parameters on statistics ``(n, f)``, and judge the answer's width and place.

    The ``targets`` are the statistics of all the rows, and of the ordinary ones.
    ``slack`` multiplies what counts as too wide and too far.
    """
    parameters = prior.values(points)
    n_values = np.array([len(np.unique(column)) for column in parameters.T])
    judged = n_values >= _FEWEST_VALUES
    varying = values.std(axis=0) > 1e-9 * np.abs(values).max(axis=0)
    if not (judged.any() and varying.any()):
        return Findings()
    n, z, values = len(points), stats.zscore(parameters[:, judged]), values[:, varying]
    values, targets = ((x - values.mean(0)) / values.std(0) for x in (values, targets[:, varying]))
    ridge = RidgeCV(n * _PENALTIES, alpha_per_target=True).fit(values, z)
    unexplained = np.clip(-np.atleast_1d(ridge.best_score_), 1e-12, 1)  # On held-out rows.
    fitted, found = (ridge.predict(x).reshape(len(x), -1) for x in (values, targets))
    names, gain = np.compress(judged, prior.names), 1 / np.maximum(1 - unexplained, 0.5)
    pull = pd.Series(gain * (found[0] - found[1]), names)
    widths = pd.Series(np.sqrt(1 / unexplained - 1), names)
    if answer.uses_prior:  # The data pull against it, and counted twice they would pull further.
        heights = prior.log_density(points)
        slopes = np.linalg.lstsq(z, heights - heights.mean())[0]
        found = found + (z - fitted).T @ (z - fitted) / n @ slopes

    # The fullest data that the model could have made are judged, or else the ordinary rows.
    axes, sizes, _ = np.linalg.svd(values.T, full_matrices=False)
    possible = _within(targets, values, axes / np.hypot(sizes, np.sqrt(n * _PENALTIES[2])))
    chosen = 0 if possible[0] else 1
    factors = sizes / (sizes**2 + np.atleast_1d(ridge.alpha_)[:, None])
    errors = gain * np.sqrt(unexplained * (factors**2 @ (targets[chosen] @ axes) ** 2 + 1 / n))
    blindness = gain * unexplained * np.sqrt((1 - widths**2).clip(0))
    shifts = pd.Series(gain * found[chosen], names)
    # Rows left out of the data, but not of the simulations, blur the comparison further.
    limits = (
        slack * _TOO_FAR if possible.any() else _TOO_FAR_FOR_OUTLIERS
    ) + chosen * _BOUND_MARGIN * errors
    limits = np.maximum(limits, np.hypot(_MARGIN * errors, _BOUND_MARGIN * blindness))
    # The relative error of a width is about √(2 / n).
    too_wide = _TOO_WIDE + _AT_EDGE * np.minimum(stats.skew(z) ** 2 / 4, 1)
    wide = widths[widths > slack * too_wide * np.exp(np.sqrt(2 / n))]
    far = shifts[shifts.abs() > limits]
    if len(wide) and (possible.any() or not len(far)):
        return Findings(_too_wide(wide, answer), pull)
    if possible[0] and np.any(answer.outliers) and (pull.abs() > _TOO_FAR + errors).any():
        return Findings(doubtful(pull), pull)
    return Findings(_too_far(far) if len(far) else None, pull)


def _within(targets: np.ndarray, values: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    """Whether each target is within the values' range: in each column, and by Mahalanobis."""
    ours, theirs = (np.c_[x, -x, np.linalg.norm(x @ whiten, axis=1)] for x in (targets, values))
    return (ours <= theirs.max(axis=0)).all(axis=1)


def _too_wide(widths: pd.Series, answer: Answer) -> str:
    return (
        "Fresh simulations show that the intervals are at least this many times wider than the "
        f"data allow: {largest(widths, '.1f')}. "
    ) + (
        "Raise n_simulations, use fewer summaries, or use NeuralLikelihood."
        if answer.summary
        else "The budget is too small, or the comparison blurs something, such as a tail, an edge, "
        "an atom or the order of the rows. Raise n_simulations, or use NeuralLikelihood or "
        "CalibratedABC."
    )


def _too_far(shifts: pd.Series) -> str:
    return (
        "Fresh simulations place the data about this many sds from the estimate: "
        f"{largest(shifts, '+.1f')}. The fit may have discounted a tail, the model may not fit, or "
        "the prior and its bounds may not cover the data. Run check_fit, and compare with "
        "NeuralLikelihood."
    )
