"""The slots of each running sentence's source or prompt, and which rows have enough of them in common."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.models.fast.dense import Group
from distsearch.models.weights.devices import upload

Ints = NDArray[np.int64]

# A group of its own costs about as much as attending to so many keys one by one. The GPU's figure is an estimate.
CPU_GROUP_COST, GPU_GROUP_COST = 2_000, 20_000
COPY_COST = 2  # in rows: a group's keys are first copied out of the pool


class Division(NamedTuple):
    """Of what a batch's rows attend to, into dense groups and each row's own rest."""

    groups: Sequence[Group]
    skipped: Tensor | int  # on the device: how many of each row's first keys its group takes care of
    width: int  # of the longest rest


class SeatTable:
    """A list of slots for each seat. On the device it is only as wide as the longest list so far needs."""

    def __init__(self, seats: int, device: torch.device) -> None:
        self.slots = torch.zeros(seats, 1, dtype=torch.int32, device=device)
        self.lengths = torch.zeros(seats, dtype=torch.long, device=device)
        # The same on the host, to lay out a step without waiting for the device.
        self.host_lengths, self._first_slots = np.zeros((2, seats), np.int64)
        self._lists: dict[int, Ints] = {}
        self._group_cost = CPU_GROUP_COST if device.type == "cpu" else GPU_GROUP_COST

    @property
    def width(self) -> int:
        return self.slots.shape[1]

    def set(self, seats: Sequence[int], slots: Sequence[Sequence[int]]) -> None:
        lengths = np.array(list(map(len, slots)))
        longest, device = int(lengths.max()), self.slots.device
        if longest > self.width:
            wider = max(128, 1 << (longest - 1).bit_length())
            self.slots = torch.nn.functional.pad(self.slots, (0, wider - self.width))
        table = np.zeros((len(slots), max(longest, 1)), np.int64)
        for seat, row, own in zip(seats, table, slots, strict=True):
            row[: len(own)], self._lists[seat] = own, row[: len(own)]
        self.host_lengths[list(seats)], self._first_slots[list(seats)] = lengths, table[:, 0]
        places, on_device = upload(torch.tensor([list(seats), lengths.tolist()]), device)
        self.slots[places, : table.shape[1]] = upload(torch.from_numpy(table).int(), device)
        self.lengths[places] = on_device

    def divide(self, seats: Ints, positions: Ints) -> Division:
        """For rows that attend to their seats' slots, and then to any others, up to their positions."""
        groups, skipped = [], np.zeros_like(seats)
        # Slots are shared only from the first on, so most rows can be ruled out at once.
        _, family = np.unique(self._first_slots[seats], return_inverse=True)
        for number in (np.bincount(family, self.host_lengths[seats]) > self._group_cost).nonzero()[0]:
            members, counts = np.unique(seats[family == number], return_counts=True)
            pairs = zip(members.tolist(), counts.tolist(), strict=True)
            alike = sorted(pairs, key=lambda pair: self._lists[pair[0]].tobytes())
            common = [_common_length(self._lists[a], self._lists[b]) for (a, _), (b, _) in pairwise(alike)]
            for together, length in self._best_groups(alike, common)[1]:
                rows = np.isin(seats, together).nonzero()[0]
                skipped[rows] = np.minimum(length, positions[rows] + 1)
                parts = rows, self._lists[together[0]][:length], positions[rows]
                groups.append(Group(*map(torch.from_numpy, parts)))
        width = int((positions + 1 - skipped).max())
        return Division(groups, upload(torch.from_numpy(skipped), self.slots.device) if groups else 0, width)

    def rest(self, seats: Tensor, division: Division) -> tuple[Tensor, Tensor]:
        """[rows, width]: the positions that follow each row's group, and their slots as far as this table has them."""
        skipped = division.skipped + torch.zeros_like(seats)
        places = skipped[:, None] + torch.arange(division.width, device=seats.device)
        return places, self.slots[seats[:, None], places.clamp(max=self.width - 1)]

    def _best_groups(self, alike: list[tuple[int, int]], common: list[int]) -> tuple[int, list[tuple[list[int], int]]]:
        """One group for all these seats, or the best of each branch. Returns the gain, and each group with its length.

        `alike` holds seats with their numbers of rows, and `common` the slots that each shares with the next.
        """
        length = min(common, default=len(self._lists[alike[0][0]]))
        whole = length * (sum(rows for _, rows in alike) - COPY_COST) - self._group_cost
        gain, groups = 0, list[tuple[list[int], int]]()
        cuts = [0, *(index + 1 for index, each in enumerate(common) if each == length), len(alike)]
        for start, end in pairwise(cuts if common else ()):
            more, found = self._best_groups(alike[start:end], common[start : end - 1])
            gain, groups = gain + more, groups + found
        return (whole, [([seat for seat, _ in alike], length)]) if whole > gain else (gain, groups)


def _common_length(one: Ints, other: Ints) -> int:
    shorter = min(len(one), len(other))
    return int(np.append(one[:shorter] != other[:shorter], True).argmax())
