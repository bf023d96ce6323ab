"""F0.5 over edits, which M2 and ERRANT count in their own ways."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from distsearch.scoring.metric import Floats, Measurement


class EditCounts(NamedTuple):
    correct: int
    proposed: int
    gold: int


def measure_edits(sentences: Sequence[EditCounts], **more: Any) -> Measurement:
    table = np.array(sentences, dtype=float)
    totals = table.sum(axis=0)
    precision, recall = _precision_and_recall(totals)
    details = EditCounts(*map(int, totals))._asdict() | {"precision": 100 * precision, "recall": 100 * recall}
    return Measurement(_f_score(totals), table, _f_score, details | more)


def _precision_and_recall(totals: Floats) -> tuple[float, float]:
    correct, proposed, gold = map(float, totals)
    return correct / proposed if proposed else 1.0, correct / gold if gold else 1.0


def _f_score(totals: Floats) -> float:
    precision, recall = _precision_and_recall(totals)
    return 125 * precision * recall / (0.25 * precision + recall) if precision or recall else 0.0
