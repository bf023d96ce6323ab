"""Numbers as printed, and rows as CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from distsearch.analysis.measures import Row
from distsearch.corpus import METRICS
from distsearch.records.kinds import GIVEN
from distsearch.runs.spreadsheet import inert

NOTHING = "–"
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
    | {"–": "--", "−": "$-$", "ρ": r"$\rho$"}
)


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share is None:
        return NOTHING
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{100 * share:.1f}%"


def fixed(value: float | None, digits: int = 2) -> str:
    return NOTHING if value is None else f"{value:.{digits}f}".replace("-", "−")


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def search_name(search: str, size: int) -> str:
    return search if search == GIVEN else f"{search} {size:,}"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else fixed(value, 3)


def is_fraction(row: Row) -> bool:
    """Whether a score seems to be on 0-1, as those of many outside metrics are."""
    return row["metric"] not in METRICS and abs(row["score"]) < 2


def score_and_interval(row: Row, digits: int) -> tuple[str, str]:
    digits += 2 * is_fraction(row)
    between = " to " if row["low"] < 0 else "–"
    return fixed(row["score"], digits), fixed(row["low"], digits) + between + fixed(row["high"], digits)


def difference_and_interval(row: Row, digits: int) -> tuple[str, str]:
    def signed(value: float) -> str:
        return "+" * (value > 0) + fixed(value, digits + 2 * is_fraction(row))

    return signed(row["difference"]), NOTHING if row[
        "low"
    ] is None else f"{signed(row['low'])} to {signed(row['high'])}"


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return NOTHING if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def to_csv(columns: Sequence[str], rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: inert(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def to_latex(rows: Sequence[dict[str, str]], notes: Iterable[str] = ()) -> str:
    """A booktabs tabular whose first two columns are labels, with the notes under it."""

    def row(cells: Iterable[str]) -> str:
        return " & ".join(text.translate(_LATEX) for text in cells) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{ll{'r' * (len(rows[0]) - 2)}}}", r"\toprule"]
    lines += [row(rows[0]), r"\midrule", *(row(each.values()) for each in rows), r"\bottomrule"]
    for text in (text for note in notes for text in textwrap.wrap(note, 90)):
        lines.append(rf"\multicolumn{{{len(rows[0])}}}{{l}}{{\footnotesize {text.translate(_LATEX)}}} \\")
    return "\n".join([*lines, r"\end{tabular}"]) + "\n"
