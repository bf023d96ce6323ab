"""The quality of each search's best output, or the mean quality of its draws, with 95% bootstrap intervals."""

import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from statistics import fmean
from typing import Self

from distsearch.analysis.direction import UNKNOWN, outside_direction, own_direction
from distsearch.analysis.judges import Judge, MetricJudge, OutsideJudge, SentenceScores, most_entries
from distsearch.analysis.kinds import is_copy
from distsearch.analysis.measures import Row
from distsearch.analysis.results import Key, Missing, Results
from distsearch.analysis.summary import share
from distsearch.corpus import METRICS
from distsearch.records.kinds import BEAM, search_kind
from distsearch.scoring import Scorer
from distsearch.scoring.significance import Resampled, paired_test
from distsearch.scoring.tokenization import as_scored

BEAM_1 = (BEAM, 1)
LAST_BUCKET = 80


def metric_title(name: str) -> str:
    return METRICS[name].title if name in METRICS else name


class Quality:
    """One metric's verdict on one setup.

    With `outside` scores, `name` is the user's own for them, and `stated` the direction that the user gave.
    """

    def __init__(
        self, results: Results, name: str, outside: SentenceScores | None = None, stated: int = UNKNOWN
    ) -> None:
        if not (results.outputs or results.samples):
            raise Missing("no search has results; run with --beams 1,4,10")
        self._judge: Judge = MetricJudge(results, name) if outside is None else OutsideJudge(results, name, outside)
        self._results, self.name, self.metric = results, name, metric_title(name)
        self._as_scored: Callable[[int, str], str] = as_scored(results.corpus)
        self.direction = own_direction(name) if outside is None else outside_direction(name, outside, stated)
        self.signature = self._judge.signature
        self.warnings = [*self._judge.warnings, *filter(None, [self.direction.warning])]
        self.lines = self._judge.lines  # those that are scored, for each search that has any
        self.scorer: Scorer | None = self._judge.scorer if isinstance(self._judge, MetricJudge) else None
        self._resampled: dict[tuple[Key, frozenset[int]], Resampled] = {}

    def on(self, results: Results, lines: Mapping[Key, frozenset[int]]) -> Self:
        """On some of its lines, which `results` must hold. No output is compared with its references again."""
        narrowed = copy.copy(self)
        vars(narrowed).pop("rows", None)
        narrowed._results, narrowed.lines = results, {key: found for key, found in lines.items() if found}
        if not narrowed.lines:
            raise Missing("none of the lines that the setups share has a reference; choose fewer with --setup")
        return narrowed

    @cached_property
    def rows(self) -> list[Row]:
        return list(self._rows())

    def scored(self, key: Key, lines: frozenset[int]) -> Row:
        """The score on some lines, with the interval and the length ratio that `rows` would give it."""
        resampled, ratio = self.resampled(key, lines), self._length_ratio(key, lines)
        low, high = resampled.interval
        return {"metric": self.name, "score": resampled.score, "low": low, "high": high, "length_ratio": ratio}

    def resampled(self, key: Key, lines: frozenset[int]) -> Resampled:
        if (key, lines) not in self._resampled:
            self._resampled[key, lines] = Resampled(self._judge.measure(key, lines))
        return self._resampled[key, lines]

    def unproven(self, key: Key) -> set[int]:
        return self._results.unproven(key)

    def outputs(self, key: Key) -> dict[int, str] | None:
        """By line. None for draws, which have many."""
        return self._results.outputs.get(key)

    def of(self, key: Key | None) -> Row:
        if row := next((row for row in self.rows if (row["search"], row["size"]) == key), None):
            return row
        if key in self._results.outputs:
            raise Missing(f"{self.metric} has no scores for the main search")
        raise Missing("the main search has no results; run the job with --beams 4")

    def best(self, rows: Iterable[Row]) -> Row | None:
        """None without rows, or if the metric's direction is unknown."""
        sign = self.direction.sign
        return max(rows, key=lambda row: sign * row["score"], default=None) if sign else None

    def _rows(self) -> Iterator[Row]:
        for key, lines in sorted(self.lines.items()):
            details = self.resampled(key, lines).measurement.details
            row: Row = {"search": key[0], "size": key[1], **self.scored(key, lines), **self._counts(key, lines)}
            row |= {name: details.get(name) for name in ("precision", "recall")}
            # In an unfinished run, lists cover different lines: compare only those that both have.
            shared = lines & self.lines.get(BEAM_1, frozenset())
            if shared and (narrowest := self.resampled(BEAM_1, shared)).score > 0:
                ours = self.resampled(key, shared)
                row["change"] = ours.score / narrowest.score - 1
                row["change_low"], row["change_high"], _ = paired_test(ours, narrowest, relative=True)
            yield row

    def _counts(self, key: Key, lines: Collection[int]) -> Row:
        """Of the scored lines. The shares of empty outputs and copies leave out skipped and failed lines."""
        outcomes = {line: outcome for line, outcome in self._results.outcomes(*key) if line in lines}
        systems, sources = self._results.systems(key, most_entries(self.name)), self._results.corpus.sources
        if key in self._results.samples:
            empty = sum(sample.empty for line, sample in self._results.samples[key].items() if line in outcomes)
        elif not search_kind(key[0]).by_model:
            empty = sum(not systems[0][line].strip() for line in lines)
        else:
            empty = sum(outcome.best is not None and outcome.best.empty for outcome in outcomes.values())
        copies = fmean(sum(is_copy(texts[line], sources[line - 1]) for line in outcomes) for texts in systems)
        shares = {"empty": share(empty, len(outcomes)), "copies": share(copies, len(outcomes))}
        return {"sentences": len(lines), "unproven": len(self.unproven(key).intersection(lines)), **shares}

    def by_source_length(self, key: Key, lengths: Mapping[int, int]) -> Iterator[Row]:
        """Each bucket is scored as a corpus of its own. They are 1-9, 10-19 and so on, and the last is open."""
        buckets: defaultdict[int, list[int]] = defaultdict(list)
        for line in self.lines[key]:
            if lengths[line]:
                buckets[min(LAST_BUCKET, lengths[line] // 10 * 10)].append(line)
        for start, lines in sorted(buckets.items()):
            row: Row = {"min_length": max(1, start), "max_length": start + 9 if start < LAST_BUCKET else None}
            yield row | {"sentences": len(lines)} | self.scored(key, frozenset(lines))

    def _length_ratio(self, key: Key, lines: Collection[int]) -> float | None:
        """In words, against the references' mean."""
        systems = self._results.systems(key, most_entries(self.name))
        references = map(self._results.corpus.metric_references_of, sorted(lines))
        words = fmean(sum(len(self._as_scored(line, texts[line]).split()) for line in lines) for texts in systems)
        return share(words, sum(sum(len(text.split()) for text in texts) / len(texts) for texts in references if texts))
