"""Scoring any number of systems against one test set."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from distsearch.corpus import Corpus, parse_m2
from distsearch.records import UserError
from distsearch.scoring.doubts import score_doubts
from distsearch.scoring.metric import Measurement, Metric
from distsearch.scoring.tokenization import as_scored

Outputs = Mapping[int, str]  # by line number, from 1


class Scorer:
    """Compares each distinct output of a line with its references once, however many beams gave it.

    Lines that have no reference are left out. Without `metric`, the test set's own is taken.
    """

    def __init__(self, corpus: Corpus, metric: str | None = None) -> None:
        if corpus.metric is None:
            raise UserError("there are no references to score against; add --reference FILE")
        self._corpus, self.name = corpus, metric or corpus.metric
        self.metric = _metric(self.name, corpus)
        self._statistics: dict[tuple[int, str], Any] = {}
        self.signature = self.metric.signature + ("|retokenize:yes" if corpus.scoring.retokenize else "")
        self._as_scored = as_scored(corpus)

    def scored(self, outputs: Outputs) -> dict[int, str]:
        return {line: text for line, text in outputs.items() if self._corpus.is_scored(line)}

    def prepare(self, systems: Iterable[Outputs]) -> None:
        """Optional: work through several systems line by line, so that each reference is read once."""
        missing: defaultdict[int, set[str]] = defaultdict(set)
        for outputs in systems:
            for key in outputs.items():
                if key not in self._statistics and self._corpus.is_scored(key[0]):
                    missing[key[0]].add(key[1])
        for line, texts in missing.items():
            statistics = self.metric.statistics(line - 1, [self._as_scored(line, text) for text in texts])
            self._statistics.update(zip(((line, text) for text in texts), statistics, strict=True))

    def measure(self, outputs: Outputs) -> Measurement:
        self.prepare([outputs])
        if not (scored := [self._statistics[key] for key in sorted(outputs.items()) if key in self._statistics]):
            raise UserError("none of the chosen lines has a reference; choose other lines or references")
        return self.metric.measure(scored)

    def sentence_scores(self, line: int, texts: Sequence[str]) -> list[float]:
        """Of several outputs of one line. Their statistics are not kept, since whole lists would fill the memory."""
        statistics = self.metric.statistics(line - 1, [self._as_scored(line, text) for text in texts])
        return [self.metric.sentence_score(each) for each in statistics]

    def warnings(self, outputs: Outputs) -> list[str]:
        texts = {line: self._as_scored(line, text) for line, text in outputs.items()}
        return list(score_doubts(self._corpus, self.name, texts))


def _metric(name: str, corpus: Corpus) -> Metric:
    """Each is imported when it is asked for, since some take seconds to load."""
    match name:
        case "m2":
            from distsearch.scoring.m2 import MaxMatch

            if not corpus.m2:
                raise UserError("the m2 metric needs an M2 file; run the job again with --score-reference FILE.m2")
            return MaxMatch(parse_m2(corpus.m2))
        case "errant":
            from distsearch.scoring.errant import Errant

            return Errant(corpus)
        case "accuracy":
            from distsearch.scoring.accuracy import Accuracy

            return Accuracy(corpus)
        case "gleu":
            from distsearch.scoring.gleu import Gleu

            return Gleu(corpus)
        case "wer" | "wer-exact":
            from distsearch.scoring.wer import exact_wer, normalized_wer

            return normalized_wer(corpus) if name == "wer" else exact_wer(corpus)
        case _:
            from distsearch.scoring.sacre import Sacre

            return Sacre(name, corpus)
