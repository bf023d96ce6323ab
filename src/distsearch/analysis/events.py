"""The chance of an event on each line, and over a test set."""

import math
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from distsearch.analysis.measures import Row
from distsearch.analysis.results import Missing, Results
from distsearch.analysis.rough import with_error
from distsearch.analysis.sentence import SearchOutcome
from distsearch.records import Record
from distsearch.records.chances import says_more_than_bounds
from distsearch.records.kinds import EVENT

LINES_AT_RISK = 10
POINTS_PER_DECADE, DECADES = 4, 8  # of the numbers of tries


def estimate_text(row: Row) -> str:
    """Of a record's numbers. Nothing where the bounds say all."""
    numbers = row["estimate"], row["estimate_error"]
    is_shown = None not in numbers and says_more_than_bounds(row["mass"], row["mass_bound"], *numbers)
    return with_error(*numbers) if is_shown else ""


def numbers_of(event: Record | SearchOutcome) -> Row:
    return {
        name: getattr(event, name) for name in ("mass", "mass_bound", "estimate", "estimate_error", "status", "states")
    }


def by_line(results: Results) -> Iterator[Row]:
    if not results.sizes(EVENT):
        raise Missing("no event has bounds; run with --event")
    for line, outcome in results.outcomes(EVENT, 1):
        yield {"line": line} | numbers_of(outcome)


def _chance(row: Row) -> float:
    return float(row["mass"] if row["estimate"] is None else row["estimate"])


def summary(results: Results) -> Iterator[Row]:
    """The error is of the mean over these very lines, whose paths are independent. It needs an estimate of each."""
    rows = list(by_line(results))
    has_estimate = all(row["estimate"] is not None for row in rows)
    # A proof's error is a bound, and may lean the same way on every line.
    errors = [
        [row["estimate_error"] or 0 for row in rows if (row["status"] == "proven") is each] for each in (True, False)
    ]
    yield {
        "sentences": len(rows),
        "mass": fmean(row["mass"] for row in rows),
        "mass_bound": fmean(row["mass_bound"] for row in rows),
        "estimate": fmean(row["estimate"] for row in rows) if has_estimate else None,
        "estimate_error": math.hypot(sum(errors[0]), *errors[1]) / len(rows) if has_estimate else None,
        **{status: sum(row["status"] == status for row in rows) for status in ("proven", "estimated", "budget")},
        "mean_states": fmean(row["states"] for row in rows),
    }


def most_at_risk(results: Results) -> list[Row]:
    rows = (row for row in by_line(results) if _chance(row) > 0)
    return sorted(rows, key=lambda row: (-_chance(row), -row["mass_bound"], row["line"]))[:LINES_AT_RISK]


def by_tries(results: Results) -> Iterator[Row]:
    """The mean over lines of the chance that at least one of so many draws is in the event."""
    rows = list(by_line(results))
    chances = np.array([(row["mass"], row["mass_bound"], _chance(row)) for row in rows])
    with np.errstate(divide="ignore"):
        misses = np.log1p(-chances)
    for tries in np.unique(np.logspace(0, DECADES, POINTS_PER_DECADE * DECADES + 1).round()).tolist():
        low, high, likely = (0 - np.expm1(tries * misses)).mean(0).tolist()
        yield {"tries": int(tries), "sentences": len(rows), "low": low, "high": high, "estimate": likely}
