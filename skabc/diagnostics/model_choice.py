"""Posterior probabilities of several simulators, by ABC or by their learned likelihoods."""

import functools
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from skabc import plot
from skabc.diagnostics.candidates import blame, check_models, prior_odds
from skabc.diagnostics.common_distance import fit_common_distance
from skabc.diagnostics.confusion import Confusion, confusion
from skabc.diagnostics.evidence import sample_evidence
from skabc.diagnostics.learned_evidence import compare_evidence
from skabc.diagnostics.probabilities import ModelDraws, probability_path, shortfalls
from skabc.diagnostics.report import Report
from skabc.distances import Summaries, as_distance
from skabc.estimators.abc import DistanceABC
from skabc.estimators.neural import NeuralLikelihood
from skabc.methods.ignored import GROUPS, N_PAIRS, ORDER, ignored_under_prior
from skabc.problem import Problem
from skabc.problem.preparation import prepare
from skabc.simulation import Simulation, progress_bar
from skabc.utils.table import Table
from skabc.utils.validation import check_count, check_number, check_option, check_rng

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The least budget that leaves a model's search a few rounds.
_MIN_SIMULATIONS = 1000
# The default budget of each model under ABC.
_N_SIMULATIONS = 200_000


@dataclass(frozen=True, repr=False, eq=False)
class ModelComparison(Report):
    """The result of `compare_models`.

    Attributes
    ----------
    probabilities, errors : pandas.Series
        The posterior probability of each model, and its Monte Carlo standard error.
    tolerance : float
    path : pandas.DataFrame
        The "probability" and "mcse" of each model at lower tolerances.
    warnings : list of str
    """

    probabilities: pd.Series
    errors: pd.Series
    tolerance: float
    path: pd.DataFrame
    warnings: list[str]
    table: Table
    _problems: dict[str, Problem]
    _compare: functools.partial

    def summary(self) -> Table:
        """Each model's probability and log evidence, with what shows their precision."""
        return self.table

    def plot(self, *, ax: Any = None) -> "Axes":
        """Draw the probabilities against the tolerance. See `skabc.plot.probabilities`."""
        return plot.probabilities(self.path["probability"], self.path["mcse"], ax=ax)

    def confusion(
        self,
        n_replications: int = 20,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | str = "auto",
        **settings: Any,
    ) -> Confusion:
        """Repeat the comparison on ``n_replications`` data sets from each model's prior.

        Each costs as much as this one did. ``settings`` replace arguments of `compare_models`,
        such as ``n_simulations`` and ``n_particles``.
        """
        settings |= {"n_jobs": None, "verbose": False}
        if "summary" in settings:
            settings.setdefault("distance", None)
        compare = functools.partial(self._compare, **settings)
        return confusion(compare, self._problems, n_replications, n_jobs, random_state, verbose)


