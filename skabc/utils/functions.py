"""What users' functions say of themselves: whether they take batches, and which arguments."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any


class _Vectorized:
    is_vectorized = True

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"vectorized({getattr(self, '__name__', self.function)})"

    def __reduce_ex__(self, protocol: Any) -> str | tuple[Any, ...]:
        # As a decorator, this object took the name under which pickle looks for the function.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            if self.__module__ != "__main__" or protocol < 4:
                return name
            # Workers cannot import a script's functions, so cloudpickle must see the function.
            self.function.__qualname__ = f"{name}.function"
        return vectorized, (self.function,)


def vectorized(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function as working on a whole batch at once; the function itself is not changed.

    A marked simulator gets each parameter as an array ``(batch, 1, *shape)``, and
    ``size=(batch, n)``. It returns ``(batch, n)`` or ``(batch, n, k)``. A marked distance or
    summary gets simulated data sets with the batch axis first.

    Examples
    --------
    >>> @vectorized
    ... def simulate(mu, sigma, size, rng):
    ...     return mu + sigma * rng.standard_normal(size)
    """
    if not callable(function):
        raise TypeError(f"vectorized marks a function; got {type(function).__name__}.")
    return _Vectorized(function)


def is_vectorized(function: Any) -> bool:
    """Whether a function, the function under a partial, or an object's call carries the mark."""
    if isinstance(function, functools.partial):
        return is_vectorized(function.func)
    return any(getattr(f, "is_vectorized", False) for f in (function, type(function).__call__))


def takes(function: Any, argument: str) -> bool:
    """Whether a function has an argument of this name."""
    try:
        return argument in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
