"""The prefixes that walks have yet to expand. They are kept by parent, so memory is fixed for each node."""

import math
from typing import NamedTuple

import numpy as np

from distsearch.search import arrays
from distsearch.search.arrays import NO_FLOATS, NO_INTS, Bools, Floats, Ints, best_of, joined, parted, rows_of
from distsearch.search.tree.fetcher import Fetcher
from distsearch.search.walk.ledger import Ledger

WIDENING = 7  # a node that runs out of stored children asks for this many times as many
MAX_VOCABULARY = 2**21
LEAST_MASS = 1e-300  # of an open node, since a probability that underflows would seem to leave nothing unexplored


class Entries(NamedTuple):
    """Expanded nodes of any number of sentences, each with children that are not expanded yet."""

    seat: Ints
    node: Ints
    taken: Ints  # how many of its children have been expanded; they are its best
    best: Floats  # the logprob of the next
    cell: Ints  # of its children, in the ledger's tables


class OpenNodes:
    """The table is large, and a step changes little of it. So an entry that leaves only gets a `best` of -inf, and one
    that has fallen below its cutoff stays, until the table is tidied. Indices hold until the next `add` or `held`.
    """

    def __init__(self, fetcher: Fetcher, ledger: Ledger) -> None:
        self.entries = self._storage = Entries(NO_INTS, NO_INTS, NO_INTS, NO_FLOATS, NO_INTS)
        self.asked = self.entries  # whose rows are awaited: new states, and those that need more children
        self._fetcher, self._tree, self._continuations = fetcher, fetcher.tree, fetcher.continuations
        self._ledger, self._tidy_at = ledger, 0

    def held(self) -> Ints:
        self._tidy()
        return np.concatenate([self.entries.node, self.asked.node])

    def ask(self, seats: Ints, nodes: Ints) -> None:
        """For the rows of new states."""
        self._fetcher.ask(nodes)
        cells = seats * self._ledger.depths + self._tree.depth[nodes] + 1
        self.asked = joined(self.asked, Entries(seats, nodes, np.zeros_like(nodes), np.zeros(len(nodes)), cells))

    def take_come(self) -> Entries:
        self.asked, come = parted(self.asked, self._fetcher.awaited(self.asked.node))
        return come._replace(best=self._continuations.child_logprob(come.node, come.taken))

    def add(self, new: Entries) -> None:
        if len(self.entries.node) > self._tidy_at:
            self._tidy()
        self._write(len(self.entries.node), rows_of(new, self._worth_keeping(new)))

    def indices(self, seats: Bools) -> Ints:
        indices = seats[self.entries.seat].nonzero()[0]
        return indices[self.entries.best[indices] > -np.inf]

    def still_open(self, seat: int) -> Ints:
        """The indices of a seat's entries that are above their cutoff. Its others count as dropped."""
        indices = np.flatnonzero(self.entries.seat == seat)
        return indices[self._worth_keeping(rows_of(self.entries, indices))]

    def remove(self, indices: Ints) -> Entries:
        removed = rows_of(self.entries, indices)
        self.entries.best[indices] = -np.inf
        return removed

    def clear(self, seats: Bools) -> None:
        self.entries.best[seats[self.entries.seat]] = -np.inf
        _, self.asked = parted(self.asked, seats[self.asked.seat])

    def expand(self, indices: Ints, cutoff: Floats, bonus: Floats, counts: Ints) -> None:
        """Ask for each seat's `counts[seat]` best children of these entries. Each index has a cutoff and a bonus."""
        entries, tree, continuations = self.entries, self._tree, self._continuations
        best = entries.best[indices]
        above = (best > cutoff).nonzero()[0]
        chosen, least = best_of(entries.seat[indices[above]], (best + bonus)[above], counts)
        chosen = above[chosen]
        indices, cutoff, bonus = indices[chosen], cutoff[chosen], bonus[chosen]
        seat, node, taken, _, _ = rows_of(entries, indices)
        # The best children of all are children of these nodes, and none is worse than the least of their next ones.
        good = continuations.count_above(node, np.maximum(cutoff, least[seat] * arrays.ROUNDING - bonus)) - taken
        available = tree.stored_children[node] - 1 - taken  # the last must stay, to bound the others
        parents, token, logprob = continuations.children(node, taken, np.minimum(np.maximum(good, 1), available))
        chosen, _ = best_of(seat[parents], logprob + bonus[parents], counts)
        depths = tree.depth[node[parents[chosen]]] + 1
        chosen = chosen[self._ledger.spend(seat[parents[chosen]], depths, logprob[chosen])]
        parents, token, logprob = indices[parents[chosen]], token[chosen], logprob[chosen]
        seat, node = entries.seat[parents], entries.node[parents]
        np.add.at(entries.taken, parents, 1)
        entries.best[parents] = continuations.child_logprob(node, entries.taken[parents])
        if (summed := self._ledger.adds_up[seat]).any():  # another walk leaves the sums as they are, for a later one
            np.subtract.at(tree.unexplored, node[summed], np.exp(logprob[summed]))
        self.ask(seat, tree.children(node, token, logprob))
        if not available.all():
            needy = self.remove(indices[available == 0])
            self._fetcher.ask_for_more(needy.node, WIDENING * tree.stored_children[needy.node])
            self.asked = joined(self.asked, needy)

    def prune(self, indices: Ints, seats: Bools) -> Ints:
        """Of these indices, drop the seats' entries that matter to no leading goal. Returns the others."""
        entries, ledger = self.entries, self._ledger
        goes = seats[entries.seat[indices]] & (entries.best[indices] <= ledger.lead_cutoff[entries.cell[indices]])
        dropped = self.remove(indices[goes])
        np.maximum.at(ledger.best_dropped, dropped.cell, dropped.best)
        return indices[~goes]

    def drop_unlikeliest(self, seat: int) -> None:
        """A quarter of the entries of a walk that adds up. Their probability stays in its gap."""
        indices = self.still_open(seat)
        masses = self.masses(indices)
        dropped = masses.argsort()[: len(indices) // 4]
        self.remove(indices[dropped])
        self._ledger.dropped_mass[seat] += math.fsum(masses[dropped])

    def gaps(self, seats: Bools) -> Floats:
        """By seat, the probability that these walks have left unexplored, rows under way aside."""
        if not seats.any():
            return np.zeros(len(seats))
        indices = self.indices(seats)
        return np.bincount(self.entries.seat[indices], self.masses(indices), len(seats)) + self._ledger.dropped_mass

    def masses(self, indices: Ints) -> Floats:
        """What is left of a subtraction is mostly rounding once it is tiny. The next child bounds it on both sides."""
        next_child = np.exp(self.entries.best[indices]) + LEAST_MASS
        return np.clip(self._tree.unexplored[self.entries.node[indices]], next_child, next_child * MAX_VOCABULARY)

    def best_unexpanded(self, seats: Bools) -> Floats:
        """[seats, depths]: the best logprob among the open and the dropped prefixes."""
        table = self._ledger.best_dropped.reshape(len(seats), -1)[seats]
        own = rows_of(self.entries, self.indices(seats))
        np.maximum.at(table, ((seats.cumsum() - 1)[own.seat], own.cell % self._ledger.depths), own.best)
        return table

    def _tidy(self) -> None:
        self._write(0, rows_of(self.entries, self._worth_keeping(self.entries)))
        self._tidy_at = len(self.entries.node) * 5 // 4

    def _worth_keeping(self, entries: Entries) -> Ints:
        """The indices of those above their cutoff. The others count as dropped."""
        above = entries.best > self._ledger.keep_cutoff[entries.cell]
        dropped = (~above).nonzero()[0]
        np.maximum.at(self._ledger.best_dropped, entries.cell[dropped], entries.best[dropped])
        return above.nonzero()[0]

    def _write(self, start: int, entries: Entries) -> None:
        end = start + len(entries.node)
        if end > len(self._storage.node):
            self._storage = Entries._make(arrays.lengthened(column, 2 * end) for column in self._storage)
        for column, values in zip(self._storage, entries, strict=True):
            column[start:end] = values
        self.entries = Entries._make(column[:end] for column in self._storage)
