"""What the host knows of each computed prefix: its likeliest stop tokens, and its likeliest children."""

import numpy as np
from numpy.typing import NDArray

from distsearch.search.arrays import Floats, Ints, spans
from distsearch.search.device.logits import TopTokens
from distsearch.search.tree.nodes import Tree


class Continuations:
    """Each node has a block of two flat tables: its stops, then its children, both best first.

    The last known child bounds all the unknown ones. A logprob of -inf means that there are no more.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._logprob = np.empty(0, np.float32)
        self._token = np.empty(0, np.int32)
        self._end = 0

    def stops(self, nodes: Ints) -> tuple[Ints, Ints, Floats]:
        """For each output that ends one of these prefixes: its index in `nodes`, its stop token and its logprob."""
        return self._read(nodes, self._tree.first[nodes], self._tree.stops[nodes])

    def children(self, nodes: Ints, skipped: Ints | int, counts: Ints) -> tuple[Ints, Ints, Floats]:
        """The same for `counts` children of each node, after its `skipped` best."""
        return self._read(nodes, self._first_child(nodes) + skipped, counts)

    def child_logprob(self, nodes: Ints, ranks: Ints | int) -> Floats:
        logprob: Floats = self._tree.logprob[nodes] + self._logprob[self._first_child(nodes) + ranks]
        return logprob

    def count_above(self, nodes: Ints, thresholds: Floats) -> Ints:
        """How many known children of each node have a logprob above its threshold, by binary search."""
        first, stored, logprob = self._first_child(nodes), self._tree.stored_children[nodes], self._tree.logprob[nodes]
        index, last = first - 1, first + stored - 1
        for power in reversed(range(int(stored.max(initial=0)).bit_length())):
            further = np.minimum(index + (1 << power), last)
            index = np.where(logprob + self._logprob[further] > thresholds, further, index)
        return index + 1 - first

    def logprob_with(self, nodes: Ints, tokens: Ints) -> Floats:
        """The logprob of each prefix with one more token, or NaN if that is not known."""
        tree = self._tree
        pairs = zip(tree.picked[nodes], tokens.tolist(), strict=True)
        found: Floats = tree.logprob[nodes] + [(picked or {}).get(token, np.nan) for picked, token in pairs]
        indices, stored, logprob = self._read(nodes, tree.first[nodes], tree.stops[nodes] + tree.stored_children[nodes])
        same = (stored == tokens[indices]) & (logprob > -np.inf)
        found[indices[same]] = logprob[same]
        return found

    def store(self, nodes: Ints, stops: TopTokens, children: TopTokens) -> None:
        """For nodes of which nothing is known yet."""
        stop_count, child_count = stops.token.shape[1], children.token.shape[1]
        width = stop_count + child_count
        block = self._reserve(len(nodes) * width)
        for table, *parts in zip((self._logprob, self._token), stops, children, strict=True):
            np.concatenate(parts, axis=1, out=table[block].reshape(-1, width))
        tree = self._tree
        tree.first[nodes] = np.arange(block.start, block.stop, width)
        tree.stops[nodes], tree.stored_children[nodes] = stop_count, child_count

    def extend(self, nodes: Ints, children: TopTokens) -> None:
        """Put more children instead of each node's last. The others keep their ranks, which searches count on."""
        tree = self._tree
        self._make_room(int((tree.stops[nodes] + tree.stored_children[nodes]).sum()) + children.token.size)
        for node, logprob, token in zip(nodes.tolist(), *children, strict=True):
            first_child = tree.first[node] + tree.stops[node]
            kept = slice(tree.first[node], first_child + tree.stored_children[node] - 1)
            # Rounding may have reordered near-ties since the last time, so tell the known ones by token, not by rank.
            new = ~np.isin(token, self._token[first_child : kept.stop]) | (logprob == -np.inf)
            # For the same reason a new child may seem better than its bound, on which searches have relied.
            logprob = np.minimum(logprob, self._logprob[kept.stop])
            block = self._reserve(kept.stop - kept.start + new.sum())
            for table, more in ((self._logprob, logprob), (self._token, token)):
                np.concatenate([table[kept], more[new]], out=table[block])
            tree.first[node], tree.stored_children[node] = block.start, block.stop - block.start - tree.stops[node]

    def copy_children(self, nodes: Ints, counts: Ints) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """The tokens of each node's `counts` best children, and the logprobs of those tokens alone."""
        _, cells = spans(self._first_child(nodes), counts)
        return self._token[cells], self._logprob[cells]

    def restore_children(
        self, nodes: Ints, counts: NDArray[np.int32], tokens: NDArray[np.int32], logprobs: NDArray[np.float32]
    ) -> None:
        """The reverse, for nodes of which nothing is known yet. They get no stops."""
        block, tree = self._reserve(len(tokens)), self._tree
        self._token[block], self._logprob[block] = tokens, logprobs
        tree.first[nodes], tree.stops[nodes], tree.stored_children[nodes] = (
            block.start + counts.cumsum() - counts,
            0,
            counts,
        )

    def _first_child(self, nodes: Ints) -> Ints:
        return self._tree.first[nodes] + self._tree.stops[nodes]

    def _read(self, nodes: Ints, starts: Ints, counts: Ints) -> tuple[Ints, Ints, Floats]:
        indices, cells = spans(starts, counts)
        return indices, self._token[cells].astype(np.int64), self._tree.logprob[nodes][indices] + self._logprob[cells]

    def _reserve(self, count: int) -> slice:
        self._make_room(count)
        self._end += int(count)
        return slice(self._end - int(count), self._end)

    def _make_room(self, count: int) -> None:
        """When the tables are full, drop the blocks that are no longer in use if they are many, or else grow."""
        if self._end + count <= len(self._token):
            return
        tree = self._tree
        nodes = tree.stored_children.nonzero()[0]
        sizes = tree.stops[nodes] + tree.stored_children[nodes]
        if sizes.sum() < self._end // 3:
            _, cells = spans(tree.first[nodes], sizes)
            tree.first[nodes], self._end = sizes.cumsum() - sizes, len(cells)
            self._logprob[: self._end], self._token[: self._end] = self._logprob[cells], self._token[cells]
        if len(self._token) < (size := (self._end + count) * 5 // 4):
            for table in (self._logprob, self._token):
                table.resize(size, refcheck=False)  # the system moves no bytes for this; no view of a table is kept
