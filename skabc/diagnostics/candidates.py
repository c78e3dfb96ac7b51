"""The models of a comparison, as users give them: each one's problem, and its prior odds."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import stats

from skabc.problem import Problem
from skabc.problem.prior import is_fixed
from skabc.utils.functions import is_vectorized


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Add the model's name to any exception."""
    try:
        yield
    except Exception as error:
        error.add_note(f"In the model {name!r}.")
        raise


def check_models(models: Any, data: dict, kind: Any, shared: dict[str, Any]) -> dict[str, Problem]:
    """Each model's problem by name, as an estimator of this ``kind`` would check it."""
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError("models must be a dict of two or more models by name.")
    problems = {}
    for name, model in models.items():
        pair = model if isinstance(model, tuple | list) else (model, None)
        if len(pair) != 2 or not callable(pair[0]):
            raise TypeError(
                f"The model {name!r} must be a built-in model or a pair (simulator, prior); got "
                f"{type(model).__name__}."
            )
        if isinstance(fixed := pair[1], Mapping) and all(map(is_fixed, fixed.values())):
            pair = _Idle(pair[0]), {**fixed, _Idle.NAME: stats.uniform()}
        with blame(name):
            problems[name] = kind(*pair, **shared).problem(**data)
    return problems


class _Idle:
    """A model with no free parameter, given one that it ignores: a sampler must move something."""

    NAME = "idle_parameter"

    def __init__(self, simulator: Any) -> None:
        self.simulator, self.is_vectorized = simulator, is_vectorized(simulator)

    @property
    def __signature__(self) -> inspect.Signature:
        idle = inspect.Parameter(self.NAME, inspect.Parameter.KEYWORD_ONLY)
        own = inspect.signature(self.simulator).parameters.values()
        return inspect.Signature(sorted([*own, idle], key=lambda argument: argument.kind))

    def __call__(self, **arguments: Any) -> Any:
        del arguments[self.NAME]
        return self.simulator(**arguments)


def prior_odds(model_prior: Mapping[str, float] | None, names: Sequence[str]) -> np.ndarray:
    """The weight of each model, in the order of the names."""
    if model_prior is None:
        return np.ones(len(names))
    if isinstance(model_prior, Mapping) and set(model_prior) == set(names):
        odds = np.array([model_prior[name] for name in names], float)
        if ((odds > 0) & (odds < np.inf)).all():
            return odds
    raise ValueError(f"model_prior must give a positive weight to each of {names}, by name.")
