"""The ways to write JSON strings, arrays and objects, with white space wherever JSON allows it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from distsearch.constraints.characters import ANY, all_but, in_json, ranges_of
from distsearch.constraints.expressions import (
    EMPTY,
    NOTHING,
    Deferred,
    Expression,
    Move,
    chain,
    either,
    joined_examples,
    one_of,
    repeated,
    shortest_example,
    text,
    unique,
)

_SPACE = repeated(one_of(b" \t\n\r"))
_QUOTE, _COMMA, _COLON = text(b'"'), chain(text(b","), _SPACE), chain(_SPACE, text(b":"), _SPACE)
ANY_CHARACTERS = repeated(in_json(ANY))


class Form(NamedTuple):
    """One thing that a value may be."""

    expression: Expression
    needs: Sequence["Value"] = ()  # the values within it that it cannot do without


class Value(Expression):
    """Values may hold each other in a circle, so they get their forms after they are made, and their examples last."""

    def __init__(self) -> None:
        self.forms: list[Form] = []
        self.example = None

    def _moves(self) -> Sequence[Move]:
        return [move for form in self.forms for move in form.expression.moves]


def find_examples(values: Sequence[Value]) -> None:
    """From the inside out, since a form has an example only once the values that it needs have theirs."""
    while True:
        for value in reversed(values):
            ready = (form.expression for form in value.forms if all(each.example for each in form.needs))
            value.example = shortest_example(ready)
        if len(lacking := [value for value in values if not value.example]) == len(values):
            return
        values = lacking


def quoted(characters: Expression) -> Expression:
    return chain(_QUOTE, characters, _QUOTE)


def string(content: str) -> Expression:
    return quoted(chain(*(in_json(ranges_of(each)) for each in content)))


def other_string(names: Collection[str]) -> Expression:
    """Any string but these."""
    return chain(_QUOTE, _none_of(frozenset(names)))


def _none_of(rests: frozenset[str]) -> Expression:
    firsts = sorted({rest[0] for rest in rests if rest})
    options = [NOTHING if "" in rests else _QUOTE, chain(in_json(all_but(ranges_of(firsts))), ANY_CHARACTERS, _QUOTE)]
    example = shortest_example(options)
    for first in firsts:
        longer = unique(Deferred, _none_of, frozenset(rest[1:] for rest in rests if rest[:1] == first))
        options.append(chain(in_json(ranges_of(first)), longer))
    found = either(options)
    found.example = example  # or seeking one would build the whole tree of names
    return found


def array(first: Sequence[Expression], later: Expression, least: int, most: int | None) -> Expression:
    first = list(first[:most]) or [later]
    if most is not None and most < max(least, 1):
        return NOTHING if least else chain(text(b"["), _SPACE, text(b"]"))
    items = repeated(chain(_COMMA, later, _SPACE), max(least - len(first), 0), most and most - len(first))
    for index in reversed(range(len(first))):
        items = chain(_COMMA if index else EMPTY, first[index], _SPACE, items)
        items = items if index < least else either([EMPTY, items])
    return chain(text(b"["), _SPACE, items, text(b"]"))


@dataclass(frozen=True, eq=False)
class Members:
    """What an object may hold, in any order."""

    named: Mapping[str, tuple[Expression, Expression]]  # by name: the key as a string, and its value
    further: Sequence[tuple[Expression, Expression]]
    required: Sequence[str]

    @property
    def expression(self) -> Expression:
        if any(self.named[name][1] is NOTHING for name in self.required):
            return NOTHING
        return chain(text(b"{"), _SPACE, unique(_RestOfObject, self, frozenset(), EMPTY))


class _RestOfObject(Expression):
    def __init__(self, members: Members, seen: frozenset[str], separator: Expression) -> None:
        self._members, self._seen, self._separator = members, seen, separator
        self._lacking = [name for name in members.required if name not in seen]

    def _moves(self) -> Sequence[Move]:
        members, seen = self._members, self._seen
        pairs = [(pair, seen | {name}) for name, pair in members.named.items() if name not in seen]
        member = either(
            chain(key, _COLON, value, _SPACE, unique(_RestOfObject, members, then_seen, _COMMA))
            for (key, value), then_seen in [*pairs, *((pair, seen) for pair in members.further)]
        )
        return either([chain(self._separator, member), NOTHING if self._lacking else text(b"}")]).moves

    def _example(self) -> bytes | None:
        parts: list[bytes | None] = []
        for name in self._lacking:
            key, value = self._members.named[name]
            parts += [b"," if parts else self._separator.example, key.example, b":", value.example]
        return joined_examples([*parts, b"}"])
