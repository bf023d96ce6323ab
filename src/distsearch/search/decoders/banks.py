"""A beam's places, shared out by distance to a match (Post and Vilar, 2018).

Where a match can be put off, the likeliest prefixes are those that put it off. So prefixes compete only within their
*bank*: those that still need equally many tokens. Each also tries the tokens that bring it nearer, however unlikely.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from distsearch.constraints.spelling import NEVER
from distsearch.records.errors import ConstraintFailure
from distsearch.search.arrays import Bools, Floats, Ints, best_of, joined, parted, rows_of, run_starts
from distsearch.search.tree.fetcher import Fetcher

OWN_CHILDREN = 4  # of each prefix, besides the likeliest of the whole beam
MAX_EXTRA_PLACES = 64  # every bank has a place, in a beam that is narrower than this


class Candidates(NamedTuple):
    group: Ints  # the beam, numbered among those that advance in this step
    parent: Ints
    token: Ints
    logprob: Floats


class Banks:
    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher, self._tree = fetcher, fetcher.tree

    def ask(self, nodes: Ints) -> None:
        """Have the rows of new prefixes bring the tokens that lead nearer."""
        fetcher, tree = self._fetcher, self._tree
        for node in nodes[(tree.stored_children[nodes] == 0) & ~fetcher.awaited(nodes)].tolist():
            guide, parent = fetcher.guides[tree.seat[node]], tree.parent[node]
            with suppress(ConstraintFailure):  # its row will fail the line
                position = guide.after(tree.position[parent], int(tree.token[node])) if parent else guide.start()
                tree.picked[node] = dict.fromkeys(guide.nearer(position), np.nan) or 0

    def share_out(
        self, likeliest: Candidates, last_kept: Floats, nodes: Ints, group: Ints, banked: Bools, size: Ints
    ) -> tuple[Candidates, Floats, Floats]:
        """Each beam's next prefixes, the logprob of its last, and the least that an output needs to be finished."""
        own, others = parted(likeliest, banked[likeliest.group])
        nodes, group = nodes[banked[group]], group[banked[group]]
        found = joined(own, self._best_of_each(nodes, group, size), self._nearer(nodes, group))
        _, firsts = np.unique(np.stack([found.group, found.parent << 32 | found.token]), axis=1, return_index=True)
        found = rows_of(found, firsts[found.logprob[firsts] > -np.inf])
        distance = self._distances(found)

        order = np.lexsort((-found.logprob, distance, found.group))
        found, distance = rows_of(found, order), distance[order]
        rank = _places_in_runs(found.group * 4 * NEVER + distance)
        # Places go round the banks, nearest first.
        order = np.lexsort((distance, rank, found.group))
        found, distance, rank = rows_of(found, order), distance[order], rank[order]
        place = _places_in_runs(found.group)
        is_kept = (place < size[found.group]) | ((rank == 0) & (place < MAX_EXTRA_PLACES))
        kept, distance = rows_of(found, is_kept.nonzero()[0]), distance[is_kept]

        last_kept, least_stop = np.where(banked, -np.inf, last_kept), last_kept.copy()
        # An output competes with the prefixes that could end too.
        matched = rows_of(kept, (distance == 1).nonzero()[0])
        least_stop[banked] = np.where(np.bincount(matched.group, minlength=len(size)) > 0, 0, -np.inf)[banked]
        np.minimum.at(least_stop, matched.group, matched.logprob)
        kept = joined(others, kept)
        return rows_of(kept, best_of(kept.group, kept.logprob, size + MAX_EXTRA_PLACES)[0]), last_kept, least_stop

    def _best_of_each(self, nodes: Ints, group: Ints, size: Ints) -> Candidates:
        counts = np.minimum(size[group], OWN_CHILDREN)  # every row has brought so many, whatever else was in its batch
        indices, token, logprob = self._fetcher.continuations.children(
            nodes, 0, np.minimum(counts, self._tree.stored_children[nodes])
        )
        return Candidates(group[indices], nodes[indices], token, logprob)

    def _nearer(self, nodes: Ints, group: Ints) -> Candidates:
        picked = [each or {} for each in self._tree.picked[nodes]]
        indices = np.arange(len(nodes)).repeat(list(map(len, picked)))
        token = np.array([token for each in picked for token in each], np.int64)
        logprob = self._tree.logprob[nodes[indices]] + [value for each in picked for value in each.values()]
        return Candidates(group[indices], nodes[indices], token, logprob)

    def _distances(self, found: Candidates) -> Ints:
        guides, distances = self._fetcher.guides[self._tree.seat[found.parent]], np.full(len(found.token), NEVER)
        moves = zip(guides, self._tree.position[found.parent], found.token.tolist(), strict=True)
        for index, (guide, position, token) in enumerate(moves):
            with suppress(ConstraintFailure):
                distances[index] = min(guide.distance(guide.after(position, token)), NEVER)
        return distances


def _places_in_runs(values: Ints) -> Ints:
    starts = run_starts(values)
    return np.arange(len(values)) - starts.repeat(np.diff(starts, append=len(values)))
