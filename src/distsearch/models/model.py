"""A network bound to one setup's codec: what the search engine drives."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from distsearch.models.bans import Bans
from distsearch.records import Context
from distsearch.records.memory import SlotCost

CodecType = TypeVar("CodecType")


def zeros(shape: Sequence[int], dtype: torch.dtype, device: torch.device, lazy_memory: bool) -> Tensor:
    if lazy_memory and device.type == "cpu":  # NumPy leaves it to the system to zero each page at its first use
        return torch.from_numpy(np.zeros((*shape[:-1], shape[-1] * dtype.itemsize), np.uint8)).view(dtype)
    return torch.zeros(*shape, dtype=dtype, device=device)


class Slots(Protocol):
    """A path's memory of sentences and prefixes; `search.protocol.Model` describes the two calls."""

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None: ...

    def step(self, rows: Tensor) -> Tensor: ...


MakeSlots = Callable[[int, int], Slots]  # given the numbers of slots and seats


class DecoderPath(Protocol):
    """One way to run a checkpoint, which all its setups share."""

    def slot_cost(self, max_length: int) -> SlotCost: ...

    def make_slots(self, max_length: int, lazy_memory: bool, slots: int, seats: int) -> Slots:
        """With `lazy_memory`, pages are taken only as slots are used."""


class BoundModel(Generic[CodecType]):
    def __init__(
        self,
        codec: CodecType,
        device: torch.device,
        slot_cost: SlotCost,
        make_slots: MakeSlots,
        *,
        bans: Bans | None = None,
        weight_bytes: int = 0,
        running: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.codec = codec
        self.device = device
        self.slot_cost = slot_cost
        self.weight_bytes = weight_bytes
        self._make_slots = make_slots
        self._running = running
        self._bans = bans

    def allocate(self, slots: int, seats: int) -> None:
        self.release()  # there may not be room for two pools
        self._slots = self._make_slots(slots, seats)
        if self._bans:
            self._bans.allocate(slots, seats)

    def release(self) -> None:
        vars(self).pop("_slots", None)

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        with self._running():
            self._slots.start(seats, contexts, slots)
        if self._bans:
            self._bans.start(seats, contexts)

    def step(self, rows: Tensor) -> Tensor:
        with self._running():
            logits = self._slots.step(rows)
            if self._bans:
                self._bans.apply(rows, logits)
        return logits