def compare_models(
    models: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    *,
    method: str = "abc",
    groups: Any = None,
    distance: Any = None,
    summary: Any = None,
    model_prior: Mapping[str, float] | None = None,
    transformer: Any = None,
    n_simulations: int | None = None,
    n_particles: int = 512,
    tolerance: float | None = None,
    on_error: str = "raise",
    timeout: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | str = "auto",
) -> ModelComparison:
    """The posterior probability of each of several models.

    Parameters
    ----------
    models : dict
        By name, a built-in model or a pair ``(simulator, prior)``. The prior may fix every
        parameter, or be empty. A model is taken given its
        constraint and a successful simulation: it is not penalised for either.
    X, y, groups
        The data, as for ``fit``.
    method : {"abc", "likelihood"}, default="abc"
        With "abc", probabilities are in proportion to prior(model) P(distance ≤ tolerance | model).
        They tend to the exact ones as the tolerance falls only if the distance sees all that tells
        the models apart; for series, that needs a ``transformer`` or summaries. "likelihood" takes
        the evidence of `skabc.NeuralLikelihood`, which has no tolerance, and sees order, covariates
        and groups.
    distance, transformer, on_error, timeout, n_jobs, random_state, verbose
        As for `skabc.DistanceABC`. The default distance is Hellinger's.
    summary : callable, Summary, or a list of these, optional
        In place of a distance, as for `skabc.SummaryABC`. Each is scaled by its noise near the
        data, averaged over the models. `skabc.summaries.Learned` learns to predict the model.
    model_prior : dict, optional
        Positive prior weights by name; equal by default.
    n_simulations : int, optional
        For each model: by default 200,000 for ABC, and else as for `skabc.NeuralLikelihood`.
        A distance between samples takes 32 more, to see whether the order of the rows matters.
    n_particles : int, default=512
        The effective sample size, over all models, that sets the tolerance.
    tolerance : float, optional
        Used if it can be reached. By default it is as low as the budget allows.

    Returns
    -------
    ModelComparison
        With ``probabilities``, ``errors``, ``plot()`` and ``confusion()``.

    References
    ----------
    Robert, Cornuet, Marin and Pillai (2011), PNAS 108, 15112-15117.
    """
    check_option(method, "method", ("abc", "likelihood"))
    if method == "likelihood":
        if distance is not None or tolerance is not None:
            raise ValueError("method='likelihood' has no distance and no tolerance. Drop them.")
        settings = {"summary": summary, "transformer": transformer, "n_simulations": n_simulations}
        settings |= {"on_error": on_error, "timeout": timeout, "n_jobs": n_jobs}
        data = {"X": X, "y": y, "groups": groups}
        return _by_likelihood(models, data, model_prior, settings, random_state, verbose)
    budget = _N_SIMULATIONS if n_simulations is None else n_simulations
    budget = check_count(budget, "n_simulations", _MIN_SIMULATIONS)
    n_particles, rng = check_count(n_particles, "n_particles", 2), check_rng(random_state)
    floor = 0.0 if tolerance is None else check_number(tolerance, "tolerance", 0)
    if distance is not None and summary is not None:
        raise ValueError("Both distance and summary were given. Pass one of them.")
    if distance is None:
        distance = "hellinger" if summary is None else Summaries(summary)
    shared = {"distance": distance, "transformer": transformer, "n_jobs": n_jobs}
    shared |= {"on_error": on_error, "timeout": timeout}
    problems = check_models(models, {"X": X, "y": y, "groups": groups}, DistanceABC, shared)
    odds, first = prior_odds(model_prior, list(problems)), next(iter(problems.values()))
    measure = as_distance(distance)
    first = prepare(first, transformer, rng, unordered=measure.is_whole_sample)[0]
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar(len(problems), verbose, " models"))
        pilots = {}
        for (name, problem), stream in zip(problems.items(), rng.spawn(len(problems)), strict=True):
            with blame(name):
                simulation = Simulation(problem.then(*first.steps), stream, budget, n_jobs)
                pilots[name] = stack.enter_context(simulation).pilot
                pilots[name](1)  # A mistake in the last model shows before the first is run.
        fitted = fit_common_distance(measure, first.compared, pilots, rng)
        evidence = []
        for name, pilot in pilots.items():
            with blame(name):
                evidence.append(sample_evidence(pilot.simulation, fitted, n_particles, tolerance))
            progress.update()
        failures = {name: pilot.simulation.n_failed for name, pilot in pilots.items()}
        unordered = measure.is_whole_sample and transformer is None
        blind = unordered and any(_rows_depend(p.simulation, rng) for p in pilots.values())
    draws = ModelDraws(evidence, odds, floor)
    level = int(np.argmax(draws.sizes >= min(n_particles, draws.sizes.max())))
    reached = float(draws.tolerances[level])
    table = Table(draws.at(reached), index=list(problems))
    table["ess"] = table["ess"].round().astype(int).astype(object)
    table["closest"] = [model.distances[0] for model in evidence]
    messages = shortfalls(draws, level, table, n_particles, tolerance)
    if blind:
        messages.append(
            "A model's rows depend on each other, and this distance ignores their order and any "
            "groups. Use method='likelihood', a LagEmbedding, or summaries of the dependence."
        )
    for text in messages:
        warnings.warn(text, ConvergenceWarning, stacklevel=2)
    table.with_notes(
        f"Tolerance {reached:.4g} on the {type(fitted).__name__} distance, after {budget:,} "
        "simulations of each model.",
        *(f"{name}: {count:,} simulations failed." for name, count in failures.items() if count),
        *(f"Warning: {text}" for text in messages),
    )
    shared |= {"model_prior": model_prior, "n_simulations": budget, "n_particles": n_particles}
    again = functools.partial(compare_models, models, **shared, tolerance=tolerance)
    path = probability_path(draws, level, table.index)
    return ModelComparison(
        table["probability"], table["mcse"], reached, path, messages, table, problems, again
    )


def _by_likelihood(
    models: Any, data: dict, model_prior: Any, settings: dict, random_state: Any, verbose: Any
) -> ModelComparison:
    problems = check_models(models, data, NeuralLikelihood, settings)
    # One seed, so that a random transformer or summary is the same for all.
    seed, odds = check_rng(random_state).integers(2**63), prior_odds(model_prior, list(problems))
    options = settings | {"random_state": int(seed), "verbose": verbose}
    table, messages = compare_evidence(problems, data, odds, **options)
    for text in messages:
        warnings.warn(text, ConvergenceWarning, stacklevel=3)
    p, errors = table["probability"], table["mcse"]
    path = pd.DataFrame(
        [pd.concat({"probability": p, "mcse": errors})], pd.Index([0.0], name="tolerance")
    )
    options = settings | {"method": "likelihood", "model_prior": model_prior}
    again = functools.partial(compare_models, models, **options)
    return ModelComparison(p, errors, 0.0, path, messages, table, problems, again)


def _rows_depend(simulation: Simulation, rng: np.random.Generator) -> bool:
    """Whether a model's rows depend on their order or group, by a few simulations more."""
    simulation.budget += 2 * N_PAIRS
    simulation.switch(simulation.problem.untransformed())
    return not {ORDER, GROUPS}.isdisjoint(ignored_under_prior(simulation, rng))
