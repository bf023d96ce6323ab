"""A deterministic automaton over bytes, whose states are made as they are reached."""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from distsearch.constraints.characters import WHITE_SPACE, in_utf8, ranges_of
from distsearch.constraints.expressions import NOTHING, Expression, chain, repeated
from distsearch.records.errors import ConstraintFailure

DEAD, START = 0, 1
MAX_STATES = 300_000  # each takes about 2 kB
OUTER_SPACE = repeated(in_utf8(ranges_of(WHITE_SPACE)))


class Automaton:
    """A state is the set of expressions that are left after the bytes so far."""

    def __init__(self, expression: Expression) -> None:
        self.members: list[frozenset[Expression]] = []  # by state
        self.accepts: list[bool] = []
        self._moves: list[dict[int, int] | None] = []
        self._numbers: dict[frozenset[Expression], int] = {}
        self._table = np.zeros((0, 256), np.int32)  # the same moves for arrays, plus 1, so that 0 means unknown
        self._number(frozenset())
        self._number(frozenset([expression]))

    @classmethod
    def with_outer_space(cls, expression: Expression) -> "Automaton":
        return cls(chain(OUTER_SPACE, expression, OUTER_SPACE))

    def moves(self, state: int) -> dict[int, int]:
        """The next state for each byte that does not lead to DEAD."""
        if (moves := self._moves[state]) is None:
            moves = self._moves[state] = {}
            for bits, members in self._parted(state):
                moves.update(dict.fromkeys(_bytes_of(bits), self._number(members)))
        return moves

    def after(self, state: int, text: bytes) -> int:
        for byte in text:
            state = self.moves(state).get(byte, DEAD)
        return state

    def after_each(self, states: np.ndarray, byte: np.ndarray) -> np.ndarray:
        """The next state for each pair."""
        if len(self._table) < len(self.members):
            longer = np.zeros((2 * len(self.members), 256), np.int32)
            longer[: len(self._table)], self._table = self._table, longer
        cells = states << 8
        cells |= byte
        found: np.ndarray = self._table.take(cells)
        if not found.all():
            for state in np.bincount(states[found == 0]).nonzero()[0].tolist():
                row, moves = self._table[state], self.moves(state)
                row[list(moves)] = list(moves.values())
                row += 1
            found = self._table.take(cells)
        found -= 1
        return found

    def _parted(self, state: int) -> list[tuple[int, frozenset[Expression]]]:
        """Sets of bytes that do not overlap, each with all that is left after one of them."""
        by_bits = defaultdict(set)
        for member in self.members[state]:
            for bits, left in member.moves:
                if left is not NOTHING:
                    by_bits[bits].add(left)
        parts: list[tuple[int, frozenset[Expression]]] = []
        covered = 0
        for bits, lefts in by_bits.items():
            if bits & covered:
                overlaps = [(old & bits, members | lefts) for old, members in parts if old & bits]
                parts = [(old & ~bits, members) for old, members in parts if old & ~bits] + overlaps
            if bits & ~covered:
                parts.append((bits & ~covered, frozenset(lefts)))
            covered |= bits
        return parts

    def _number(self, members: frozenset[Expression]) -> int:
        if (state := self._numbers.get(members)) is None:
            if len(self.members) >= MAX_STATES:
                raise ConstraintFailure(f"the constraint needs over {MAX_STATES:,} states; use smaller counts")
            state = self._numbers[members] = len(self.members)
            self.members.append(members)
            self.accepts.append(any(member.may_end for member in members))
            self._moves.append(None)
        return state


def few_members(expression: Expression, most: int) -> list[bytes] | None:
    """All of them, or None if they may be more than `most`."""
    automaton, found, begun = Automaton(expression), [], [(START, b"")]
    while begun:
        found += [text for state, text in begun if automaton.accepts[state]]
        begun = [(to, text + bytes([byte])) for state, text in begun for byte, to in automaton.moves(state).items()]
        # A text that is longer than the automaton has passed a loop.
        if len(found) + len(begun) > most or (begun and len(begun[0][1]) > min(len(automaton.members), 100 * most)):
            return None
    return found


@lru_cache(maxsize=4096)
def _bytes_of(bits: int) -> list[int]:
    return [byte for byte in range(256) if bits >> byte & 1]
