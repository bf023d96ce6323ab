"""The unexplored part of an exact search's tree, as plain arrays. It needs NumPy, so `records` does not export it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Int32s = NDArray[np.int32]


class OpenTree(NamedTuple):
    """Prefixes that have been counted as states and still have unexpanded children, with their ancestors.

    Such a prefix is an *entry*. It stands for all that lies below its children, except those that it has `taken`.
    """

    # By node, in order of depth. The first is the empty prefix, and is its own parent.
    parent: Int32s
    token: Int32s
    depth: Int32s
    logprob: NDArray[np.float64]
    # By entry.
    node: Int32s
    taken: Int32s
    listed: Int32s  # children in the tables below: the taken, then the next best. 0 if its row has yet to be computed
    unexplored: NDArray[np.float64]  # in a search for a probability, a bound on that of all that it stands for
    # By entry and child. An entry's last child bounds all that are not listed.
    child_token: Int32s
    child_logprob: NDArray[np.float32]  # of that token alone

    @classmethod
    def empty(cls) -> Self:
        root, none = np.zeros(1, np.int32), np.zeros(0, np.int32)
        return cls(root, root, root, np.zeros(1), none, none, none, np.zeros(0), none, np.zeros(0, np.float32))

    def levels(self) -> Iterator[slice]:
        """The nodes of each depth from 1."""
        starts = np.searchsorted(self.depth, np.arange(1, self.depth[-1] + 2)).tolist()
        return map(slice, starts, starts[1:])

    def best_next(self) -> NDArray[np.float64]:
        """By entry, a bound on the logprob of all that it stands for."""
        best, known = self.logprob[self.node], self.listed > 0
        best[known] += self.child_logprob[(self.listed.cumsum() - self.listed + self.taken)[known]]
        return best

    def only(self, chosen: NDArray[np.bool_]) -> "OpenTree":
        """The chosen entries."""
        kept = np.zeros(len(self.parent), bool)
        kept[0] = kept[self.node[chosen]] = True
        for level in reversed(list(self.levels())):
            kept[self.parent[level][kept[level]]] = True
        index, children = (kept.cumsum() - 1).astype(np.int32), chosen.repeat(self.listed)
        nodes = index[self.parent[kept]], self.token[kept], self.depth[kept], self.logprob[kept]
        entries = index[self.node[chosen]], self.taken[chosen], self.listed[chosen], self.unexplored[chosen]
        return OpenTree(*nodes, *entries, self.child_token[children], self.child_logprob[children])

    def positions(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """By entry, the weight of the entries that a depth-first walk meets before it."""
        own = np.zeros(len(self.parent))
        own[self.node] = weights
        below, before, levels = own.copy(), np.zeros_like(own), list(self.levels())
        for level in reversed(levels):
            np.add.at(below, self.parent[level], below[level])
        for level in levels:
            nodes = level.start + self.parent[level].argsort(kind="stable")
            parents, earlier = self.parent[nodes], below[nodes].cumsum() - below[nodes]
            before[nodes] = before[parents] + own[parents] + earlier - earlier[np.searchsorted(parents, parents)]
        return before[self.node]


def united(trees: Sequence[OpenTree]) -> OpenTree:
    """One tree with the entries of all, which must be distinct. An ancestor that several have gets one node."""
    trees = [tree for tree in trees if len(tree.node)]
    if len(trees) < 2:
        return trees[0] if trees else OpenTree.empty()
    sizes = np.array([len(tree.parent) for tree in trees])
    offsets = sizes.cumsum() - sizes
    joined = OpenTree(*map(np.concatenate, zip(*trees, strict=True)))
    parent = joined.parent + offsets.repeat(sizes)
    by_depth = joined.depth.argsort(kind="stable")
    index, kept = np.zeros(len(parent), np.int64), [np.zeros(1, np.int64)]
    for level in joined._replace(depth=joined.depth[by_depth]).levels():
        nodes = by_depth[level]
        _, firsts, same = np.unique(index[parent[nodes]] << 32 | joined.token[nodes], True, True)
        index[nodes] = sum(map(len, kept)) + same
        kept.append(nodes[firsts])
    nodes = np.concatenate(kept)
    entries = index[joined.node + offsets.repeat([len(tree.node) for tree in trees])]
    assert len(np.unique(entries)) == len(entries), "two pieces of a search hold the same prefix"
    return joined._replace(
        parent=index[parent[nodes]].astype(np.int32),
        token=joined.token[nodes],
        depth=joined.depth[nodes],
        logprob=joined.logprob[nodes],
        node=entries.astype(np.int32),
    )
