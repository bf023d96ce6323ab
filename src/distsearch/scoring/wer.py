"""Word error rate: word edits over reference words. Of several references, each sentence takes the closest."""

from collections.abc import Sequence

import Levenshtein
import numpy as np

from distsearch.corpus import Corpus
from distsearch.scoring.metric import Floats, Measurement, Metric, count_references


class WordErrorRate(Metric):
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self.signature = f"nrefs:{count_references(corpus) or 'var'}|case:mixed|tok:none"

    def statistics(self, index: int, outputs: Sequence[str]) -> list[tuple[int, int]]:
        """The edits, and the length of the reference that needs the fewest; of two such, the longer."""
        references = [text.split() for text in self._corpus.metric_references_of(index + 1)]
        tried = ([(Levenshtein.distance(words, text.split()), len(words)) for words in references] for text in outputs)
        return [min(pairs, key=lambda pair: (pair[0], -pair[1])) for pairs in tried]

    def measure(self, statistics: Sequence[tuple[int, int]]) -> Measurement:
        table = np.array(statistics, dtype=float)
        return Measurement(_from_totals(table.sum(axis=0)), table, _from_totals)


def _from_totals(totals: Floats) -> float:
    return float(100 * totals[0] / max(1, totals[1]))
