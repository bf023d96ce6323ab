"""Beam search at any number of sizes over one tree. A prefix that several beams hold is expanded once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distsearch.search.base import Offer, Result, best_places
from distsearch.search.continuations import Continuations
from distsearch.search.lengths import Lengths
from distsearch.search.level import Level
from distsearch.search.nbest import NBest, Output, Paths
from distsearch.search.tree import NO_SLOTS, Floats, Ints, Tree


class _Candidates(NamedTuple):
    logprob: Floats
    parent: Ints  # a prefix of the current level
    token: Ints

    def joined(self, logprob: Floats, parents: Ints, token: Ints, size: int) -> "_Candidates":
        """The best `size` of these and of a table with a row for each of `parents`."""
        chosen = best_places(logprob.ravel(), size)
        rows, columns = np.divmod(chosen, logprob.shape[1])
        new = _Candidates(logprob[rows, columns], parents[rows], token[rows, columns])
        if not len(self.logprob):
            return new
        both = _Candidates._make(map(np.concatenate, zip(self, new, strict=True)))
        return both.at(best_places(both.logprob, size))

    def at(self, places: Ints) -> "_Candidates":
        return _Candidates(self.logprob[places], self.parent[places], self.token[places])

    def worst_of(self, size: int) -> float:
        return float(self.logprob.min()) if len(self.logprob) == size else -np.inf


_NONE = _Candidates(np.empty(0), NO_SLOTS, NO_SLOTS)


class _Beam:
    def __init__(self, size: int, lengths: Lengths) -> None:
        self.size = size
        self.list = NBest(size)
        self.states = 0
        self.capped = False
        self.holds = np.ones(1, bool)  # for each prefix of the current level, whether this beam has it
        self.paths: Paths = {}
        self.last_kept: list[float] = []
        self.last_finished: list[float] = []
        self._lengths = lengths
        self._children = self._stops = _NONE

    def absorb(self, level: Level, prefixes: Ints, rows: Ints, continuations: Continuations) -> None:
        mine = self.holds[prefixes]
        prefixes, rows = prefixes[mine], rows[mine]
        if not len(rows):
            return
        self.states += len(rows)
        logprob = level.logprob[prefixes, None]
        if level.depth + 1 >= self._lengths.shortest:
            stops = logprob + continuations.stop_logprob[rows]
            self._stops = self._stops.joined(stops, prefixes, continuations.stop_token[rows], self.size)

        window, tokens = logprob + continuations.child_logprob[rows], continuations.child_token[rows]
        children = self._children.joined(window, prefixes, tokens, self.size)
        if self.size > window.shape[1] and (deep := window[:, -1] > children.worst_of(self.size)).any():
            # Only a row's first few children were copied from the device. These rows may have more that belong here.
            more, more_tokens = continuations.best_children(rows[deep], self.size)
            children = self._children.joined(window[~deep], prefixes[~deep], tokens[~deep], self.size)
            children = children.joined(logprob[deep] + more, prefixes[deep], more_tokens, self.size)
        self._children = children

    def advance(self, level: Level) -> _Candidates:
        """Finish the outputs that this level ends, and return the prefixes to keep."""
        children, stops = self._children, self._stops
        self._children = self._stops = _NONE
        length = level.depth + 1
        at_cap = length == self._lengths.longest
        rivals = stops.logprob if at_cap else np.concatenate([stops.logprob, children.logprob])
        ranked = best_places(rivals, self.size)
        stops = stops.at(ranked[ranked < len(stops.logprob)])
        self.last_finished.append(min(rivals[ranked].tolist()) if len(ranked) == self.size else -np.inf)
        # Greedy search keeps one continuation in all, whether or not it is a stop.
        self.last_kept.append(self.last_finished[-1] if self.size == 1 else children.worst_of(self.size))
        for logprob, parent, token in zip(*(column.tolist() for column in stops), strict=True):
            tokens = (*level.tokens[parent, 1:].tolist(), token)
            self.list.offer(Output(self._lengths.score(logprob, length), tokens, logprob))
            if self.list.leads(tokens):
                self.paths[tokens] = [*level.paths[parent, 1:].tolist(), logprob]

        # A prefix that cannot beat the list only displaces others that cannot, so dropping it changes nothing.
        # Greedy search ends at its first EOS, even if a length penalty would let a longer output win.
        cutoff = stops.worst_of(1) if self.size == 1 else self._lengths.cutoff(self.list.gamma)
        children = children.at(np.flatnonzero(children.logprob > cutoff))
        self.capped = at_cap and len(children.logprob) > 0
        return _NONE if at_cap else children

    def result(self) -> Result:
        return Result(
            "beam",
            self.size,
            "done",
            self.list.ranked(),
            self.states,
            self.capped,
            paths=self.paths,
            last_kept=self.last_kept,
            last_finished=self.last_finished,
        )


class BeamSearch:
    def __init__(self, tree: Tree, start_token: int, lengths: Lengths, sizes: Sequence[int], keep_above: int) -> None:
        self._beams = [_Beam(size, lengths) for size in sizes]
        self._running = self._beams
        self._level = Level.root(tree, start_token, keep_above)

    @property
    def demand(self) -> int:
        return len(self._level.waiting)

    @property
    def finished(self) -> bool:
        return not self._running

    def select(self, offer: Offer) -> Ints:
        return self._level.select(offer)

    def absorb(self, slots: Ints, continuations: Continuations) -> None:
        prefixes, rows = self._level.absorb(slots)
        for beam in self._running:
            beam.absorb(self._level, prefixes, rows, continuations)
        if not len(self._level.waiting):
            self._advance()

    def _advance(self) -> None:
        kept = [beam.advance(self._level) for beam in self._running]
        logprob, parent, token = map(np.concatenate, zip(*kept, strict=True))
        _, first, prefix_of = np.unique(parent << 32 | token, return_index=True, return_inverse=True)
        self._level = self._level.next(parent[first], token[first], logprob[first])
        start = 0
        for beam, candidates in zip(self._running, kept, strict=True):
            beam.holds = np.zeros(len(first), bool)
            beam.holds[prefix_of[start : start + len(candidates.token)]] = True
            start += len(candidates.token)
        self._running = [beam for beam, candidates in zip(self._running, kept, strict=True) if len(candidates.token)]

    def results(self) -> list[Result]:
        return [beam.result() for beam in self._beams]

    def close(self) -> None:
        self._level.close()
