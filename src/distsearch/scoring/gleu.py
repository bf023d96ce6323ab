"""GLEU in its 2016 revision (Napoles, Sakaguchi, Post and Tetreault), as published for JFLEG."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from distsearch.corpus import Corpus
from distsearch.scoring.metric import Floats, Measurement, Metric, count_references

ORDER = 4
ITERATIONS = 500


class Gleu(Metric):
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self.signature = f"nrefs:{count_references(corpus) or 'var'}|case:mixed|order:{ORDER}|iterations:{ITERATIONS}"

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Any]:
        source = _ngrams(self._corpus.sources[index])
        references = [_ngrams(text) for text in self._corpus.metric_references_of(index + 1)]
        return [np.array([_compare(source, output, each) for each in references]) for output in map(_ngrams, outputs)]

    def measure(self, statistics: Sequence[Any]) -> Measurement:
        table = np.concatenate(statistics, dtype=float)  # [each sentence's references in turn, statistic]
        choices = np.array([len(rows) for rows in statistics])
        count, starts = len(choices), choices.cumsum() - choices
        scores = []
        for iteration in range(ITERATIONS):
            # Seeded with a list, NumPy draws what Python 2's random.seed and randint drew for the published scores.
            chosen = (np.random.RandomState([iteration * 101]).random_sample(count) * choices).astype(int)
            scores.append(_from_totals(table[starts + chosen].sum(axis=0)))
        return Measurement(float(np.mean(scores)), np.add.reduceat(table, starts) / choices[:, None], _from_totals)

    def sentence_score(self, statistics: Any) -> float:
        """The mean over references. As in the official script, a count of 0 is raised to 1."""
        return float(np.mean([_from_totals(np.maximum(counts, 1)) for counts in statistics]))


_Ngrams = list[Counter[tuple[str, ...]]]


def _ngrams(text: str) -> _Ngrams:
    tokens = text.split()
    return [Counter(zip(*(tokens[skip:] for skip in range(n)), strict=False)) for n in range(1, ORDER + 1)]


def _compare(source: _Ngrams, output: _Ngrams, reference: _Ngrams) -> list[int]:
    """The reference's length, a numerator for each order, and a denominator for each."""
    numerators = [
        sum(
            min(count, wanted[ngram]) if ngram in wanted else -min(count, given.get(ngram, 0))
            for ngram, count in written.items()
        )
        for given, written, wanted in zip(source, output, reference, strict=True)
    ]
    return [reference[0].total(), *(max(0, each) for each in numerators), *(written.total() for written in output)]


def _from_totals(totals: Floats) -> float:
    if not totals.all():
        return 0.0
    reference_length, numerators, denominators = totals[0], totals[1 : ORDER + 1], totals[ORDER + 1 :]
    brevity = min(0.0, 1 - reference_length / denominators[0])
    return float(100 * np.exp(brevity + np.log(numerators / denominators).mean()))
