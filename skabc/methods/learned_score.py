"""The score of a learned likelihood, as a statistic that sees order, covariates, groups and length.

At a point near the posterior, s(y) = ∇ log q(y | θ) has one entry for each parameter and is nearly
sufficient. A fit that matches it to simulations is valid however poor q is; it is only less sharp.

References
----------
Gallant and Tauchen (1996), "Which moments to match?", Econometric Theory 12, 657-681.
Alsing and Wandelt (2018), Monthly Notices of the Royal Astronomical Society 476, L60-L64.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from skabc.distances import Distance
from skabc.methods.ignored import LENGTH, ignored_under_prior
from skabc.methods.neural.checks import check
from skabc.methods.neural.encoding import Cells
from skabc.methods.neural.limits import check_limits, least_budget
from skabc.methods.neural.outliers import observed_cells, simulated_cells
from skabc.methods.neural.rounds import FIRST_STAGE, Stage, begin, run_stage
from skabc.methods.neural.run import Run
from skabc.problem.preparation import in_order
from skabc.samplers import Particles
from skabc.simulation import Lookup, Simulation
from skabc.utils.weights import moments, whitener

# The most of the budget that the networks may take.
_SHARE = 0.4
# The effective size of the learned posterior.
_ESS = 2048
# In sds of the learned posterior: the most that a fit on its score may spread or move.
_WIDER = 1.5

BLUNTED = (
    "The learned score loses much of what its likelihood shows, as near a unit root, so this "
    "result may be too wide or misplaced. Use NeuralLikelihood."
)


@dataclass(repr=False, eq=False)
class LearnedScore(Distance):
    """The gap between two scores, in sds of a simulation's. ``distance="auto"`` may choose it."""

    is_whole_sample = False

    def learn(self, run: Run, stage: Stage) -> Self:
        """Take the networks and the point from a stage, and the scale from its held-out data."""
        self._learned, self._outliers = stage.learned, stage.outliers
        self._point, self._discrete = stage.posterior.best, ~run.space.continuous
        self._n_rows = len(run.problem.compared) if len(run.lengths) == 1 else None
        self._observed = self._scores(observed_cells(self._learned, self._outliers), 1)
        u, datasets = stage.held_out
        made = [x for x in datasets if x is not None]
        design = np.column_stack([np.ones(len(u)), u])[[x is not None for x in datasets]]
        residuals = self._of_data(made)
        residuals -= design @ np.linalg.lstsq(design, residuals)[0]
        self._whiten = whitener(residuals.T @ residuals / len(residuals))
        return self

    def _scores(self, factors: list[Cells], count: int) -> np.ndarray:
        def at(point: np.ndarray) -> np.ndarray:
            return self._learned.scores(point.repeat(count, 0), factors).mean(axis=0)

        scores = at(self._point)
        for j in np.flatnonzero(self._discrete):  # A difference stands in for the derivative.
            step = np.eye(len(self._discrete))[j]
            scores[:, 1 + j] = at(self._point + step)[:, 0] - at(self._point - step)[:, 0]
        return scores[:, 1:]

    def _of_data(self, datasets: Any) -> np.ndarray:
        datasets, rng = [x[: self._n_rows] for x in datasets], np.random.default_rng(0)
        return self._scores(
            simulated_cells(self._learned, datasets, self._outliers, rng), len(datasets)
        )

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        raise TypeError("A learned score belongs to one fit. Pass distance='auto'.")

    def features(self, simulated: np.ndarray) -> np.ndarray:
        """``(batch, d)``: simulated minus observed scores."""
        return (self._of_data(simulated) - self._observed) @ self._whiten

    def measure(self, simulated: np.ndarray) -> np.ndarray:
        return self.measure_with_gaps(simulated)[:, 0]

    def measure_with_gaps(self, simulated: np.ndarray) -> np.ndarray:
        """``(batch, 1 + d)``: the distance, and then the `features`."""
        gaps = self.features(simulated)
        return np.column_stack([np.linalg.norm(gaps, axis=1), gaps])


class Scored(NamedTuple):
    """A statistic, and what its networks make of the data."""

    distance: LearnedScore
    posterior: Particles
    outliers: np.ndarray | None
    noise: float  # of training, in posterior sds
    passed: bool  # whether the learned posterior passed its own check

    def is_blunted(self, centre: np.ndarray, sds: np.ndarray) -> bool:
        """Whether a fit on the score is far wider than the learned posterior, or far from it.

        One score cannot stand for a likelihood that bends sharply, as near a unit root.
        """
        mean, covariance = moments(self.posterior.points, self.posterior.weights)
        own = np.sqrt(np.diag(covariance))
        return bool(((sds > _WIDER * own) | (np.abs(centre - mean) > _WIDER * own))[own > 0].any())


def learn_score(
    simulation: Simulation, robust: bool, rng: np.random.Generator, messages: list[str]
) -> Scored | None:
    """The learned score, if it sees more than a distance between samples would.

    The simulation then goes on without the steps that only such a distance needs.
    """
    before, prior = simulation.problem, simulation.prior
    size = min(FIRST_STAGE, int(_SHARE * simulation.planned))
    if isinstance(simulation, Lookup) or size < least_budget(prior.dim) or before.layout:
        return None
    problem = simulation.switch(replace(before, steps=in_order(before.steps)))
    found = ignored_under_prior(simulation, rng)
    if not found and (problem.covariates is None or not np.ptp(problem.covariates, axis=0).any()):
        simulation.switch(before)
        return None
    structure = "series" if set(found) - {LENGTH} else "independent"
    check_limits(problem, structure, size)
    run, limit = Run(simulation, structure, robust, rng), simulation.n_spent + size
    begin(run, size)
    stage = run_stage(run, limit, _ESS)
    outcome, draws = check(run, stage), stage.posterior
    # The fit on the score will correct a bias or a width, but not a search that went astray.
    messages += outcome.limits + ([] if run.settled else outcome.faults[:1])
    points = run.space.points(draws.u)
    posterior = Particles(points, draws.weights, np.zeros((len(points), 1)), history=run.history)
    sds = np.sqrt(np.diag(moments(prior.values(points), draws.weights)[1]))
    noise = np.sqrt(np.mean((outcome.errors[sds > 0] / sds[sds > 0]) ** 2))
    distance = LearnedScore().learn(run, stage)
    return Scored(distance, posterior, run.rows_aside, float(noise), not outcome.faults)
