"""Several fits side by side, as a paper shows them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from skabc.utils.fits import final_step, result_of
from skabc.utils.table import Table, number_format
from skabc.utils.validation import check_count, check_level, check_option

_COLUMNS = ["estimate", "std err", "lower", "upper"]
# Where other libraries keep standard errors: statsmodels, arch and linearmodels.
_ERRORS = ("bse", "std_err", "std_errors")


class FitsTable(Table):
    """The result of `summary_table`: numbers by parameter and (fit, statistic), laid out in print.

    ``facts`` has the lines at its foot, as text by fit.
    """

    _metadata = [*Table._metadata, "facts", "beneath", "decimals"]  # noqa: RUF012
    facts: pd.DataFrame
    beneath: str
    decimals: int | None

    def _text(self, decimals: int | None = None) -> pd.DataFrame:
        lines: list[tuple[str, ...]] = []
        labels, fits = [], list(self.columns.unique(0))
        for name, row in self.iterrows():
            errors = row.xs("std err", level=1)
            given = self.decimals if decimals is None else decimals
            spec = number_format(float(errors[errors > 0].min()), given, digits=2)
            lines += zip(*(self._cells(row[fit], spec) for fit in fits), strict=True)
            labels += [name, ""]
        return pd.concat([pd.DataFrame(lines, labels, fits), self.facts])

    def _cells(self, numbers: pd.Series, spec: str) -> list[str]:
        estimate, error, lower, upper = (
            "" if np.isnan(value) else format(value, "z" + spec) for value in numbers[_COLUMNS]
        )
        if self.beneath == "interval":
            return [estimate, lower and f"[{lower}, {upper}]"]
        return [estimate, error and f"({error})"]

    def _rules(self) -> list[int]:
        return [2 * len(self)]


class _Fit(NamedTuple):
    numbers: pd.DataFrame  # by the name of each parameter
    labels: Mapping[str, str]
    facts: dict[str, str]
    is_bayesian: bool
    warnings: Sequence[str]


def summary_table(
    fits: Mapping[str, Any],
    names: Sequence[str] | None = None,
    *,
    rename: Mapping[str, str] | None = None,
    beneath: str = "std err",
    level: float = 0.95,
    decimals: int | None = None,
) -> FitsTable:
    """A table with a column for each fit, Bayesian or not, and each error under its estimate.

    Parameters
    ----------
    fits : dict
        By the heading of its column: a fitted estimator or pipeline; a `Posterior` or `Estimates`;
        a result of statsmodels, arch or linearmodels; a Series of values, such as the truth; or a
        list of these, such as a fit and what was derived from it.
    names : sequence of str, optional
        The rows to show, in order; by default all. A vector's name stands for its entries.
    rename : dict, optional
        New names for rows. Rows of different fits that then share a name are joined. The first
        vector that goes with the columns of X has their bare names, as in statsmodels.
    beneath : {"std err", "interval"}, default="std err"
        What prints under an estimate.
    level : float, default=0.95
        Of the intervals.
    decimals : int, optional
        By default, enough for two digits of each row's least error.

    Returns
    -------
    pandas.DataFrame
        For each fit, the columns estimate, std err, lower and upper. It prints as a paper's table,
        with the fits' warnings, as do its ``as_text()``, ``as_html()`` and ``as_latex()``.

    Examples
    --------
    >>> from skabc import Posterior
    >>> draws = Posterior([[0.4], [0.6]], names=["rho"])
    >>> summary_table({"Bayes": draws, "Truth": pd.Series({"rho": 0.5})})
          Bayes Truth
    rho    0.50  0.50
         (0.10)
    Bayes: posterior means, with standard deviations in parentheses.
    """
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError("Pass a dict of fits by heading, such as {'ABC': estimator}.")
    check_option(beneath, "beneath", ("std err", "interval"))
    level, rename = check_level(level), dict(rename or {})
    found = {heading: _read(heading, fit, level) for heading, fit in fits.items()}
    rows = _row_names(list(found.values()), rename)
    parts = {}
    for (heading, fit), own in zip(found.items(), rows, strict=True):
        parts[heading] = fit.numbers.set_axis([own[name] for name in fit.numbers.index])
        if (index := parts[heading].index).has_duplicates:
            raise ValueError(f"{heading!r} has two rows named {index[index.duplicated()][0]!r}.")
    numbers = pd.concat(parts, axis=1, sort=False)
    table = FitsTable(numbers if names is None else numbers.loc[_chosen(names, rows)])
    facts = pd.DataFrame(
        {heading: pd.Series(fit.facts, dtype=object) for heading, fit in found.items()}
    )
    order = dict.fromkeys(fact for fit in found.values() for fact in fit.facts)
    object.__setattr__(table, "facts", facts.loc[list(order)].fillna(""))
    table.beneath = beneath
    table.decimals = None if decimals is None else check_count(decimals, "decimals", 0)
    return table.with_notes(*_notes(found, beneath, level))


def _read(heading: str, fit: Any, level: float) -> _Fit:
    if isinstance(fit, list | tuple) and fit:
        parts = [_read(heading, part, level) for part in fit]
        return _Fit(
            pd.concat([part.numbers for part in parts]),
            {name: label for part in parts for name, label in part.labels.items()},
            {fact: text for part in parts for fact, text in part.facts.items()},
            parts[0].is_bayesian,
            [message for part in parts for message in part.warnings],
        )
    step, result = final_step(fit), result_of(fit)
    if isinstance(fit, pd.Series):
        return _Fit(_normal(fit, np.nan, level), {}, {}, False, [])
    if hasattr(result, "labels") and hasattr(result, "summary"):
        table = pd.DataFrame(result.summary(level))
        numbers = table[[*table.columns[:2], "lower", "upper"]].set_axis(_COLUMNS, axis=1)
        warnings = getattr(step, "warnings_", [])
        return _Fit(numbers, result.labels, _facts(step), hasattr(result, "particles"), warnings)
    errors = [getattr(fit, name) for name in _ERRORS if hasattr(fit, name)]
    if not (errors and np.ndim(getattr(fit, "params", 0)) == 1):
        raise TypeError(
            f"{heading!r} has no estimates. Fit it first; or pass a result that has a vector "
            f"params and one of {', '.join(_ERRORS)}, or a Series of values."
        )
    index = getattr(fit.params, "index", None)
    if index is None:  # statsmodels, when it was given arrays
        model = getattr(fit, "model", None)
        index = getattr(getattr(model, "data", None), "param_names", None)
    numbers = _normal(pd.Series(np.asarray(fit.params), index), np.asarray(errors[0]), level)
    if hasattr(fit, "conf_int"):  # It may use Student's t. linearmodels takes the level itself.
        share = level if hasattr(fit, "std_errors") else 1 - level
        numbers[["lower", "upper"]] = np.asarray(fit.conf_int(share))
    facts = {"Observations": f"{int(fit.nobs):,}"} if hasattr(fit, "nobs") else {}
    return _Fit(numbers, {}, facts, False, [])


def _normal(estimates: pd.Series, errors: Any, level: float) -> pd.DataFrame:
    values, margin = estimates.to_numpy(float), stats.norm.ppf((1 + level) / 2) * errors
    columns = np.broadcast_arrays(values, errors, values - margin, values + margin)
    return pd.DataFrame(np.transpose(columns), list(map(str, estimates.index)), _COLUMNS)


def _facts(estimator: Any) -> dict[str, str]:
    """What a reader must know of a fit, besides its estimates."""
    if not hasattr(estimator, "problem_"):
        return {}
    problem, facts = estimator.problem_, {}
    if getattr(estimator, "cov_type_", None) != "given" and not problem.layout:
        facts["Observations"] = f"{len(problem.observed):,}"
    if problem.groups is not None:
        facts["Groups"] = f"{problem.groups.max() + 1:,}"
    if np.any(outliers := getattr(estimator, "outliers_", False)):
        facts["Rows set aside"] = f"{np.sum(outliers):,}"
    if (test := getattr(estimator, "j_test_", None)) and test.df:
        facts |= {"J (df)": f"{test.statistic:.2f} ({test.df})", "p of J": f"{test.pvalue:.3f}"}
    if not hasattr(estimator, "n_evaluations_"):
        facts["Simulations"] = f"{estimator.n_simulations_:,}"
    return facts


def _row_names(fits: list[_Fit], rename: dict[str, str]) -> list[dict[str, str]]:
    """For each fit, its row for each of its parameters' names and labels."""
    rows: list[dict[str, str]] = []
    known = set()
    for fit in fits:
        own = {name: fit.labels.get(name, name) for name in fit.numbers.index}
        first = next(iter(fit.labels), "").rpartition("[")[0] + "["
        bare = {k: v[len(first) : -1] for k, v in fit.labels.items() if k.startswith(first)}
        if set(bare.values()) & set(own.values()):  # A scalar has a column's name.
            bare = {}
        rows.append({})
        for name, label in own.items():
            forms = [label, bare.get(name, label), name]
            known.update(forms)
            rows[-1][name] = next((rename[f] for f in forms if f in rename), forms[1])
            rows[-1].setdefault(label, rows[-1][name])
    if unknown := [name for name in rename if name not in known]:
        raise ValueError(f"rename has {unknown[0]!r}, but the rows are {sorted(known)}.")
    return rows


