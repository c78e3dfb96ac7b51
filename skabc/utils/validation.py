"""Checks on users' arguments: counts, numbers, options, seeds and functions."""

import inspect
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return a whole number as an int. Floats such as ``1e6`` count as whole."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")
    return int(value)


def check_counts(values: Any, name: str, minimum: int) -> list[int]:
    """Return a sequence of whole numbers as a list. One number means ``minimum`` up to that."""
    if np.ndim(values) == 0:
        return list(range(minimum, check_count(values, name, minimum) + 1))
    if not len(values):
        raise ValueError(f"{name} is empty. Give at least one.")
    return [check_count(value, f"Each of {name}", minimum) for value in values]


def check_number(value: Any, name: str, minimum: float) -> float:
    """Return a number that is at least ``minimum`` as a float."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= minimum:
        raise ValueError(f"{name} must be a number of at least {minimum:g}; got {value!r}.")
    return float(value)


def check_level(value: Any, name: str = "level") -> float:
    """Return a probability that lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a fraction between 0 and 1; got {value!r}.")
    return float(value)


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """Raise unless ``value`` is one of ``options``."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def check_rng(random_state: Any) -> np.random.Generator:
    """Turn a ``random_state`` argument into a generator."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a non-negative integer or a NumPy generator; "
            f"got {random_state!r}."
        ) from None


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """A copy of a user's estimator, in which each ``random_state`` left open comes from ``rng``."""
    copy = clone(estimator, safe=False)
    for name, value in getattr(copy, "get_params", dict)().items():
        if name.split("__")[-1] == "random_state" and value is None:
            copy.set_params(**{name: int(rng.integers(2**31))})
    return copy


def check_signature(function: Callable[..., Any], role: str, keywords: Collection[str]) -> None:
    """Raise unless ``function`` can be called with exactly these keyword arguments."""
    if isinstance(function, type):
        raise TypeError(f"The {role} is a class. Pass an instance: {function.__name__}().")
    if not callable(function):
        raise TypeError(f"The {role} must be callable; got {type(function).__name__}.")
    signature = inspect.signature(function)
    try:
        signature.bind_partial(**dict.fromkeys(keywords))
        signature.bind(**dict.fromkeys(keywords))
    except TypeError as error:
        call = ", ".join(f"{keyword}=..." for keyword in keywords)
        raise TypeError(
            f"The {role} will be called as f({call}), but its arguments are "
            f"({', '.join(signature.parameters)}): {error}. "
            "Make its arguments match that call, with the parameters named as in the prior."
        ) from None
