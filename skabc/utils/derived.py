"""Parameters by name, from their scalar columns, and users' functions of them."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """``beta[0]``, ``beta[1]``, ... for an array, and the name itself for a scalar."""
    return [f"{name}[{','.join(map(str, i))}]" if i else name for i in np.ndindex(shape)]


def unlabelled(name: str, labels: Mapping[str, str]) -> str:
    """The name that a label such as ``beta[educ]`` stands for; anything else as it is."""
    return next((own for own, label in labels.items() if label == name), name)


def derived_labels(
    functions: Mapping[str, Callable[..., Any]], names: Sequence[str], labels: Mapping[str, str]
) -> dict[str, str]:
    """A derived vector takes the labels of a vector of its length that its function names."""
    result: dict[str, str] = {}
    for name, columns in named_columns(names).items():
        for argument in inspect.signature(functions[name]).parameters if name in functions else ():
            own = [label for key, label in labels.items() if key.rpartition("[")[0] == argument]
            if columns.shape == (len(own),):
                shown = [name + label.removeprefix(argument) for label in own]
                result |= dict(zip(entry_names(name, columns.shape), shown, strict=True))
    return result


def named_columns(names: Sequence[str]) -> dict[str, np.ndarray]:
    """The columns of each named parameter, laid out in that parameter's shape."""
    groups: dict[str, list[int]] = {}
    shapes = {}
    for column, name in enumerate(names):
        entry = re.fullmatch(r"(.+)\[(\d+(?:,\d+)*)\]", name)
        base = entry[1] if entry else name
        groups.setdefault(base, []).append(column)
        shapes[base] = [int(i) + 1 for i in entry[2].split(",")] if entry else []
    whole = {k: v for k, v in groups.items() if len(v) == np.prod(shapes[k])}
    parts = {names[j]: np.array(j) for k in groups if k not in whole for j in groups[k]}
    return {name: np.reshape(columns, shapes[name]) for name, columns in whole.items()} | parts


def derived_columns(
    functions: Mapping[str, Callable[..., Any]],
    names: Sequence[str],
    values: np.ndarray,
    fixed: Mapping[str, Any],
) -> tuple[list[str], np.ndarray]:
    """The names and values ``(n, m)`` of functions of the parameters ``(n, len(names))``."""
    if not functions:
        raise ValueError("Name a function of the parameters: derive(ratio=lambda a, b: a / b).")
    n = len(values)
    parameters = {name: np.broadcast_to(v, (n, *np.shape(v))) for name, v in fixed.items()}
    parameters |= {name: values.take(at, axis=1) for name, at in named_columns(names).items()}
    labels, columns = [], []
    for label, function in functions.items():
        arguments = {name: parameters[name].copy() for name in _named(function, label, parameters)}
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(function(**arguments), float)
            if result.shape[:1] != (n,):
                raise ValueError(f"Its result has shape {result.shape}, for {n} values.")
        except Exception as error:
            error.add_note(
                f"Raised by the function for {label!r}, which gets each parameter as an array of "
                "many values, along the first axis: write beta[:, 0], not beta[0], and use NumPy."
            )
            raise
        labels += entry_names(label, result.shape[1:])
        columns.append(result.reshape(n, -1))
    return labels, np.hstack(columns)


def _named(function: Any, label: str, parameters: Mapping[str, Any]) -> list[str]:
    if not callable(function):
        raise TypeError(f"{label} must be a function of the parameters; got {function!r}.")
    arguments = inspect.signature(function).parameters.values()
    for argument in arguments:
        needed = argument.default is argument.empty and argument.kind != argument.VAR_KEYWORD
        if needed and argument.name not in parameters:
            raise ValueError(
                f"The function for {label!r} has an argument {argument.name!r}, but the parameters "
                f"are {', '.join(parameters)}."
            )
    if any(argument.kind == argument.VAR_KEYWORD for argument in arguments):
        return list(parameters)
    return [argument.name for argument in arguments if argument.name in parameters]
