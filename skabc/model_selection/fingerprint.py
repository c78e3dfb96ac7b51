"""A digest of everything that can decide a fit, the same from one process to the next.

A pickle will not do: it names a function without its code, and holds incidental state.
"""

import contextlib
import functools
import hashlib
import site
import sys
import sysconfig
import types
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from skabc.estimators.base import Estimator
from skabc.estimators.exact import ExactBayes
from skabc.likelihood import LogLikelihood
from skabc.prior import Prior

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, types.EllipsisType)
_HEAP_TYPE = 1 << 9
# Arguments that cannot change an estimate.
_INCIDENTAL = ("n_jobs", "verbose")
# Entries of a class that are bookkeeping, or that copying an instance adds.
_BOOKKEEPING = {"_abc_impl", "__slotnames__", "__firstlineno__", "__dataclass_fields__", "__doc__"}
_BOOKKEEPING |= {"__dict__", "__weakref__", "__module__", "__dataclass_params__"}


def fingerprint(*values: Any) -> str:
    """A digest of values by their content.

    A user's function counts with its code, defaults, closure and the globals that it names. What
    is installed counts with its name and version, and skabc with its source. A value that cannot
    be read gives a digest that never recurs, and a warning.
    """
    digest = hashlib.sha256()
    try:
        _feed(digest, values, [])
    except (TypeError, ValueError, RecursionError) as error:
        warnings.warn(
            f"An estimator refers to something whose content cannot be read ({error}), so its "
            "fits will not be reused. Create that object inside the simulator.",
            stacklevel=2,
        )
        return uuid.uuid4().hex
    return digest.hexdigest()


def behaviour(estimator: Any, X: Any, y: Any = None) -> Any:
    """What an estimator's simulator gives at a few draws from the prior, with a fixed seed.

    It reveals changes that the code does not, such as in a file or a program that it calls.
    """
    # Whatever goes wrong here will go wrong in the fit, where it is recorded.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        prior, rng = estimator._check_prior(), np.random.default_rng(0)
        points = prior.draw_inside(4, rng)[0]
        observed = estimator._check_data(estimator._select_data(X, y))
        if isinstance(estimator, ExactBayes):
            return LogLikelihood(estimator.simulator, observed, prior, None, int)(points)
        covariates = estimator._check_covariates(X, y, len(observed))
        working = estimator._simulating(observed.shape, covariates, None)
        with working._simulation(observed, prior, rng, len(points)) as simulation:
            return simulation.datasets(points)
    return None


def _feed(digest: Any, value: Any, path: list[int]) -> None:
    if type(value) in _PLAIN:
        text = repr(value).encode()
        digest.update(b"%d:%b" % (len(text), text))
    elif id(value) in path:
        digest.update(b"up %d" % path[::-1].index(id(value)))
    else:
        digest.update(b"(")
        for part in _parts(value):
            _feed(digest, part, [*path, id(value)])
        digest.update(b")")


def _parts(value: Any) -> list[Any]:
    """The simpler values that determine one."""
    kind = type(value)
    if kind in (list, tuple):
        return [kind.__name__, *value]
    if kind in (dict, types.MappingProxyType):
        return ["dict", *value.items()]
    if kind in (set, frozenset):
        return ["set", *sorted(map(fingerprint, value))]
    if kind is np.ndarray or isinstance(value, np.generic):
        content = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes())
        return [str(value.dtype), value.shape, getattr(content, "digest", lambda: content)()]
    if isinstance(value, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(value)
        return [kind.__name__, list(frame), pd.util.hash_pandas_object(frame).to_numpy()]
    if isinstance(value, types.ModuleType):
        return [value.__name__, _release(value.__name__)]
    if isinstance(value, types.CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return [value.co_code, value.co_consts, value.co_exceptiontable, *names]
    if isinstance(value, types.FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        # A class made by exec claims to be built in, but unlike those it can be changed.
        made = value.__module__ == "builtins" and value.__flags__ & _HEAP_TYPE
        if (release := _release(value.__module__)) and not made:
            return [value.__module__, value.__qualname__, release]
        members = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
        return [value.__bases__, members]
    return _object_parts(value)


def _object_parts(value: Any) -> list[Any]:
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, Prior):
        return [Prior, value.distributions, value.constraint]
    if isinstance(value, Estimator):
        return [type(value), {k: v for k, v in vars(value).items() if k not in _INCIDENTAL}]
    if isinstance(value, stats.distributions.rv_frozen):
        named = hasattr(stats, value.dist.name)
        return [type(value.dist) if named else value.dist, value.args, value.kwds]
    if value is stats.norm.random_state:  # NumPy's global generator, to which SciPy's objects refer
        return ["global generator"]
    if hasattr(value, "icdf") and type(value).__module__.startswith("scipy."):
        return [type(value), {k: v for k, v in vars(value).items() if not k.endswith("_cache")}]
    if wrapped := getattr(value, "py_func", None) or getattr(value, "__wrapped__", None):
        return [type(value), wrapped]  # Compiled, cached or marked functions.
    if isinstance(value, np.ufunc | types.MemberDescriptorType):
        return [value.__name__]
    recipe = value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return [recipe, _release(getattr(value, "__module__", None) or "builtins")]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _function_parts(function: types.FunctionType) -> list[Any]:
    module = function.__globals__.get("__name__", "")
    release, cells = _release(module), [cell.cell_contents for cell in function.__closure__ or ()]
    if release:
        local = "<locals>" in function.__code__.co_qualname
        return [module, function.__code__.co_qualname, release, cells if local else None]
    names = sorted(set(_names(function.__code__)))
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    # Of the user's own modules, too, it counts the members that it names.
    members, modules = [], [*used.values(), *cells]
    for found in modules:
        if isinstance(found, types.ModuleType) and not _release(found.__name__):
            members.append({name: vars(found)[name] for name in names if name in vars(found)})
            inner = [m for m in members[-1].values() if isinstance(m, types.ModuleType)]
            modules += [m for m in inner if not any(m is seen for seen in modules)]
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, cells, used, members, vars(function)]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _release(module: str) -> str | None:
    """What identifies the content of an installed package; None for the user's own code."""
    name = module.partition(".")[0]
    if name == "skabc":
        return _own_source()
    if name in sys.stdlib_module_names:
        return f"Python {sys.version_info.major}.{sys.version_info.minor}"
    package = sys.modules.get(name)
    installed = (sysconfig.get_path("purelib"), *site.getsitepackages(), site.getusersitepackages())
    if name != "__main__" and (getattr(package, "__file__", None) or "").startswith(installed):
        return getattr(package, "__version__", "installed")
    return None


@functools.cache
def _own_source() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
