"""BLEU and chrF through sacreBLEU, by the same sentence statistics as its own significance tests use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from distsearch.records import UserError
from distsearch.scoring.metric import Floats, Measurement


class Sacre:
    def __init__(self, metric: str, references: list[list[str]], bleu_tokenizer: str) -> None:
        try:
            self._metric = BLEU(tokenize=bleu_tokenizer) if metric == "bleu" else CHRF()
        except (ImportError, RuntimeError, OSError) as error:
            raise UserError(f"BLEU's {bleu_tokenizer} tokeniser cannot start: {' '.join(str(error).split())}") from None
        self._references = references
        self._metric.num_refs = len(references)
        self.name = "BLEU" if metric == "bleu" else "chrF"
        self.signature = str(self._metric.get_signature())

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Any]:
        metric = self._metric
        known = metric._extract_reference_info([metric._preprocess_segment(texts[index]) for texts in self._references])
        return [metric._compute_segment_statistics(metric._preprocess_segment(text), known) for text in outputs]

    def measure(self, statistics: Sequence[Any]) -> Measurement:
        table = np.array(statistics, dtype=float)
        return Measurement(self._from_totals(table.sum(axis=0)), table, self._from_totals)

    def _from_totals(self, totals: Floats) -> float:
        return float(self._metric._compute_score_from_stats(totals.astype(int).tolist()).score)
