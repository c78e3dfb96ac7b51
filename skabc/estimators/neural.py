"""Bayes on a likelihood that networks learn from simulations."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skabc.estimators.base import SUMMARY_ARGUMENT, posterior_results
from skabc.estimators.forecasts import Forecasts
from skabc.methods.neural.evidence import log_evidence
from skabc.methods.neural.fitted import Likelihood
from skabc.methods.neural.limits import check_limits, least_budget
from skabc.methods.neural.reuse import Memory, reuse
from skabc.methods.neural.rounds import FIRST_STAGE
from skabc.methods.neural.run import Run
from skabc.methods.neural.stages import Result, learn
from skabc.methods.neural.structure import STRUCTURES
from skabc.methods.neural.tables import for_the_prior, learn_from_table
from skabc.methods.outliers.notes import outlier_notes
from skabc.problem import Problem
from skabc.problem.layout import is_table
from skabc.samplers import Particles
from skabc.simulation import Lookup, Simulation
from skabc.summaries import allows_missing, as_summary
from skabc.utils.validation import check_count, check_option

# The default's cap.
_CAP = 18_000
# A study of the prior may cost this many fits, of which this share trains its networks.
_STUDY_FITS, _STUDY_TRAINING = 10, 0.3


@dataclass(repr=False, eq=False, kw_only=True)
class NeuralLikelihood(Forecasts):
    """Close to exact Bayes from a few thousand simulations, with nothing to tune.

    Networks learn the density of one row given the parameters and what else it depends on: its
    covariates, its position, the rows before it or in its group. Every simulated row is then an
    example to learn from. Simulations that the networks have not seen correct and check them.

    Parameters
    ----------
    simulator : callable or Simulations
        A table's parameters may be from any distribution that covers the posterior. All its rows
        are used, and later fits to it reuse the networks.
    prior, transformer, checkpoint, on_error, timeout, n_jobs, random_state, verbose
        As for `DistanceABC`.
    n_simulations : int, optional
        The data sets to simulate. By default 2,000, and then up to 18,000 until the check is met
        and the posterior has stopped changing.
    n_particles : int, optional
        The posterior's effective draws, which cost no simulations: by default 2,048, or 10,000
        for one observation of up to 50 numbers.
    summary : callable, Summary, or a list of these, optional
        As for `SummaryABC`. The summaries are then one observation.
    structure : {"auto", "independent", "series", "vector"}, default="auto"
        What a row depends on besides its covariates: nothing; its position and the rows before
        it, in its group if there are groups; or, with "vector", the data are one observation.
        "auto" decides from the simulations.
    outliers : {"auto", "keep"}, default="auto"
        Whether rows that the model cannot explain, given their context, may be set aside; or
        numbers of one observation, which a warning then names.
    warm_start : bool, default=False
        Whether a later fit, or a clone's, keeps the simulations and the networks, and simulates
        only if its data need it. Another simulator, transformer or summary starts afresh.

    Attributes
    ----------
    structure_ : {"independent", "series", "vector"}
    outliers_ : boolean ndarray of shape (n,), or None
        The rows that were set aside; None if none could be.
    log_evidence_, log_evidence_error_ : float
        The log density of all the data under the prior, outliers included, in their own units
        after any transformer or summary; and its standard error. That is infinite if the networks
        cannot weigh all the data, as with gross outliers.
    likelihood_ : object
        The networks, as NumPy arrays, behind `log_likelihood`.
    check_ : object
        What `summary` prints of the check: ``bias``, ``ratio``, ``rank_p``, ``noise``.
    history_ : pandas.DataFrame
        For each round: simulations so far, the likelihood's power, effective size and means.
    posterior_, params_, n_simulations_, n_failed_, warnings_, and the others
        As for `DistanceABC`.

    References
    ----------
    Papamakarios, Sterratt and Murray (2019), "Sequential neural likelihood", AISTATS.

    Examples
    --------
    >>> from skabc.models import Normal
    >>> y = np.append(np.random.default_rng(0).normal(10, 2, 100), [-44, 30])
    >>> estimator = NeuralLikelihood(Normal(), n_simulations=500, random_state=0).fit(y)
    >>> estimator.params_.round().to_dict(), y[estimator.outliers_]
    ({'mu': 10.0, 'sigma': 2.0}, array([-44.,  30.]))
    """

    n_simulations: int | None = None  # type: ignore[assignment]
    n_particles: int | None = None
    summary: Any = SUMMARY_ARGUMENT
    structure: str = "auto"
    outliers: str = "auto"
    warm_start: bool = False

    def _budget(self) -> int:
        return _CAP if self.n_simulations is None else super()._budget()

    def _allows_missing(self) -> bool:
        return True

    def problem(self, X: Any = None, y: Any = None, groups: Any = None) -> Problem:
        problem, summary = super().problem(X, y, groups), vars(self)["summary"]
        if summary is not None and allows_missing(summary):
            return problem
        return replace(problem, allow_missing=bool(np.isnan(problem.observed).any()))

    def _run(self, simulation: Simulation, rng: np.random.Generator) -> Run:
        """Check the settings, and begin."""
        problem, summary = simulation.problem, vars(self)["summary"]
        simulation.reserve = lambda budget: 0  # See `_check`.
        if self.n_particles is not None:
            check_count(self.n_particles, "n_particles", 2)
        check_option(self.structure, "structure", STRUCTURES)
        check_option(self.outliers, "outliers", ("auto", "keep"))
        check_option(self.warm_start, "warm_start", (False, True))
        if self.warm_start and self.checkpoint is not None:
            raise ValueError("A checkpoint belongs to one fit, so it cannot go with warm_start.")
        if not isinstance(simulation, Lookup):
            check_count(simulation.budget, "n_simulations", least_budget(problem.prior.dim))
        if self.n_simulations is None:
            simulation.expect(0)
        if summarised := summary is not None or not is_table(problem.layout):
            check_option(self.structure, "With summaries, structure", ("auto", "vector"))
            summary = as_summary(summary, problem.compared, simulation.pilot)
        run = Run(
            simulation,
            self.structure,
            self.outliers == "auto",
            rng,
            summary if summarised else None,
        )
        check_limits(run.problem, run.asked, self.n_simulations or FIRST_STAGE)
        return run

    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        run = self._run(simulation, rng)
        stage, check, told = self._learn(run)
        messages += told
        evidence, error = log_evidence(run, stage, check)
        draws = stage.posterior
        particles = Particles(
            run.space.points(draws.u),
            draws.weights,
            draws.log_likelihoods[:, None],
            history=run.history,
        )
        return posterior_results(particles, simulation.prior, rng, check.errors) | {
            "structure_": run.structure.name,
            "outliers_": run.rows_aside,
            "check_": check,
            "likelihood_": Likelihood(stage.learned, stage.correction, stage.outliers),
            "log_evidence_": evidence,
            "log_evidence_error_": error,
        }

    def _learn(self, run: Run) -> Result:
        if isinstance(run.simulation, Lookup):
            return learn_from_table(run, self.n_particles)
        if (memory := self._recall()) is not None:
            memory = memory.of(self._model(run), run)
            if result := reuse(run, memory, self.n_particles):
                return result
        result = learn(run, self.n_particles, automatic=self.n_simulations is None)
        if memory is not None and not memory.shared:
            memory.add(run, result)
        return result

    def _model(self, run: Run) -> list[Any]:
        """What decides the simulations, and the networks that they give."""
        prior, summary = run.problem.prior, vars(self)["summary"]
        settings = [self.simulator, summary, self.structure, self.on_error, self.timeout]
        # A model's own parameters apart, since set_params changes them in place.
        settings.append(
            {
                k: v
                for k, v in self.get_params().items()
                if k.startswith(("simulator__", "summary__"))
            }
        )
        return [*settings, prior.names, prior.fixed, prior.limits, prior.continuous]

    def _recall(self) -> Memory | None:
        memory = vars(self).get("_memory")
        if memory is None or not (memory.shared or self.warm_start):
            memory = Memory() if self.warm_start else None
        if memory is not None or "_memory" in vars(self):
            self._memory: Memory | None = memory
        return memory

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if (memory := self._recall()) is not None:
            copy._memory = memory
        return copy

    def forget(self) -> None:
        """Drop what `warm_start` has kept, as after a change to what the simulator reads."""
        self._memory = None

    def share(self, fitted: Self) -> None:
        """Let this estimator and its clones start from the networks of a fit with ``warm_start``.

        Each holds out simulations of its own, and none changes what the others start from.
        """
        if (memory := fitted._recall()) is not None:
            self._memory = memory.for_sharing()

    def share_prior(self, problem: Problem, n_fits: int, rng: np.random.Generator) -> int:
        """Likewise, from networks for the whole prior; returns the simulations that they took.

        With those of ``n_fits`` fits and of their data, that is at most what ten fits would take.
        Nothing is shared if it would leave each fit too few to correct its networks.
        """
        total = _STUDY_FITS * (self.n_simulations or 3 * FIRST_STAGE) - n_fits
        each = min(int((1 - _STUDY_TRAINING) * total) // n_fits, FIRST_STAGE // 4)
        if (
            self.transformer is not None
            or not callable(self.simulator)
            or each < least_budget(problem.prior.dim) // 5
        ):
            return 0
        size = min(total - each * n_fits, _CAP)
        with Simulation(problem, rng, size, self.n_jobs, self.verbose) as simulation:
            run = self._run(simulation, rng)
            memory = Memory(final=True).of(self._model(run), run)
            memory.fits = [for_the_prior(run, simulation.remaining, each)]
        self._memory = memory.for_sharing()
        return size

    def _check(self, *_: Any) -> dict[str, Any]:
        return {}  # The held-out simulations have checked the answer already.

    def log_likelihood(self, **parameters: Any) -> Any:
        """The learned log likelihood of the data, without any rows that were set aside.

        Give each free parameter by name: a value, or an array of them, which broadcast. It is the
        density of the data in their own units, after any transformer. Far from the posterior, where
        the networks saw no simulations, it is NaN.
        """
        check_is_fitted(self)
        space = self.likelihood_.learned.inputs.space
        u, shape = space.locate(parameters)
        known = self.likelihood_.learned.inputs.covers(u)
        values = np.full(len(u), np.nan)
        if known.any():
            values[known] = self.likelihood_(u[known])
        return values.reshape(shape)[()]

    def notes(self) -> list[str]:
        return [*outlier_notes(self.outliers_), str(self.check_), *super().notes()]
