"""The exact posterior, for models that have a likelihood."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from skabc.estimators.base import Estimator, posterior_results
from skabc.problem import Problem
from skabc.samplers import tempering
from skabc.samplers.mode_search import add_missed_modes
from skabc.simulation import Simulation
from skabc.simulation.likelihood import LogLikelihood
from skabc.utils.validation import check_count

# The tempered population: enough to hold a mode with 1% of the mass, and to fit a covariance.
_POPULATION, _POPULATION_PER_PARAMETER = 1024, 100
# Share of the budget that the warm-up may take, and the stages for which that must be enough.
_WARM_UP, _MIN_STAGES = 0.75, 16


@dataclass(repr=False, eq=False, kw_only=True)
class ExactBayes(Estimator):
    """The posterior from the likelihood itself: the standard against which to judge ABC.

    A population is tempered from the prior to the posterior, and local searches look for narrow
    modes that it passed over. Metropolis-Hastings then proposes from a mixture that covers all.

    Parameters
    ----------
    simulator : model or callable
        A model with a ``log_likelihood`` method, or a function ``f(y, **parameters)`` that
        returns the log density of the whole sample. If marked `skabc.vectorized`, it gets each
        parameter as ``(batch, 1, *shape)`` and returns ``(batch,)``. `sample` and `score` need
        a model, since they simulate. An argument ``X`` gets the covariates of ``fit(X, y)``, and
        one named ``groups`` the groups, as a simulator's would.
    prior, on_error, timeout, n_jobs, random_state, verbose
        As for `DistanceABC`.
    n_particles : int, default=2048
        The effective sample size at which the chains stop.
    n_evaluations : int, default=1_000_000
        A hard cap on evaluations of the likelihood.

    Attributes
    ----------
    posterior_ : Posterior
        With ``ess`` and ``r_hat``.
    n_evaluations_, n_failed_ : int
        Evaluations, and how many gave NaN or plus infinity and were rejected.
    history_ : pandas.DataFrame
        For each stage: evaluations so far, the likelihood's power, effective size and means.
    params_, warnings_, prior_, observed_
        As for `DistanceABC`.

    Examples
    --------
    >>> from scipy import stats
    >>> def log_likelihood(y, rate):
    ...     return y.sum() * np.log(rate) - len(y) * rate
    >>> estimator = ExactBayes(log_likelihood, {"rate": stats.expon()}, random_state=0)
    >>> estimator.fit([2, 4, 3, 5]).params_.round().to_dict()
    {'rate': 3.0}
    """

    n_particles: int = 2048
    n_evaluations: int = 1_000_000
    # These are no arguments here: the only simulations check the shape of the data.
    n_simulations: ClassVar[int] = 10  # type: ignore[misc]
    transformer: ClassVar[None] = None  # type: ignore[misc]
    checkpoint: ClassVar[None] = None  # type: ignore[misc]

    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        prior = simulation.prior
        wanted = check_count(self.n_particles, "n_particles", 2)
        budget = check_count(self.n_evaluations, "n_evaluations", 250 * (prior.dim + 1))
        warm_up = int(_WARM_UP * budget)
        size = min(max(_POPULATION, _POPULATION_PER_PARAMETER * prior.dim), warm_up // _MIN_STAGES)
        simulation.expect(0, " evaluations")
        function = LogLikelihood(self.simulator, simulation.problem, self.n_jobs, simulation.report)
        if simulation.problem.simulator is not None:
            # The likelihood might broadcast over data of the wrong shape; a simulation cannot.
            simulation.pilot(1)
        likelihood = tempering.Counted(function)
        population = tempering.temper(prior, likelihood, size, warm_up, rng)
        population = add_missed_modes(prior, likelihood, population, warm_up, rng)
        particles = tempering.sample(prior, likelihood, population, wanted, budget, rng)
        results = posterior_results(particles, prior, rng)
        posterior, remedy = results["posterior_"], "Raise n_evaluations, or reparameterise."
        if population.power < 1:
            messages.append(
                f"The warm-up ended with the likelihood at the power {population.power:.2g} of 1, "
                f"so the chains may not have reached the posterior. {remedy}"
            )
        messages += tempering.shortfalls(posterior.ess, wanted, posterior.r_hat.max(), remedy)
        failed = prior.frame(np.concatenate(function.failed))
        return results | {
            "n_evaluations_": likelihood.n_spent,
            "n_failed_": len(failed),
            "failed_": failed,
        }

    def problem(self, X: Any = None, y: Any = None, groups: Any = None) -> Problem:
        simulates = callable(self.simulator) and hasattr(self.simulator, "log_likelihood")
        problem = super().problem(X, y, groups)
        return problem if simulates else replace(problem, simulator=None)

    def _cost(self) -> str:
        return f"{self.n_evaluations_:,} likelihoods, of which {self.n_failed_:,} failed."
