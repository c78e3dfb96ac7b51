"""What a stage's held-out simulations say of its posterior, and what the user must be told."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from skabc.methods.neural.outliers import normal_scores, observed_cells, simulated_cells
from skabc.methods.neural.rounds import Stage
from skabc.methods.neural.run import Run
from skabc.methods.neural.structure import Datasets
from skabc.utils.weights import effective_size, moments, normalise, resample, whitener

# Cells that the ranks may evaluate, the candidates for each truth, and the most truths.
_RANKED_CELLS, _CANDIDATES, _MAX_RANKED = 1_500_000, 32, 100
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
# A larger share of outliers is more likely a model that does not fit.
_MANY_OUTLIERS = 0.25
# A normal score that no model gives, and that a network cannot weigh.
_UNSEEN = 5.1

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
        widened = (
            "widths confirmed" if self.ratio == 1 else f"sds widened by up to {self.ratio:.2f}"
        )
        return (
            f"Check on {self.n_held_out:,} held-out simulations: "
            f"{'failed' if self.faults or self.limits else 'passed'}. Bias of {self.bias:.2f} sd "
            f"removed, {widened}, ranks p = {self.rank_p:.2g}. The noise of training, up to "
            f"{self.noise:.2f} sd, is in mcse."
        )


def check(run: Run, stage: Stage, ess: int) -> Check:
    """Test a stage."""
    posterior, modes = stage.posterior, stage.correction.modes
    values = run.problem.prior.values(run.space.points(posterior.u))
    sds = np.sqrt(np.diag(moments(values, posterior.weights)[1]))
    errors, rank_p = _training_errors(run, stage, values), _rank_test(run, stage)
    noise, ratio = float((errors / np.where(sds, sds, np.inf)).max()), stage.correction.ratio
    faults = []
    if not run.settled or _share_outside(run, stage) > _MAX_OUTSIDE:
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
    if (reached := effective_size(posterior.weights)) < ess / 2:
        faults.append(
            f"The effective sample size reached only {reached:,.0f} of n_particles={ess}, so the "
            "posterior is imprecise. Reparameterise, or narrow the prior."
        )
    bias = max((float(np.abs(mode.shift).max()) for mode in modes), default=0.0)
    limits = _edges(run, stage) + _misfit(run, stage)
    return Check(len(stage.datasets), bias, ratio, rank_p, errors, noise, faults, limits)


def _training_errors(run: Run, stage: Stage, values: np.ndarray) -> np.ndarray:
    """The sd of each posterior mean over fits with other simulations and other networks.

    The members' differences on many held-out data sets give that precisely. On data unlike those,
    or between modes, they may differ more, and the difference on the data themselves shows it.
    """
    posterior, rng = stage.posterior, run.rng
    rows = resample(posterior.weights, 32 * (run.space.dim + 1), rng)
    mean, covariance = moments(np.hstack([posterior.u, values]), posterior.weights)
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
    own = (difference - difference.mean()) @ (values[rows] - mean[d:]) / len(rows)
    return np.sqrt(usual + np.maximum(own**2 - 4 * gap, 0))


def _rank_test(run: Run, stage: Stage) -> float:
    """Whether held-out truths rank among other candidates as the learned likelihood says.

    Given a data set, and its own point among others from the same proposal, the true likelihood is
    the chance that each made it. The truth's randomised rank under those chances is uniform.
    """
    learned, rng, u = stage.learned, run.rng, stage.scores.u[stage.n_first :]
    datasets = stage.datasets[stage.n_first :]
    size = min(_RANKED_CELLS // (2 * _CANDIDATES * run.problem.compared.size), _MAX_RANKED, len(u))
    if size < 10 or len(u) < _CANDIDATES:
        return np.nan
    ranks = []
    for i in [i for i in range(size) if datasets[i] is not None]:
        candidates = u[(i + np.arange(_CANDIDATES)) % len(u)]
        moved, bias = stage.correction(candidates)
        cells = simulated_cells(learned, [datasets[i]], stage.outliers, rng)
        chances = normalise(learned.at(moved, cells).mean(axis=1) - bias)
        ranks.append(
            chances[chances < chances[0]].sum()
            + rng.random() * chances[chances == chances[0]].sum()
        )
    return float(stats.kstest(ranks, "uniform").pvalue) if ranks else np.nan


def _share_outside(run: Run, stage: Stage) -> float:
    """Of the posterior, beyond the held-out simulations."""
    u, posterior = stage.scores.u, stage.posterior
    whiten = whitener(np.atleast_2d(np.cov(u.T, bias=True)))
    known, drawn = (np.linalg.norm((x - u.mean(axis=0)) @ whiten, axis=1) for x in (u, posterior.u))
    return float(posterior.weights @ (drawn > np.quantile(known, 0.99)))


def _extremes(datasets: Datasets) -> np.ndarray:
    tables = [x.reshape(len(x), -1) for x in datasets if x is not None]
    return np.array([np.r_[np.fmin.reduce(x), np.fmax.reduce(x)] for x in tables])


def _edges(run: Run, stage: Stage) -> list[str]:
    """Whether a column's least or greatest value lies against an edge that a parameter moves."""
    rows = [x is not None for x in stage.datasets]
    if (
        run.structure.name != "independent"
        or len(stage.correction.modes) != 1
        or sum(rows) < 8 * (run.space.dim + 1)
    ):
        return []
    [mode], extremes = stage.correction.modes, np.nan_to_num(_extremes(stage.datasets))
    design = np.column_stack(
        [np.ones(sum(rows)), (stage.scores.u[rows] - mode.centre) @ mode.whiten]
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


def _misfit(run: Run, stage: Stage) -> list[str]:
    """Whether the data are unlike the simulations, so that the networks had to extrapolate."""
    observed, outliers = run.problem.compared, stage.outliers
    aside = np.zeros(len(observed), bool) if outliers is None else outliers.rows
    if aside.mean() > _MANY_OUTLIERS:
        return [
            f"{aside.mean():.0%} of the observations were set aside as outliers, so the model may "
            "not fit, or the prior may not cover the data. See plot_outliers()."
        ]
    point = stage.posterior.best
    [scores] = normal_scores(
        stage.learned, point, [observed], run.rng, None if outliers is None else aside
    )
    scores = scores if outliers is None else scores[~aside]
    remedy = "Check the model and the units, and that the prior's bounds cover the data."
    if run.simulation.n_failed > run.simulation.n_spent / 2:
        remedy = "Most simulations failed: if NaN marks rows that go unseen, drop them instead."
    if n_unseen := int((np.abs(scores) > _UNSEEN).any(axis=1).sum()):
        if not run.robust and not run.structure.vector:
            remedy += " With outliers='auto' such rows are set aside."
        if not run.robust or n_unseen > 1 + len(scores) // 1000:
            return [
                f"{n_unseen} row(s) of the data are unlike anything that the fitted model "
                f"simulates, and a network cannot tell how far they should move it. {remedy}"
            ]
    gap = max(stats.kstest(column, "norm").statistic for column in scores.T)
    lengths = [len(x) for x in stage.datasets if x is not None] or [len(observed)]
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
