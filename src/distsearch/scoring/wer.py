"""Word error rate: word edits over reference words. Of several references, each sentence takes the closest."""

from collections.abc import Callable, Sequence

import Levenshtein
import numpy as np

from distsearch.corpus import Corpus
from distsearch.records import UserError
from distsearch.scoring.metric import Floats, Measurement, Metric, count_references
from distsearch.scoring.normalizers import normalizer, normalizer_for_texts
from distsearch.scoring.tokenization import UNSPACED


def exact_wer(corpus: Corpus) -> Metric:
    return _WordErrorRate(corpus, str.split, "case:mixed|tok:none")


def normalized_wer(corpus: Corpus) -> Metric:
    """All references choose the normaliser, so it is the same for every system and every choice of lines."""
    references = [text for texts in corpus.metric_references for text in texts if text]
    name = corpus.scoring.wer_normalizer or normalizer_for_texts(references)
    by_character = name != "whisper-english" and any(map(UNSPACED.search, references))
    return _WordErrorRate(corpus, normalizer(name), f"norm:{name}|unit:{'char+word' if by_character else 'word'}")


class _WordErrorRate(Metric):
    def __init__(self, corpus: Corpus, words_of: Callable[[str], list[str]], settings: str) -> None:
        self._corpus, self._words_of = corpus, words_of
        self.signature = f"nrefs:{count_references(corpus) or 'var'}|{settings}"

    def statistics(self, index: int, outputs: Sequence[str]) -> list[tuple[int, int]]:
        """The edits, and the length of the reference that needs the fewest; of two such, the longer."""
        try:
            references = list(map(self._words_of, self._corpus.metric_references_of(index + 1)))
            written = list(map(self._words_of, outputs))
        except (ValueError, AssertionError):  # both mean that Python would not convert it
            raise UserError(f"line {index + 1} has a number too long to be normalised; use wer-exact") from None
        tried = ([(Levenshtein.distance(words, output), len(words)) for words in references] for output in written)
        return [min(pairs, key=lambda pair: (pair[0], -pair[1])) for pairs in tried]

    def measure(self, statistics: Sequence[tuple[int, int]]) -> Measurement:
        table = np.array(statistics, dtype=float)
        return Measurement(_from_totals(table.sum(axis=0)), table, _from_totals)


def _from_totals(totals: Floats) -> float:
    return float(100 * totals[0] / max(1, totals[1]))
