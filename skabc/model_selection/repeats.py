"""Repeating an analysis on many data sets, with one warning for all that went wrong."""

import functools
import time
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from skabc.simulation import Workers, progress_bar
from skabc.utils.threads import caught_warnings

# If the analyses of this many first cases all fail, the fault is in the settings, not the data.
_PATIENCE = 10


class Attempt(NamedTuple):
    """How an analysis ended. An error is text, since not every exception survives pickling."""

    value: Any  # None after an error
    error: str
    warning: str  # a line for each distinct one
    seconds: float


def attempt_each(
    analyse: Callable[..., Any], cases: Sequence[tuple], n_jobs: int | None, verbose: bool | str
) -> Generator[tuple[int, Attempt], None, None]:
    """The position of each case and the outcome of ``analyse(*case)``, as soon as it ends."""
    outcomes = Workers(n_jobs).map(functools.partial(_attempt, analyse), enumerate(cases))
    with progress_bar(len(cases), verbose, " fits") as progress:
        for outcome in outcomes:
            progress.update()
            yield outcome


def repeat(
    analyse: Callable[..., Any], cases: Sequence[tuple], n_jobs: int | None, verbose: bool | str
) -> tuple[list[Any], list[str]]:
    """``analyse(*case)`` for each case, None where it raised; and the notes of `announce`.

    If the first few cases all fail, their error is raised.
    """
    done: dict[int, Attempt] = {}
    first = range(min(_PATIENCE, len(cases)))
    with closing(attempt_each(analyse, cases, n_jobs, verbose)) as outcomes:
        for index, attempt in outcomes:
            done[index] = attempt
            if all(i in done and done[i].error for i in first):
                break
        else:
            values, errors, messages, _ = zip(*(done[i] for i in sorted(done)), strict=True)
            return list(values), announce(errors, messages, stacklevel=3)
    try:
        analyse(*cases[0])  # Once more in this process, for the exception and its traceback.
        raise RuntimeError(done[0].error)
    except Exception as error:
        error.add_note(f"The first {len(first)} simulated data sets all failed.")
        raise


def announce(
    errors: Sequence[str], messages: Sequence[str], *, stacklevel: int, hint: str = ""
) -> list[str]:
    """Warn once of the fits that failed and once of those that warned, and return both texts.

    Each sequence has an entry for each fit, which is empty if there is nothing to tell.
    """
    notes = []
    for texts, verb, category in [
        (errors, "failed, and are left out", FitFailedWarning),
        (messages, "gave a warning", ConvergenceWarning),
    ]:
        if found := list(filter(None, texts)):
            notes.append(f"{len(found)} of {len(texts)} fits {verb}{hint}. The first: {found[0]}")
            warnings.warn(notes[-1], category, stacklevel=stacklevel + 1)
    return notes


def _attempt(analyse: Callable[..., Any], task: tuple[int, tuple]) -> tuple[int, Attempt]:
    index, case = task
    value, error, started = None, "", time.perf_counter()
    with caught_warnings() as caught:
        try:
            value = analyse(*case)
        except Exception as raised:
            error = " ".join("".join(traceback.format_exception_only(raised)).split())
    texts = dict.fromkeys(caught)
    return index, Attempt(value, error, "\n".join(texts), time.perf_counter() - started)
