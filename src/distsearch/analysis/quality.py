"""The quality of each search's best output, with 95% bootstrap intervals."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from distsearch.analysis.measures import Row
from distsearch.analysis.results import Missing, Results
from distsearch.analysis.summary import share
from distsearch.records import UserError
from distsearch.scoring import Scorer
from distsearch.scoring.metric import Floats

GREEDY = ("beam", 1)
LAST_BUCKET = 80


@dataclass(frozen=True)
class Quality:
    rows: list[Row]
    metric: str  # as printed
    signature: str
    warning: str | None
    scorer: Scorer

    def of(self, key: tuple[str, int] | None) -> Row:
        if row := next((row for row in self.rows if (row["search"], row["size"]) == key), None):
            return row
        raise Missing("the main search has no results; run the job with --beams 4")


def measure_quality(results: Results) -> Quality:
    results.require_references(1)
    if not results.outputs:
        raise Missing("no search has results; run with --beams 1,4,10")
    try:
        scorer = Scorer(results.corpus)
        scorer.prepare(results.outputs.values())
    except UserError as error:
        raise Missing(str(error)) from None
    warning = scorer.warning(results.outputs[min(results.outputs)])
    return Quality(list(_rows(results, scorer)), scorer.metric.name, scorer.signature, warning, scorer)


def _rows(results: Results, scorer: Scorer) -> Iterator[Row]:
    @cache
    def scores(key: tuple[str, int], lines: frozenset[int]) -> tuple[float, Floats]:
        measurement = scorer.measure({line: results.outputs[key][line] for line in lines})
        return measurement.score, measurement.resample()

    lists = {(each.search, each.size): each for each in results.summary.lists}
    for key, outputs in sorted(results.outputs.items()):
        score, samples = scores(key, frozenset(outputs))
        row: Row = {"search": key[0], "size": key[1], "metric": results.corpus.metric, "score": score}
        row["low"], row["high"] = _interval(samples)
        row |= {"sentences": len(outputs), "unproven": lists[key].statuses.get("budget", 0)}
        row["length_ratio"] = _length_ratio(results, scorer, outputs)
        empty = sum(not text.strip() for text in outputs.values()) if key[0] == "given" else lists[key].empty
        row["empty"] = share(empty, lists[key].sentences)
        # In an unfinished run, lists cover different lines: compare only those that both have.
        shared = frozenset(outputs.keys() & results.outputs.get(GREEDY, {}).keys())
        if shared and (greedy := scores(GREEDY, shared))[0]:
            score, samples = scores(key, shared)
            usable = greedy[1] > 0
            row["change"] = score / greedy[0] - 1
            row["change_low"], row["change_high"] = _interval(samples[usable] / greedy[1][usable] - 1)
        yield row


def by_source_length(
    results: Results, scorer: Scorer, outputs: Mapping[int, str], lengths: Mapping[int, int]
) -> Iterator[Row]:
    """Each bucket is scored as a corpus of its own. They are 1-9, 10-19 and so on, and the last is open."""
    buckets: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for line, text in outputs.items():
        if lengths[line]:
            buckets[min(LAST_BUCKET, lengths[line] // 10 * 10)][line] = text
    for start, members in sorted(buckets.items()):
        measurement = scorer.measure(members)
        row: Row = {"min_length": max(1, start), "max_length": start + 9 if start < LAST_BUCKET else None}
        row |= {"sentences": len(members), "metric": results.corpus.metric, "score": measurement.score}
        row["low"], row["high"] = _interval(measurement.resample())
        yield row | {"length_ratio": _length_ratio(results, scorer, members)}


def _length_ratio(results: Results, scorer: Scorer, outputs: Mapping[int, str]) -> float | None:
    """In words, against the references' mean."""
    references = results.corpus.metric_references
    words = sum(len(scorer.as_scored(line, text).split()) for line, text in outputs.items())
    return share(words * len(references), sum(len(texts[line - 1].split()) for texts in references for line in outputs))


def _interval(samples: Floats) -> list[float]:
    return [float(bound) for bound in np.percentile(samples, [2.5, 97.5])]
