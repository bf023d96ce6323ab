"""A pattern's filter. It is read by the parser of `re` itself, so that no syntax can mean two things."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from distsearch.constraints.characters import ANY, LAST, Ranges, all_but, in_utf8, merged, ranges_of
from distsearch.constraints.expressions import EMPTY, NOTHING, Expression, both, chain, either, odd, repeated
from distsearch.records import UserError

MAX_PATTERN_LENGTH = 1_000_000
MAX_COUNT = 300  # a filter counts up to this, since each count is a state of its own, and leaves more to the checker
LOOSE = 8  # a repeat that may run this many times more than it must can put off what follows it

re_parser: Any = import_module("re._parser")
_compiler: Any = import_module("re._compiler")
_STAND_IN = 0xDB00  # surrogates are in no text, so they can stand for the properties while `re` parses
ATOMS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
REPEATS = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")

Items = Sequence[tuple[Any, Any]]  # a parsed pattern: each operation with its arguments


@lru_cache(maxsize=64)
def compiled(pattern: str) -> re.Pattern[str]:
    r"""As `re.compile`, with \p{…} besides. Raises UserError."""
    return parsed(pattern)[1]


class PatternFilter:
    """`expression` admits all texts that the pattern matches whole or, with `search`, anywhere."""

    def __init__(self, pattern: str, *, search: bool = False, write: Callable[[Ranges], Expression] = in_utf8) -> None:
        tree, _ = parsed(pattern)
        self.is_exact = True  # it admits no other text
        self.can_wait = False  # a text can go on and on, and come no nearer to a match
        self._write, self._anything = write, repeated(write(ANY))
        self._groups: dict[int, Callable[[], Expression]] = {}
        margin = self._anything if search else EMPTY
        try:
            self.expression = self._sequence(tree, tree.state.flags, margin, margin)
        except RecursionError:
            raise UserError("the pattern is nested too deeply") from None

    def _sequence(self, items: Items, flags: int, before: Expression | None, after: Expression | None) -> Expression:
        """With what may stand `before` and `after` it, or None where the pattern has more on that side."""
        items, parts, margins = list(items), [], [before, after]
        if before is not None and items and _is_anchor(items[0], "AT_BEGINNING", flags, before):
            items, margins[0] = items[1:], EMPTY
        if after is not None and items and _is_anchor(items[-1], "AT_END", flags, after):
            newline = after is not EMPTY and items[-1][1].name == "AT_END"  # $ also matches before a last newline
            items, margins[1] = items[:-1], either([EMPTY, odd(self._write(ranges_of("\n"))) if newline else NOTHING])
        if not items:
            return chain(*filter(None, margins))
        for index, (operation, value) in enumerate(items):
            first, last = margins[0] if index == 0 else None, margins[1] if index + 1 == len(items) else None
            if operation.name == "ASSERT" and value[0] > 0 and margins[1] is not None:
                ahead = chain(self._sequence(value[1], flags, None, None), self._anything)
                rest = self._sequence(items[index + 1 :], flags, None, margins[1])
                parts.append(chain(first or EMPTY, both(ahead, rest)))
                self.is_exact = False
                break
            parts.append(self._item(operation.name, value, flags, first, last))
        loose = next((index for index, item in enumerate(items) if _is_loose([item])), len(items))
        self.can_wait |= not all(part.may_end for part in parts[loose + 1 :])
        return chain(*parts)

    def _item(
        self, name: str, value: Any, flags: int, before: Expression | None, after: Expression | None
    ) -> Expression:
        if name == "BRANCH":
            return either([self._sequence(option, flags, before, after) for option in value[1]])
        if name == "SUBPATTERN":
            group, added, removed, inner = value
            flags = _compiler._combine_flags(flags, added, removed)
            self.is_exact &= not added & re.ASCII  # `re.search` can overlook this flag on a first character
            self._groups[group] = cache(lambda: self._sequence(inner, flags, None, None))
            return self._sequence(inner, flags, before, after)
        return chain(before or EMPTY, self._plain(name, value, flags), after or EMPTY)

    def _plain(self, name: str, value: Any, flags: int) -> Expression:
        if name in ATOMS:
            return self._write(characters_of(name, tuple(value) if name == "IN" else value, flags))
        if name in REPEATS:
            least, most, inner = value
            self.is_exact &= name != "POSSESSIVE_REPEAT" and (most <= MAX_COUNT or most == re_parser.MAXREPEAT)
            return repeated(self._sequence(inner, flags, None, None), least, most if most <= MAX_COUNT else None)
        if name == "FAILURE":
            return NOTHING
        # All else depends on the text around it. Each is replaced by something that matches at least as much.
        self.is_exact = False
        if name == "ATOMIC_GROUP":
            return self._sequence(value, flags, None, None)
        if name == "GROUPREF_EXISTS":
            return either([self._sequence(option or (), flags, None, None) for option in value[1:]])
        if name == "GROUPREF" and value in self._groups and not flags & re.IGNORECASE:
            return self._groups[value]()
        return EMPTY if name in ("AT", "ASSERT", "ASSERT_NOT") else self._anything


def _is_anchor(item: tuple[Any, Any], name: str, flags: int, margin: Expression) -> bool:
    """Whether it holds the match to that end of the text."""
    if item[0].name != "AT":
        return False
    return bool(item[1].name == f"{name}_STRING" or (item[1].name == name and (margin is EMPTY or not flags & re.M)))


def _is_loose(items: Items) -> bool:
    repeats = (value for each in sequences_in(items) for operation, value in each if operation.name in REPEATS)
    return any(most - least > LOOSE for least, most, _ in repeats)


def sequences_in(value: Any) -> Iterator[Any]:
    """This sequence of items, and all within it."""
    yield value
    for operation, arguments in value:
        if operation.name not in ATOMS:
            arguments = arguments[1] if operation.name == "BRANCH" else arguments
            for inner in arguments if isinstance(arguments, tuple | list) else [arguments]:
                if isinstance(inner, re_parser.SubPattern):
                    yield from sequences_in(inner)


@lru_cache(maxsize=64)
def parsed(pattern: str) -> tuple[Any, re.Pattern[str]]:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise UserError(f"the pattern is too large: it has over {MAX_PATTERN_LENGTH:,} characters")
    properties: dict[int, Ranges] = {}

    def stand_in(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        properties[code := _STAND_IN + len(properties)] = _property(found[0])
        return rf"\U{code:08x}"

    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about what [[ may mean one day
            tree = re_parser.parse(re.sub(r"(?s)\\(?:([pP](?:\{[^}]*\}|[A-Z]))|.)", stand_in, pattern))
        for items in sequences_in(tree) if properties else ():
            for index, item in enumerate(items):
                items[index] = _with_properties(item, properties)
        return tree, _compiler.compile(tree)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise UserError(f"the pattern is no regular expression: {getattr(error, 'msg', error)}") from None


def _with_properties(item: tuple[Any, Any], properties: dict[int, Ranges]) -> tuple[Any, Any]:
    operation, value = item
    if operation.name in ("LITERAL", "NOT_LITERAL") and value in properties:
        value = [(re_parser.NEGATE, None)] * (operation.name == "NOT_LITERAL") + [(re_parser.LITERAL, value)]
    elif operation.name != "IN":
        return item
    members: list[tuple[Any, Any]] = []
    for kind, each in value:
        if kind.name == "RANGE" and not properties.keys().isdisjoint(each):
            raise ValueError(r"a \p{…} cannot be an end of a range")
        is_property = kind.name == "LITERAL" and each in properties
        members += [(re_parser.RANGE, ends) for ends in properties[each]] if is_property else [(kind, each)]
    return re_parser.IN, members


@cache
def _property(escape: str) -> Ranges:
    import regex

    try:
        return _scan(regex.compile(f"{escape}+"))
    except regex.error:
        raise ValueError(f"{escape} is no Unicode property") from None


@lru_cache(maxsize=4096)
def characters_of(name: str, value: Any, flags: int) -> Ranges:
    """Those that one item matches. Where case or a category plays a part, `re` is asked about each."""
    if name == "ANY":
        return ANY if flags & re.DOTALL else all_but(ranges_of("\n"))
    members = value if name == "IN" else [(re_parser.LITERAL, value)]
    if not flags & re.IGNORECASE and all(kind.name in ("NEGATE", "LITERAL", "RANGE") for kind, _ in members):
        listed = merged((each, each) if isinstance(each, int) else each for _, each in members if each is not None)
        return all_but(listed) if name == "NOT_LITERAL" or members[0][0].name == "NEGATE" else listed
    state = re_parser.State()
    state.flags = flags
    item = re_parser.SubPattern(state, [(getattr(re_parser, name), list(value) if name == "IN" else value)])
    runs = _compiler.compile(re_parser.SubPattern(state, [(re_parser.MAX_REPEAT, (1, re_parser.MAXREPEAT, item))]))
    return ranges_of([chr(value), *"".join(runs.findall(_cased()))]) if name == "LITERAL" else _scan(runs)


def _scan(runs: Any) -> Ranges:
    return tuple((found.start(), found.end() - 1) for found in runs.finditer(_every_character()))


@cache
def _every_character() -> str:
    return np.arange(LAST + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _cased() -> str:
    return "".join(each for each in _every_character()[:0x20000] if each.lower() != each or each.upper() != each)
