"""Constraints on the device: the tokens that are ruled out after each prefix of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distsearch.constraints.guide import Allowed, Guide, Position
from distsearch.constraints.spelling import NEVER
from distsearch.search.arrays import Ints

TABLE_BYTES = 128 * 2**20


class RowRule(NamedTuple):
    allowed: Allowed
    with_more_room: Allowed  # without the length limit
    refused: list[int]

    @classmethod
    def at(cls, guide: Guide, position: Position, least: int, room: int) -> "RowRule":
        """The output needs `least` more tokens, and has `room` for at most so many."""
        allowed = guide.allowed(position, least, room)
        roomy = allowed if guide.tokens.open_ended else guide.allowed(position, least, NEVER)
        return cls(allowed, roomy, guide.refused(position, allowed, room))


class Masks(NamedTuple):
    """For one batch."""

    table: Tensor  # [masks, vocabulary], True where a token is ruled out
    of_rows: Ints
    cramped_rows: Ints  # rows at which the length limit rules out a token that could lead to a match
    of_cramped_rows: Ints  # their masks without that limit
    refused_rows: Ints  # with the next, the single tokens that a checker has ruled out
    refused_tokens: Ints


class MaskTable:
    """A mask is made when it is first needed, and stays on the device until the table is full."""

    def __init__(self, device: torch.device) -> None:
        self._table = torch.empty((0, 0), dtype=torch.bool, device=device)
        self._rows: dict[Allowed | None, int] = {}

    def masks(self, rules: Sequence[RowRule | None], width: int) -> Masks:
        """A row without a rule is free."""
        # If the device has no room for the new masks, the table must not go on to name rows that it lacks.
        rows, self._rows = self._rows if len(self._rows) * width <= TABLE_BYTES else {}, {}
        count, new = len(rows), []

        def row_of(allowed: Allowed | None) -> int:
            if (row := rows.get(allowed)) is None:
                row = rows[allowed] = len(rows)
                new.append(~allowed.mask(width) if allowed else np.zeros(width, bool))
            return row

        of_rows = np.array([row_of(rule.allowed if rule else None) for rule in rules])
        ruled = [(row, rule) for row, rule in enumerate(rules) if rule]
        cramped = [(row, row_of(rule.with_more_room)) for row, rule in ruled if rule.allowed != rule.with_more_room]
        refused = [(row, token) for row, rule in ruled for token in rule.refused]
        if new:
            self._append(torch.from_numpy(np.stack(new)), count)
        self._rows = rows
        pairs = (column for each in (cramped, refused) for column in np.array(each, np.int64).reshape(-1, 2).T)
        return Masks(self._table, of_rows, *pairs)

    def _append(self, masks: Tensor, start: int) -> None:
        end = start + len(masks)
        if end > len(self._table):
            larger = self._table.new_empty((end + end // 2, masks.shape[1]))
            if start:
                larger[:start] = self._table[:start]
            self._table = larger
        self._table[start:end].copy_(masks.pin_memory() if self._table.is_cuda else masks, non_blocking=True)
