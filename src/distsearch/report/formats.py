"""Numbers as printed, and rows as CSV and LaTeX. Users' text stays text in each."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from distsearch.analysis.measures import Row
from distsearch.corpus import METRICS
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


def is_fraction(row: Row) -> bool:
    """Whether a score seems to be on 0-1, as those of many outside metrics are."""
    return row["metric"] not in METRICS and abs(row["score"]) < 2


def score_and_interval(row: Row, digits: int) -> tuple[str, str]:
    digits += 2 * is_fraction(row)
    between = " to " if row["low"] < 0 else "–"
    return fixed(row["score"], digits), fixed(row["low"], digits) + between + fixed(row["high"], digits)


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


def to_latex(rows: Sequence[dict[str, str]]) -> str:
    """A booktabs tabular whose first two columns are labels."""

    def row(cells: Iterable[str]) -> str:
        return " & ".join(text.translate(_LATEX) for text in cells) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{ll{'r' * (len(rows[0]) - 2)}}}", r"\toprule"]
    lines += [row(rows[0]), r"\midrule", *(row(each.values()) for each in rows), r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
