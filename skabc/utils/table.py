"""Tables of estimates that read well in a terminal, a notebook and a paper."""

import html
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

# Columns that are not in the parameter's units, and their formats.
_UNITLESS = {"r_hat": ".3f", "z": ".2f", "t": ".2f", "P>|z|": ".3f", "coverage": ".2f"}
# pdfLaTeX stops at a Greek letter. These are the ones that it has a command for.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # At the start of a row, these would be read as options of the line break before it.
    | {"[": "{[}", "*": "{*}"}
    | {c: rf"\ensuremath{{\{name.title() if c.isupper() else name}}}" for c, name in _GREEK.items()}
    | {c: rf"\textsuperscript{{{digit}}}" for digit, c in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {c: rf"\textsubscript{{{digit}}}" for digit, c in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)


class Table(pd.DataFrame):
    """A DataFrame with a row for each parameter, which shows `notes` beneath it.

    Its second column is a standard deviation or error, and sets the digits that are shown.
    Whatever is computed from it is a plain DataFrame.
    """

    _metadata = ["notes", "labels"]  # noqa: RUF012
    notes: Sequence[str] = ()
    labels: Mapping[str, str] | None = None

    def with_notes(self, *notes: str) -> Self:
        """Add lines of text under the table."""
        self.notes = [*self.notes, *notes]
        return self

    def with_labels(self, labels: Mapping[str, str]) -> Self:
        """Show some rows under other names. The index stays as it is."""
        self.labels = dict(labels)
        return self

    def _text(self, decimals: int | None = None) -> pd.DataFrame:
        cells = [_format(row, decimals) for _, row in self.iterrows()]
        return pd.DataFrame(cells, self.index, self.columns).rename(index=self.labels or {})

    def _rules(self) -> list[int]:
        """The printed rows that have a line above them."""
        return []

    def as_text(self) -> str:
        """The table and its notes, as they print."""
        return repr(self)

    def as_html(self) -> str:
        """The table and its notes, as a notebook shows them. Names stay text."""
        return self._repr_html_()

    def __repr__(self) -> str:
        return "\n".join([*map(str.rstrip, self._text().to_string().splitlines()), *self.notes])

    def _repr_html_(self) -> str:
        return with_html_notes(self._text().to_html(), self.notes)

    def as_latex(self, columns: Sequence[str] | None = None, decimals: int | None = None) -> str:
        """A ``tabular`` for the booktabs package, followed by the notes. Names stay text.

        By default it has all the columns, and digits that suit each row's standard deviation.
        """
        text = self._text(decimals)
        text = text if columns is None else text[list(columns)]
        rules = self._rules()

        def line(label: Any, cells: Any) -> str:
            label = ", ".join(map(str, label)) if isinstance(label, tuple) else label
            escaped = (str(cell).translate(_LATEX) for cell in (label, *cells))
            return " & ".join(escaped) + r" \\"

        return "\n".join(
            [
                rf"\begin{{tabular}}{{l{'r' * text.shape[1]}}}",
                r"\toprule",
                line("", text.columns),
                r"\midrule",
                *(
                    "\\midrule\n" * (i in rules) + line(name, row)
                    for i, (name, row) in enumerate(text.iterrows())
                ),
                r"\bottomrule",
                r"\end{tabular}",
                *(rf"\par {note.translate(_LATEX)}" for note in self.notes),
            ]
        )


def with_html_notes(table: str, notes: Sequence[str]) -> str:
    """A table's HTML, and a paragraph for each note."""
    paragraphs = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    # MathJax would read a dollar sign in a name as the start of a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{paragraphs}</div>'


def number_format(spread: Any, decimals: int | None, digits: int = 3) -> str:
    """A format with these ``decimals``, or else one that shows ``digits`` of a standard error."""
    if decimals is not None:
        return f".{decimals}f"
    if isinstance(spread, float) and 1e-12 < spread < 1e12:
        return f".{max(digits - 1 - int(np.floor(np.log10(spread))), 0)}f"
    return ".4g"


def _format(row: pd.Series, decimals: int | None) -> list[str]:
    """Numbers as text: by default, to the third digit of the row's error, or second entry."""
    spread = row.get("std err", row.iloc[min(1, len(row) - 1)])
    spec = number_format(spread, decimals)

    def cell(column: Any, value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if np.isnan(value) else format(value, _UNITLESS.get(column, spec))

    return [cell(column, value) for column, value in row.items()]
