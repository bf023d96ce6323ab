"""Moving open prefixes between an engine's tree and an `OpenTree`, and dividing them among pieces."""

import numpy as np

from distsearch.records.open_tree import OpenTree
from distsearch.search.arrays import Floats, Ints
from distsearch.search.fetcher import Fetcher
from distsearch.search.probe import GROWTH

MAX_UNTAKEN = 16  # children of an entry that travel with it; more would cost its next owner a row
BLOCKS_PER_PIECE = 8
MIN_ENTRIES_PER_PIECE = 2


def lift(fetcher: Fetcher, nodes: Ints, taken: Ints, cutoffs: Floats, unread: Ints) -> OpenTree:
    """The entries are `nodes`, with their next children above `cutoffs`, and then the states that are `unread`."""
    tree, entries = fetcher.tree, np.concatenate([nodes, unread])
    if not len(entries):
        return OpenTree.empty()
    every = tree.with_ancestors(entries).nonzero()[0]
    every = every[tree.depth[every].argsort(kind="stable")]
    place = np.zeros(tree.capacity, np.int32)
    place[every] = np.arange(len(every))
    untaken = np.clip(fetcher.known.count_above(nodes, cutoffs) - taken, 0, MAX_UNTAKEN)
    listed = np.minimum(taken + untaken + 1, tree.known[nodes])
    return OpenTree(
        place[tree.parent[every]],
        tree.token[every].astype(np.int32),
        tree.depth[every].astype(np.int32),
        tree.logprob[every],
        place[entries],
        np.pad(taken, (0, len(unread))).astype(np.int32),
        np.pad(listed, (0, len(unread))).astype(np.int32),
        tree.unexplored[entries],
        *fetcher.known.copy_children(nodes, listed),
    )


def plant(fetcher: Fetcher, lifted: OpenTree, like_root: int) -> Ints:
    """Returns the entries' nodes, which have no slots yet.

    They get a root of their own, since a node that another search has made may rank near-ties in another order.
    """
    tree, nodes = fetcher.tree, np.zeros(len(lifted.parent), np.int64)
    nodes[:1] = tree.roots(tree.seat[[like_root]], tree.token[[like_root]])
    for level in lifted.levels():
        tokens = lifted.token[level].astype(np.int64)
        nodes[level] = tree.children(nodes[lifted.parent[level]], tokens, lifted.logprob[level])
    entries, known = nodes[lifted.node], lifted.listed > 0
    fetcher.known.restore_children(entries[known], lifted.listed[known], lifted.child_token, lifted.child_logprob)
    tree.unexplored[entries] = lifted.unexplored
    return entries


def divide(lifted: OpenTree, cutoffs: Floats, pieces: int) -> Ints:
    """By entry, the number of its piece. Piece 0 stays, and has all unread states. Some pieces may get nothing.

    A piece's new owner must compute its entries' ancestors again, so neighbours in the tree stay together in blocks.
    """
    margin = lifted.best_next() - np.maximum(cutoffs, -1e6)  # while a list is short, its cutoff is -inf
    live = (margin > 0) & (lifted.listed > 0)
    pieces = min(pieces, int(live.sum()) // MIN_ENTRIES_PER_PIECE)
    if pieces < 2:
        return np.zeros(len(margin), np.int64)
    weights = np.exp(GROWTH * np.clip(margin - margin[live].max(), -100, 0)) * live
    # Weights are only guesses, so a few heavy entries must not leave the other pieces with crumbs.
    weights = np.minimum(weights, np.sort(weights)[-pieces])
    blocks = (lifted.positions(weights) + weights / 2) * (pieces * BLOCKS_PER_PIECE / weights.sum())
    turns = np.zeros(len(margin), np.int64)
    turns[live] = np.unique(blocks[live].astype(np.int64), return_inverse=True)[1]
    return turns % pieces
