"""The result of a study: its records, and their table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skabc.utils.table import Table, with_html_notes

_SHOWN = ["mean", "std", "length", "coverage", "bias", "rmse", "rmse_mcse", "time"]
_SHOWN += ["n_failed", "n_warned"]
# Distinct messages that a printed study quotes.
_MAX_MESSAGES = 5


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The fits of several estimators to the same data sets.

    Attributes
    ----------
    records : pandas.DataFrame
        A row for each estimator, replication and parameter: ``truth``, ``estimate``, ``std``,
        the interval's ``lower`` and ``upper``, ``ess``, ``time`` in seconds, the text of any
        ``error`` and ``warning``, and whether the fit was ``reused`` from a store. The numbers
        of a failed fit are NaN.
    swept : str or None
        For a sweep, the further column that holds the value swept.
    """

    records: pd.DataFrame
    swept: str | None = None

    def table(self) -> pd.DataFrame:
        """A row for each estimator and parameter and, in a sweep, for each value.

        ``mean``, ``std``, ``length`` and ``time`` are means over the fits of the estimate, its
        sd, its interval's length and the seconds taken, and ``ess`` is a median. ``coverage`` is
        a fraction, in which a fit with no standard error is a miss. The ``_mcse`` columns are Monte
        Carlo standard errors; the mean shares the bias's. All these describe the ``n_fits`` fits
        that succeeded, of which ``n_warned`` gave a warning; ``n_failed`` counts the rest.
        """
        groups = self.records.groupby([*self._keys(), "parameter"], sort=False)
        table = groups[list(self.records)].apply(_statistics)
        return table.astype(dict.fromkeys(["n_fits", "n_failed", "n_warned"], int))

    def as_latex(self, columns: Sequence[str] | None = None, decimals: int | None = None) -> str:
        """Columns of `table` as a booktabs ``tabular``; by default, the main ones."""
        return Table(self.table()).as_latex(_SHOWN if columns is None else columns, decimals)

    def problems(self) -> pd.DataFrame:
        """A row for each fit that failed or warned, with the text."""
        keys = [*self._keys(), "replication"]
        fits = self.records.drop_duplicates(keys)[[*keys, "error", "warning"]]
        return fits[(fits["error"] != "") | (fits["warning"] != "")].reset_index(drop=True)

    def _keys(self) -> list[str]:
        return ["estimator", self.swept] if self.swept else ["estimator"]

    def _notes(self) -> list[str]:
        notes, problems = [], self.problems()
        for column, verb in [("error", "failed"), ("warning", "warned")]:
            for name, texts in problems[problems[column] != ""].groupby("estimator")[column]:
                notes.append(f"{name} {verb} in {len(texts)} fits, first with: {texts.iloc[0]}")
        return notes[:_MAX_MESSAGES] + ["See problems() for each."] * bool(notes)

    def __repr__(self) -> str:
        table = self.table()[_SHOWN].to_string(float_format="{:.3g}".format)
        return "\n".join([table, *self._notes()])

    def _repr_html_(self) -> str:
        table = self.table()[_SHOWN].to_html(float_format="{:.3g}".format)
        return with_html_notes(table, self._notes())


def _statistics(records: pd.DataFrame) -> pd.Series:
    fits = records[records["error"] == ""]
    truth, lower, upper = fits["truth"], fits["lower"], fits["upper"]
    covered = ((lower <= truth) & (truth <= upper)).astype(float).where(truth.notna())
    errors, lengths = fits["estimate"] - truth, upper - lower
    with np.errstate(all="ignore"):  # An interval may be infinite, and every error zero.
        rmse = np.sqrt((errors**2).mean())
        return pd.Series(
            {
                "mean": fits["estimate"].mean(),
                "std": fits["std"].mean(),
                "length": lengths.mean(),
                "coverage": covered.mean(),
                "bias": errors.mean(),
                "rmse": rmse,
                "time": fits["time"].mean(),
                "ess": fits["ess"].dropna().median(),
                "std_mcse": fits["std"].sem(),
                "length_mcse": lengths.sem(),
                "coverage_mcse": covered.sem(),
                "bias_mcse": fits["estimate"].sem(),
                "rmse_mcse": (errors**2).sem() / (2 * rmse) if rmse else 0.0,  # the delta method
                "n_fits": len(fits),
                "n_failed": len(records) - len(fits),
                "n_warned": (fits["warning"] != "").sum(),
            }
        )
