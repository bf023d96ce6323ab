"""The prefixes that a sentence's beams share at one depth, and the slots behind them."""

import numpy as np

from distsearch.search.base import Offer
from distsearch.search.tree import NO_NODE, NO_SLOTS, Floats, Ints, Tree


class Level:
    """Puts each prefix through the decoder once, however small the pool.

    A prefix holds its *anchor*: the deepest of its ancestors that still has a slot, normally its parent. While the
    pool is short, new nodes are let go as soon as they are scored, and later levels recompute from the anchors.
    """

    def __init__(self, tree: Tree, tokens: Ints, paths: Floats, anchors: Ints, keep_above: int) -> None:
        self.tokens = tokens  # [prefixes, depth + 1], from the start token on
        self.paths = paths  # [prefixes, depth + 1]: the logprob up to and including each of those tokens
        self.logprob = paths[:, -1]
        self.depth = tokens.shape[1] - 1
        self.waiting: Ints = np.arange(len(tokens))
        self._tree = tree
        self._keep_above = keep_above
        self._anchors = anchors
        self._reached = anchors.copy()  # how far each waiting prefix has been computed
        self._row_of = NO_SLOTS  # for the first few waiting prefixes, their rows in the batch under way
        tree.hold(np.tile(anchors, 2))

    @classmethod
    def root(cls, tree: Tree, start_token: int, keep_above: int) -> "Level":
        return cls(tree, np.array([[start_token]]), np.zeros((1, 1)), np.array([NO_NODE]), keep_above)

    def select(self, offer: Offer) -> Ints:
        tree, prefixes = self._tree, self.waiting[: offer.rows]
        missing = self.depth - tree.depth[self._reached[prefixes]]
        prefixes = prefixes[: max(int(missing.cumsum().searchsorted(offer.slots, "right")), offer.may_use_reserve)]
        if offer.busy or not len(prefixes):
            return NO_SLOTS
        parents = self._reached[prefixes]
        tokens = self.tokens[prefixes, tree.depth[parents] + 1]
        # Prefixes that are being recomputed share their common part.
        _, first, self._row_of = np.unique(parents << 32 | tokens, return_index=True, return_inverse=True)
        slots = tree.grow(parents[first], tokens[first])
        self._reached[prefixes] = slots[self._row_of]
        tree.hold(self._reached[prefixes])
        tree.release(np.concatenate([parents, slots]))
        return slots

    def absorb(self, slots: Ints) -> tuple[Ints, Ints]:
        """The prefixes that this batch completed, and their rows in it."""
        tree, count = self._tree, len(self._row_of)
        complete = tree.depth[slots[self._row_of]] == self.depth
        prefixes, rows = self.waiting[:count][complete], self._row_of[complete]
        self.waiting = np.concatenate([self.waiting[:count][~complete], self.waiting[count:]])
        if tree.free > self._keep_above:
            tree.release(self._anchors[prefixes])
            self._anchors[prefixes] = slots[rows]
        else:
            tree.release(slots[rows])
        return prefixes, rows

    def next(self, parents: Ints, tokens: Ints, logprob: Floats) -> "Level":
        """The level of these continuations, which takes this one's place."""
        extended = np.column_stack([self.tokens[parents], tokens])
        paths = np.concatenate([self.paths[parents], logprob[:, None]], axis=1)
        level = Level(self._tree, extended, paths, self._anchors[parents], self._keep_above)
        self.close()
        return level

    def close(self) -> None:
        self._tree.release(np.concatenate([self._anchors, self._reached[self.waiting]]))
