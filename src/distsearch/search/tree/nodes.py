"""The prefixes of all running sentences. Each has one node, whichever searches ask for it."""

from itertools import pairwise

import numpy as np

from distsearch.records.saved_walk import Tokens
from distsearch.search.arrays import Bools, Floats, Ints, lengthened

NO_NODE = 0  # the parent of every root
FIRST_CAPACITY = 256
CELLS_PER_NODE = 4
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads keys over the cells


class Tree:
    """A table with a row for each node. It lives on the host, and a node may outlive its key/value slot.

    The columns move when the table grows, so do not keep one across a call that makes nodes.
    """

    def __init__(self) -> None:
        def column() -> Ints:
            return np.zeros(1, np.int64)

        self.parent, self.token, self.depth, self.root, self.seat = (column() for _ in range(5))
        self.logprob: Floats = np.zeros(1)
        self.slot = column()  # 0 if it has none; then none of its descendants has one
        # For `Continuations`: where the node's are stored, and how many stops and children they hold.
        self.first, self.stops, self.stored_children = column(), column(), column()
        # For `Fetcher`: whether its row is awaited, how many children are wanted, and given tokens' logprobs.
        self.state, self.wanted = column(), column()
        self.picked = np.zeros(1, object)  # 0, or a dict by token, with NaN until the row has come
        # Under a constraint: the prefix's position in it, and the best child that only the length limit rules out.
        self.position = np.zeros(1, object)
        self.is_wary = np.zeros(1, bool)  # of a root: see `Position.is_wary`
        self.cut_off: Floats = np.zeros(1)
        # For `Judging`: whether a root is an event's, and below it each node's `Prefix`, or 0 until it has one.
        self.is_judged, self.prefix = np.zeros(1, bool), np.zeros(1, object)
        # If a probability is wanted: that of the outputs that end it, and a bound on that of its unexpanded children.
        self.ending, self.unexplored = np.zeros(1), np.zeros(1)
        self._key, self._scratch = column(), column()
        self._alive = np.ones(1, bool)
        self._columns = list(vars(self))
        self._resize(FIRST_CAPACITY)

    @property
    def capacity(self) -> int:
        return len(self.parent)

    @property
    def size(self) -> int:
        return self.capacity - 1 - self._free_count

    def roots(self, seats: Ints, tokens: Ints, *, is_wary: bool = False) -> Ints:
        """New empty prefixes."""
        nodes = self._take(len(seats))
        self._set(nodes, NO_NODE, tokens, 0.0)
        self.depth[nodes], self.root[nodes], self.seat[nodes], self._key[nodes] = 0, nodes, seats, -nodes
        self.is_wary[nodes] = is_wary
        return nodes

    def children(self, parents: Ints, tokens: Ints, logprobs: Floats) -> Ints:
        """The nodes of these prefixes. One that exists already keeps its logprob and all that is known of it."""
        spare = self._take(len(parents))
        self._key[spare] = parents << 32 | tokens
        nodes = self._find_or_file(spare)
        if len(unused := spare[nodes != spare]):
            self._free[self._free_count : self._free_count + len(unused)] = unused
            self._free_count += len(unused)
            new = (nodes == spare).nonzero()[0]
            spare, parents, tokens, logprobs = spare[new], parents[new], tokens[new], logprobs[new]
        self._set(spare, parents, tokens, logprobs)
        self.depth[spare] = self.depth[parents] + 1
        self.root[spare], self.seat[spare] = self.root[parents], self.seat[parents]
        return nodes

    def distinct(self, nodes: Ints) -> Ints:
        indices = self._scratch[nodes] = np.arange(len(nodes))
        return nodes.compress(self._scratch[nodes] == indices)

    def with_ancestors(self, nodes: Ints) -> Bools:
        """A mask over all nodes."""
        marked = np.zeros(self.capacity, bool)
        marked[NO_NODE] = True
        while len(nodes := self.distinct(nodes[~marked[nodes]])):
            marked[nodes] = True
            nodes = self.parent[nodes]
        marked[NO_NODE] = False
        return marked

    def spell(self, nodes: Ints, stop_tokens: Ints, logprobs: Floats) -> tuple[list[Tokens], Floats]:
        """The token ids of the outputs that end these prefixes, and a table whose rows end with the outputs' paths."""
        lengths = self.depth[nodes] + 1
        lineages = np.zeros((lengths.max(initial=1), len(nodes)), np.int64)
        for row in lineages[:-1][::-1]:
            row[:], nodes = nodes, self.parent[nodes]
        tokens, paths = self.token[lineages.T], self.logprob[lineages.T]
        tokens[:, -1], paths[:, -1] = stop_tokens, logprobs
        flat = tuple(tokens[np.arange(tokens.shape[1], 0, -1) <= lengths[:, None]].tolist())
        return [flat[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])], paths

    def keep_only(self, kept: Bools) -> None:
        """Forget all other nodes. `kept` must hold the ancestors of all that it holds."""
        dead = (self._alive & ~kept).nonzero()[0][1:]
        self._alive[dead] = False
        for column in (self.slot, self.root, self.stops, self.stored_children, self.state, self.wanted, self.picked):
            column[dead] = 0
        self.is_judged[dead], self.prefix[dead] = False, 0
        self._index()

    def _set(self, nodes: Ints, parents: Ints | int, tokens: Ints, logprobs: Floats | float) -> None:
        self._alive[nodes] = True
        self.parent[nodes], self.token[nodes], self.logprob[nodes] = parents, tokens, logprobs
        self.cut_off[nodes] = -np.inf

    def _take(self, count: int) -> Ints:
        while self._free_count < count:
            self._resize(2 * self.capacity)
        self._free_count -= count
        return self._free[self._free_count : self._free_count + count][::-1].copy()

    def _resize(self, capacity: int) -> None:
        for name in self._columns:
            setattr(self, name, lengthened(getattr(self, name), capacity))
        self._index()

    def _index(self) -> None:
        """List the free nodes, and hash the others by their parent and token."""
        self._free = (~self._alive).nonzero()[0][::-1].copy()
        self._free_count = len(self._free)
        self._cells = np.zeros(CELLS_PER_NODE * self.capacity, np.int32)
        self._find_or_file(self._alive.nonzero()[0][1:])

    def _find_or_file(self, nodes: Ints) -> Ints:
        """For each node, the one that is filed under its key, which is itself if there was none."""
        keys, found, indices = self._key[nodes], nodes.copy(), np.arange(len(nodes))
        shift = np.uint64(65 - len(self._cells).bit_length())
        cells = (keys.view(np.uint64) * GOLDEN_RATIO >> shift).view(np.int64)
        while len(indices):
            empty = (self._cells[cells] == NO_NODE).nonzero()[0]
            self._cells[cells[empty]] = nodes[indices[empty]]
            found[indices] = self._cells[cells]
            others = (self._key[found[indices]] != keys).nonzero()[0]
            keys, indices, cells = keys[others], indices[others], (cells[others] + 1) & len(self._cells) - 1
        return found
