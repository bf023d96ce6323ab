"""Numbers and names as printed, and rows as CSV. Users' text stays text."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

from distsearch.analysis import rough
from distsearch.analysis.measures import Row
from distsearch.corpus import METRICS
from distsearch.records.kinds import GIVEN, MBR
from distsearch.runs.spreadsheet import inert
from distsearch.scoring.significance import LEVEL

NOTHING = "–"  # only where the data has no value either


def percent(share: float | None) -> str:
    return NOTHING if share is None else rough.percent(share)


def fixed(value: float | None, digits: int = 2) -> str:
    return NOTHING if value is None else f"{value:z.{digits}f}".replace("-", "−")


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def search_name(search: str, size: int) -> str:
    """A search's one name in every finding, figure and table: its kind and size, as in the data and the terminal."""
    return search if search == GIVEN else f"{search.upper() if search == MBR else search} {size}"


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


def p_value(value: float | None) -> str:
    """Never rounds up to the level of the tests what is below it."""
    if value is None:
        return NOTHING
    return "<0.001" if value < 0.001 else fixed(min(value, LEVEL - 0.001) if value < LEVEL else value, 3)


def is_fraction(row: Row) -> bool:
    """Whether a score seems to be on 0-1, as those of many outside metrics are."""
    return row["metric"] not in METRICS and abs(row["score"]) < 2


def score_and_interval(row: Row, digits: int) -> tuple[str, str]:
    digits += 2 * is_fraction(row)
    between = " to " if row["low"] < 0 else "–"
    return fixed(row["score"], digits), fixed(row["low"], digits) + between + fixed(row["high"], digits)


def difference_and_interval(row: Row, digits: int) -> tuple[str, str]:
    def signed(value: float) -> str:
        """With more digits where it would round to 0, since the verdict turns on that."""
        needed = -math.floor(math.log10(abs(value))) if value else 0
        return "+" * (value > 0) + fixed(value, max(digits + 2 * is_fraction(row), needed))

    interval = NOTHING if row["low"] is None else f"{signed(row['low'])} to {signed(row['high'])}"
    return signed(round(row["difference"], 9)), interval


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
