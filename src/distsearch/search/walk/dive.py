"""Beam-like passes down the open prefixes, to find good outputs, and so a good γ, early.

A dive expands the best `width` open prefixes of each depth in turn. It only orders work, and proves nothing.
"""

import numpy as np

from distsearch.search.arrays import NO_FLOATS, NO_INTS, Bools, Floats, Ints
from distsearch.search.walk.ledger import Ledger
from distsearch.search.walk.open_nodes import Entries, OpenNodes

# A dive may cost a sixth of the states spent so far. The next one comes when those states have tripled.
DIVE_SHARE = 6
DIVE_SPACING = 3


class Dives:
    """Tables by seat."""

    def __init__(self, ledger: Ledger, seats: int, max_states: int) -> None:
        self.width = np.zeros(seats, np.int64)  # 0 if the seat is not diving
        self.deepest = np.ones(seats, np.int64)  # the longest output that it has come to
        self._cell = np.zeros(seats, np.int64)  # of the depth that it expanded last
        self._cutoff = np.zeros(seats)
        self.next_at = np.zeros(seats, np.int64)  # in states
        self._ledger = ledger
        self._max_states = max_states

    def reset(self, seat: int, *, greedy: bool) -> None:
        self.width[seat], self.deepest[seat], self.next_at[seat] = greedy, 1, 0
        self._cell[seat] = seat * self._ledger.depths
        self.refresh(seat)

    def refresh(self, seat: int) -> None:
        """After a list has changed."""
        if width := self.width.item(seat):
            self._cutoff[seat] = self._ledger.walks[seat].objective.dive_cutoff(width)

    def begin_if_due(self, seats: Bools) -> None:
        ledger = self._ledger
        affordable = np.minimum(ledger.expanded // DIVE_SHARE, self._max_states) // self.deepest
        due = seats & ledger.dives & (self.width == 0) & (ledger.expanded >= self.next_at) & (affordable >= 2)
        for seat in due.nonzero()[0].tolist():
            self.width[seat], self._cell[seat] = affordable[seat], seat * ledger.depths
            self.refresh(seat)

    def end(self, seats: Bools) -> None:
        self.width[seats], self.next_at[seats] = 0, self._ledger.expanded[seats] * DIVE_SPACING

    def descend(self, seats: Bools, open_nodes: OpenNodes) -> tuple[Ints, Floats]:
        """Move these seats' dives to their next depth, or end them. Returns the open nodes there, and their cutoffs."""
        if not seats.any():
            return NO_INTS, NO_FLOATS
        nodes, depths = open_nodes.entries, self._ledger.depths
        # Most often that is the very next depth, and then only a few nodes need a look.
        next_cells = np.zeros(len(seats) * depths + 1, bool)
        next_cells[self._cell[seats] + 1] = True
        indices = self._promising(nodes, next_cells[nodes.cell].nonzero()[0])
        lost = seats.copy()
        lost[nodes.seat[indices]] = False
        self._cell[seats] += 1
        if lost.any():
            deeper = open_nodes.indices(lost)
            deeper = self._promising(nodes, deeper[nodes.cell[deeper] > self._cell[nodes.seat[deeper]]])
            seat, cell = nodes.seat[deeper], nodes.cell[deeper]
            self._cell[lost] = len(next_cells)
            np.minimum.at(self._cell, seat, cell)
            self.end(lost & (self._cell == len(next_cells)))
            indices = np.concatenate([indices, deeper[cell == self._cell[seat]]])
        return indices, self._cutoffs(nodes, indices)

    def _promising(self, nodes: Entries, indices: Ints) -> Ints:
        return indices[nodes.best[indices] > self._cutoffs(nodes, indices)]

    def _cutoffs(self, nodes: Entries, indices: Ints) -> Floats:
        return np.maximum(self._ledger.keep_cutoff[nodes.cell[indices]], self._cutoff[nodes.seat[indices]])
