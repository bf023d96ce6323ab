"""Moving open prefixes between an engine's tree and an `OpenTree`, and dividing them among pieces."""

import numpy as np

from distsearch.records.open_tree import OpenTree
from distsearch.search.arrays import Bools, Floats, Ints, parted
from distsearch.search.fetcher import Fetcher
from distsearch.search.open_nodes import OpenNodes, OpenTable
from distsearch.search.probe import GROWTH

MAX_UNTAKEN = 16  # children of an entry that travel with it; more would cost its next owner a row
BLOCKS_PER_PIECE = 8
MIN_ENTRIES_PER_PIECE = 2
MIN_STATES_PER_PIECE = 200  # a search is not cut before it has spent this many, nor into smaller allowances
# What a piece costs its new owner beyond its states, since keys and values do not travel.
ROWS_PER_ENTRY, ROWS_PER_PIECE = 3, 500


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


def plant(fetcher: Fetcher, table: OpenTable, lifted: OpenTree, like_root: int, first_cell: int = 0) -> OpenNodes:
    """Add the entries to the table, with no slots yet. Returns the unread ones instead, whose rows it has asked for.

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
    taken, cells = lifted.taken.astype(np.int64), first_cell + tree.depth[entries] + 1
    read, unread = parted(OpenNodes(tree.seat[entries], entries, taken, lifted.best_next(), cells), known)
    table.add(read)
    fetcher.ask(unread.node)
    return unread


def most_shares(pieces: int, states: int, budget_left: int) -> int:
    """Into how many shares a search may be cut if so many `pieces` are wanted. Its owner keeps one."""
    return max(1, min(pieces + 1, budget_left // MIN_STATES_PER_PIECE)) if states >= MIN_STATES_PER_PIECE else 1


def give_away(table: OpenTable, seat: int, lifted: OpenTree, cutoffs: Floats, shares: int) -> list[Bools]:
    """The entries of each piece. The first stays, and the others leave the table.

    The tree's first entries must be the seat's nodes in the table. The rest have rows under way, and so they stay.
    """
    places, piece_of = table.still_open(seat), divide(lifted, cutoffs, shares)
    piece_of[len(places) :] = 0
    table.remove(places[piece_of[: len(places)] > 0])
    return [piece_of == piece for piece in np.union1d(piece_of, [0])]


def divide(lifted: OpenTree, cutoffs: Floats, pieces: int) -> Ints:
    """By entry, the number of its piece. Piece 0 stays, and has all unread states. Some pieces may get nothing.

    A piece's new owner must compute its entries' ancestors again. So the few entries that promise the most states are
    given away, and neighbours in the tree stay together in blocks.
    """
    margin = lifted.best_next() - np.maximum(cutoffs, -1e6)  # while a list is short, its cutoff is -inf
    live = np.flatnonzero((margin > 0) & (lifted.listed > 0))
    live = live[margin[live].argsort(kind="stable")]
    piece_of, takers = np.zeros(len(margin), np.int64), min(pieces, len(live) // MIN_ENTRIES_PER_PIECE) - 1
    if takers < 1:
        return piece_of
    states = np.exp(GROWTH * (margin[live] - max(0, margin[live[-1]] - 100)))
    # These are only guesses, so a few heavy entries must not leave the other pieces with crumbs.
    states = np.minimum(states, states[-takers - 1])
    rows_from_here = (states + ROWS_PER_ENTRY)[::-1].cumsum()[::-1]
    travels = states.cumsum() >= rows_from_here / takers + ROWS_PER_PIECE
    if travels.any():
        weights = np.zeros(len(margin))
        weights[live[travels]] = states[travels]
        blocks = (lifted.positions(weights) + weights / 2) * (takers * BLOCKS_PER_PIECE / weights.sum())
        piece_of[live[travels]] = 1 + np.unique(blocks[live[travels]].astype(np.int64), return_inverse=True)[1] % takers
    return piece_of
