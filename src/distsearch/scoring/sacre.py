"""BLEU, chrF, chrF++ and TER through sacreBLEU, by the same sentence statistics as its significance tests use."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

from distsearch.corpus import Corpus
from distsearch.records import UserError
from distsearch.scoring.metric import Floats, Measurement, Metric, count_references, require_short

MAX_TER_TOKENS = 2_000
_OTHER_METRICS = {"chrf": CHRF, "chrf++": partial(CHRF, word_order=2), "ter": TER}
_EXTRAS = {"ja-mecab": "sacrebleu[ja]", "ko-mecab": "sacrebleu[ko]"}


class Sacre(Metric):
    def __init__(self, metric: str, corpus: Corpus) -> None:
        self._metric = _bleu(corpus.scoring.bleu_tokenizer) if metric == "bleu" else _OTHER_METRICS[metric]()
        self._corpus, self._is_ter = corpus, metric == "ter"
        self._metric.num_refs = count_references(corpus) or -1  # which sacreBLEU prints as "var"
        self.signature = str(self._metric.get_signature())

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Any]:
        metric, references = self._metric, self._corpus.metric_references_of(index + 1)
        if self._is_ter:
            require_short("TER", index + 1, references, outputs, MAX_TER_TOKENS, MAX_TER_TOKENS**2)
        known = metric._extract_reference_info([metric._preprocess_segment(text) for text in references])
        return [metric._compute_segment_statistics(metric._preprocess_segment(text), known) for text in outputs]

    def measure(self, statistics: Sequence[Any]) -> Measurement:
        table = np.array(statistics, dtype=float)
        return Measurement(self._from_totals(table.sum(axis=0)), table, self._from_totals)

    def sentence_score(self, statistics: Any) -> float:
        if isinstance(self._metric, BLEU):  # as sacreBLEU's sentence_bleu, which skips orders longer than the output
            matches, totals, lengths = statistics[2:6], statistics[6:], statistics[:2]
            return float(BLEU.compute_bleu(matches, totals, *lengths, "exp", effective_order=True).score)
        return float(self._metric._compute_score_from_stats(statistics).score)

    def _from_totals(self, totals: Floats) -> float:
        counts = totals if self._is_ter else totals.astype(int)  # TER's reference length is a mean
        return float(self._metric._compute_score_from_stats(counts.tolist()).score)


def _bleu(tokenizer: str | None) -> Any:
    try:
        return BLEU(tokenize=tokenizer)
    except (ImportError, RuntimeError, OSError) as error:
        cause = " ".join(str(error).split())
        if tokenizer in _EXTRAS:
            cause = f"run pip install '{_EXTRAS[tokenizer]}', or choose another with --bleu-tokenizer, such as char"
        raise UserError(f"BLEU's {tokenizer} tokeniser cannot start: {cause}") from None
