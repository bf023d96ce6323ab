"""Beam-like passes down the frontiers, to find good outputs, and so a good γ, early.

A dive expands the best `width` open prefixes of each depth in turn. It only orders work, and proves nothing.
"""

import numpy as np

from distsearch.search.arrays import Bools, Floats, Ints
from distsearch.search.frontier import OpenNodes
from distsearch.search.ledger import Ledger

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
        self._next = np.zeros(seats, np.int64)
        self._ledger = ledger
        self._max_states = max_states

    def reset(self, seat: int, *, greedy: bool) -> None:
        self.width[seat], self.deepest[seat], self._cell[seat], self._next[seat] = greedy, 1, 0, 0
        self.refresh(seat)

    def refresh(self, seat: int) -> None:
        """After a list has changed."""
        if width := self.width.item(seat):
            self._cutoff[seat] = self._ledger.passes[seat].dive_cutoff(width)

    def due(self) -> Bools:
        return (self.width == 0) & (self._ledger.expanded >= self._next) & (self._affordable() >= 2)

    def begin(self, seats: Ints) -> None:
        if len(seats):
            self.width[seats], self._cell[seats] = self._affordable()[seats], 0
            for seat in seats.tolist():
                self.refresh(seat)

    def end(self, seats: Bools) -> None:
        self.width[seats], self._next[seats] = 0, self._ledger.expanded[seats] * DIVE_SPACING

    def descend(self, seats: Bools, nodes: OpenNodes, cutoff: Floats) -> None:
        """Move these seats' dives to their next depth, or end them. Sets `cutoff` so that only that depth passes."""
        places = seats[nodes.seat].nonzero()[0]
        seat, cell = nodes.seat[places], nodes.cell[places]
        dive_cutoff = np.maximum(self._ledger.keep_cutoff[cell], self._cutoff[seat])
        ahead = (cell > self._cell[seat]) & (nodes.best[places] > dive_cutoff)
        none = len(self._ledger.keep_cutoff)
        self._cell[seats] = none
        np.minimum.at(self._cell, seat[ahead], cell[ahead])
        self.end(seats & (self._cell == none))
        at_depth = np.where(cell == self._cell[seat], dive_cutoff, np.inf)
        cutoff[places] = np.where(self.width[seat] > 0, at_depth, cutoff[places])

    def _affordable(self) -> Ints:
        return np.minimum(self._ledger.expanded // DIVE_SHARE, self._max_states) // self.deepest
