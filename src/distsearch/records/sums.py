"""What a search for a probability has added up so far. The sums of its parts add up to those of the whole."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

MAX_TEXTS = 20_000  # beyond this the unlikelier half is forgotten; their probability stays in `mass`


class TextSum(NamedTuple):
    logprob: float  # of all its tokenisations found so far
    best_logprob: float
    token_ids: tuple[int, ...]  # of the likeliest


@dataclass
class Sums:
    mass: float = 0.0  # of the outputs found
    dropped: float = 0.0  # of the prefixes that were given up for lack of room
    allowed_gap: float = 0.0  # for a piece: its share of the tolerance
    texts: dict[str, TextSum] = field(default_factory=dict)

    def add(self, text: str, new: TextSum) -> None:
        if old := self.texts.get(text):
            high, low = max(old.logprob, new.logprob), min(old.logprob, new.logprob)
            best = max(old, new, key=lambda each: each.best_logprob)
            new = best._replace(logprob=min(0.0, high + math.log1p(math.exp(low - high))))
        self.texts[text] = new
        if len(self.texts) > MAX_TEXTS:
            self.texts = dict(self.likeliest(MAX_TEXTS // 2))

    def likeliest(self, count: int) -> list[tuple[str, TextSum]]:
        return heapq.nsmallest(count, self.texts.items(), key=lambda item: (-item[1].logprob, item[0]))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        texts = {text: TextSum(total, best, tuple(ids)) for text, (total, best, ids) in fields["texts"].items()}
        return replace(cls(**fields), texts=texts)


def added(parts: Sequence[Sums]) -> Sums:
    whole = Sums()
    for part in parts:
        whole.mass += part.mass
        whole.dropped += part.dropped
        whole.allowed_gap += part.allowed_gap
        for text, found in part.texts.items():
            whole.add(text, found)
    return whole
