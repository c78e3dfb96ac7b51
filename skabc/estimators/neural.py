"""Bayes on a likelihood that networks learn from simulations."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skabc.estimators.base import posterior_results
from skabc.estimators.forecasts import Forecasts
from skabc.methods.neural.fitted import Likelihood
from skabc.methods.neural.rounds import FIRST_STAGE
from skabc.methods.neural.run import Run
from skabc.methods.neural.stages import learn
from skabc.methods.neural.structure import STRUCTURES
from skabc.methods.outliers.scan import outlier_notes
from skabc.problem import Problem
from skabc.samplers import Particles
from skabc.simulation import Simulation
from skabc.utils.validation import check_count, check_option

# The default's cap, and the least budget for each parameter plus one.
_CAP, _LEAST = 18_000, 40
# Simulated numbers that a fit may hold: 2 GB.
_MOST = 250_000_000


@dataclass(repr=False, eq=False, kw_only=True)
class NeuralLikelihood(Forecasts):
    """Close to exact Bayes from a few thousand simulations, with nothing to tune.

    Networks learn the density of one row given the parameters and what else it depends on: its
    covariates, its position, the rows before it or in its group. Every simulated row is then an
    example to learn from. Simulations that the networks have not seen correct and check them.

    Parameters
    ----------
    simulator, prior, transformer, checkpoint, on_error, timeout, n_jobs, random_state, verbose
        As for `DistanceABC`.
    n_simulations : int, optional
        The data sets to simulate. By default 2,000, and then up to 18,000 until the check is met
        and the posterior has stopped changing.
    n_particles : int, default=2048
        The effective sample size of the posterior's draws, which cost no simulations.
    structure : {"auto", "independent", "series", "vector"}, default="auto"
        What a row depends on besides its covariates: nothing; its position and the rows before
        it, in its group if there are groups; or, with "vector", the data are one observation.
        "auto" decides from the simulations.
    outliers : {"auto", "keep"}, default="auto"
        Whether rows that the model cannot explain, given their context, may be set aside.

    Attributes
    ----------
    structure_ : {"independent", "series", "vector"}
    outliers_ : boolean ndarray of shape (n,), or None
        The rows that were set aside; None if none could be.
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
    n_particles: int = 2048
    structure: str = "auto"
    outliers: str = "auto"

    def _budget(self) -> int:
        return _CAP if self.n_simulations is None else super()._budget()

    def _allows_missing(self) -> bool:
        return True

    def problem(self, X: Any = None, y: Any = None, groups: Any = None) -> Problem:
        problem = super().problem(X, y, groups)
        return replace(problem, allow_missing=bool(np.isnan(problem.observed).any()))

    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        prior, simulation.reserve = simulation.prior, lambda budget: 0  # See `_check`.
        ess = check_count(self.n_particles, "n_particles", 2)
        check_option(self.structure, "structure", STRUCTURES)
        check_option(self.outliers, "outliers", ("auto", "keep"))
        check_count(simulation.budget, "n_simulations", max(_LEAST * (prior.dim + 1), 200))
        if simulation.problem.layout:
            raise ValueError(
                "NeuralLikelihood learns from rows: give the data as an array or a frame."
            )
        if (least := self.n_simulations or FIRST_STAGE) * simulation.problem.compared.size > _MOST:
            raise ValueError(
                f"{least:,} simulations of {simulation.problem.compared.size:,} numbers pass the "
                f"limit of {_MOST:,} numbers. Lower n_simulations, or use CalibratedABC."
            )
        if self.n_simulations is None:
            simulation.expect(0)
        run = Run(simulation, self.structure, self.outliers == "auto", rng)
        stage, check, told = learn(run, ess, automatic=self.n_simulations is None)
        messages += told
        draws = stage.posterior
        particles = Particles(
            run.space.points(draws.u),
            draws.weights,
            draws.log_likelihoods[:, None],
            history=run.history,
        )
        return posterior_results(particles, prior, rng, check.errors) | {
            "structure_": run.structure.name,
            "outliers_": run.rows_aside,
            "check_": check,
            "likelihood_": Likelihood(stage.learned, stage.correction, stage.outliers),
        }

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
