"""The prefixes that searches have yet to expand. They are kept by parent, so memory is fixed for each node."""

from typing import NamedTuple

import numpy as np

from distsearch.search.arrays import NO_FLOATS, NO_INTS, ROUNDING, Bools, Floats, Ints, best_of, lengthened, rows_of
from distsearch.search.fetcher import Fetcher

WIDENING = 7  # a node that runs out of known children asks for this many times as many


class OpenNodes(NamedTuple):
    """Expanded nodes of any number of sentences, each with children that are not expanded yet."""

    seat: Ints
    node: Ints
    taken: Ints  # how many of its children have been expanded; they are its best
    best: Floats  # the logprob of the next
    cell: Ints  # of its children, in the ledger's tables


class NextChildren(NamedTuple):
    """Children to expand, by seat and best first, as places among the open nodes."""

    parent: Ints
    token: Ints
    logprob: Floats
    needs_more_children: Ints  # nodes whose next child is the last that is known: it must stay, to bound the others


class OpenTable:
    """The table is large, and a step changes little of it. So a node that leaves only gets a `best` of -inf, and one
    that has fallen below its cutoff stays, until the table is tidied. Places in it hold until the next `add` or `held`.
    """

    def __init__(self, fetcher: Fetcher) -> None:
        self.nodes = self._storage = OpenNodes(NO_INTS, NO_INTS, NO_INTS, NO_FLOATS, NO_INTS)
        self._tree, self._known = fetcher.tree, fetcher.known
        self._tidy_at = 0

    def held(self) -> Ints:
        self._tidy()
        return self.nodes.node

    def add(self, new: OpenNodes) -> None:
        if len(self.nodes.node) > self._tidy_at:
            self._tidy()
        self._write(len(self.nodes.node), rows_of(new, self._worth_keeping(new)))

    def places(self, seats: Bools) -> Ints:
        places = seats[self.nodes.seat].nonzero()[0]
        return places[self.nodes.best[places] > -np.inf]

    def still_open(self, seat: int) -> Ints:
        """The places of a seat's nodes that are above their cutoff. Its others count as dropped."""
        places = np.flatnonzero(self.nodes.seat == seat)
        return places[self._worth_keeping(rows_of(self.nodes, places))]

    def remove(self, places: Ints) -> OpenNodes:
        removed = rows_of(self.nodes, places)
        self.nodes.best[places] = -np.inf
        return removed

    def clear(self, seats: Bools) -> None:
        self.nodes.best[seats[self.nodes.seat]] = -np.inf

    def choose(self, places: Ints, cutoff: Floats, bonus: Floats, counts: Ints) -> NextChildren:
        """Each seat's `counts[seat]` best children of the nodes at `places`. Each place has a cutoff and a bonus."""
        best = self.nodes.best[places]
        above = (best > cutoff).nonzero()[0]
        chosen, least = best_of(self.nodes.seat[places[above]], (best + bonus)[above], counts)
        chosen = above[chosen]
        places, cutoff, bonus = places[chosen], cutoff[chosen], bonus[chosen]
        seat, node, taken, _, _ = rows_of(self.nodes, places)
        # The best children of all are children of these nodes, and none is worse than the least of their next ones.
        good = self._known.count_above(node, np.maximum(cutoff, least[seat] * ROUNDING - bonus)) - taken
        available = self._tree.known[node] - 1 - taken
        parents, token, logprob = self._known.children(node, taken, np.minimum(np.maximum(good, 1), available))
        chosen, _ = best_of(seat[parents], logprob + bonus[parents], counts)
        return NextChildren(places[parents[chosen]], token[chosen], logprob[chosen], places[available == 0])

    def take(self, places: Ints) -> None:
        """Pass one child of a node for each time that its place is named."""
        nodes = self.nodes
        np.add.at(nodes.taken, places, 1)
        nodes.best[places] = self._known.child_logprob(nodes.node[places], nodes.taken[places])

    def _tidy(self) -> None:
        self._write(0, rows_of(self.nodes, self._worth_keeping(self.nodes)))
        self._tidy_at = len(self.nodes.node) * 5 // 4

    def _worth_keeping(self, nodes: OpenNodes) -> Ints:
        return (nodes.best > -np.inf).nonzero()[0]

    def _write(self, start: int, nodes: OpenNodes) -> None:
        end = start + len(nodes.node)
        if end > len(self._storage.node):
            self._storage = OpenNodes._make(lengthened(column, 2 * end) for column in self._storage)
        for column, values in zip(self._storage, nodes, strict=True):
            column[start:end] = values
        self.nodes = OpenNodes._make(column[:end] for column in self._storage)
