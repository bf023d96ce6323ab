r"""A pattern that may match anywhere in a text, as an event's does: its filter, and when a match is there for good."""

import math
import re
from functools import lru_cache
from typing import Any

from distsearch.constraints.automaton import few_members
from distsearch.constraints.characters import ANY, all_but, in_utf8, merged
from distsearch.constraints.expressions import EMPTY, Expression, chain, either, repeated
from distsearch.constraints.patterns import (
    ATOMS,
    REPEATS,
    Items,
    PatternFilter,
    characters_of,
    compiled,
    parsed,
    re_parser,
    sequences_in,
)
from distsearch.records.errors import ConstraintFailure

FEW_NAMED = 100
_WORD = ((re_parser.CATEGORY, re_parser.CATEGORY_WORD),)
_AHEAD = {"AT_BOUNDARY": 1, "AT_NON_BOUNDARY": 1, "AT_END_STRING": 1, "AT_END": 2}  # $ looks past a newline


class SearchFilter(PatternFilter):
    r"""It stays exact for a \b beside a word at an end of the pattern, which is how most people name a word."""

    def __init__(self, pattern: str) -> None:
        self.anything, self.looks_ahead = repeated(in_utf8(ANY)), characters_ahead(pattern) > 0
        super().__init__(pattern, search=True)

    def _sequence(self, items: Items, flags: int, before: Expression | None, after: Expression | None) -> Expression:
        items = list(items)
        if before is self.anything and _bounds_a_word(items, 0, flags):
            items, before = items[1:], either([EMPTY, chain(self.anything, _no_word(flags))])
        if after is self.anything and _bounds_a_word(items, -1, flags):
            items, after = items[:-1], either([EMPTY, chain(_no_word(flags), self.anything)])
        return super()._sequence(items, flags, before, after)


def _no_word(flags: int) -> Expression:
    return in_utf8(all_but(characters_of("IN", _WORD, flags & ~re.IGNORECASE)))


def _bounds_a_word(items: Items, end: int, flags: int) -> bool:
    is_boundary = bool(items) and items[end] == (re_parser.AT, re_parser.AT_BOUNDARY)
    return is_boundary and _ends_in_a_word(items[:-1] if end else items[1:], end, flags)


def _ends_in_a_word(items: Items, end: int, flags: int) -> bool:
    """Whether every match has a word's character at that end."""
    if not len(items):
        return False
    name, value = items[end][0].name, items[end][1]
    if name in ATOMS:
        word = characters_of("IN", _WORD, flags & ~re.IGNORECASE)
        return merged([*word, *characters_of(name, tuple(value) if name == "IN" else value, flags)]) == word
    if name == "BRANCH":  # an empty one leaves the end to its neighbour, as in "cat|cats"
        rest = list(items)[:-1] if end else list(items)[1:]
        return all(_ends_in_a_word([*rest, *each] if end else [*each, *rest], end, flags) for each in value[1])
    if name == "SUBPATTERN":
        return not (value[1] or value[2]) and _ends_in_a_word(value[3], end, flags)
    if name in REPEATS and _ends_in_a_word(value[2], end, flags):
        return value[0] > 0 or _ends_in_a_word(list(items)[:-1] if end else list(items)[1:], end, flags)
    return False


@lru_cache(maxsize=64)
def characters_ahead(pattern: str) -> float:
    """No text can undo a match once so many characters follow it."""
    tree = parsed(pattern)[0]
    refers_back = any(operation.name.startswith("GROUPREF") for each in sequences_in(tree) for operation, _ in each)

    def ahead(items: Any) -> float:
        most = 0.0
        for operation, value in (item for each in sequences_in(items) for item in each):
            if operation.name in ("ATOMIC_GROUP", "POSSESSIVE_REPEAT"):
                return math.inf
            if operation.name == "AT":
                most = max(most, _AHEAD.get(value.name, 0))
            elif operation.name in ("ASSERT", "ASSERT_NOT") and value[0] > 0:
                # More text leaves a lookahead true, unless it is negated or captures for a backreference.
                may_change = (inner := ahead(value[1])) or refers_back or operation.name == "ASSERT_NOT"
                most = max(most, value[1].getwidth()[1] + inner if may_change else 0)
        return most

    return ahead(tree)


def holds_match(pattern: str, finished: bool, text: str) -> bool:
    """Whether the stripped text does and, unless it is finished, so does each that starts like it."""
    regex, text = compiled(pattern), text.lstrip()
    if not regex.search(text.rstrip()):
        return False
    return finished or any(found.end() + characters_ahead(pattern) <= len(text) for found in regex.finditer(text))


@lru_cache(maxsize=64)
def named_texts(pattern: str) -> list[str]:
    """The texts that it may match whole, if they are few."""
    try:
        return [each.decode() for each in few_members(PatternFilter(pattern).expression, FEW_NAMED) or () if each]
    except ConstraintFailure:
        return []