def _chosen(names: Sequence[str], rows: list[dict[str, str]]) -> list[str]:
    shown, chosen = dict.fromkeys(row for own in rows for row in own.values()), []
    for name in [names] if isinstance(names, str) else names:
        found = [name] if name in shown else [own[name] for own in rows if name in own]
        found = found or [r for own in rows for k, r in own.items() if k.startswith(f"{name}[")]
        if not found:
            raise ValueError(f"No row {name!r}; there are {list(shown)}.")
        chosen += found
    return list(dict.fromkeys(chosen))


def _notes(fits: dict[str, _Fit], beneath: str, level: float) -> list[str]:
    kinds = {
        True: ("posterior means", "standard deviations", "credible"),
        False: ("estimates", "standard errors", "confidence"),
    }
    notes = []
    for is_bayesian, (centres, errors, intervals) in kinds.items():
        headings = [
            str(heading)
            for heading, fit in fits.items()
            if fit.is_bayesian == is_bayesian and fit.numbers["std err"].notna().any()
        ]
        under = f"{errors} in parentheses"
        if beneath == "interval":
            under = f"{100 * level:g}% {intervals} intervals"
        notes += [f"{', '.join(headings)}: {centres}, with {under}."] * bool(headings)
    return notes + [f"Warning, {k}: {text}" for k, fit in fits.items() for text in fit.warnings]
