"""Constraints in the engine: each prefix's place in its automaton, and on the device the tokens that it rules out."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.constraints.guide import NEVER, Guide, Place
from distsearch.search.arrays import Ints

TABLE_BYTES = 128 * 2**20
MAX_PLACES = 4096  # that a seat remembers; any other is worked out again


class Masks(NamedTuple):
    """For one batch."""

    table: Tensor  # [masks, vocabulary], True where a token is ruled out
    of_rows: Ints
    cramped_rows: Ints  # rows at which the length limit rules out a token that could lead to a match
    of_cramped_rows: Ints  # their masks without that limit


class _Known(NamedTuple):
    row: int  # of the table
    most_cost: int  # with room for this many tokens, the length limit rules out nothing


class MaskTable:
    """A mask is made once for each place and amount of room, and stays on the device until the table is full."""

    def __init__(self, device: torch.device) -> None:
        self._table = torch.empty((0, 0), dtype=torch.bool, device=device)
        self._count = 0
        self._roomy: dict[tuple[Guide, Place], _Known] = {}
        self._cramped: dict[tuple[Guide, Place, int], int] = {}

    def masks(self, guides: list[Guide], places: list[Place], rooms: list[int], width: int) -> Masks:
        """A row's *room* is how many more tokens its output may have."""
        if self._count * width > TABLE_BYTES:
            self._count, self._roomy, self._cramped = 0, {}, {}
        new: list[NDArray[np.bool_]] = []

        def add(mask: NDArray[np.bool_]) -> int:
            new.append(mask)
            return self._count + len(new) - 1

        of_rows, cramped = [], []
        for row, (guide, place, room) in enumerate(zip(guides, places, rooms, strict=True)):
            if (known := self._roomy.get((guide, place))) is None:
                costs = guide.costs(place, width)
                never = costs == NEVER
                known = self._roomy[guide, place] = _Known(add(never), int((costs * ~never).max()))
            if room >= known.most_cost:
                of_rows.append(known.row)
                continue
            if (key := (guide, place, room)) not in self._cramped:
                self._cramped[key] = add(guide.costs(place, width) > room)
            of_rows.append(self._cramped[key])
            cramped.append((row, known.row))
        if new:
            self._append(torch.from_numpy(np.stack(new)))
        return Masks(self._table, np.array(of_rows), *np.array(cramped, np.int64).reshape(-1, 2).T)

    def _append(self, masks: Tensor) -> None:
        end = self._count + len(masks)
        if end > len(self._table):
            larger = self._table.new_empty((end + end // 2, masks.shape[1]))
            if self._count:
                larger[: self._count] = self._table[: self._count]
            self._table = larger
        self._table[self._count : end].copy_(masks.pin_memory() if self._table.is_cuda else masks, non_blocking=True)
        self._count = end
