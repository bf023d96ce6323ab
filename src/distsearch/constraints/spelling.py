"""The bytes that each token adds to an output's text, as a trie that an automaton can walk for all tokens at once."""

from array import array
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from distsearch.constraints.automaton import Automaton

NEVER = 2**14  # as a number of tokens; no output has so many
FEW_STEMS = 1500  # up to this many are faster to follow one by one than in arrays
MANY_BYTES = 64
_BETWEEN = b"\xff"  # no text holds this byte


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

    @cached_property
    def can_pad(self) -> bool:
        """Whether white space can make any output longer."""
        return any(not text.strip() for token, text in self.later.items() if token not in self.stop_ids)

    def can_write(self, text: bytes) -> bool:
        """False only if no output can hold this text. Its first and last tokens may reach beyond it."""
        trie, known = self.later_trie, dict[bytes, int]()
        if trie.fewest_tokens(text, known) < NEVER or trie.fewest_tokens(b" " + text, known) < NEVER:
            return True
        if text in self._joined:
            return True
        ends = [end for end in range(1, len(text)) if text[:end] + _BETWEEN in self._joined]
        for end in ends:
            if _BETWEEN + text[end:] in self._joined:
                return True
            ends += {end + length for length, _ in trie.beginnings(text[end:])}.difference(ends)
        return False

    @cached_property
    def _joined(self) -> bytes:
        return _BETWEEN.join([b"", *{*self.first.values(), *self.later.values()}, b""])

    def texts(self, is_first: bool) -> Mapping[int, bytes]:
        return self.first if is_first else self.later

    def trie(self, is_first: bool) -> "Trie":
        return self.first_trie if is_first else self.later_trie


class Trie:
    """A *stem* is the first bytes of some token. Stems are numbered by length and then by their bytes, from 0."""

    def __init__(self, texts: Mapping[int, bytes], stop_ids: Collection[int]) -> None:
        tokens = np.fromiter(texts, np.int64, len(texts))
        is_stop, stem = np.isin(tokens, list(stop_ids)), np.zeros(len(texts), np.int64)
        lengths = np.fromiter(map(len, texts.values()), np.int64, len(texts))
        joined, starts = np.frombuffer(b"".join(texts.values()), np.uint8), lengths.cumsum() - lengths
        keys = [np.full(1, -1)]
        for depth in range(lengths.max(initial=0)):
            longer = (lengths > depth).nonzero()[0]
            level, places = np.unique(stem[longer] << 8 | joined[starts[longer] + depth], return_inverse=True)
            stem[longer] = sum(map(len, keys)) + places
            keys.append(level)
        self._parent, byte = np.divmod(np.concatenate(keys), 256)
        self._byte, self._bytes, self._size = byte.astype(np.int32), byte.astype(np.uint8).tobytes(), len(byte)
        self._levels = [slice(*ends) for ends in pairwise(np.cumsum(list(map(len, keys))).tolist())]
        self._first_child = array("q", np.searchsorted(self._parent, np.arange(self._size + 1)).tobytes())
        # By token. A stop, or a token that no match may hold, has the stem after the last, which no walk reaches.
        self._stem = np.full(tokens.max(initial=0) + 1, self._size)
        self._stem[tokens[~is_stop]] = stem[~is_stop]
        self.stop_ids, self._stop_stems = tokens[is_stop], stem[is_stop]
        by_stem = np.argsort(self._stem, kind="stable")
        self._by_stem = array("q", by_stem.tobytes())
        self._first_token = array("q", self._stem[by_stem].searchsorted(np.arange(self._size + 1)).tobytes())

    def walk(self, automaton: Automaton, start: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The state after each token, by its id, with DEAD for the stops; and the state after each of `stop_ids`."""
        states = np.zeros(self._size + 1, np.int32)
        if (few := self.follow(automaton, start)) is not None:
            states[list(few)] = list(few.values())
        else:
            states[0] = start
            for level in self._levels:
                states[level] = found = automaton.after_each(states.take(self._parent[level]), self._byte[level])
                if not found.any():
                    break
        return states.take(self._stem), states.take(self._stop_stems)

    def follow(self, automaton: Automaton, start: int) -> dict[int, int] | None:
        """The state after each stem that has one. None if those are many."""
        found, waiting, firsts, stem_bytes = {0: start}, [0], self._first_child, self._bytes
        if len(automaton.moves(start)) > MANY_BYTES:
            return None
        for stem in waiting:
            first, end = firsts[stem], firsts[stem + 1]
            if first < end:
                moves = automaton.moves(found[stem])
                for byte in moves.keys() & stem_bytes[first:end] if len(moves) > end - first else moves:
                    if (child := stem_bytes.find(byte, first, end)) >= 0:
                        found[child] = moves[byte]
                        waiting.append(child)
                if len(waiting) > FEW_STEMS:
                    return None
        return found

    def tokens_of(self, stem: int) -> "array[int]":
        """Those that are just this stem, stops aside."""
        return self._by_stem[self._first_token[stem] : self._first_token[stem + 1]]

    def beginnings(self, text: bytes) -> Iterator[tuple[int, int]]:
        """The length and the stem of each token that `text` starts with."""
        stem = 0
        for length, byte in enumerate(text, 1):
            if (stem := self._bytes.find(byte, self._first_child[stem], self._first_child[stem + 1])) < 0:
                return
            if self._first_token[stem] < self._first_token[stem + 1]:
                yield length, stem

    def fewest_tokens(self, text: bytes, known: dict[bytes, int]) -> int:
        """That spell it, or NEVER. `known` remembers the answer for the text and for each of its ends."""
        known.setdefault(b"", 0)
        for start in reversed(range(next(start for start in range(len(text) + 1) if text[start:] in known))):
            rests = [known[text[start + length :]] for length, _ in self.beginnings(text[start:])]
            known[text[start:]] = min(min(rests, default=NEVER) + 1, NEVER)
        return known[text]
