"""A network bound to one setup's codec: what the search engine drives."""

from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor

from distsearch.records import Context

CodecType = TypeVar("CodecType")


class Slots(Protocol):
    """Either path's memory of sentences and prefixes; `search.protocol.Model` describes the two calls."""

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None: ...

    def step(self, rows: Tensor) -> Tensor: ...


class BoundModel(Generic[CodecType]):
    def __init__(
        self,
        codec: CodecType,
        device: torch.device,
        slot_bytes: int,
        make_slots: Callable[[int, int], Slots],
        banned_ids: Sequence[int] = (),
        banned_first_ids: Sequence[int] = (),
    ) -> None:
        self.codec = codec
        self.device = device
        self.slot_bytes = slot_bytes
        self._make_slots = make_slots
        self._banned_ids = torch.tensor(banned_ids, dtype=torch.long, device=device)
        self._banned_first_ids = torch.tensor(banned_first_ids, dtype=torch.long, device=device)

    def allocate(self, slots: int, seats: int) -> None:
        vars(self).pop("_slots", None)  # there may not be room for two pools
        self._slots = self._make_slots(slots, seats)

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        self._slots.start(seats, contexts, slots)

    def step(self, rows: Tensor) -> Tensor:
        logits = self._slots.step(rows).index_fill_(1, self._banned_ids, -torch.inf)
        if len(self._banned_first_ids):
            roots = (rows[4] == 0).nonzero().to(self.device, non_blocking=True)
            logits[roots, self._banned_first_ids] = -torch.inf
        return logits
