"""The prefixes that an exact search has yet to expand. Each parent keeps a *window*: its best few such children."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distsearch.search.base import best_places
from distsearch.search.continuations import Continuations
from distsearch.search.tree import NO_SLOTS, Floats, Ints, Tree

WIDENING = 8  # a node that runs out of known children asks for this many times those that it has used


@dataclass(slots=True)
class _Sorted:
    """A node with more children above the cutoff than one window holds."""

    used: Ints  # tokens that have been in its window
    token: Ints  # the next ones, best first; the last is known only as a bound on all the others
    logprob: Floats


class Frontier:
    """Holds each node that has an unexpanded child above the cutoff, and knows the best of those children.

    Memory is a fixed amount for each node, however many of its children are above the cutoff.
    """

    def __init__(self, tree: Tree) -> None:
        self.nodes = NO_SLOTS
        self.best: Floats = np.empty(0)  # for each node, the logprob of its best unexpanded child
        self.best_dropped = -np.inf
        self._tree = tree
        self._window = tree.child_logprob.shape[1]
        self._sorted: dict[int, _Sorted] = {}

    def add(self, slots: Ints, child_logprob: Floats, child_token: Ints) -> None:
        """Add newly expanded nodes, which the frontier will release. The tables' last column bounds the rest."""
        tree = self._tree
        tree.child_logprob[slots] = child_logprob[:, :-1]
        tree.child_token[slots] = child_token[:, :-1]
        tree.rest_logprob[slots] = child_logprob[:, -1]
        self.nodes = np.concatenate([self.nodes, slots])
        self.best = np.concatenate([self.best, child_logprob[:, 0]])

    def prune(self, cutoff: float) -> None:
        alive = self.best > cutoff
        if alive.all():
            return
        dead = ~alive
        dropped = self.nodes[dead]
        self.best_dropped = max(self.best_dropped, self.best[dead].max())
        self.nodes, self.best = self.nodes[alive], self.best[alive]
        self._tree.release(dropped)
        if self._sorted:
            for slot in self._sorted.keys() & dropped.tolist():
                del self._sorted[slot]

    def take(self, places: Ints, count: int, cutoff: float, bonus: Floats | None = None) -> tuple[Ints, Ints]:
        """Grow the best `count` children above `cutoff` of the nodes at `places`; `bonus` favours some of those nodes.

        Also returns the nodes that must go through the decoder again to name more children. They leave the frontier
        until `rescore` gets them back.
        """
        tree = self._tree
        nodes = self.nodes[places]
        logprob = tree.child_logprob[nodes]
        needs_more_children = logprob[:, -1] == -np.inf  # children are taken from the front, so the last one goes last
        any_need_more = bool(needs_more_children.any())
        if any_need_more:
            needs_more_children = self._refill(nodes, logprob)
            count -= int(needs_more_children.sum())

        priority = logprob if bonus is None else np.where(logprob > cutoff, logprob + bonus[:, None], -np.inf)
        candidates = np.flatnonzero(logprob > cutoff)
        chosen = candidates[best_places(priority.ravel()[candidates], count)] if count else NO_SLOTS
        rows, columns = np.divmod(chosen, self._window)
        parents = nodes[rows]
        children = tree.grow(parents, tree.child_token[parents, columns].astype(np.int64))
        tree.logprob[children] = logprob[rows, columns]
        logprob[rows, columns] = tree.child_logprob[parents, columns] = -np.inf
        self.best[places] = np.maximum(logprob.max(1), tree.rest_logprob[nodes])

        if not any_need_more:
            return children, NO_SLOTS
        self.nodes, self.best = (
            np.delete(self.nodes, places[needs_more_children]),
            np.delete(self.best, places[needs_more_children]),
        )
        return children, nodes[needs_more_children]

    def rescore(self, slot: int, continuations: Continuations, row: int) -> None:
        """Take back a node that went through the decoder again, with more of its children in order."""
        tree = self._tree
        used = self._sorted[slot].used if slot in self._sorted else tree.child_token[slot].astype(np.int64)
        (logprob,), (token,) = continuations.best_children([row], WIDENING * len(used) + 1)
        # Skip the used children by token, not by rank, since rounding may have reordered near-ties.
        fresh = ~np.isin(token, used) | (logprob == -np.inf)
        self._sorted[slot] = _Sorted(used, token[fresh], tree.logprob[slot] + logprob[fresh])
        self._slide(slot)
        self.nodes = np.append(self.nodes, slot)
        self.best = np.append(self.best, tree.child_logprob[slot, 0])

    def _refill(self, nodes: Ints, logprob: Floats) -> NDArray[np.bool_]:
        """Slide each empty window on, updating `logprob`. Marks the nodes whose next children are unknown."""
        needs_more_children = np.zeros(len(nodes), bool)
        for row in np.flatnonzero(logprob.max(1) == -np.inf):
            slot = nodes.item(row)
            if slot in self._sorted and len(self._sorted[slot].token) > self._window:
                self._slide(slot)
                logprob[row] = self._tree.child_logprob[slot]
            else:
                needs_more_children[row] = True
        return needs_more_children

    def _slide(self, slot: int) -> None:
        tree, known, window = self._tree, self._sorted[slot], self._window
        tree.child_token[slot], tree.child_logprob[slot] = known.token[:window], known.logprob[:window]
        tree.rest_logprob[slot] = known.logprob[window]
        used = np.concatenate([known.used, known.token[:window]])
        self._sorted[slot] = _Sorted(used, known.token[window:], known.logprob[window:])
