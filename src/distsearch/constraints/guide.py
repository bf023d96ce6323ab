"""Which tokens keep a prefix on its way to a match, in any tokenisation, and how many more it then needs."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distsearch.constraints.automaton import REMEMBERED_MOVES, Automaton, States
from distsearch.constraints.spelling import Spelling
from distsearch.records import UserError
from distsearch.records.settings import MAX_OUTPUT_LENGTH

NEVER = 2**14  # as a number of tokens; no output has so many
MAX_STEPS = 500_000_000  # stems read from all the states of an automaton
STATES_AT_ONCE = 32


class Position(NamedTuple):
    """All that matters of a prefix."""

    states: States
    is_first: bool  # the next token is the text's first
    opened: int  # how many of the opening tokens it is so far; -1 once it is anything else


class Guide:
    """Raises UserError if the automaton is too large for this vocabulary."""

    def __init__(self, regex: str, spelling: Spelling, *, open_ended: bool) -> None:
        self.automaton = Automaton(regex)
        self._spelling = spelling
        self._needed = self._tokens_needed(open_ended)
        self.start = Position(self.automaton.start, True, 0 if spelling.opening else -1)
        self.after = lru_cache(REMEMBERED_MOVES)(self._after)

    def _after(self, position: Position, token: int) -> Position:
        spelling = self._spelling
        opens = position.opened >= 0 and token == spelling.opening[position.opened]
        if opens and position.opened + 1 == len(spelling.opening):
            return self.start._replace(opened=-1)
        text = (spelling.first if position.is_first else spelling.later).get(token)
        states = frozenset() if text is None else self.automaton.after(position.states, text)
        return Position(states, False, position.opened + 1 if opens else -1)

    def costs(self, position: Position, width: int) -> NDArray[np.int16]:
        """By token, the fewest tokens that end the output as a match, that one included. NEVER if none do."""
        trie = self._spelling.first_trie if position.is_first else self._spelling.later_trie
        needed, matches = np.full(trie.size, NEVER, np.int16), np.zeros(trie.size, bool)
        for _, stem, state in trie.walk(self.automaton, np.fromiter(position.states, np.int64)):
            np.minimum.at(needed, stem, self._needed[state])
            matches[stem[self.automaton.accepts[state]]] = True
        costs = np.full(max(width, trie.tokens.max(initial=0) + 1), NEVER, np.int16)
        costs[trie.tokens] = np.minimum(needed[trie.stem] + 1, NEVER)
        costs[trie.tokens[trie.is_stop]] = np.where(matches[trie.stem[trie.is_stop]], 1, NEVER)
        if position.opened >= 0:
            token = self._spelling.opening[position.opened]
            costs[token] = min(self.costs(self.after(position, token), width).min() + 1, NEVER)
        return costs[:width]

    def admits(self, output: Sequence[int]) -> bool:
        """Whether these tokens spell a match, with no stop token before the last."""
        end = reduce(self.after, output, self.start)
        return all(token not in self._spelling.stop_ids for token in output[:-1]) and self.automaton.ends(end.states)

    @property
    def can_match(self) -> bool:
        return bool(self.costs(self.start, max([*self._spelling.later, *self._spelling.opening]) + 1).min() < NEVER)

    def _tokens_needed(self, open_ended: bool) -> NDArray[np.int16]:
        """By state, the fewest tokens that end a match: a breadth-first search back from the ends."""
        automaton, trie = self.automaton, self._spelling.later_trie
        count, steps = len(automaton.next), 0
        needed, edges = np.full(count, NEVER, np.int16), []
        for start in range(1, count, STATES_AT_ONCE):
            starts = np.arange(start, min(start + STATES_AT_ONCE, count))
            reaches = np.zeros((len(starts), count), bool)
            for origin, stem, state in trie.walk(automaton, starts):
                needed[origin[trie.ends_stop[stem] & automaton.accepts[state]]] = 1
                whole = trie.ends_token[stem]
                reaches[origin[whole] - start, state[whole]] = True
                steps += len(stem)
            if steps > MAX_STEPS:
                raise UserError("the constraint is too large for this model's vocabulary: use smaller counts")
            edges.append(np.stack(np.divmod(np.flatnonzero(reaches) + start * count, count)))
        if open_ended:
            needed[automaton.accepts] = 0
        origin, target = np.concatenate(edges, axis=1)
        for tokens in range(MAX_OUTPUT_LENGTH):
            open_edges = needed[origin] > tokens
            origin, target = origin[open_edges], target[open_edges]
            if tokens and not (needed == tokens).any():
                break
            needed[origin[needed[target] == tokens]] = tokens + 1
        return needed
