"""Findings on quality: which setup is better, and which search."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from distsearch.analysis.comparisons import TOO_FEW, UNCLEAR
from distsearch.analysis.measures import Row
from distsearch.analysis.quality import metric_title
from distsearch.records.kinds import BEAM, DRAWS, EXACT, GIVEN, MBR
from distsearch.report.exhibit import Exhibits, Finding, setup_rows
from distsearch.report.formats import (
    capital,
    count_of,
    difference_and_interval,
    fixed,
    is_fraction,
    p_value,
    score_and_interval,
    search_name,
)
from distsearch.report.setup import ReportedSetup

_TOLD_ONE_BY_ONE = 3  # more comparisons with one baseline are only counted
# For each verdict: how it is told of two systems, and how it is counted.
_WORDS = {
    "better": ("is better than", "better"),
    "worse": ("is worse than", "worse"),
    "higher": ("scores higher than", "higher"),
    "lower": ("scores lower than", "lower"),
    UNCLEAR: ("cannot be told apart from", "that cannot be told apart"),
    TOO_FEW: ("is not tested against", "with too few sentences for a test"),
}


def between_setups(setups: Sequence[ReportedSetup], exhibits: Exhibits) -> Iterator[Finding]:
    """One row for each setup and metric, chosen whatever its result: that of the main search."""
    told = defaultdict(list)
    for setup in setups:
        for quality in setup.qualities:
            if rows := [row for row in setup_rows(exhibits, "comparisons", setup) if row["metric"] == quality.name]:
                row = next((row for row in rows if (row["search"], row["size"]) == setup.stored.main_search), rows[0])
                told[row["metric"], row["baseline"]].append(row)
    for rows in told.values():
        yield from map(_against_baseline, rows) if len(rows) <= _TOLD_ONE_BY_ONE else [_tally(rows)]


def between_searches(setup: ReportedSetup, exhibits: Exhibits) -> Iterator[Finding]:
    """Against the main beam: exact search or else the widest other beam, then the largest MBR, then the draws."""
    for quality in setup.qualities:
        tests = [row for row in setup_rows(exhibits, "search-comparisons", setup) if row["metric"] == quality.name]
        exact, beams, mbr, draws = ([r for r in tests if r["search"] == kind] for kind in (EXACT, BEAM, MBR, DRAWS))
        for row in [*(exact[:1] or beams[-1:]), *mbr[-1:], *draws[-1:]]:
            yield Finding(_contest(row, *_searches(row)), _evidence(row), "search-comparisons")
        if not tests:
            yield _score(next((row for row in quality.rows if row["search"] != DRAWS), quality.rows[-1]))


def stand_ins(row: Row) -> str:
    """The end of a sentence about modes."""
    return f"; on {row['unproven']:,} the best found stands in for the mode." if row["unproven"] else "."


def _in_prose(search: str, size: int) -> str:
    return "the given output" if search == GIVEN else search_name(search, size)


def _searches(row: Row) -> tuple[str, str]:
    return _in_prose(row["search"], row["size"]), _in_prose(row["baseline_search"], row["baseline_size"])


def _contest(row: Row, ours: str, theirs: str) -> str:
    scores = (fixed(row[name], 2 + 2 * is_fraction(row)) for name in ("score", "baseline_score"))
    return f"In {metric_title(row['metric'])}, {ours} {_WORDS[row['verdict']][0]} {theirs}: {' against '.join(scores)}."


def _evidence(row: Row) -> str:
    difference, interval = difference_and_interval(row, 2)
    text = f"The difference is {difference} on {count_of(row['sentences'], 'sentence')}"
    if row["verdict"] == TOO_FEW:
        text += ", too few for a verdict"
    else:
        text += f" (95% interval {interval}, p = {p_value(row['p_value'])})"
    text += stand_ins(row)
    if row["differing"] is None:
        return f"{text} Draws count by their mean."
    # If few outputs differ, that is why there is no winner.
    return f"{text} The outputs differ on {row['differing']:,}." if row["verdict"] == UNCLEAR else text


def _score(row: Row) -> Finding:
    score, interval = score_and_interval(row, 1)
    claim = f"{capital(_in_prose(row['search'], row['size']))} scores {score} in {metric_title(row['metric'])}."
    return Finding(claim, f"The 95% interval is {interval}, on {count_of(row['sentences'], 'sentence')}.", "quality")


def _against_baseline(row: Row) -> Finding:
    detail = f"{_evidence(row)} This is for {' against '.join(dict.fromkeys(_searches(row)))}."
    return Finding(_contest(row, row["setup"], row["baseline"]), detail, "comparisons")


def _tally(rows: Sequence[Row]) -> Finding:
    setups = {verdict: [row["setup"] for row in rows if row["verdict"] == verdict] for verdict in _WORDS}
    counts = (f"{count_of(len(names), 'setup')} {_WORDS[verdict][1]}" for verdict, names in setups.items() if names)
    claim = f"In {metric_title(rows[0]['metric'])}, against {rows[0]['baseline']}: {', '.join(counts)}."
    detail = f"Better: {', '.join(setups['better'])}. " if setups["better"] else ""
    return Finding(claim, f"{detail}Among many tests, about one in twenty gets a verdict by chance.", "comparisons")
