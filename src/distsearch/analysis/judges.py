"""What gives a search's outputs their quality: one of our metrics, or the sentence scores of an outside one."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Protocol

import numpy as np

from distsearch.analysis.results import Missing, Results
from distsearch.records import UserError
from distsearch.scoring import Measurement, Scorer
from distsearch.scoring.metric import Floats

SentenceScores = Mapping[tuple[str, int], Mapping[int, float]]  # by (search, size) and line
# How many entries of one setup's lists are scored unasked. Each limit takes up to a minute or so.
MAX_ENTRIES = 100_000
MAX_ENTRIES_OF_SLOW_METRICS = {"ter": 5_000, "errant": 5_000, "m2": 25_000}


def most_entries(metric: str) -> int:
    return MAX_ENTRIES_OF_SLOW_METRICS.get(metric, MAX_ENTRIES)


class Judge(Protocol):
    signature: str
    warnings: list[str]
    lines: dict[tuple[str, int], frozenset[int]]  # those that it can score, for each search that has any

    def measure(self, key: tuple[str, int], lines: Collection[int]) -> Measurement: ...


class MetricJudge:
    def __init__(self, results: Results, metric: str) -> None:
        results.require_references(1)
        self._systems = {
            key: results.systems(key, most_entries(metric)) for key in [*results.outputs, *results.samples]
        }
        try:
            self.scorer = Scorer(results.corpus, metric)
            self.scorer.prepare(texts for systems in self._systems.values() for texts in systems)
        except UserError as error:
            raise Missing(str(error)) from None
        self.signature = self.scorer.signature
        self.warnings = self.scorer.warnings(self._systems[min(results.outputs or results.samples)][0])
        scored = {key: frozenset(self.scorer.scored(systems[0])) for key, systems in self._systems.items()}
        self.lines = {key: lines for key, lines in scored.items() if lines}
        if not self.lines:
            raise Missing("none of the searched lines has a reference; search other lines")

    def measure(self, key: tuple[str, int], lines: Collection[int]) -> Measurement:
        each = [self.scorer.measure({line: texts[line] for line in lines}) for texts in self._systems[key]]
        return each[0] if len(each) == 1 else _mean_of(each)


def _mean_of(measurements: Sequence[Measurement]) -> Measurement:
    """Of several systems on the same lines. Their statistics stand side by side, so a bootstrap resamples all alike."""
    first = measurements[0]

    def from_totals(totals: Floats) -> float:
        return fmean(map(first.from_totals, totals.reshape(len(measurements), -1)))

    names = {"precision", "recall"} & first.details.keys()
    details = {name: fmean(each.details[name] for each in measurements) for name in names}
    table = np.hstack([each.statistics for each in measurements])
    return Measurement(fmean(each.score for each in measurements), table, from_totals, details)


class OutsideJudge:
    """The corpus score is the mean of the sentence scores."""

    signature = "the mean of sentence scores from another tool"

    def __init__(self, results: Results, metric: str, scores: SentenceScores) -> None:
        self._scores = scores
        self.lines = {key: frozenset(lines) for key, lines in scores.items() if lines}
        if not self.lines:
            raise Missing(f"no sentence scores for {metric}; export this setup with --format aligned, and score it")
        lacking = ", ".join(f"{search} {size}" for search, size in sorted(results.outputs.keys() - self.lines.keys()))
        self.warnings = [f"{metric} has no sentence scores for {lacking}"] if lacking else []

    def measure(self, key: tuple[str, int], lines: Collection[int]) -> Measurement:
        table = np.array([(self._scores[key][line], 1.0) for line in sorted(lines)])
        return Measurement(_mean(table.sum(axis=0)), table, _mean)


def _mean(totals: Floats) -> float:
    return float(totals[0] / totals[1])
