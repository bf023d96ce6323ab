"""A program that turns a regular expression on its input into an automaton over bytes on its output.

It has a process of its own, because a short pattern can need billions of states and the library sets no limit. It
imports nothing of distsearch, so that it starts at once.
"""

import resource
import sys
from array import array
from contextlib import suppress

MAX_STATES = 100_000
MAX_SECONDS = 5
MAX_BYTES = 2**30
END, BEGIN = 256, 257  # symbols beside the bytes; a state has END if the text may end there
UNSUPPORTED, NO_LIBRARY = 3, 4  # exit statuses; any other but 0 means that it is too large


def transitions(regex: str) -> "array[int]":
    """Triples of a state, a symbol and the next state. The states are numbered from 1, which is the start."""
    from outlines_core import Index, Vocabulary

    symbols = Vocabulary(END, {bytes([byte]): [byte] for byte in range(END)} | {b"xx": [BEGIN]})

    def index_of(body: str) -> Index:
        # Without \z the library would drop "ab" from a|ab. Without the empty alternative it would also prepare to find
        # matches inside a text, at an exponential cost. The xx leads past that alternative.
        return Index(rf"xx(?:{body})\z|", symbols)

    try:
        index = index_of(regex)
    except ValueError as error:
        if "incompatible" not in str(error):
            raise
        # It refuses a state that no byte leads out of. Give each a way on that never reaches a match.
        index = index_of(rf"(?:{regex})|(?s:.)*[^\s\S]")
    table = index.get_transitions()
    numbers = {table.pop(index.get_initial_state())[BEGIN]: 1}
    triples = array("i")
    for state, moves in table.items():
        number = numbers.setdefault(state, len(numbers) + 1)
        for symbol, target in moves.items():
            if symbol != BEGIN:
                triples.extend((number, symbol, numbers.setdefault(target, len(numbers) + 1)))
        if len(numbers) > MAX_STATES:
            sys.exit(1)
    return triples


if __name__ == "__main__":
    for limit, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, MAX_SECONDS),
        (resource.RLIMIT_AS, MAX_BYTES),
    ):
        with suppress(ValueError):  # a lower limit holds already, or the system has none of this kind
            resource.setrlimit(limit, (value, value))
    try:
        sys.stdout.buffer.write(transitions(sys.stdin.buffer.read().decode()).tobytes())
    except ValueError:
        sys.exit(UNSUPPORTED)
    except ImportError:
        sys.exit(NO_LIBRARY)
