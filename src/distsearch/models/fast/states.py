"""What recurrent layers keep for each prefix.

A state can be a thousand times the size of a token's keys and values, and is needed only to compute the prefix's
children. So there are fewer states than slots, and the one unused for longest makes way. If it is wanted after all, it
is computed again from the nearest ancestor that still has its own.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.models.model import zeros
from distsearch.models.weights.devices import upload

Ints = NDArray[np.int64]

MOST_SLOTS_PER_STATE = 32
STATES_PER_ROW = 6  # a third go to the sentences' prompts, and the rest hold the last four batches
PROMPT_STATES = 4  # kept besides, where prompts part
FEWEST_STATES = 10  # twice the rows of any check at loading


def slots_per_state(state_bytes: int, other_bytes: int) -> int:
    """So that states take most of the pool, as long as that leaves slots for long prompts."""
    return min(max(1, state_bytes // (4 * other_bytes)), MOST_SLOTS_PER_STATE)


class States:
    """The first entries are those of the seats, after their prompts. Rows are as in `Model.step`."""

    def __init__(self, samples: Sequence[Tensor], entries: int, slots: int, seats: int) -> None:
        entries = seats + max(entries - seats, FEWEST_STATES)
        self._tables = [zeros((entries, *each.shape[1:]), each.dtype, each.device, True) for each in samples]
        self._seats = seats
        self._entry_of = np.full(slots, -1)
        self._slot_of = np.zeros(entries, np.int64)
        self._used_at = np.zeros(entries, np.int64)
        self._rows = np.zeros((5, slots), np.int64)  # the one that each slot was last computed for
        self._clock = 0
        self._blank = [torch.zeros_like(each) for each in samples]
        self._of_prompts: dict[int, list[Tensor]] = {}  # by the slot of the last token read; the last used comes last

    def along_prompt(self, slots: Sequence[int], stored: int) -> tuple[int, list[Tensor]]:
        """The most of a prompt's first `stored` tokens after which a state is kept, and a copy of that."""
        for slot in self._of_prompts.keys() & slots[stored:]:  # they now get other tokens
            del self._of_prompts[slot]
        known = next((count for count in range(stored, 0, -1) if slots[count - 1] in self._of_prompts), 0)
        if not known:
            return 0, [state.clone() for state in self._blank]
        states = self._of_prompts[slots[known - 1]] = self._of_prompts.pop(slots[known - 1])
        return known, [state.clone() for state in states]

    def keep_for_prompts(self, slot: int, states: Sequence[Tensor]) -> None:
        if len(self._of_prompts) == PROMPT_STATES:
            del self._of_prompts[next(iter(self._of_prompts))]
        self._of_prompts[slot] = [state.clone() for state in states]

    def get(self, entries: Ints) -> list[Tensor]:
        indices = self._on_devices(entries)
        return [table.index_select(0, indices[table.device]) for table in self._tables]

    def set(self, entries: Ints, states: Sequence[Tensor]) -> None:
        indices = self._on_devices(entries)
        for table, state in zip(self._tables, states, strict=True):
            table.index_copy_(0, indices[table.device], state)

    def parents(self, rows: Ints) -> Ints:
        """The entry that each row goes on from, or -1 if it is gone."""
        entries: Ints = np.where(rows[4] > 0, self._entry_of[rows[2]], rows[0])
        return entries

    def lacking(self, rows: Ints) -> Ints:
        """For each row whose parent's state is gone, the first ancestor that must be computed again."""
        nearest = rows.copy()
        while (gone := self.parents(nearest) < 0).any():
            nearest[:, gone] = self._rows[:, nearest[2, gone]]
        self._clock += 1
        self._used_at[self.parents(nearest)] = self._clock
        lacking: Ints = np.unique(nearest[:, nearest[1] != rows[1]], axis=1)
        return lacking

    def claim(self, rows: Ints) -> Ints:
        """The entries for these rows' own states. None is one that the last call of `lacking` found in use."""
        slots = rows[1]
        self._used_at[self._entry_of[slots][self._entry_of[slots] >= 0]] = self._clock
        new = slots[self._entry_of[slots] < 0]
        taken = self._seats + self._used_at[self._seats :].argsort(kind="stable")[: len(new)]
        assert (self._used_at[taken] < self._clock).all() and len(taken) == len(new)
        self._entry_of[self._slot_of[taken]] = -1
        self._entry_of[new], self._slot_of[taken], self._used_at[taken] = taken, new, self._clock
        self._rows[:, slots] = rows
        entries: Ints = self._entry_of[slots]
        return entries

    def _on_devices(self, entries: Ints) -> dict[torch.device, Tensor]:
        return {device: upload(torch.from_numpy(entries), device) for device in {each.device for each in self._tables}}
