"""Whether one search's outputs are better than another's, by a paired bootstrap on the lines that both have."""

from collections.abc import Iterator

from distsearch.analysis.measures import Row
from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Key
from distsearch.records.kinds import DRAWS
from distsearch.scoring.significance import interval, p_value

MIN_SENTENCES = 20  # on fewer, a bootstrap's intervals are far too narrow to call a winner


def compare(system: Quality, key: Key, baseline: Quality, baseline_key: Key) -> Row | None:
    """The difference is the system's score minus the baseline's. None if they share no line."""
    lines = system.lines.get(key, frozenset()) & baseline.lines.get(baseline_key, frozenset())
    if not lines:
        return None
    ours, theirs = system.resampled(key, lines), baseline.resampled(baseline_key, lines)
    row: Row = {"search": key[0], "size": key[1], "baseline_search": baseline_key[0], "baseline_size": baseline_key[1]}
    row |= {"metric": system.name, "sentences": len(lines), "score": ours.score, "baseline_score": theirs.score}
    row |= {"difference": ours.score - theirs.score, "low": None, "high": None, "p_value": None}
    row["unproven"] = len(lines & (system.unproven(key) | baseline.unproven(baseline_key)))
    if len(lines) > 1:
        row["low"], row["high"] = interval(ours.samples - theirs.samples)
        row["p_value"] = p_value(ours, theirs)
    return row | {"verdict": _verdict(row, system.sign)}


def _verdict(row: Row, sign: int) -> str:
    if row["sentences"] < MIN_SENTENCES:
        return "too few lines"
    if row["low"] <= 0 <= row["high"] or row["p_value"] >= 0.05:
        return "unclear"
    return "better" if sign * row["difference"] > 0 else "worse"


def within(quality: Quality) -> Iterator[Row]:
    """Each search against the narrowest beam, or else against the first. Of the numbers of draws, the largest."""
    fewer_draws = sorted(key for key in quality.lines if key[0] == DRAWS)[:-1]
    first, *others = sorted(quality.lines.keys() - fewer_draws)
    return filter(None, (compare(quality, key, quality, first) for key in others))
