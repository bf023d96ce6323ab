"""GLEU in its 2016 revision (Napoles, Sakaguchi, Post and Tetreault), as published for JFLEG."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from distsearch.scoring.metric import Floats, Measurement

ORDER = 4
ITERATIONS = 500


class Gleu:
    name = "GLEU"

    def __init__(self, sources: list[str], references: list[list[str]]) -> None:
        self._sources, self._references = sources, references
        self.signature = f"nrefs:{len(references)}|case:mixed|order:{ORDER}|iterations:{ITERATIONS}"

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Any]:
        source = _ngrams(self._sources[index])
        references = [_ngrams(texts[index]) for texts in self._references]
        return [np.array([_compare(source, output, each) for each in references]) for output in map(_ngrams, outputs)]

    def measure(self, statistics: Sequence[Any]) -> Measurement:
        table = np.array(statistics, dtype=float)  # [sentence, reference, statistic]
        count, choices, _ = table.shape
        scores = []
        for iteration in range(ITERATIONS):
            # Seeded with a list, NumPy draws what Python 2's random.seed and randint drew for the published scores.
            chosen = (np.random.RandomState([iteration * 101]).random_sample(count) * choices).astype(int)
            scores.append(_from_totals(table[np.arange(count), chosen].sum(axis=0)))
        return Measurement(float(np.mean(scores)), table.mean(axis=1), _from_totals)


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
