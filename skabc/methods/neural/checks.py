"""What a stage's held-out simulations say of its posterior, and what the user must be told."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skabc.methods.failures import MOST_FAILING, failures_warning
from skabc.methods.neural.outliers import UNSEEN, normal_scores, observed_cells
from skabc.methods.neural.rounds import Stage
from skabc.methods.neural.run import Run
from skabc.methods.neural.structure import Datasets
from skabc.methods.outliers.notes import doubtful
from skabc.methods.outliers.scan import MANY_OUTLIERS
from skabc.problem.naming import row_labels
from skabc.utils.derived import entry_names
from skabc.utils.text import first_few
from skabc.utils.weights import moments, normalise, resample, whitener

# Draws that are reweighted by each member.
_N_REWEIGHTED = 1000
# The p-value below which the ranks fail.
_LEVEL = 1e-3
# An sd that the sandwich widens by more than this shows that the networks miss much.
MAX_RATIO = 1.25
# An extreme lies against an edge if it carries this share of the posterior's precision, and is
# skewed inward by this much: a free one is skewed outward.
_INFORMATIVE, _SKEWED = 0.3, 0.7
# The noise of training, in posterior sds, above which a fit is imprecise.
_MAX_NOISE = 0.4
# The share of the posterior that may lie outside the simulations on which the networks trained.
_MAX_OUTSIDE = 0.1
# The data's normal scores may differ from the simulations' by this much in distribution.
_MAX_MISFIT = 0.12
# Failures shape the posterior if their learned chance moves a mean by this many sds.
_SHAPED = 0.2
# So many rows, or this share, may be a rare event, which matters if it moves a mean by these sds.
_FEW_ROWS, _FEW_SHARE, _PULLED = 5, 0.02, 0.6

_MORE = "Raise n_simulations, or narrow the prior."


@dataclass(frozen=True)
class Check:
    """The outcome of a fit's check of itself."""

    n_held_out: int
    bias: float  # in posterior sds, that was removed
    ratio: float  # by which an sd was widened
    rank_p: float  # that the ranks of held-out truths are uniform
    errors: np.ndarray  # in the posterior means, from training
    noise: float  # the greatest of them, in posterior sds
    faults: list[str]  # that more simulations may mend
    limits: list[str]  # that they will not

    def __str__(self) -> str:
        widened = f"sds widened by up to {self.ratio:.2f}" if self.ratio > 1 else "sds unchanged"
        ranks = "" if np.isnan(self.rank_p) else f", ranks p = {self.rank_p:.2g}"
        return (
            f"Check on {self.n_held_out:,} held-out simulations: "
            f"{'failed' if self.faults or self.limits else 'passed'}. Bias of {self.bias:.2f} sd "
            f"removed, {widened}{ranks}. The noise of training, up to "
            f"{self.noise:.2f} sd, is in mcse."
        )


def check(run: Run, stage: Stage) -> Check:
    """Test a stage."""
    posterior, modes = stage.posterior, stage.correction.modes
    values = run.problem.prior.values(run.space.points(posterior.u))
    sds = np.sqrt(np.diag(moments(values, posterior.weights)[1]))
    errors, rank_p = _training_errors(run, stage, values), stage.rank_p
    noise, ratio = float((errors / np.where(sds, sds, np.inf)).max()), stage.correction.ratio
    faults = []
    if not run.settled or _share_outside(stage) > _MAX_OUTSIDE:
        faults.append(
            f"The posterior has not settled in {run.simulation.n_spent:,} simulations: it still "
            f"moves, or lies where few were made. {_MORE}"
        )
    if ratio > MAX_RATIO:
        faults.append(
            "The networks miss some of what the simulations show, so the posterior was widened by "
            f"up to {ratio:.1f} times, and is wider than the exact one. Raise n_simulations; if "
            "rows share an effect, pass groups= to fit."
        )
    if rank_p < _LEVEL:
        faults.append(
            f"The learned likelihood is not calibrated on held-out simulations (p = {rank_p:.1g}), "
            f"so the intervals may be wrong. {_MORE}"
        )
    if noise > _MAX_NOISE:
        faults.append(
            f"Networks trained apart disagree on these data, by {noise:.1f} sd, so the posterior "
            "is imprecise. Raise n_simulations, and check that the model fits."
        )
    if (reached := stage.ess[0]) < stage.ess[1] / 2:
        faults.append(
            f"The effective sample size reached only {reached:,.0f} of {stage.ess[1]:,}, so the "
            "posterior is imprecise. Reparameterise, or narrow the prior."
        )
    bias = max((float(np.abs(mode.shift).max()) for mode in modes), default=0.0)
    tests = _edges, _unmatched, _misfit, _failures, _doubts
    limits = [message for test in tests for message in test(run, stage)]
    return Check(len(stage.held_out.u), bias, ratio, rank_p, errors, noise, faults, limits)


