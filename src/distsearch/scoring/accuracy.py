"""Accuracy: the share of outputs that equal one of their references, but for outer white space."""

from collections.abc import Sequence

import numpy as np

from distsearch.corpus import Corpus
from distsearch.scoring.metric import Floats, Measurement, Metric, count_references


class Accuracy(Metric):
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self.signature = f"nrefs:{count_references(corpus) or 'var'}|case:mixed|match:exact"

    def statistics(self, index: int, outputs: Sequence[str]) -> list[tuple[bool, int]]:
        references = {text.strip() for text in self._corpus.metric_references_of(index + 1)}
        return [(text.strip() in references, 1) for text in outputs]

    def measure(self, statistics: Sequence[tuple[bool, int]]) -> Measurement:
        table = np.array(statistics, dtype=float)
        return Measurement(_from_totals(table.sum(axis=0)), table, _from_totals)


def _from_totals(totals: Floats) -> float:
    return float(100 * totals[0] / max(1, totals[1]))
