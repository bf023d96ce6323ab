"""The slow path: a model that is asked for the logits after whole prefixes, and keeps no cache."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from distsearch.records import Context
from distsearch.records.memory import SlotCost

Prefix = tuple[int, ...]
NextLogits = Callable[[Sequence[Context], Sequence[Prefix]], Tensor]


class PrefixPool:
    """A slot holds just its prefix's tokens."""

    def __init__(self, next_logits: NextLogits, slots: int) -> None:
        self._next_logits = next_logits
        self._contexts: dict[int, Context] = {}
        self._prefixes: list[Prefix] = [()] * slots

    @staticmethod
    def slot_cost(max_length: int) -> SlotCost:
        return SlotCost({torch.device("cpu"): 64 + 8 * max_length})

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        self._contexts.update(zip(seats, contexts, strict=True))

    def step(self, rows: Tensor) -> Tensor:
        contexts, prefixes = [], []
        for seat, slot, parent, token, depth in rows.T.tolist():
            self._prefixes[slot] = (*self._prefixes[parent], token) if depth else ()
            contexts.append(self._contexts[seat])
            prefixes.append(self._prefixes[slot])
        return self._next_logits(contexts, prefixes)