def _training_errors(run: Run, stage: Stage, values: np.ndarray) -> np.ndarray:
    """The sd of each posterior mean over fits with other simulations and other networks.

    The members' differences on many held-out data sets give that precisely. On data unlike those,
    or between modes, they may differ more, and the difference on the data themselves shows it.
    """
    posterior, rng = stage.posterior, run.rng
    if run.few:
        return _spread_of_members(run, stage, values)
    rows = resample(posterior.weights, 32 * (run.space.dim + 1), rng)
    covariance = moments(np.hstack([posterior.u, values]), posterior.weights)[1]
    d, modes = run.space.dim, stage.correction.modes
    whiten = whitener(covariance[:d, :d])
    slopes = whiten @ whiten.T @ covariance[:d, d:]
    usual, gap = (
        np.diag(
            slopes.T @ sum((m.mass * getattr(m, name) for m in modes), np.zeros((d, d))) @ slopes
        )
        for name in ("noise", "gap")
    )
    moved = stage.correction(posterior.u[rows])[0]
    members = stage.learned.at(moved, observed_cells(stage.learned, stage.outliers))
    difference = (members[:, 0] - members[:, 1]) / 2 - stage.correction.member_gap(moved)
    own = (normalise(difference) - normalise(-difference)) @ values[rows] / 2
    return np.sqrt(usual + np.maximum(own**2 - 4 * gap, 0))


def _spread_of_members(run: Run, stage: Stage, values: np.ndarray) -> np.ndarray:
    """For a few rows: the sd of the members' own posterior means, and what they share."""
    rows = slice(_N_REWEIGHTED)
    members = stage.learned.at(stage.posterior.u[rows], observed_cells(stage.learned, None))
    gaps = members - members.mean(axis=1, keepdims=True)
    means = np.array([normalise(gap) @ values[rows] for gap in gaps.T])
    shared = (run.space.dim + 1) / stage.learned.n_simulations + 1 / stage.ess[0]
    return np.sqrt(means.var(axis=0, ddof=1) + shared * values.var(axis=0))


def _share_outside(stage: Stage) -> float:
    """Of the posterior, beyond the held-out simulations."""
    u, posterior = stage.held_out.u, stage.posterior
    whiten = whitener(np.atleast_2d(np.cov(u.T, bias=True)))
    known, drawn = (np.linalg.norm((x - u.mean(axis=0)) @ whiten, axis=1) for x in (u, posterior.u))
    return float(posterior.weights @ (drawn > np.quantile(known, 0.99)))


def _extremes(datasets: Datasets) -> np.ndarray:
    tables = [x.reshape(len(x), -1) for x in datasets if x is not None]
    return np.array([np.r_[np.fmin.reduce(x), np.fmax.reduce(x)] for x in tables])


def _edges(run: Run, stage: Stage) -> list[str]:
    """Whether a column's least or greatest value lies against an edge that a parameter moves."""
    rows = [x is not None for x in stage.held_out.datasets]
    if (
        run.structure.name != "independent"
        or len(stage.correction.modes) != 1
        or sum(rows) < 8 * (run.space.dim + 1)
    ):
        return []
    [mode], extremes = stage.correction.modes, np.nan_to_num(_extremes(stage.held_out.datasets))
    design = np.column_stack(
        [np.ones(sum(rows)), (stage.held_out.u[rows] - mode.centre) @ mode.whiten]
    )
    slopes = np.linalg.lstsq(design, extremes)[0]
    residuals = extremes - design @ slopes
    variances = (residuals**2).mean(axis=0) + 1e-300
    inward = np.repeat([1, -1], len(variances) // 2) * ((residuals / np.sqrt(variances)) ** 3).mean(
        0
    )
    informative = (slopes[1:] ** 2).sum(axis=0) > _INFORMATIVE * variances
    free = np.array([len(np.unique(column)) > len(column) / 2 for column in extremes.T])
    if not (informative & free & (inward > _SKEWED)).any():
        return []
    return [
        "A parameter moves an edge of the data's support, which the networks blur, so the "
        "posterior is too wide and reaches impossible values. Use SummaryABC with the least and "
        "greatest value among its summaries."
    ]


def _named(run: Run, numbers: Any) -> str:
    problem = run.problem
    names = problem.names if len(problem.compared) == 1 else row_labels(problem.index)
    if problem.steps or names is None or len(names) != problem.compared.size:
        names = entry_names("y", problem.compared.shape)
    return first_few([names[j] for j in numbers])


