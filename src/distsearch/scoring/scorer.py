"""Scoring any number of systems against one test set."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from distsearch.corpus import Corpus, parse_m2
from distsearch.records import UserError
from distsearch.scoring.metric import Measurement, Metric
from distsearch.scoring.tokenization import retokenize, tokenization_warning

Outputs = Mapping[int, str]  # by line number, from 1


class Scorer:
    """Compares each distinct output of a line with its references once, however many beams gave it."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._sources = [sentence.source for sentence in parse_m2(corpus.m2)] if corpus.m2 else corpus.sources
        self._statistics: dict[tuple[int, str], Any] = {}
        self.metric = _metric(corpus)
        self.signature = self.metric.signature + ("|retokenize:yes" if corpus.scoring.retokenize else "")

    def prepare(self, systems: Iterable[Outputs]) -> None:
        """Optional: work through several systems line by line, so that each reference is read once."""
        missing: defaultdict[int, set[str]] = defaultdict(set)
        for outputs in systems:
            for key in outputs.items():
                if key not in self._statistics:
                    missing[key[0]].add(key[1])
        for line, texts in missing.items():
            statistics = self.metric.statistics(line - 1, [self.as_scored(line, text) for text in texts])
            self._statistics.update(zip(((line, text) for text in texts), statistics, strict=True))

    def measure(self, outputs: Outputs) -> Measurement:
        self.prepare([outputs])
        return self.metric.measure([self._statistics[key] for key in sorted(outputs.items())])

    def as_scored(self, line: int, text: str) -> str:
        return retokenize(text, self._sources[line - 1]) if self._corpus.scoring.retokenize else text

    def warning(self, outputs: Outputs) -> str | None:
        references = self._corpus.metric_references[0]
        warning = tokenization_warning(
            (self.as_scored(line, text) for line, text in outputs.items()), (references[line - 1] for line in outputs)
        )
        if warning and self._corpus.scoring.retokenize:
            return "retokenize is on, but the references do not look tokenised; turn it off"
        return warning


def _metric(corpus: Corpus) -> Metric:
    match corpus.metric:
        case None:
            raise UserError("there are no references to score against; add --reference FILE")
        case "m2":
            from distsearch.scoring.m2 import MaxMatch

            return MaxMatch(parse_m2(corpus.m2))
        case "gleu":
            from distsearch.scoring.gleu import Gleu

            return Gleu(corpus.sources, corpus.metric_references)
        case name:
            from distsearch.scoring.sacre import Sacre

            return Sacre(name, corpus.metric_references, corpus.scoring.bleu_tokenizer)
