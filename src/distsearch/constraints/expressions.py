"""Sets of byte strings, as expressions that can say what is left of them after one more byte (Antimirov, 1996).

What is left is again an expression, and is made only when it is asked for. So an expression may stand for far more
states than would fit in memory, as the keys of an object in any order do, or for endlessly many, as nested arrays do.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import Any, TypeVar
from weakref import WeakValueDictionary

MAX_EXAMPLE = 8192  # bytes
MAX_EXAMPLE_STEPS = 2000
# Examples are made of bytes that any vocabulary is likely to have.
_BY_PREFERENCE = b"a10eA " + bytes(range(48, 127)) + bytes(range(256))

Move = tuple[int, "Expression"]  # a set of bytes, as the bits of a number, and what is left after one of them


class Expression:
    """By itself, the empty set."""

    may_end = False  # it holds the empty string

    @cached_property
    def moves(self) -> Sequence[Move]:
        return self._moves()

    @cached_property
    def example(self) -> bytes | None:
        """A short member, which tells how far off a match is. None if no plain one is known."""
        found = b"" if self.may_end else self._example()
        return None if found is None or len(found) > MAX_EXAMPLE else found

    def _moves(self) -> Sequence[Move]:
        return ()

    def _example(self) -> bytes | None:
        return None


NOTHING, EMPTY = Expression(), Expression()
EMPTY.may_end = True

Kind = TypeVar("Kind", bound=Expression)
_made: "WeakValueDictionary[Hashable, Any]" = WeakValueDictionary()


def unique(kind: Callable[..., Kind], *parts: Hashable) -> Kind:
    """Equal parts give the same object, so that a loop comes back to a state that is known."""
    if (found := _made.get((kind, parts))) is None:
        found = _made[kind, parts] = kind(*parts)
    return found


class _Byte(Expression):
    def __init__(self, bits: int) -> None:
        self.moves = [(bits, EMPTY)]

    def _example(self) -> bytes:
        return bytes([_preferred(self.moves[0][0])])


class _Text(Expression):
    def __init__(self, data: bytes) -> None:
        self._data = data

    def _moves(self) -> Sequence[Move]:
        return [(1 << self._data[0], text(self._data[1:]))]

    def _example(self) -> bytes:
        return self._data


class _Chain(Expression):
    def __init__(self, head: Expression, rest: Expression) -> None:
        self.head, self.rest, self.may_end = head, rest, head.may_end and rest.may_end

    def _moves(self) -> Sequence[Move]:
        moves: list[Move] = []
        link: Expression = self
        while isinstance(link, _Chain):
            moves += [(bits, chain(left, link.rest)) for bits, left in link.head.moves]
            if not link.head.may_end:
                return moves
            link = link.rest
        return [*moves, *link.moves]

    def _example(self) -> bytes | None:
        examples: list[bytes | None] = []
        link: Expression = self
        while isinstance(link, _Chain) and "example" not in vars(link):
            examples.append(link.head.example)
            link = link.rest
        return joined_examples([*examples, link.example])


class _Either(Expression):
    def __init__(self, *options: Expression) -> None:
        self._options, self.may_end = options, any(option.may_end for option in options)

    def _moves(self) -> Sequence[Move]:
        return [move for option in self._options for move in option.moves]

    def _example(self) -> bytes | None:
        return shortest_example(self._options)


class _Repeated(Expression):
    def __init__(self, body: Expression, least: int, most: int | None) -> None:
        self._body, self._least, self._most, self.may_end = body, least, most, least == 0

    def _moves(self) -> Sequence[Move]:
        again = repeated(self._body, max(self._least - 1, 0), self._most and self._most - 1)
        return [(bits, chain(left, again)) for bits, left in self._body.moves]

    def _example(self) -> bytes | None:
        once = self._body.example
        return None if once is None or len(once) * self._least > MAX_EXAMPLE else once * self._least


class _Both(Expression):
    def __init__(self, one: Expression, other: Expression) -> None:
        self.sides, self.may_end = (one, other), one.may_end and other.may_end

    def _moves(self) -> Sequence[Move]:
        one, other = self.sides
        return [(a & b, both(x, y)) for a, x in one.moves for b, y in other.moves if a & b]

    def _example(self) -> bytes | None:
        """Best first, by what the two sides still lack together."""
        order, seen = count(), set[Expression]([self])
        waiting: list[tuple[int, int, bytes, Expression]] = [(0, 0, b"", self)]
        while waiting and len(seen) < MAX_EXAMPLE_STEPS:
            _, _, written, left = heapq.heappop(waiting)
            if (known := b"" if left.may_end else vars(left).get("example")) is not None:
                return written + known
            for bits, after in left.moves:
                lacking = joined_examples(side.example for side in getattr(after, "sides", [after]))
                if after not in seen and lacking is not None:
                    seen.add(after)
                    longer = written + bytes([_preferred(bits)])
                    heapq.heappush(waiting, (len(longer) + 2 * len(lacking), next(order), longer, after))
        return None


class _Odd(Expression):
    def __init__(self, body: Expression) -> None:
        self._body, self.may_end, self.example = body, body.may_end, None

    def _moves(self) -> Sequence[Move]:
        return [(bits, odd(left)) for bits, left in self._body.moves]


class Deferred(Expression):
    """One that is built when it is reached. It must not hold the empty string."""

    def __init__(self, build: Callable[..., Expression], *arguments: Any) -> None:
        self._build, self._arguments = build, arguments

    @cached_property
    def _built(self) -> Expression:
        return self._build(*self._arguments)

    def _moves(self) -> Sequence[Move]:
        return self._built.moves

    def _example(self) -> bytes | None:
        return self._built.example


def one_of(values: Iterable[int]) -> Expression:
    """A single byte."""
    bits = sum(1 << value for value in set(values))
    return unique(_Byte, bits) if bits else NOTHING


def text(data: bytes) -> Expression:
    return unique(_Text, data) if data else EMPTY


def chain(*parts: Expression) -> Expression:
    """One after the other."""
    if NOTHING in parts:
        return NOTHING
    rest = parts[-1] if parts else EMPTY
    for part in parts[-2::-1]:
        heads = []
        while isinstance(part, _Chain):
            heads.append(part.head)
            part = part.rest
        for head in (part, *reversed(heads)):
            rest = rest if head is EMPTY else head if rest is EMPTY else unique(_Chain, head, rest)
    return rest


def either(options: Iterable[Expression]) -> Expression:
    distinct = list(dict.fromkeys(option for option in options if option is not NOTHING))
    return unique(_Either, *distinct) if len(distinct) > 1 else distinct[0] if distinct else NOTHING


def repeated(body: Expression, least: int = 0, most: int | None = None) -> Expression:
    if most is not None and most < least:
        return NOTHING
    if body is NOTHING or body is EMPTY or most == 0:
        return body if least else EMPTY
    return unique(_Repeated, body, 0 if body.may_end else least, most)


def both(one: Expression, other: Expression) -> Expression:
    return NOTHING if NOTHING in (one, other) else one if one is other else unique(_Both, one, other)


def odd(body: Expression) -> Expression:
    """Strings that the checker hardly ever accepts. A proof must allow for them, but a beam keeps clear of them."""
    return body if body is NOTHING else unique(_Odd, body)


def shortest_example(options: Iterable[Expression]) -> bytes | None:
    return min((found for option in options if (found := option.example) is not None), key=len, default=None)


def joined_examples(examples: Iterable[bytes | None]) -> bytes | None:
    whole = b""
    for example in examples:
        if example is None:
            return None
        whole += example
    return whole


def _preferred(bits: int) -> int:
    return next(byte for byte in _BY_PREFERENCE if bits >> byte & 1)
