"""The bytes that each token adds to an output's text, as a trie that an automaton can walk for all tokens at once."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distsearch.constraints.automaton import DEAD, Automaton

Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Spelling:
    """A token that is in neither table can stand in no match. A stop token has the text that comes before the end."""

    first: Mapping[int, bytes]  # as the text's first token, where many tokenizers drop a space
    later: Mapping[int, bytes]
    stop_ids: Collection[int]
    opening: tuple[int, ...] = ()  # tokens that the text leaves out if the output starts with them

    @cached_property
    def first_trie(self) -> "Trie":
        return self.later_trie if self.first == self.later else Trie(self.first, self.stop_ids)

    @cached_property
    def later_trie(self) -> "Trie":
        return Trie(self.later, self.stop_ids)


class Trie:
    """A *stem* is the first bytes of some token. Stems are numbered by length and then by their bytes, from 0."""

    def __init__(self, texts: Mapping[int, bytes], stop_ids: Collection[int]) -> None:
        self.tokens = np.fromiter(texts, np.int64, len(texts))
        self.is_stop = np.isin(self.tokens, list(stop_ids))
        self.stem = np.zeros(len(texts), np.int64)  # of each of `tokens`
        lengths = np.fromiter(map(len, texts.values()), np.int64, len(texts))
        joined, starts = np.frombuffer(b"".join(texts.values()), np.uint8), lengths.cumsum() - lengths
        keys = [np.full(1, -1)]
        for depth in range(lengths.max(initial=0)):
            longer = (lengths > depth).nonzero()[0]
            level, places = np.unique(self.stem[longer] << 8 | joined[starts[longer] + depth], return_inverse=True)
            self.stem[longer] = sum(map(len, keys)) + places
            keys.append(level)
        parent, self._byte = np.divmod(np.concatenate(keys), 256)
        self.size = len(parent)
        self._first_child = np.searchsorted(parent, np.arange(self.size + 1))
        self.ends_token, self.ends_stop = np.zeros((2, self.size), bool)
        self.ends_token[self.stem[~self.is_stop]] = self.ends_stop[self.stem[self.is_stop]] = True

    def walk(self, automaton: Automaton, starts: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        """For each length in turn: a start, a stem that it can read, and a state that it is in then."""
        origin, stem, state = starts, np.zeros_like(starts), starts
        while len(state):
            more = automaton.also[state].nonzero()[0]
            while len(more):
                count = len(state)
                origin, stem = np.append(origin, origin[more]), np.append(stem, stem[more])
                state = np.append(state, automaton.also[state[more]])
                more = count + automaton.also[state[count:]].nonzero()[0]
            yield origin, stem, state
            first = self._first_child[stem]
            counts = self._first_child[stem + 1] - first
            places = np.arange(len(stem)).repeat(counts)
            stem = np.arange(len(places)) + (first + counts - counts.cumsum())[places]
            state = automaton.next[state[places], self._byte[stem]]
            alive = (state != DEAD).nonzero()[0]
            origin, stem, state = origin[places[alive]], stem[alive], state[alive].astype(np.int64)
