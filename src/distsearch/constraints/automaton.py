"""An automaton over UTF-8 bytes for a match with any white space around it."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from distsearch.constraints import compiler
from distsearch.constraints.compiler import END, MAX_BYTES, MAX_SECONDS, MAX_STATES
from distsearch.constraints.patterns import regex_of
from distsearch.records import Decoding, UserError

DEAD, START = 0, 1
REMEMBERED_MOVES = 2**16
FEW_TEXTS = 1000
WHITE_SPACE = r"[\s\x1c-\x1f]*"  # all that `str.strip` strips

States = frozenset[int]


def check_constraint(decoding: Decoding) -> None:
    """Refuse one that is bad, unsupported or too large. It needs no model."""
    if (regex := regex_of(decoding, ["a"])) is not None:
        Automaton(regex)


class Automaton:
    """Three automata in a row: white space, the match, white space. A text may be in several states at once.

    As one deterministic automaton, a pattern such as `.{0,200}` would need a state for each pair of places at which the
    match may have begun and may end.
    """

    def __init__(self, regex: str) -> None:
        self._match = _compiled(regex)
        parts = _compiled(WHITE_SPACE), self._match, _compiled(WHITE_SPACE)
        offsets = np.cumsum([0, *(part[:, ::2].max(initial=START) for part in parts)])
        self.next = np.zeros((offsets[-1] + 1, END), np.int32)  # by state and byte
        self.also = np.zeros(len(self.next), np.int32)  # a state that the text is in as well, as the next part begins
        self.accepts = np.zeros(len(self.next), bool)
        for number, part in enumerate(parts):
            (state, symbol, target), offset = part.T, offsets[number]
            ends = symbol == END
            self.next[state[~ends] + offset, symbol[~ends]] = target[~ends] + offset
            if number + 1 < len(parts):
                self.also[state[ends] + offset] = START + offsets[number + 1]
            else:
                self.accepts[state[ends] + offset] = True
        self.start = self._with_also([START])
        self._after_byte = lru_cache(REMEMBERED_MOVES)(self._move)

    def after(self, states: States, text: bytes) -> States:
        for byte in text:
            states = self._after_byte(states, byte)
        return states

    def matches(self, text: str) -> bool:
        return self.ends(self.after(self.start, text.encode(errors="replace")))

    def ends(self, states: States) -> bool:
        return any(self.accepts[state] for state in states)

    @cached_property
    def texts(self) -> frozenset[str] | None:
        """All matches, without their outer white space. None if they are more than a few."""
        moves = defaultdict(list)
        for state, symbol, target in self._match.tolist():
            moves[state].append((symbol, target))
        found: list[bytes] = []
        begun = [(START, b"")]
        while begun:
            found += (text for state, text in begun for symbol, _ in moves[state] if symbol == END)
            begun = [(to, text + bytes([byte])) for state, text in begun for byte, to in moves[state] if byte != END]
            # Each begun text leads to a match of its own, and one that is longer than the automaton has a loop.
            if len(found) + len(begun) > FEW_TEXTS or (begun and len(begun[0][1]) > len(moves)):
                return None
        return frozenset(text.decode().strip() for text in found)

    def _move(self, states: States, byte: int) -> States:
        return self._with_also(self.next.item(state, byte) for state in states)

    def _with_also(self, states: Iterable[int]) -> States:
        found = set()
        for state in states:
            while state != DEAD:
                found.add(state)
                state = self.also.item(state)
        return frozenset(found)


@lru_cache(maxsize=8)
def _compiled(regex: str) -> NDArray[np.int32]:
    command = [sys.executable, "-P", compiler.__file__]
    done = subprocess.run(command, input=regex.encode(errors="surrogatepass"), capture_output=True, check=False)
    if done.returncode == compiler.UNSUPPORTED:
        raise UserError(
            r"the pattern is not supported: it can have no lookaround, backreference or \b, "
            "and a literal { needs a backslash"
        )
    if done.returncode == compiler.NO_LIBRARY:
        raise UserError("constraints need outlines-core: pip install outlines-core")
    if done.returncode:
        raise UserError(
            f"the constraint is too large: its automaton needs over {MAX_STATES:,} states, {MAX_SECONDS} seconds or "
            rf"{MAX_BYTES >> 20:,} MB; use smaller counts, or narrower classes such as [a-z] for \w"
        )
    return np.frombuffer(done.stdout, np.int32).reshape(-1, 3)
