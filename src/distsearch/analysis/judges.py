"""What gives a search's outputs their quality: one of our metrics, or the sentence scores of an outside one."""

from collections.abc import Collection, Mapping
from typing import Protocol

import numpy as np

from distsearch.analysis.results import Missing, Results
from distsearch.records import UserError
from distsearch.scoring import Measurement, Scorer
from distsearch.scoring.metric import Floats

SentenceScores = Mapping[tuple[str, int], Mapping[int, float]]  # by (search, size) and line


class Judge(Protocol):
    signature: str
    warnings: list[str]
    lines: dict[tuple[str, int], frozenset[int]]  # those that it can score, for each search that has any

    def measure(self, key: tuple[str, int], lines: Collection[int]) -> Measurement: ...


class MetricJudge:
    def __init__(self, results: Results, metric: str) -> None:
        results.require_references(1)
        try:
            self.scorer = Scorer(results.corpus, metric)
            self.scorer.prepare(results.outputs.values())
        except UserError as error:
            raise Missing(str(error)) from None
        self._outputs, self.signature = results.outputs, self.scorer.signature
        self.warnings = self.scorer.warnings(results.outputs[min(results.outputs)])
        scored = {key: frozenset(self.scorer.scored(texts)) for key, texts in results.outputs.items()}
        self.lines = {key: lines for key, lines in scored.items() if lines}
        if not self.lines:
            raise Missing("none of the searched lines has a reference; search other lines")

    def measure(self, key: tuple[str, int], lines: Collection[int]) -> Measurement:
        return self.scorer.measure({line: self._outputs[key][line] for line in lines})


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
