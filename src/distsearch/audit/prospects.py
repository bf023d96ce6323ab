"""Whether a text can still become a match. A walk needs that to end, and must not simply trust the engine's filter."""

import re
from bisect import bisect_left
from contextlib import suppress
from functools import lru_cache

import regex

from distsearch.constraints.automaton import DEAD, START, Automaton
from distsearch.constraints.constraint import Choices, Constraint, Pattern

MATCH_SECONDS = 1
_WHITE_SPACE = r"[\s\x1c-\x1f]*"  # all that `str.strip` strips


class Prospects:
    """A text is given up only if the filter and a second opinion agree. A schema has none."""

    def __init__(self, constraint: Constraint) -> None:
        self.constraint = constraint
        self._automaton = Automaton.with_outer_space(constraint.filter)
        self._choices = sorted(constraint.choices) if isinstance(constraint, Choices) else []
        self._partial = None
        if isinstance(constraint, Pattern) and not re.search(r"\d{4}\}", constraint.pattern):  # it spells counts out
            with suppress(regex.error):
                self._partial = regex.compile(f"{_WHITE_SPACE}(?:{constraint.pattern}){_WHITE_SPACE}")

    def may_match(self, text: str) -> bool:
        if self._automaton.after(START, text.encode(errors="replace")) != DEAD:
            return True
        if self._choices:
            place = bisect_left(self._choices, text.lstrip())
            begins_one = place < len(self._choices) and self._choices[place].startswith(text.lstrip())
            return begins_one or self.constraint.check([text])[0]
        with suppress(TimeoutError):
            return bool(self._partial and self._partial.fullmatch(text, partial=True, timeout=MATCH_SECONDS))
        return False


prospects_of = lru_cache(maxsize=1)(Prospects)
