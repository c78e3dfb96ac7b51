"""Bayesian synthetic likelihood."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from skabc.distances import Summaries
from skabc.estimators.base import SUMMARY_ARGUMENT, Estimator, posterior_results
from skabc.methods.search import NothingCloseError, search
from skabc.methods.synthetic import checks
from skabc.methods.synthetic.covariance import check_shrinkage
from skabc.methods.synthetic.densities import DENSITIES
from skabc.methods.synthetic.robust import FORMS
from skabc.methods.synthetic.simulated import (
    NOISE_EVALUATIONS,
    SimulatedLikelihood,
    fewest_replicates,
)
from skabc.posterior import Posterior
from skabc.problem.prior import Prior
from skabc.samplers import Particles, tempering
from skabc.samplers.adaptive_importance import adaptive_importance
from skabc.samplers.exploration import TiedDistancesError
from skabc.samplers.relocation import relocate
from skabc.simulation import Simulation
from skabc.summaries import as_summary
from skabc.utils.validation import check_count, check_option
from skabc.utils.weights import resample

# Simulations from the prior, beyond two for each summary, that show which summaries are useless.
_PILOT = 200
# Replicates in the warm-up, and the fewest chosen: they widen a posterior by 2% or so.
_LEAST_REPLICATES, _REPLICATES_PER_SUMMARY = 50, 4
# The log-likelihood's sd that costs the fewest simulations for each effective draw, and the sd
# beyond which chains hardly move: an effective draw costs exp(sd²) evaluations.
_AIMED_NOISE, _HOPELESS_NOISE = 1.0, 3.0
# The variance goes as m² / (m - f)³ for f summaries, which is close to 1 / (m - 2.5 f).
_LOST_PER_SUMMARY = 2.5
# Evaluations that an effective draw takes at that sd; the replicates are capped to leave them.
_EVALUATIONS_PER_DRAW = 5
# What chains that hardly move are given, enough to show where they go: evaluations, and
# replicates as a multiple of the warm-up's.
_HOPELESS_EVALUATIONS, _HOPELESS_REPLICATES = 1000, 8
# The tempered population: enough to hold a few modes, and to fit a covariance.
_POPULATION, _POPULATION_PER_PARAMETER = 256, 50
# Share of the remaining budget that a warm-up may take, and the stages that must fit in it.
_WARM_UP, _MIN_STAGES = 0.3, 6
# Far too wide a scale puts the data a fixed number of sds off, and tempering can stall on that
# plateau. So a misfit is checked by a search on the summaries, with this share of the budget.
_SEARCH_SHARE = 0.1
# ABC on more summaries than this finds nothing.
_MOST_SEARCHED = 200
# Evaluations that the smallest fit needs, and more for each parameter.
_MIN_EVALUATIONS, _MIN_EVALUATIONS_PER_PARAMETER = 480, 100


@dataclass(repr=False, eq=False, kw_only=True)
class SyntheticLikelihood(Estimator):
    """The posterior under a density for the summaries that is estimated from simulations.

    At each parameter value it simulates ``n_replicates`` data sets, fits a density to their
    summaries, and evaluates it at the observed ones. The sampler is tempered from the prior, so
    it needs no starting point and crosses between modes.

    Parameters
    ----------
    simulator, prior, transformer, checkpoint, n_jobs, random_state, verbose
        As for `DistanceABC`.
    summary : callable, Summary or list of these, optional
        By default the data themselves; see `skabc.summaries`.
    likelihood : {"gaussian", "unbiased", "semiparametric"}, default="gaussian"
        "unbiased" removes the effect of ``n_replicates`` on the posterior of normal summaries.
        "semiparametric" allows skewed or heavy-tailed ones.
    shrinkage : float or covariance estimator, optional
        A fraction s turns the correlations R into (1 - s) R + s I. An estimator, such as
        ``sklearn.covariance.GraphicalLasso``, is fitted to the standardised summaries.
    robust : {"mean", "variance"}, optional
        Lets each summary's mean shift, or its variance grow, where the model cannot match it.
    n_replicates : int or "auto", default="auto"
        "auto" aims at a log-likelihood with an sd of 1, as far as the budget allows.
    n_particles : int, default=1024
        The effective sample size at which the sampler stops.
    n_simulations : int, default=20_000_000
        A hard cap on the data sets simulated. A fit with a few summaries takes a small part.

    Attributes
    ----------
    posterior_ : Posterior
    n_replicates_ : int
    noise_ : float
        The estimated sd of the log-likelihood, at ``n_replicates_``.
    mismatch_ : pandas.DataFrame
        For each summary: its ``observed`` value, its ``residual`` from the fitted model in sds,
        and whether it is ``unmatched``. A robust fit adds the mean adjustment ``gamma``, and the
        probability ``p_large`` that its size is beyond the prior's 95% quantile.
    unmatched_ : list of str
        The summaries that the model cannot match.
    params_, n_simulations_, n_failed_, history_, warnings_, prior_, observed_
        As for `DistanceABC`.

    Examples
    --------
    >>> from skabc import models, summaries
    >>> y = np.random.default_rng(0).normal(10, 2, 50)
    >>> estimator = SyntheticLikelihood(models.Normal(), summary=summaries.Moments(2))
    >>> estimator.set_params(n_particles=200, random_state=0).fit(y).params_.round().to_dict()
    {'mu': 10.0, 'sigma': 2.0}
    """

    summary: Any = SUMMARY_ARGUMENT
    likelihood: str = "gaussian"
    shrinkage: Any = None
    robust: str | None = None
    n_replicates: int | str = "auto"
    n_particles: int = 1024
    n_simulations: int = 20_000_000

    def _distance(self) -> Summaries:
        return Summaries(vars(self)["summary"])

    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        prior, observed = simulation.prior, simulation.problem.compared
        self._check_options()
        wanted, shrunk = check_count(self.n_particles, "n_particles", 2), bool(self.shrinkage)
        simulation.expect(0)
        summary = as_summary(vars(self)["summary"], observed, simulation.pilot)
        f = len(summary.names)
        first = self._first_replicates(f, prior, simulation.budget, simulation.remaining)
        pilot = simulation.pilot.pairs(_PILOT + 2 * f, summary, f)[1]
        checks.check_summaries(pilot, summary.names, shrunk)
        # The unbiased estimate is zero far from the data, so it could not guide a warm-up.
        density = "gaussian" if self.likelihood == "unbiased" else self.likelihood
        likelihood = SimulatedLikelihood(
            simulation, summary, first, density, self.shrinkage, self.robust, rng
        )
        population, noise = self._warm_up(prior, likelihood, f, wanted, rng)
        table = checks.mismatch_table(population.states.outputs, summary, first)
        if table["unmatched"].any() and (found := self._search(simulation, observed, f, rng)):
            likelihood.n_replicates, before = first, likelihood.n_replicates
            if better := relocate(prior, likelihood, population, found, rng):
                population, noise = self._warm_up(prior, likelihood, f, wanted, rng, better)
            else:
                likelihood.n_replicates = before
        likelihood.density = self.likelihood
        if noise > _HOPELESS_NOISE:
            # One lucky estimate would take all the weight; separate chains keep one each.
            population = tempering.refresh(population, likelihood)
            limit = min(likelihood.limit(), likelihood.n_spent + _HOPELESS_EVALUATIONS)
            particles = tempering.sample(prior, likelihood, population, wanted, limit, rng)
        else:
            particles = adaptive_importance(
                prior, likelihood, population, wanted, likelihood.limit(), rng
            )
        results, m = posterior_results(particles, prior, rng), likelihood.n_replicates
        outputs = particles.outputs[resample(particles.weights, len(particles.weights), rng)]
        table = checks.mismatch_table(outputs, summary, m)
        misfit = None if self.robust else checks.misfit(outputs, table, m, shrunk)
        messages += [misfit] if misfit else []
        messages += self._warnings(results["posterior_"], noise, m, bool(misfit))
        return {
            **results,
            "summary_": summary,
            "n_replicates_": m,
            "noise_": noise,
            "mismatch_": table,
            "unmatched_": table.index[table["unmatched"]].tolist(),
        }

    def _is_sharp(self) -> bool:
        return not (self.robust or self.shrinkage)

    def _check_options(self) -> None:
        check_option(self.likelihood, "likelihood", DENSITIES)
        check_option(self.robust, "robust", (None, *FORMS))
        check_shrinkage(self.shrinkage)
        if self.robust and self.likelihood != "gaussian":
            raise ValueError("The robust forms adjust a normal density: use likelihood='gaussian'.")
        if self.shrinkage and self.likelihood == "unbiased":
            raise ValueError("Shrinkage would bias the unbiased likelihood. Drop one of the two.")

    def _first_replicates(self, f: int, prior: Prior, budget: int, remaining: int) -> int:
        """The replicates with which to begin, for ``f`` summaries."""
        if self.n_replicates == "auto":
            m = _LEAST_REPLICATES + _REPLICATES_PER_SUMMARY * f
        else:
            m = check_count(self.n_replicates, "n_replicates, if not 'auto',", 4)
        if m < (fewest := fewest_replicates(f, self.shrinkage)):
            raise ValueError(
                f"n_replicates={m} is too few for the covariance of {f} summaries. Use at least "
                f"{fewest} or 'auto', fewer summaries, or shrinkage."
            )
        needed = m * (_MIN_EVALUATIONS + _MIN_EVALUATIONS_PER_PARAMETER * prior.dim)
        if remaining < needed:
            raise ValueError(
                f"n_simulations={budget:,} is too small: {m:,} replicates of {f:,} summaries need "
                f"at least {needed + budget - remaining:,}. Raise it, or pass a shorter summary."
            )
        return m

    def _warm_up(
        self,
        prior: Prior,
        likelihood: SimulatedLikelihood,
        f: int,
        wanted: int,
        rng: np.random.Generator,
        population: tempering.Population | None = None,
    ) -> tuple[tempering.Population, float]:
        """Temper, and set the replicates from the noise; again, if the noise stalled the first."""
        size = max(_POPULATION, _POPULATION_PER_PARAMETER * prior.dim)
        size = min(size, likelihood.limit(_WARM_UP) // _MIN_STAGES)
        least = likelihood.n_replicates
        for _ in range(2):
            limit = likelihood.limit(_WARM_UP)
            if population is not None:
                population = tempering.refresh(population, likelihood)
            guide = likelihood.simulation.start
            population = tempering.temper(
                prior, likelihood, size, limit, rng, population, True, guide
            )
            noise = likelihood.noise(population.states.points)
            if self.n_replicates == "auto":
                lost = 0 if self.shrinkage else _LOST_PER_SUMMARY * f
                unit = noise**2 * (likelihood.n_replicates - lost)
                n_evaluations = max(_EVALUATIONS_PER_DRAW * wanted, _HOPELESS_EVALUATIONS)
                most = likelihood.simulation.planned // n_evaluations
                if unit > _HOPELESS_NOISE**2 * most:
                    most = min(most, _HOPELESS_REPLICATES * least)
                likelihood.n_replicates = int(max(min(lost + unit / _AIMED_NOISE**2, most), least))
                noise = float(np.sqrt(unit / (likelihood.n_replicates - lost)))
            affordable = likelihood.limit(_WARM_UP) - likelihood.n_spent
            if (
                population.power == 1
                or noise > _HOPELESS_NOISE
                or affordable < 2 * size + NOISE_EVALUATIONS
            ):
                break
        assert population is not None
        return population, noise

    def _search(
        self, simulation: Simulation, observed: np.ndarray, f: int, rng: np.random.Generator
    ) -> Particles | None:
        """The draws whose summaries lie closest, if ABC can find any."""
        if f <= _MOST_SEARCHED:
            with contextlib.suppress(TiedDistancesError, NothingCloseError):
                return search(simulation, self._distance(), observed, _SEARCH_SHARE, rng, []).last
        return None

    def _warnings(self, posterior: Posterior, noise: float, m: int, misfit: bool) -> list[str]:
        more = "n_simulations" if self.n_replicates == "auto" else "n_replicates and n_simulations"
        remedy = f"Raise {more}, use fewer summaries, or set shrinkage."
        if noise > _HOPELESS_NOISE:
            return [
                f"The log-likelihood has an sd of {noise:.1f} at {m:,} replicates, so the chains "
                "hardly move, and were stopped early: the draws show where the posterior lies, "
                f"but not its shape or the weights of its modes. "
                f"{'The misfit is the likely cause.' if misfit else remedy}"
            ]
        return tempering.shortfalls(posterior.ess, self.n_particles, 1.0, remedy)
