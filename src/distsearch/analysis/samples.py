"""What the report keeps of one line's draws: their means, and some of their texts to be scored."""

import random
from typing import NamedTuple, Self

import numpy as np

from distsearch.analysis.sentence import is_empty
from distsearch.records import Record

MAX_TEXTS = 32


class Sample(NamedTuple):
    """Means are over all draws, each repeat included."""

    logprob: float
    length: float  # in tokens
    empty: float  # a share
    texts: list[str]  # in random order, so that any first few are a fair choice too

    @classmethod
    def of(cls, record: Record) -> Self:
        """Past MAX_TEXTS draws, it takes the texts at even steps through the list, which gives each its fair chance."""
        outputs, chance = record.hypotheses, random.Random(record.line)
        counts = np.array([output.count for output in outputs])
        total = int(counts.sum())  # under a constraint, the budget may have left fewer than the size
        kept = min(MAX_TEXTS, total)
        draws = (np.arange(kept) * total + chance.randrange(total)) // kept
        texts = [outputs[place].text for place in counts.cumsum().searchsorted(draws, side="right")]
        chance.shuffle(texts)
        table = [(output.logprob, len(output.token_ids), is_empty(output)) for output in outputs]
        logprob, length, empty = np.average(table, axis=0, weights=counts).tolist()
        return cls(logprob, length, empty, texts)
