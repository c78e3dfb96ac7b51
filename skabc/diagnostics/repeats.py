"""Repeating an analysis on simulated data sets, with one warning for all that went wrong."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from skabc.simulation import progress_bar

# If this many analyses fail before one succeeds, the fault is in the settings, not the data.
_PATIENCE = 10


def repeat(
    analyse: Callable[..., Any], cases: Sequence[tuple], n_jobs: int | None, verbose: bool | str
) -> tuple[list[Any], list[str]]:
    """``analyse(*case)`` for each case, None where it raised; and notes on errors and warnings."""
    results, errors, cautions = [], [], []
    tasks = (delayed(_attempt)(analyse, case) for case in cases)
    with progress_bar(len(cases), verbose, " data sets") as progress:
        for result, error, caught in Parallel(n_jobs, return_as="generator")(tasks):
            results.append(result)
            errors += [error] if error else []
            cautions += caught[:1]
            progress.update()
            if len(errors) == len(results) == min(_PATIENCE, len(cases)):
                errors[0].add_note(f"The first {len(errors)} simulated data sets all failed.")
                raise errors[0]
    notes = []
    for found, verb, category in [
        (errors, "failed, and are left out", FitFailedWarning),
        (cautions, "gave a warning", ConvergenceWarning),
    ]:
        if found:
            notes.append(f"{len(found)} of {len(cases)} fits {verb}. The first: {found[0]}")
            warnings.warn(notes[-1], category, stacklevel=3)
    return results, notes


def _attempt(analyse: Callable[..., Any], case: tuple) -> tuple[Any, Exception | None, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return analyse(*case), None, [str(warning.message) for warning in caught]
        except Exception as error:
            return None, error, []
