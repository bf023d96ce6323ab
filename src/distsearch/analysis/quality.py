"""The quality of each search's best output, with 95% bootstrap intervals."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache

import numpy as np

from distsearch.analysis.judges import Judge, MetricJudge, OutsideJudge, SentenceScores
from distsearch.analysis.measures import Row
from distsearch.analysis.results import Missing, Results
from distsearch.analysis.summary import share
from distsearch.corpus import METRICS
from distsearch.scoring.metric import Floats
from distsearch.scoring.tokenization import as_scored

GREEDY = ("beam", 1)
LAST_BUCKET = 80


def metric_title(name: str) -> str:
    return METRICS[name].title if name in METRICS else name


class Quality:
    """One metric's verdict on one setup. With `outside` scores, `name` is the user's own for them."""

    def __init__(self, results: Results, name: str, outside: SentenceScores | None = None) -> None:
        if not results.outputs:
            raise Missing("no search has results; run with --beams 1,4,10")
        self._judge: Judge = MetricJudge(results, name) if outside is None else OutsideJudge(results, name, outside)
        self._results, self.name, self.metric = results, name, metric_title(name)
        self._as_scored: Callable[[int, str], str] = as_scored(results.corpus)
        self.signature, self.warnings = self._judge.signature, self._judge.warnings
        self.rows = list(self._rows())

    def of(self, key: tuple[str, int] | None) -> Row:
        if row := next((row for row in self.rows if (row["search"], row["size"]) == key), None):
            return row
        if key in self._results.outputs:
            raise Missing(f"{self.metric} has no scores for the main search")
        raise Missing("the main search has no results; run the job with --beams 4")

    def best(self, rows: Iterable[Row]) -> Row:
        sign = -1 if self.name in METRICS and METRICS[self.name].lower_is_better else 1
        return max(rows, key=lambda row: sign * row["score"])

    def _rows(self) -> Iterator[Row]:
        @cache
        def scores(key: tuple[str, int], lines: frozenset[int]) -> tuple[float, Floats, Row]:
            measurement = self._judge.measure(key, lines)
            return measurement.score, measurement.resample(), measurement.details

        for key, lines in sorted(self._judge.lines.items()):
            score, samples, details = scores(key, lines)
            row: Row = {"search": key[0], "size": key[1], "metric": self.name, "score": score}
            row["low"], row["high"] = _interval(samples)
            row |= self._counts(key, lines)
            row |= {name: details.get(name) for name in ("precision", "recall")}
            row["length_ratio"] = self._length_ratio(key, lines)
            # In an unfinished run, lists cover different lines: compare only those that both have.
            shared = lines & self._judge.lines.get(GREEDY, frozenset())
            if shared and (greedy := scores(GREEDY, shared))[0] > 0 and (usable := greedy[1] > 0).any():
                score, samples, _ = scores(key, shared)
                row["change"] = score / greedy[0] - 1
                row["change_low"], row["change_high"] = _interval(samples[usable] / greedy[1][usable] - 1)
            yield row

    def _counts(self, key: tuple[str, int], lines: Collection[int]) -> Row:
        """Of the scored lines. The share of empty outputs leaves out those that were skipped or failed."""
        outcomes = [outcome for line, outcome in self._results.outcomes(*key) if line in lines]
        if key[0] == "given":
            empty = sum(not self._results.outputs[key][line].strip() for line in lines)
        else:
            empty = sum(outcome.best is not None and outcome.best.length == 1 for outcome in outcomes)
        unproven = sum(outcome.status == "budget" for outcome in outcomes)
        return {"sentences": len(lines), "unproven": unproven, "empty": share(empty, len(outcomes))}

    def by_source_length(self, key: tuple[str, int], lengths: Mapping[int, int]) -> Iterator[Row]:
        """Each bucket is scored as a corpus of its own. They are 1-9, 10-19 and so on, and the last is open."""
        buckets: defaultdict[int, list[int]] = defaultdict(list)
        for line in self._judge.lines[key]:
            if lengths[line]:
                buckets[min(LAST_BUCKET, lengths[line] // 10 * 10)].append(line)
        for start, lines in sorted(buckets.items()):
            measurement = self._judge.measure(key, lines)
            row: Row = {"min_length": max(1, start), "max_length": start + 9 if start < LAST_BUCKET else None}
            row |= {"sentences": len(lines), "metric": self.name, "score": measurement.score}
            row["low"], row["high"] = _interval(measurement.resample())
            yield row | {"length_ratio": self._length_ratio(key, lines)}

    def _length_ratio(self, key: tuple[str, int], lines: Collection[int]) -> float | None:
        """In words, against the references' mean."""
        outputs, references = self._results.outputs[key], map(self._results.corpus.metric_references_of, sorted(lines))
        words = sum(len(self._as_scored(line, outputs[line]).split()) for line in lines)
        return share(words, sum(sum(len(text.split()) for text in texts) / len(texts) for texts in references if texts))


def _interval(samples: Floats) -> list[float]:
    return [float(bound) for bound in np.percentile(samples, [2.5, 97.5])]
