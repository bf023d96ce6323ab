"""Which tokens may follow a prefix, in any tokenisation: what the filter admits, less ends that are no match."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distsearch.constraints.automaton import DEAD, OUTER_SPACE, START, Automaton
from distsearch.constraints.constraint import Constraint
from distsearch.constraints.expressions import Expression
from distsearch.constraints.reach import ODD, Reach
from distsearch.constraints.spelling import NEVER, Spelling

REMEMBERED = 2**16
MAX_NEARER = 32  # tokens that a beam tries for a prefix, besides its likeliest
Bools = NDArray[np.bool_]


class Place(NamedTuple):
    """All that a filter knows of a prefix."""

    state: int
    is_first: bool = False  # the next token is the text's first
    opened: int = -1  # how many of the opening tokens it is so far; -1 once it is anything else


class Position(NamedTuple):
    place: Place
    text: bytes
    is_wary: bool  # it is a beam's, which cannot go back, and so takes only tokens after which a match is in sight
    progress: tuple[int, ...] = ()  # for each term, how many of its bytes the text ends with; -1 once it holds it


class Allowed(NamedTuple):
    """The tokens that may follow a place, in few words, so that equal masks are made once."""

    filter: "TokenFilter"
    place: Place
    ruled_out: frozenset[int]  # of the states that tokens lead to
    may_stop: bool
    may_open: bool
    only: frozenset[int] | None = None  # if not None, no token that is missing here

    def mask(self, width: int) -> Bools:
        return self.filter.mask(self, width)


class TokenFilter:
    """A filter as one vocabulary meets it."""

    def __init__(self, expression: Expression, spelling: Spelling, *, open_ended: bool) -> None:
        self.automaton, self.spelling, self.open_ended = Automaton.with_outer_space(expression), spelling, open_ended
        self.reach = Reach(self.automaton, spelling)
        self.start = Place(START, True, 0 if spelling.opening else -1)
        self._after: dict[tuple[Place, int], tuple[Place, bytes]] = {}
        self._allowed: dict[tuple[Place, int, int, bool], Allowed] = {}
        self._ample: dict[Place, int] = {}

    def after(self, place: Place, token: int) -> tuple[Place, bytes]:
        """And the bytes that the token adds."""
        if (found := self._after.get((place, token))) is None:
            if len(self._after) > REMEMBERED:
                self._after.clear()
            opening, text = self.spelling.opening, self.spelling.texts(place.is_first).get(token)
            opens = place.opened >= 0 and token == opening[place.opened]
            if opens and place.opened + 1 == len(opening):
                found = Place(START, True), b""
            else:
                state = DEAD if text is None else self.automaton.after(place.state, text)
                found = Place(state, False, place.opened + 1 if opens else -1), text or b""
            self._after[place, token] = found
        return found

    def allowed(self, place: Place, least: int, room: int, is_wary: bool) -> Allowed:
        """For an output that needs `least` more tokens, and has `room` for at most so many."""
        if (ample := self._ample.get(place)) is None:
            counts = map(self.reach.enough, self.reach.followers(place.state, place.is_first).states)
            ample = self._ample[place] = max((count for count in counts if count != ODD), default=1) + 1
        least = min(max(least, 1), 2) if self.spelling.can_pad and ample < NEVER else max(least, 1)
        room = (
            NEVER if room >= max(ample, least) and place.opened < 0 and (self.spelling.can_pad or least < 3) else room
        )
        if (found := self._allowed.get(key := (place, least, room, is_wary))) is None:
            if len(self._allowed) > REMEMBERED:
                self._allowed.clear()
            found = self._allowed[key] = self._decide(*key)
        return found

    def mask(self, allowed: Allowed, width: int) -> Bools:
        place, mask = allowed.place, np.zeros(width, bool)
        states, stopped = self.reach.walk(place.state, place.is_first)
        is_allowed = states != DEAD
        if allowed.ruled_out:
            by_state = np.ones(len(self.automaton.members), bool)
            by_state[[DEAD, *allowed.ruled_out]] = False
            is_allowed = by_state.take(states)
        mask[: len(states)] = is_allowed[:width]
        if allowed.may_stop:
            stops = self.spelling.trie(place.is_first).stop_ids
            mask[stops] = [self.automaton.accepts[state] for state in stopped.tolist()]
        if place.opened >= 0:
            mask[self.spelling.opening[place.opened]] = allowed.may_open
        if allowed.only is not None:
            mask &= np.bincount(np.fromiter(allowed.only, np.int64), minlength=width)[:width] > 0
        return mask

    def allows_any(self, allowed: Allowed) -> bool:
        followers = self.reach.followers(allowed.place.state, allowed.place.is_first)
        return allowed.may_stop or allowed.may_open or len(allowed.ruled_out) < len(followers.states)

    def _decide(self, place: Place, least: int, room: int, is_wary: bool) -> Allowed:
        followers, may_open = self.reach.followers(place.state, place.is_first), False
        is_last = room == 1 and self.open_ended
        if place.opened >= 0:
            opened, _ = self.after(place, self.spelling.opening[place.opened])
            may_open = is_last and self.automaton.accepts[opened.state]
            may_open |= room > 1 and self.allows_any(self.allowed(opened, least - 1, room - 1, is_wary))
        if room == 1:
            ruled_out = {state for state in followers.states if not (is_last and self.automaton.accepts[state])}
        else:
            # At its limit, an open-ended output ends as if a stop came for free.
            ruled_out = self._out_of_reach(followers.states, least - 1, room - 1 + self.open_ended, is_wary)
        found = Allowed(self, place, frozenset(ruled_out), followers.may_stop and least <= 1, may_open)
        return self._decide(place, least, room, False) if is_wary and not self.allows_any(found) else found

    def _out_of_reach(self, states: list[int], least: int, most: int, is_wary: bool) -> set[int]:
        enough = {state: self.reach.enough(state) for state in states}
        odd = {state for state in states if enough[state] == ODD}
        too_far = {state for state in states if enough[state] > min(most, NEVER - 1)} - odd
        too_near = set() if self.spelling.can_pad else {state for state in states if enough[state] < least}
        if (unsure := list(too_far | too_near)) and (can_end := self.reach.can_end(unsure, least, most)) is not None:
            too_far = {state for state, can in zip(unsure, can_end, strict=True) if not can}
        elif not is_wary:
            too_far = set()
        return too_far | odd if is_wary else too_far


class Guide:
    """One constraint for one vocabulary. Its methods raise ConstraintFailure if it proves too hard."""

    def __init__(self, constraint: Constraint, tokens: TokenFilter) -> None:
        self.constraint, self.tokens = constraint, tokens
        self._is_exact = constraint.is_exact
        self._nearer: dict[Hashable, Sequence[int]] = {}
        self._accepts = lru_cache(1024)(lambda text: constraint.check([text.decode()])[0])

    def start(self, is_wary: bool = False) -> Position:
        return Position(self.tokens.start, b"", is_wary)

    def after(self, position: Position, token: int) -> Position:
        place, text = self.tokens.after(position.place, token)
        return Position(place, b"" if self._is_exact else position.text + text, position.is_wary)

    def allowed(self, position: Position, least: int, room: int) -> Allowed:
        allowed = self.tokens.allowed(position.place, least, room, position.is_wary)
        is_over = not self._is_exact and self.tokens.automaton.members[position.place.state] == {OUTER_SPACE}
        # More white space cannot mend a text that the checker refuses.
        return allowed._replace(only=frozenset()) if is_over and not self._accepts(position.text) else allowed

    def refused(self, position: Position, allowed: Allowed, room: int) -> list[int]:
        """Of the allowed tokens, those that would end the output as something that the checker refuses."""
        is_last, spelling = room == 1 and self.tokens.open_ended, self.tokens.spelling
        if self._is_exact or not (allowed.may_stop or is_last) or allowed.only is not None:
            return []
        place, automaton, texts = position.place, self.tokens.automaton, spelling.texts(position.place.is_first)
        if is_last or len(spelling.stop_ids) > 10:
            ends = allowed.mask(max([len(self.tokens.reach.walk(*place[:2])[0]) - 1, *spelling.opening]) + 1)
            tokens = [each for each in ends.nonzero()[0].tolist() if is_last or each in spelling.stop_ids]
        else:
            tokens = [
                each for each in spelling.stop_ids if automaton.accepts[automaton.after(place.state, texts[each])]
            ]
        distinct = list({texts.get(token, b"") for token in tokens})
        verdicts = self.constraint.check([(position.text + each).decode() for each in distinct])
        accepted = {each for each, verdict in zip(distinct, verdicts, strict=True) if verdict}
        return [token for token in tokens if texts.get(token, b"") not in accepted]

    def distance(self, position: Position) -> int:
        """About how many tokens it still needs."""
        return self.tokens.reach.distance(position.place.state) if position.place.state != DEAD else NEVER

    def nearer(self, position: Position) -> Sequence[int]:
        """Some tokens that lower its distance. Of many, those with low ids, which tend to be the common ones."""
        place, reach = position.place, self.tokens.reach
        if place not in self._nearer:
            now = self.distance(position)
            followers = reach.followers(place.state, place.is_first).states
            distances = list(map(reach.distance, followers))
            by_state = np.full(len(self.tokens.automaton.members), NEVER)
            by_state[followers] = distances
            by_token = by_state.take(reach.walk(place.state, place.is_first)[0])
            self._nearer[place] = (by_token < now).nonzero()[0][:MAX_NEARER].tolist()
        return self._nearer[place]

    def admits(self, output: Sequence[int]) -> bool:
        """Whether these tokens spell a match, with no stop token before the last."""
        place, text = self.tokens.start, b""
        for token in output:
            place, more = self.tokens.after(place, token)
            text += more
        is_whole = all(token not in self.tokens.spelling.stop_ids for token in output[:-1])
        return is_whole and self.tokens.automaton.accepts[place.state] and self._accepts(text)