def _unmatched(run: Run, stage: Stage) -> list[str]:
    if not (numbers := stage.learned.encoder.context.structure.unmatched):
        return []
    return [
        f"The model cannot match the observed {_named(run, numbers)}, so the posterior rests on "
        "the rest. Check that part of the model, and that the prior's bounds cover the data."
    ]


def _failures(run: Run, stage: Stage) -> list[str]:
    """Whether the chance of success, which is a factor of the likelihood, shapes the posterior."""
    learned, posterior = stage.learned, stage.posterior
    if learned.encoder.success is None:
        return []
    u = posterior.u[resample(posterior.weights, _N_REWEIGHTED, run.rng)]
    cells = observed_cells(learned, None)[-1]
    logs = np.mean([m[-1].on_grid(learned.inputs(u), cells) for m in learned.members], axis=0)
    shifts = np.abs(normalise(-logs) @ u - u.mean(axis=0)) / (u.std(axis=0) + 1e-300)
    share = 1 - len(stage.held_out.successes) / len(stage.held_out.u)
    if share <= MOST_FAILING and (shifts.max() <= _SHAPED or not share):
        return []
    return [failures_warning(share)]


def _doubts(run: Run, stage: Stage) -> list[str]:
    """Whether a few rows were set aside that the model can give, and that would move the means."""
    outliers, posterior, observed = stage.outliers, stage.posterior, run.problem.compared
    if outliers is None or outliers.rows.sum() > max(_FEW_ROWS, _FEW_SHARE * len(observed)):
        return []
    if outliers.gross:
        return []
    u = posterior.u[resample(posterior.weights, 32 * (run.space.dim + 1), run.rng)]
    entire, others = (
        stage.learned.at(u, observed_cells(stage.learned, x)).mean(axis=1) for x in (None, outliers)
    )
    # To first order, a further factor moves a mean by its covariance with the factor's logarithm.
    values = run.problem.prior.values(run.space.points(u))
    pull = (entire - others) @ np.nan_to_num(stats.zscore(values)) / len(u)
    return [doubtful(pd.Series(pull, run.problem.prior.names))] * bool(abs(pull).max() > _PULLED)


def unseen(run: Run, stage: Stage) -> tuple[np.ndarray, np.ndarray]:
    """The normal scores of what was not set aside, and which of them no model gives."""
    aside = None if stage.outliers is None else stage.outliers.rows
    given = stage.posterior.best, [run.problem.compared], run.rng, aside
    [scores] = normal_scores(stage.learned, *given)
    scores = scores if aside is None else scores[~aside]
    scores[:, list(stage.learned.encoder.context.structure.unmatched)] = 0
    return scores, np.abs(scores) > UNSEEN


def _misfit(run: Run, stage: Stage) -> list[str]:
    """Whether the data are unlike the simulations, so that the networks had to extrapolate."""
    observed, outliers = run.problem.compared, stage.outliers
    aside = np.zeros(len(observed), bool) if outliers is None else outliers.rows
    if aside.mean() > MANY_OUTLIERS:
        return [
            f"{aside.mean():.0%} of the observations were set aside as outliers, so the model may "
            "not fit, or the prior may not cover the data. See outliers_."
        ]
    (scores, beyond), robust = unseen(run, stage), run.rows_aside is not None
    remedy = "Check the model and the units, and that the prior's bounds cover the data."
    if stage.learned.encoder.vector:
        return [
            f"The observed {_named(run, np.flatnonzero(beyond))}: unlike anything that the fitted "
            f"model simulates, and a network extrapolates badly. {remedy}"
        ] * bool(beyond.any())
    if (n_unseen := int(beyond.any(axis=1).sum())) > robust * (1 + len(scores) // 1000):
        return [
            f"{n_unseen} row(s) of the data are unlike anything that the fitted model simulates, "
            f"and a network cannot tell how far they should move it. {remedy}"
            + " With outliers='auto' such rows are set aside."
            * (not run.robust)
        ]
    gap = max(stats.kstest(column, "norm").statistic for column in scores.T)
    lengths = [len(x) for x in stage.held_out.datasets if x is not None] or [len(observed)]
    unlike_length = not min(lengths) <= len(observed) <= max(lengths)
    if unlike_length:
        return [
            f"The data have {len(observed):,} rows, and the fitted model simulates "
            f"{min(lengths):,} to {max(lengths):,}. Make the simulator return size rows, or "
            "widen the prior."
        ]
    if gap > max(_MAX_MISFIT, stats.kstwo.isf(_LEVEL / scores.shape[1], len(scores))):
        return [
            "The data are unlike anything that the fitted model simulates, and a network "
            f"extrapolates badly. {remedy}"
        ]
    return []
