"""The kinds of constraint, each with its checker and its filter, and the one that a line has."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import product
from typing import Any

from distsearch.constraints.automaton import few_members
from distsearch.constraints.characters import ANY, in_utf8
from distsearch.constraints.expressions import Expression, either, repeated, text
from distsearch.constraints.patterns import PatternFilter, compiled
from distsearch.constraints.time_limit import verdicts_of
from distsearch.records import Decoding, Task, Unsearchable, UserError
from distsearch.records.errors import ConstraintFailure
from distsearch.records.fields import Fields, filled_pattern
from distsearch.records.settings import MAX_TERMS

FEW_TEXTS = 1000
MAX_CHOICES_LENGTH = 1_000_000  # characters in all


class Constraint(ABC):
    """A text satisfies it if it is a match with any white space around it."""

    @property
    @abstractmethod
    def filter(self) -> Expression:
        """It admits the UTF-8 of every match, and perhaps of other texts."""

    @property
    def is_exact(self) -> bool:
        """Whether the filter admits nothing else."""
        return False

    @property
    def can_wait(self) -> bool:
        """Whether a text can go on and on, and come no nearer to a match."""
        return False

    @property
    def can_stray(self) -> bool:
        """Whether the likeliest tokens that the filter admits may lead to no match."""
        return self.can_wait or not self.is_exact

    @abstractmethod
    def _accepts(self, text: str) -> bool: ...

    def check(self, texts: Sequence[str]) -> list[bool]:
        """The truth about each. Raises ConstraintFailure if that takes too long."""
        return verdicts_of(self._accepts, texts)

    @cached_property
    def texts(self) -> frozenset[str] | None:
        """All matches, without their outer white space. None if they may be more than a few."""
        try:
            if (members := few_members(self.filter, FEW_TEXTS)) is None:
                return None
            texts = [member.decode() for member in members]
            return frozenset(each.strip() for each, matches in zip(texts, self.check(texts), strict=True) if matches)
        except ConstraintFailure:  # the search will say so, if it comes to such a text
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)  # type: ignore[call-overload]  # without the filter


@dataclass(frozen=True)
class Choices(Constraint):
    choices: frozenset[str]

    @cached_property
    def filter(self) -> Expression:
        return either(text(each.encode(errors="surrogatepass")) for each in sorted(self.choices))

    @property
    def is_exact(self) -> bool:
        return True

    def _accepts(self, text: str) -> bool:
        return text.strip() in self.choices

    def check(self, texts: Sequence[str]) -> list[bool]:
        return list(map(self._accepts, texts))

    @cached_property
    def texts(self) -> frozenset[str] | None:
        return self.choices if len(self.choices) <= FEW_TEXTS else None


@dataclass(frozen=True)
class Terms(Constraint):
    """Its filter admits any text, which all lines can share. `TermGuide` follows the terms themselves."""

    terms: tuple[str, ...]

    @property
    def filter(self) -> Expression:
        return repeated(in_utf8(ANY))

    @property
    def can_wait(self) -> bool:
        return bool(self.terms)

    def _accepts(self, text: str) -> bool:
        return all(term in text for term in self.terms)

    def check(self, texts: Sequence[str]) -> list[bool]:
        return list(map(self._accepts, texts))

    @cached_property
    def texts(self) -> None:
        return None


@dataclass(frozen=True)
class Pattern(Constraint):
    pattern: str

    @cached_property
    def _translated(self) -> PatternFilter:
        return PatternFilter(self.pattern)

    @property
    def filter(self) -> Expression:
        return self._translated.expression

    @property
    def is_exact(self) -> bool:
        return self._translated.is_exact

    @property
    def can_wait(self) -> bool:
        return self._translated.can_wait

    def _accepts(self, text: str) -> bool:
        """Any of the outer white space may be part of the match. The rest is cut off, so that anchors do not see it."""
        starts, ends = range(len(text) - len(text.lstrip()), -1, -1), range(len(text.rstrip()), len(text) + 1)
        fullmatch = compiled(self.pattern).fullmatch
        return any(fullmatch(text[start:end]) for start, end in product(starts, ends))


@dataclass(frozen=True)
class JsonSchema(Constraint):
    schema: str

    @cached_property
    def filter(self) -> Expression:
        from distsearch.constraints.schema import schema_filter
        from distsearch.constraints.validation import schema_of

        try:
            return schema_filter(schema_of(self.schema))
        except RecursionError:
            raise UserError("the JSON schema is nested too deeply") from None

    def _accepts(self, text: str) -> bool:
        from distsearch.constraints.validation import schema_of

        return schema_of(self.schema).accepts(text)


def constraint_of(decoding: Decoding, task: Task) -> Constraint | None:
    """Raises Unsearchable if what the line brings to it is unusable."""
    task.require_one_constraint(decoding)
    try:
        if task.terms is not None:
            if len(terms := _cleaned(task.terms)) > MAX_TERMS:
                raise UserError(f"the line has {len(terms):,} terms, and the limit is {MAX_TERMS}")
            return Terms(tuple(sorted(terms)))
        if task.choices is not None:
            return _choices(task.choices, "the line has no choices")
        if decoding.pattern is not None:
            compiled(pattern := filled_pattern(decoding.pattern, task.source, task.fields))
            return Pattern(pattern)
    except UserError as error:
        raise Unsearchable(str(error)) from error
    return shared_constraint(decoding)


def shared_constraint(decoding: Decoding) -> Constraint | None:
    """The setup's, as it is before any field is filled in."""
    if decoding.choices is not None:
        return _choices(decoding.choices, "choices is empty: give one text a line")
    if decoding.json_schema is not None:
        return JsonSchema("\n".join(decoding.json_schema))
    return None if decoding.pattern is None else Pattern(decoding.pattern)


def check_constraint(decoding: Decoding) -> None:
    """Refuse one that is bad or too large. It needs no model."""
    if (pattern := decoding.pattern or decoding.event) is not None:
        # Any name may turn out to be a field's, and a field is a group, which a repeat may follow.
        fields: Fields = dict.fromkeys(re.findall(r"\{([^\W\d]\w*)\}", pattern), "a")
        PatternFilter(filled_pattern(pattern, "a", fields))
    elif constraint := shared_constraint(decoding):
        _ = constraint.filter


def _choices(texts: Iterable[str], if_empty: str) -> Choices:
    if not (choices := _cleaned(texts)):
        raise UserError(if_empty)
    if sum(map(len, choices)) > MAX_CHOICES_LENGTH:
        raise UserError(f"the choices are too many: they have over {MAX_CHOICES_LENGTH:,} characters")
    return Choices(choices)


def _cleaned(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(map(str.strip, texts)) - {""}
