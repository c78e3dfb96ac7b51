"""The base of all estimators: a fit, and the samples, predictions and score that follow."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skabc.distances import Distance, Summaries
from skabc.methods.final_check import Answer, answer_draws, check_answer, n_checked
from skabc.methods.ignored import N_PAIRS, blind_spot
from skabc.methods.outliers.notes import pull_notes
from skabc.methods.scoring import conditional_score, predictive_score
from skabc.posterior import Posterior
from skabc.problem import Prior, Problem
from skabc.problem.covariates import check_covariates
from skabc.problem.layout import Parts, is_table
from skabc.problem.naming import by_name
from skabc.problem.preparation import prepare
from skabc.samplers import Particles
from skabc.simulation import Lookup, Simulation, open_checkpoint, open_simulation, successes
from skabc.summaries import allows_missing
from skabc.utils.data import as_table
from skabc.utils.functions import takes
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_rng

# Data sets behind a regression's prediction, whose Monte Carlo error is then 2% of the noise's sd.
_N_PREDICTED = 2500
# Numbers that a prediction holds at once.
_PREDICTED_NUMBERS = 5_000_000
# A budget this many times the one that a fit was planned for deserves a new plan.
_OUTGROWN = 5
# Effective draws, for each parameter plus one, below which even the sds are guesses.
_DRAWS_PER_PARAMETER = 5


@dataclass(repr=False, eq=False)
class Estimator(BaseEstimator, ABC):
    """The base of all estimators. Subclasses are dataclasses, and implement `_fit`."""

    simulator: Any
    prior: Any = None
    _: KW_ONLY
    n_simulations: int = 500_000
    transformer: Any = None
    checkpoint: Any = None
    on_error: str = "raise"
    timeout: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | str = "auto"

    # Options of `prepare`.
    _PREPARATION: ClassVar[dict[str, Any]] = {}

    def problem(self, X: Any = None, y: Any = None, groups: Any = None) -> Problem:
        """The model, the prior and these data, checked as by `fit`."""
        rules = self._allows_missing(), self.on_error, self.timeout
        return Problem.from_data(self.simulator, self.prior, X, y, groups, *rules)

    def fit(self, X: Any = None, y: Any = None, groups: Any = None) -> Self:
        """Fit the model to data, given as ``fit(data)`` or ``fit(y=data)``.

        The data are a list, array, Series or DataFrame of numbers, with one row per observation.
        ``fit(X, y)`` is a regression: the simulator must have an argument ``X``, and simulates y
        given those covariates. ``groups`` has a label for each row; a simulator with an argument
        ``groups`` gets them as integers from 0.
        """
        problem, rng = self.problem(X, y, groups), check_rng(self.random_state)
        columns = problem.observed if problem.covariates is None else problem.covariates
        table = as_table(y if X is None else X, columns)
        validate_data(BaseEstimator(), table, skip_check_array=True)  # Refuses bad column names.
        budget = self._budget()
        with open_checkpoint(self, problem, budget, rng) as checkpoint:
            messages = [] if checkpoint is None else checkpoint.messages
            unordered = getattr(self._distance(), "is_whole_sample", False)
            problem, transformer = prepare(
                problem, self.transformer, rng, unordered=unordered, **self._PREPARATION
            )
            options = self.n_jobs, self.verbose, checkpoint
            with open_simulation(problem, rng, budget, *options) as simulation:
                simulation.reserve = n_checked
                results = self._fit(simulation, rng, messages)
                simulation.reserve = lambda budget: 0
                results |= self._check(simulation, results, rng, messages)
        problem = simulation.problem
        if (outliers := results.get("outliers_")) is not None:
            results["outliers_"] = problem.for_each_row(outliers)
        if self._plans_ahead() and simulation.budget >= _OUTGROWN * simulation.plan.budget:
            messages.append(
                f"The checkpoint began with n_simulations={simulation.plan.budget:,}, and the "
                "early stages of this fit keep the sizes that they had then. A new checkpoint "
                "would make better use of this budget."
            )
        # Results are set together at the end, so a fit that fails leaves the last one whole.
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.problem_, self.prior_, self.observed_ = problem, problem.prior, problem.observed
        self.warnings_: list[str] = messages
        self.n_simulations_, self.n_failed_ = simulation.n_spent, simulation.n_failed
        self.checksum_ = simulation.checksum  # By which a study knows the same simulations again.
        self.failed_ = problem.prior.frame(simulation.failed)
        self.__dict__.update(results)
        if transformer is not None:
            self.transformer_ = transformer
        validate_data(self, table, skip_check_array=True)
        for message in messages:
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @abstractmethod
    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        """Return the fitted attributes, and append to ``messages`` what the user must be told."""

    def _budget(self) -> int:
        """The most simulations that a fit may make."""
        return check_count(self.n_simulations, "n_simulations", 10)

    def _check(
        self,
        simulation: Simulation,
        results: dict[str, Any],
        rng: np.random.Generator,
        messages: list[str],
    ) -> dict[str, Any]:
        """Add to ``messages`` what is wrong with the results, and return any further attributes."""
        dim, posterior = simulation.prior.dim, results.get("posterior_")
        if posterior and posterior.ess < (needed := _DRAWS_PER_PARAMETER * (dim + 1)):
            messages.append(
                f"{posterior.ess:.0f} effective draws cannot describe a posterior of {dim} "
                f"parameter(s). Raise n_particles and the budget, for at least {needed}."
            )
        distance = results.get("distance_") or self._distance()
        summary = results.get("summary_") or getattr(distance, "summary_", None)
        is_sample = getattr(distance, "is_whole_sample", is_table(simulation.problem.layout))
        if isinstance(simulation, Lookup):  # Its rows near the answer stand in for fresh ones.
            if is_sample and summary is None:
                near = answer_draws(results, simulation.prior)(4 * N_PAIRS, rng)
                points, datasets = simulation.collect(near)
                made = [x for x in datasets if x is not None]
                if message := blind_spot(simulation.problem, points, made, rng):
                    messages.append(message)
            return {}
        by_model = results.get("cov_type_", "model") == "model"  # Else errors are from the data.
        answer = Answer(
            answer_draws(results, simulation.prior),
            uses_prior=posterior is not None,
            summary=summary and summary.before_learning(),
            is_whole_sample=is_sample and summary is None,
            by_distance=distance is not None and by_model,
            takes_normal=getattr(self, "likelihood", None) in ("gaussian", "unbiased"),
            is_sharp=self._is_sharp() and by_model,
            outliers=results.get("outliers_"),
        )
        message, pull = check_answer(simulation, answer, rng)
        messages += [message] if message else []
        return {"outlier_pull_": pull} if np.any(answer.outliers) else {}

    def _is_sharp(self) -> bool:
        """Whether the settings ask for all that the comparison can tell, and add no width."""
        weights = getattr(self, "weights", "optimal")
        optimal = isinstance(weights, str) and weights == "optimal"
        return optimal and getattr(self, "tolerance", None) is None

    def _distance(self) -> Distance | None:
        """A new, unfitted distance, if the estimator compares data by one."""
        return None

    def _allows_missing(self) -> bool:
        """Whether NaN in the observed and simulated data means "missing"."""
        distance = self._distance()
        return isinstance(distance, Summaries) and allows_missing(distance.summary)

    def _plans_ahead(self) -> bool:
        """Whether stages that a larger budget cannot revisit limit the quality of the result."""
        return True

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments by name; with ``deep``, also those of arguments that have their own."""
        params = super().get_params(deep)
        if "summary" in params:  # See `_SummaryArgument`.
            summary = params["summary"] = vars(self)["summary"]
            if deep and hasattr(summary, "get_params") and not isinstance(summary, type):
                params |= {f"summary__{k}": value for k, value in summary.get_params().items()}
        return params

    def summary(self, level: float = 0.95) -> Table:
        """The posterior's table, a DataFrame, with notes on what the fit cost and any warning."""
        check_is_fitted(self)
        return self.posterior_.summary(level).with_notes(*self.notes())

    def notes(self) -> list[str]:
        """The lines under `summary` that tell how the fit went."""
        return [
            *pull_notes(getattr(self, "outlier_pull_", None)),
            self._cost(),
            *(f"Warning: {message}" for message in self.warnings_),
        ]

    def _cost(self) -> str:
        return f"{self.n_simulations_:,} simulations, of which {self.n_failed_:,} failed."

    def sample(self, n_datasets: int = 1, random_state: Any = None, *, X: Any = None) -> Any:
        """Simulate data sets from the posterior predictive distribution.

        Failed simulations are replaced. ``random_state`` defaults to the estimator's. The data sets
        are on the scale of the data, before any transformer. In a regression they are for the
        covariates ``X``: by default, those of the fit.

        Returns
        -------
        ndarray of shape (n_datasets, n) or (n_datasets, n, k)
            Or a list, if the simulator's samples differ in length, or are dicts or tuples.
        """
        check_is_fitted(self)
        n_datasets = check_count(n_datasets, "n_datasets")
        rng = check_rng(self.random_state if random_state is None else random_state)
        problem = self.problem_.untransformed() if X is None else self._at(X)
        draw = self.particles_.draw
        datasets = successes(problem, n_datasets, rng, self.n_jobs, self.verbose, draw)[1]
        stackable = len(set(map(len, datasets))) == 1 and not isinstance(problem.layout, Parts)
        datasets = list(map(problem.as_given, datasets))
        return np.array(datasets) if stackable else datasets

    def _at(self, X: Any) -> Problem:
        """The problem of simulating y at other covariates."""
        problem = self.problem_.untransformed()
        if problem.covariates is None:
            raise ValueError("The estimator was fitted without covariates. Call fit(X, y) first.")
        covariates = check_covariates(X)
        validate_data(self, as_table(X, covariates), skip_check_array=True, reset=False)
        return replace(
            problem,
            observed=np.zeros((len(covariates), *problem.observed.shape[1:])),
            covariates=covariates.reshape(-1, *problem.covariates.shape[1:]),
            # New rows belong to no known group, so each is one of its own.
            groups=None if problem.groups is None else np.arange(len(covariates)),
        )

    def _predictive_mean(self, X: Any, statistic: Callable[[np.ndarray], Any]) -> Any:
        """Average a statistic of predictive data sets at X, a few at a time.

        The seed is fixed, so that a fit has one prediction and one score.
        """
        check_is_fitted(self)
        n_rows, rng = len(self._at(X).observed), np.random.default_rng(0)
        size = min(max(_PREDICTED_NUMBERS // (n_rows * self.observed_[0].size), 2), _N_PREDICTED)
        total, n_blocks = 0.0, _N_PREDICTED // size
        for _ in range(n_blocks):
            datasets = self.sample(size, rng, X=X)
            if isinstance(datasets, list) or datasets.shape[1] != n_rows:
                raise ValueError("To predict, the simulator must return a row for each row of X.")
            total += statistic(datasets)
        return total / n_blocks

    @available_if(lambda self: takes(self.simulator, "X"))
    def predict(self, X: Any) -> np.ndarray:
        """The posterior predictive mean of y at each row of ``X``, by simulation.

        For quantiles, or a model whose mean does not exist, use ``sample(n, X=X)``.
        """
        return self._predictive_mean(X, lambda datasets: np.nanmean(datasets, axis=0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if takes(self.simulator, "X"):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any = None, y: Any = None) -> float:
        """Minus the energy score of the posterior predictive on held-out rows: higher is better.

        It does not depend on the estimator's distance, so it can compare any two estimators. It
        treats the rows as independent. In a regression, each row of y is scored against the
        predictive distribution at its own covariates.
        """
        check_is_fitted(self)
        if self.problem_.layout:
            raise ValueError("A score is of held-out rows, so fit an array or a frame of them.")
        if X is not None and np.ndim(y) == 2:
            y = by_name(y, self.problem_.names, None)
        given = self.problem(X, y)
        held_out = given.observed
        if given.covariates is not None:
            if held_out.shape[1:] != self.observed_.shape[1:]:
                raise ValueError(f"y has shape {held_out.shape}, but had {self.observed_.shape}.")
            return self._predictive_mean(X, lambda datasets: conditional_score(datasets, held_out))
        table = as_table(y if X is None else X, held_out)
        validate_data(self, table, skip_check_array=True, reset=False)
        return predictive_score(self.sample, len(self.observed_), held_out)


class _SummaryArgument:
    """The default of a field ``summary``, which also names every estimator's table of results.

    Assignment stores the argument, which ``get_params`` returns; reading gives the method.
    """

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return None if instance is None else Estimator.summary.__get__(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)["summary"] = value


SUMMARY_ARGUMENT = _SummaryArgument()


def posterior_results(
    particles: Particles, prior: Prior, rng: np.random.Generator, noise: Any = 0.0
) -> dict[str, Any]:
    """The fitted attributes that follow from a posterior's draws."""
    posterior = Posterior(
        prior.values(particles.points),
        particles.weights,
        prior.names,
        bounds=prior.bounds,
        discrete=prior.discrete,
        n_chains=particles.n_chains,
        noise=noise,
        random_state=rng,
        labels=prior.labels,
        space=prior.space,
    )
    return {
        "posterior_": posterior,
        "params_": posterior.mean().rename(None),
        "history_": pd.DataFrame(particles.history).rename_axis("round"),
        "particles_": replace(particles, outputs=particles.outputs[:, :1].copy()),
    }
