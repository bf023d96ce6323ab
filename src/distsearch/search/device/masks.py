"""Constraints in the engine: each prefix's position in its automaton, and on the device the tokens ruled out."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.constraints import regex_of
from distsearch.constraints.guide import NEVER, Guide, Position
from distsearch.records import Context, Decoding, Task, Unsearchable, UserError
from distsearch.search.arrays import Ints
from distsearch.search.protocol import Codec

TABLE_BYTES = 128 * 2**20


class Guides:
    """A setup's constraint is compiled once, unless it names each line's references."""

    def __init__(self, codec: Codec, decoding: Decoding) -> None:
        self._codec, self._decoding = codec, decoding
        self._shared: Guide | None = None

    def of_sentence(self, task: Task, context: Context) -> Guide | None:
        decoding = self._decoding
        if self._shared or not decoding.constrained:
            return self._shared
        spelling = self._codec.spelling(context)
        try:
            regex = regex_of(decoding, task.reference_texts)
            assert regex is not None
            guide = Guide(regex, spelling, open_ended=decoding.open_ended)
        except UserError as error:
            if decoding.needs_references:
                raise Unsearchable(str(error)) from error
            raise
        self._shared = None if decoding.needs_references else guide
        return guide


class Masks(NamedTuple):
    """For one batch."""

    table: Tensor  # [masks, vocabulary], True where a token is ruled out
    of_rows: Ints
    cramped_rows: Ints  # rows at which the length limit rules out a token that could lead to a match
    of_cramped_rows: Ints  # their masks without that limit


class _Mask(NamedTuple):
    row: int  # of the table
    most_cost: int  # with room for this many tokens, the length limit rules out nothing


class MaskTable:
    """A mask is made once for each position and amount of room, and stays on the device until the table is full."""

    def __init__(self, device: torch.device) -> None:
        self._table = torch.empty((0, 0), dtype=torch.bool, device=device)
        self._count = 0
        self._roomy: dict[tuple[Guide, Position], _Mask] = {}
        self._cramped: dict[tuple[Guide, Position, int], int] = {}

    def masks(self, guides: list[Guide], positions: list[Position], rooms: list[int], width: int) -> Masks:
        """A row's *room* is how many more tokens its output may have."""
        if self._count * width > TABLE_BYTES:
            self._count, self._roomy, self._cramped = 0, {}, {}
        new: list[NDArray[np.bool_]] = []

        def add(mask: NDArray[np.bool_]) -> int:
            new.append(mask)
            return self._count + len(new) - 1

        of_rows, cramped = [], []
        for row, (guide, position, room) in enumerate(zip(guides, positions, rooms, strict=True)):
            if (mask := self._roomy.get((guide, position))) is None:
                costs = guide.costs(position, width)
                never = costs == NEVER
                mask = self._roomy[guide, position] = _Mask(add(never), int((costs * ~never).max()))
            if room >= mask.most_cost:
                of_rows.append(mask.row)
                continue
            if (key := (guide, position, room)) not in self._cramped:
                self._cramped[key] = add(guide.costs(position, width) > room)
            of_rows.append(self._cramped[key])
            cramped.append((row, mask.row))
        if new:
            # If the device has no room for them, the table must not go on to name rows that it lacks.
            known, count = (self._roomy, self._cramped), self._count
            self._count, self._roomy, self._cramped = 0, {}, {}
            self._append(torch.from_numpy(np.stack(new)), count)
            self._count, (self._roomy, self._cramped) = count + len(new), known
        return Masks(self._table, np.array(of_rows), *np.array(cramped, np.int64).reshape(-1, 2).T)

    def _append(self, masks: Tensor, start: int) -> None:
        end = start + len(masks)
        if end > len(self._table):
            larger = self._table.new_empty((end + end // 2, masks.shape[1]))
            if start:
                larger[:start] = self._table[:start]
            self._table = larger
        self._table[start:end].copy_(masks.pin_memory() if self._table.is_cuda else masks, non_blocking=True)
