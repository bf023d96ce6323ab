"""What a walk asks of an event: whether a prefix decides it, and the same for all next tokens at once.

The first answer is the truth. The second may leave any token undecided, since that token is judged once it is reached.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distsearch.records.saved_walk import Tokens
from distsearch.search.protocol import Codec

# A token's code. From 0 on it is undecided, and from 1 on it has a promise: at BEST_CODE, its row's `best_promise`.
OUTSIDE, INSIDE, NO_NEARER, BEST_CODE = -2, -1, 0, 30
NO_TOKEN = -1  # stands for the deciding token after a prefix that is in the event by itself
PASSAGE_TOKENS = 8  # an event that names a text of so many tokens is about a passage

Trie = dict[int, "Trie"]


@dataclass(slots=True, eq=False)
class Prefix:
    """A *promise* is a rough guess at the log of the chance that the event follows. It only steers paths."""

    parent: "Prefix | None"
    token: int
    depth: int
    usual: Trie | None  # if it begins the usual tokens of a text that the event names: how those go on
    state: Any = None  # the judge's own
    verdict: bool | None = None

    @property
    def tokens(self) -> Tokens:
        found, prefix = [], self
        while prefix.parent:
            found.append(prefix.token)
            prefix = prefix.parent
        return tuple(reversed(found))


class Verdicts(NamedTuple):
    """Of a prefix's next tokens."""

    codes: NDArray[np.int8]  # by token; prefixes share these, so they are never changed
    exceptions: dict[int, int]  # codes that replace those
    best_promise: float = 0.0


class Judge(ABC):
    """For one line. Its methods raise ConstraintFailure if the event cannot be told."""

    def __init__(self, codec: Codec, longest: int, start: Any = None, usual: Iterable[Tokens] = ()) -> None:
        self.codec, self.longest, self.stop_ids = codec, longest, frozenset(codec.stop_ids)
        trie: Trie = {}
        lengths = []  # of the texts that it names, without their stops
        for tokens in usual:
            lengths.append(len(tokens) - 1)
            below = trie
            for token in tokens:
                below = below.setdefault(token, {})
        self.root = Prefix(None, -1, 0, trie or None, start)
        self.fewest_tokens, self.most_tokens = min(lengths, default=0), max(lengths, default=0)
        self.is_passage = self.most_tokens >= PASSAGE_TOKENS

    def after(self, parent: Prefix, token: int) -> Prefix:
        prefix = Prefix(parent, token, parent.depth + 1, parent.usual.get(token) if parent.usual else None)
        finished = token in self.stop_ids or prefix.depth == self.longest
        prefix.state, prefix.verdict = self._judge(prefix, parent.state, finished)
        return prefix

    @abstractmethod
    def _judge(self, prefix: Prefix, state: Any, finished: bool) -> tuple[Any, bool | None]:
        """Its state and verdict, from its parent's state. A finished draw always has a verdict."""

    def verdicts(self, prefix: Prefix, width: int) -> Verdicts:
        return Verdicts(all_alike(NO_NEARER, width), {})

    def promise(self, prefix: Prefix) -> float:
        return -np.inf


@lru_cache(maxsize=64)
def all_alike(code: int, width: int) -> NDArray[np.int8]:
    return np.full(width, code, np.int8)


def codes_of(inside: NDArray[np.bool_], outside: NDArray[np.bool_], promise: NDArray[Any]) -> tuple[Any, float]:
    """And the best promise. A promise of -inf is for a token that brings the event no nearer."""
    best = float(promise[~inside & ~outside].max(initial=-np.inf))
    best = best if best > -np.inf else 0.0
    codes = np.where(promise > -np.inf, np.clip(np.round(promise - best) + BEST_CODE, 1, BEST_CODE), NO_NEARER)
    return np.where(inside, INSIDE, np.where(outside, OUTSIDE, codes)).astype(np.int8), best
