"""The slots of each running sentence's source or prompt, on the device."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from distsearch.models.weights.devices import upload


class SeatTable:
    """A list of slots for each seat. It is only as wide as the longest list so far needs."""

    def __init__(self, seats: int, device: torch.device) -> None:
        self.slots = torch.zeros(seats, 1, dtype=torch.int32, device=device)
        self.lengths = torch.zeros(seats, dtype=torch.long, device=device)
        self.host_lengths = torch.zeros(seats, dtype=torch.long)  # to size a step without waiting for the device

    @property
    def width(self) -> int:
        return self.slots.shape[1]

    def set(self, seats: Tensor, slots: Sequence[Sequence[int]]) -> None:
        lengths = torch.tensor(list(map(len, slots)))
        longest, device = int(lengths.max()), self.slots.device
        if longest > self.width:
            wider = max(128, 1 << (longest - 1).bit_length())
            self.slots = torch.nn.functional.pad(self.slots, (0, wider - self.width))
        table = np.zeros((len(slots), longest), np.int32)
        table[np.arange(longest) < lengths.numpy()[:, None]] = list(chain.from_iterable(slots))
        self.host_lengths[seats] = lengths
        seats = upload(seats, device)
        self.slots[seats, :longest], self.lengths[seats] = (
            upload(torch.from_numpy(table), device),
            upload(lengths, device),
        )
