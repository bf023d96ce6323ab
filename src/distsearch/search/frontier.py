"""The prefixes that exact searches have yet to expand. They are kept by parent, so memory is fixed for each node."""

from typing import NamedTuple

import numpy as np

from distsearch.search.arrays import NO_FLOATS, NO_INTS, ROUNDING, Floats, Ints, best_of
from distsearch.search.fetcher import Fetcher


class OpenNodes(NamedTuple):
    """Expanded nodes of any number of sentences, each with children that are not expanded yet."""

    seat: Ints
    node: Ints
    taken: Ints  # how many of its children have been expanded; they are its best
    best: Floats  # the logprob of the next
    cell: Ints  # of its children, in the ledger's tables


NO_OPEN_NODES = OpenNodes(NO_INTS, NO_INTS, NO_INTS, NO_FLOATS, NO_INTS)


class Choice(NamedTuple):
    """Children to expand, by seat and best first, as places among the open nodes."""

    parent: Ints
    token: Ints
    logprob: Floats
    needs_more_children: Ints  # nodes whose next child is the last that is known: it must stay, to bound the others


def choose(fetcher: Fetcher, nodes: OpenNodes, cutoff: Floats, bonus: Floats, counts: Ints) -> Choice:
    """Each seat's `counts[seat]` best children that are above their node's cutoff. `bonus` favours some nodes."""
    places = (nodes.best > cutoff).nonzero()[0]
    chosen, least = best_of(nodes.seat[places], nodes.best[places] + bonus[places], counts)
    places = places[chosen]
    seat, node, taken, bonus = nodes.seat[places], nodes.node[places], nodes.taken[places], bonus[places]
    # The best children of all are children of these nodes, and none is worse than the least of their first children.
    good = fetcher.known.count_above(node, np.maximum(cutoff[places], least[seat] * ROUNDING - bonus)) - taken
    available = fetcher.tree.known[node] - 1 - taken
    parents, token, logprob = fetcher.known.children(node, taken, np.minimum(np.maximum(good, 1), available))
    chosen, _ = best_of(seat[parents], logprob + bonus[parents], counts)
    return Choice(places[parents[chosen]], token[chosen], logprob[chosen], places[available == 0])
