"""From whatever a user passes as ``summary`` to one fitted function of batches."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from skabc.summaries.base import Summary, check_n_summaries, join_terms
from skabc.summaries.function import FunctionSummary, Identity
from skabc.utils.text import first_few


@dataclass(frozen=True, eq=False)
class JointSummary:
    """Fitted summaries, side by side.

    Attributes
    ----------
    parts : list of Summary
    names : list of str
        Distinct: a name that repeats gets " #2", " #3", and so on.
    observed : ndarray of shape (f,)
        The statistics of the observed data, all finite.
    """

    parts: list[Summary]
    names: list[str]
    observed: np.ndarray

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        """The statistics ``(batch, f)`` of data sets ``(batch, m)`` or ``(batch, m, k)``."""
        values = [part.compute(datasets) for part in self.parts]
        return values[0] if len(values) == 1 else np.hstack(values)

    @property
    def is_identity(self) -> bool:
        """Whether the data are their own summary."""
        return list(map(type, self.parts)) == [Identity]

    def given(self, covariates: np.ndarray | None, groups: np.ndarray | None) -> "JointSummary":
        """See `Summary.given`."""
        return replace(self, parts=[part.given(covariates, groups) for part in self.parts])

    @property
    def is_learned(self) -> bool:
        """Whether some part was learned from simulations."""
        return any(part.inputs != [part] for part in self.parts)

    def before_learning(self) -> "JointSummary":
        """The summaries with the inputs of each learned one in its place, as a function only."""
        parts = [own for part in self.parts for own in part.inputs]
        return JointSummary(parts, [], np.empty(0))

    def terms(self, data: np.ndarray) -> np.ndarray | None:
        """`Summary.terms` of one data set, ``(n, f)``; None unless every part has them."""
        return join_terms([part.terms(data) for part in self.parts])


def as_summary(summary: Any, observed: np.ndarray, pilot: Any = None) -> JointSummary:
    """Fit a summary to the observed data, ``(n,)`` or ``(n, k)``.

    Parameters
    ----------
    summary : None, callable, Summary, or a list of these
        None is the data themselves. A function takes one data set, or a batch if it is marked
        `skabc.vectorized`.
    observed : ndarray
    pilot : skabc.simulation.Pilot, optional
        Simulations, for summaries that are learned.

    Examples
    --------
    >>> fitted = as_summary([np.mean, np.ptp], np.array([1.0, 2.0, 6.0]))
    >>> fitted.names, fitted.observed, fitted(np.eye(2))[0]
    (['mean', 'ptp'], array([3., 5.]), array([0.5, 1. ]))
    """
    with np.errstate(all="ignore"):
        parts = [part.fit(observed, pilot) for part in _parts(summary)]
        check_n_summaries(sum(len(part.names_) for part in parts))
        names = _distinct([name for part in parts for name in part.names_])
        if not names:
            raise ValueError("The summary is empty. It must give at least one number.")
        values = np.hstack([part.compute(observed[None])[0] for part in parts])
    if bad := [name for name, value in zip(names, values, strict=True) if not np.isfinite(value)]:
        remedy = "Drop or change those summaries."
        if n_missing := np.isnan(observed).sum():
            remedy = (
                f"The data have {n_missing} missing (NaN) values: drop them, or use functions "
                "that skip them, such as numpy.nanmean."
            )
        raise ValueError(
            f"{len(bad)} of {len(names)} summaries of the observed data are not finite: "
            f"{first_few(bad)}. {remedy}"
        )
    return JointSummary(parts, names, values)


def allows_missing(summary: Any) -> bool:
    """Whether NaN in a data set means "missing", as it does for a user's own function."""
    return any(part.allows_missing for part in _parts(summary))


def _parts(summary: Any) -> list[Summary]:
    """New, unfitted summaries."""
    if summary is None:
        return [Identity()]
    if isinstance(summary, list | tuple):
        return [part for entry in summary for part in _parts(entry)]
    if isinstance(summary, type):
        raise TypeError(f"The summary is a class. Pass an instance: {summary.__name__}().")
    if isinstance(summary, Summary):
        return [clone(summary)]
    if callable(summary):
        return [FunctionSummary(summary)]
    raise TypeError(
        "The summary must be None, a function of one data set, an object from skabc.summaries, "
        f"or a list of these; got {summary!r}."
    )


def _distinct(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return result
