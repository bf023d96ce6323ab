"""How many tokens lead from a state of a filter to a match.

A state's example gives a number that is enough. Whether fewer or more would do takes the whole automaton, so that is
worked out only when a length limit comes close, and only if the automaton is small.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from distsearch.constraints.automaton import DEAD, START, Automaton
from distsearch.constraints.spelling import NEVER, Spelling, Trie
from distsearch.records.settings import MAX_OUTPUT_LENGTH

# An automaton is small if it takes no more work than this. A state that most tokens can follow counts as many.
MAX_WORK, WORK_OF_WIDE_STATE = 20_000, 200
ODD = NEVER + 1  # in place of a number of tokens: the state has no example


# The last few are kept, since a state's followers and its masks are wanted close together.
_walk = lru_cache(maxsize=32)(Trie.walk)


class Followers(NamedTuple):
    states: list[int]  # after the tokens that are no stops
    may_stop: bool
    is_wide: bool


class Reach:
    def __init__(self, automaton: Automaton, spelling: Spelling) -> None:
        self._automaton, self._spelling = automaton, spelling
        self._fewest: dict[bytes, int] = {}
        self._enough: dict[int, int] = {}
        self._followers: dict[tuple[int, bool], Followers] = {}

    def walk(self, state: int, is_first: bool) -> tuple[np.ndarray, np.ndarray]:
        return _walk(self._spelling.trie(is_first), self._automaton, state)

    def followers(self, state: int, is_first: bool = False) -> Followers:
        if (found := self._followers.get((state, is_first))) is None:
            automaton, trie, texts = self._automaton, self._spelling.trie(is_first), self._spelling.texts(is_first)
            few = trie.follow(automaton, state)
            if few is not None and len(trie.stop_ids) < 10:
                states = {after for stem, after in few.items() if trie.tokens_of(stem)}
                stopped = {automaton.after(state, texts[token]) for token in trie.stop_ids.tolist()}
            else:
                states, stopped = (set(np.bincount(each).nonzero()[0].tolist()) for each in self.walk(state, is_first))
            may_stop = any(automaton.accepts[each] for each in stopped)
            found = self._followers[state, is_first] = Followers(sorted(states - {DEAD}), may_stop, few is None)
        return found

    def enough(self, state: int) -> int:
        """Tokens that write one of its examples and then stop. NEVER if the vocabulary can write none, or else ODD."""
        if (found := self._enough.get(state)) is None:
            examples, trie = {each.example for each in self._automaton.members[state]}, self._spelling.later_trie
            counts = [trie.fewest_tokens(example, self._fewest) for example in examples if example is not None]
            found = self._enough[state] = min(min(counts) + 1, NEVER) if counts else ODD
        return found

    def distance(self, state: int) -> int:
        """For a beam to compare prefixes by."""
        if (enough := self.enough(state)) != NEVER or not self._table:
            return enough
        index, table = self._table
        return int(table[:, index[state]].argmax()) + 1 if state in index and table[:, index[state]].any() else NEVER

    def can_end(self, states: Sequence[int], least: int, most: int) -> list[bool] | None:
        """Whether each can end as a match in `least` to `most` tokens, with its stop. None if that is unknown."""
        if not self._table or not all(state in self._table[0] for state in states):
            return None
        index, table = self._table
        rows = table[min(max(least, 1), len(table)) - 1 : max(most, 0)] if least <= most else table[:0]
        return list(map(bool, rows[:, [index[state] for state in states]].sum(0)))

    @cached_property
    def _table(self) -> tuple[dict[int, int], np.ndarray] | None:
        """Row n says which states can end after just n + 1 tokens. The last row also holds for all longer counts."""
        states = list(dict.fromkeys([START, *self.followers(START, True).states]))
        index, edges, work = {state: number for number, state in enumerate(states)}, [], 0.0
        for number, state in enumerate(states):
            followers = self.followers(state)
            for follower in followers.states:
                if follower not in index:
                    index[follower] = len(states)
                    states.append(follower)
                edges.append((number, index[follower]))
            work += WORK_OF_WIDE_STATE * followers.is_wide + len(followers.states) / 10
            if work + len(states) > MAX_WORK:
                return None
        origin, target = np.array(edges, np.int64).reshape(-1, 2).T
        rows = [np.array([self.followers(state).may_stop for state in states])]
        while len(rows) <= MAX_OUTPUT_LENGTH and (len(rows) < 2 or (rows[-1] != rows[-2]).any()):
            rows.append(np.bincount(origin[rows[-1][target]], minlength=len(states)) > 0)
        return index, np.stack(rows)
