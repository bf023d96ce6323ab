"""A table as LaTeX that fits the page of an ACL paper, and needs no package but booktabs. Users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

# In points. ACL's text is 16 cm wide, in two columns of 7.7 cm.
PAGE, COLUMN = 455, 219
_GAP = 6
_LABEL_WIDTHS = (110, 90, 70, 55)  # a longer name goes on in the next line; the widest that needs fewest parts wins
_TIMES = FontProperties(family="STIXGeneral", size=9)  # it comes with matplotlib, and has the widths of Times
_SLACK = 1.03
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
    | {"–": "--", "−": "$-$", "ρ": r"$\rho$"}
)


class _Column(NamedTuple):
    alignment: str
    width: float
    cells: list[str]  # as LaTeX, the heading first


def to_latex(rows: Sequence[dict[str, str]], labels: int, notes: Sequence[str] = ()) -> str:
    """The first `labels` columns say what a row is. Columns that do not fit go on below, beside the labels again."""
    parts = min((_parts(rows, labels, widest) for widest in _LABEL_WIDTHS), key=len)
    width = max(map(_total, parts))
    blocks = [_tabular(part) for part in parts]
    if notes:
        blocks.append(_paragraph(" ".join(notes), max(width, COLUMN), "t", "raggedright"))
    fits = "one column, in a table" if width <= COLUMN else "the width of the page, in a table*"
    body = " \\\\ \\addlinespace\n".join(blocks)
    return (
        f"% Needs \\usepackage{{booktabs}}. In an ACL paper it fits {fits}.\n"
        f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{{_GAP / 2:g}pt}}%\n"
        f"\\begin{{tabular}}{{@{{}}l@{{}}}}\n{body}\n\\end{{tabular}}}}%\n"
    )


def _parts(rows: Sequence[dict[str, str]], labels: int, widest_label: float) -> list[list[_Column]]:
    columns = [
        _column(heading, [row[heading] for row in rows], widest_label if place < labels else None)
        for place, heading in enumerate(rows[0])
    ]
    parts = [columns[:labels]]
    for column in columns[labels:]:
        if _total([*parts[-1], column]) > PAGE:
            parts.append(columns[:labels])
        parts[-1].append(column)
    return parts


@cache
def _width(text: str) -> float:
    return _SLACK * text_to_path.get_text_width_height_descent(text.replace("\n", " "), _TIMES, ismath=False)[0]


def _total(columns: Sequence[_Column]) -> float:
    return sum(column.width for column in columns) + _GAP * (len(columns) - 1)


def _column(heading: str, texts: Sequence[str], widest_label: float | None) -> _Column:
    """Of labels, or without `widest_label` of numbers. A heading that is wider than its cells takes two lines."""
    words = heading.split()
    halves = ((" ".join(words[:cut]), " ".join(words[cut:])) for cut in range(len(words)))
    widest = max(map(_width, texts))
    width = max(min(widest, widest_label or widest), min(max(map(_width, pair)) for pair in halves))
    alignment, ragged = ("l", "raggedright") if widest_label else ("r", "raggedleft")

    def cell(text: str, anchor: str) -> str:
        return text.translate(_ESCAPES) if _width(text) <= width else _paragraph(text, width, anchor, ragged)

    return _Column(alignment, width, [cell(heading, "b"), *(cell(text, "t") for text in texts)])


def _paragraph(text: str, width: float, anchor: str, ragged: str) -> str:
    words = (r"\allowbreak{}".join(piece.translate(_ESCAPES) for piece in _pieces(w, width)) for w in text.split())
    return rf"\parbox[{anchor}]{{{width:.1f}pt}}{{\{ragged}\strut {' '.join(words)}\strut}}"


def _pieces(word: str, width: float) -> Iterable[str]:
    """A word that is too wide may break after a punctuation mark, or else after any letter."""
    if _width(word) <= width:
        return [word]
    parts = re.split(r"(?<=[\W_])", word)
    return (piece for part in parts if part for piece in ([part] if _width(part) <= width else part))


def _tabular(columns: Sequence[_Column]) -> str:
    heading, *body = (" & ".join(cells) + r" \\" for cells in zip(*(column.cells for column in columns), strict=True))
    start = rf"\begin{{tabular}}{{@{{}}{''.join(column.alignment for column in columns)}@{{}}}}"
    return "\n".join([start, r"\toprule", heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
