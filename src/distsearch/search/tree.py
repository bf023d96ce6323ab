"""The prefix trees of all running searches: one node for each key/value slot, counted by reference."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

NO_NODE = 0  # the parent of every root
NO_SLOTS: Ints = np.empty(0, np.int64)


class Tree:
    """A node lives while a search holds it or one of its children lives."""

    def __init__(self, capacity: int, window: int) -> None:
        self.capacity = capacity
        size = capacity + 1
        self.parent = np.zeros(size, np.int64)
        self.token = np.zeros(size, np.int64)
        self.depth = np.full(size, -1, np.int64)
        self.logprob = np.zeros(size)
        # Exact search's view of a node: its best children that are not expanded yet, and the best of all the others.
        self.child_token = np.zeros((size, window), np.int32)
        self.child_logprob = np.zeros((size, window))
        self.rest_logprob = np.zeros(size)
        self.clear()

    def clear(self) -> None:
        self.free = self.capacity
        self._free_slots = np.arange(self.capacity, 0, -1)
        self._holds = np.zeros(self.capacity + 1, np.int64)
        self._released: list[Ints] = []

    def grow(self, parents: Ints, tokens: Ints) -> Ints:
        """New nodes under `parents`, each held once by the caller."""
        count = len(parents)
        assert count <= self.free, "a search took more slots than it was offered"
        slots = self._free_slots[self.free - count : self.free][::-1].copy()
        self.free -= count
        self.hold(parents)
        self._holds[slots] = 1
        self.parent[slots] = parents
        self.token[slots] = tokens
        self.depth[slots] = self.depth[parents] + 1
        return slots

    def grow_roots(self, count: int, token: int = 0) -> Ints:
        return self.grow(np.full(count, NO_NODE), np.full(count, token))

    def hold(self, slots: Ints) -> None:
        np.add.at(self._holds, slots, 1)

    def release(self, slots: Ints) -> None:
        """Give up one hold on each. Takes effect at `collect`, which serves a whole batch at once."""
        self._released.append(slots)

    def collect(self) -> None:
        """Free the nodes that nothing holds any more, then their ancestors likewise."""
        slots = np.concatenate([NO_SLOTS, *self._released])
        self._released.clear()
        while len(slots := slots[slots != NO_NODE]):
            np.subtract.at(self._holds, slots, 1)
            dead = np.sort(slots[self._holds[slots] == 0])
            dead = np.concatenate([dead[:1], dead[1:][dead[1:] != dead[:-1]]])
            self._free_slots[self.free : self.free + len(dead)] = dead
            self.free += len(dead)
            slots = self.parent[dead]

    def lineage(self, slot: int) -> list[int]:
        """The nodes of the output tokens that lead to a node, from the first token to its own."""
        slots = []
        for _ in range(self.depth.item(slot)):
            slots.append(slot)
            slot = self.parent.item(slot)
        return slots[::-1]
