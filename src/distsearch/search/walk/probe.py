"""Estimating how many prefixes beat a cutoff, from a few of each depth.

Each depth's candidates are the children of the prefixes kept at the depth before. A candidate's weight is the number of
prefixes that it stands for, so their sum estimates that depth's count. A few are kept by chance, and each one's weight
is divided by its chance, which leaves the estimate unbiased.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from distsearch.search.arrays import NO_FLOATS, NO_INTS, Floats, Ints, joined, parted, rows_of, run_starts
from distsearch.search.tree.fetcher import Fetcher

Key = TypeVar("Key")

MAX_ESTIMATE = 10**15  # while a list is short, every prefix beats its γ
GROWTH = 0.7  # the prefixes below one that is x above the cutoff number roughly exp(GROWTH x)
MAX_FIRST_CHILDREN = 2048
WIDENING = 8


class _Probes(NamedTuple):
    seat: Ints
    cutoff: Floats
    longest: Ints  # prefixes have fewer tokens
    width: Ints
    total: Floats


class _Kept(NamedTuple):
    probe: Ints
    node: Ints
    weight: Floats


class Probes(Generic[Key]):
    """All running estimates. Each has a key of the caller's."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.rows = 0  # that it has asked for; the tree may have had some
        self._fetcher = fetcher
        self._random = np.random.default_rng(0)
        self._keys: list[Key] = []
        self._probes = _Probes(NO_INTS, NO_FLOATS, NO_INTS, NO_INTS, NO_FLOATS)
        self._kept = _Kept(NO_INTS, NO_INTS, NO_FLOATS)

    def start(self, key: Key, root: int, cutoff: float, longest: int, width: int) -> None:
        seat = self._fetcher.tree.seat[root]
        new = _Kept(np.array([len(self._keys)]), np.array([root]), np.ones(1))
        self._keys.append(key)
        columns = (np.array([value]) for value in (seat, cutoff, longest, width, float(cutoff < 0)))
        self._probes = joined(self._probes, _Probes(*columns))
        self._ask(new)

    def held(self) -> Ints:
        return self._kept.node

    def drop(self, seat: int) -> None:
        """For a seat that has no other use for the rows that it has asked for."""
        if self._keys and len(probes := (self._probes.seat == seat).nonzero()[0]):
            self._remove(probes)
            self._fetcher.cancel(seat)

    def advance(self) -> list[tuple[Key, int]] | None:
        """Move each probe whose rows have all come to its next depth. Returns the finished, or None if none moved."""
        if not self._keys:
            return None
        fetcher, probes = self._fetcher, self._probes
        waiting = self._with_any(self._kept.probe[fetcher.awaited(self._kept.node)])
        if waiting.all():
            return None
        self._kept, ready = parted(self._kept, waiting[self._kept.probe])
        has_children = fetcher.tree.depth[ready.node] + 1 < probes.longest[ready.probe]
        counts = fetcher.continuations.count_above(ready.node, probes.cutoff[ready.probe]) * has_children
        if (lacks_children := counts == fetcher.tree.stored_children[ready.node]).any():
            fetcher.ask_for_more(ready.node[lacks_children], WIDENING * counts[lacks_children])
            self.rows += int(lacks_children.sum())
            waits = self._with_any(ready.probe[lacks_children])[ready.probe]
            again, ready = parted(ready, waits)
            self._kept, counts = joined(self._kept, again), counts[~waits]
        self._ask(self._descend(ready, counts))
        ended = (~self._with_any(self._kept.probe)).nonzero()[0]
        estimates = np.minimum(probes.total[ended], MAX_ESTIMATE).round().astype(np.int64).tolist()
        keys = [self._keys[probe] for probe in ended.tolist()]
        self._remove(ended)
        return list(zip(keys, estimates, strict=True))

    def _descend(self, parents: _Kept, counts: Ints) -> _Kept:
        probes = self._probes
        indices, token, logprob = self._fetcher.continuations.children(parents.node, 0, counts)
        candidates = rows_of(parents, indices)
        probes.total[:] += np.bincount(candidates.probe, candidates.weight, len(self._keys))
        goes_on = (probes.total < MAX_ESTIMATE)[candidates.probe].nonzero()[0]
        chance = chances_of(candidates.probe, np.log(candidates.weight) + GROWTH * logprob, probes.width)[goes_on]
        # Evenly spaced draws along the summed chances keep each candidate with its own, and always as many in all.
        starts = run_starts(probe := candidates.probe[goes_on])
        ends = chance.cumsum()
        ends += (self._random.random(len(starts)) - (ends - chance)[starts]).repeat(np.diff(starts, append=len(probe)))
        drawn = np.floor(ends) > np.floor(ends - chance)
        probe, parent, weight = rows_of(candidates, chosen := goes_on[drawn])
        children = self._fetcher.tree.children(parent, token[chosen], logprob[chosen])
        return _Kept(probe, children, weight / chance[drawn])

    def _ask(self, new: _Kept) -> None:
        """For about as many children as may beat the cutoff, since asking again costs another row."""
        margin = self._fetcher.tree.logprob[new.node] - self._probes.cutoff[new.probe]
        self._fetcher.ask(new.node, np.exp(np.minimum(GROWTH * margin, np.log(MAX_FIRST_CHILDREN))).astype(np.int64))
        self._kept = joined(self._kept, new)
        self.rows += len(new.node)

    def _with_any(self, probes: Ints) -> np.ndarray:
        return np.bincount(probes, minlength=len(self._keys)) > 0

    def _remove(self, probes: Ints) -> None:
        if len(probes):
            stays = ~self._with_any(probes)
            kept = rows_of(self._kept, stays[self._kept.probe].nonzero()[0])
            self._kept = kept._replace(probe=(stays.cumsum() - 1)[kept.probe])
            self._probes = rows_of(self._probes, stays.nonzero()[0])
            self._keys = [key for key, staying in zip(self._keys, stays.tolist(), strict=True) if staying]


def chances_of(groups: Ints, log_promise: Floats, widths: Ints) -> Floats:
    """In proportion to promise, but at most 1, and summing to each group's width if it has that many."""
    best = np.full(len(widths), -np.inf)
    np.maximum.at(best, groups, log_promise)
    promise, certain = np.exp(np.maximum(log_promise - best[groups], -30)), np.zeros(len(groups), bool)
    while True:
        draws = widths - np.bincount(groups[certain], minlength=len(widths))
        rest = np.bincount(groups, promise * ~certain, len(widths))
        chance = np.where(certain, 1, promise * draws[groups] / np.maximum(rest[groups], 1e-300))
        if not (chance > 1).any():
            return chance
        certain |= chance > 1
