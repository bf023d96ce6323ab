"""The ways to write a JSON number that lies between two bounds."""

from decimal import Decimal
from typing import NamedTuple

from distsearch.constraints.expressions import (
    EMPTY,
    NOTHING,
    Deferred,
    Expression,
    chain,
    either,
    odd,
    one_of,
    repeated,
    text,
    unique,
)
from distsearch.constraints.patterns import PatternFilter

EXACT_BELOW = 1e15  # a larger float is not the number that it prints as, so such a bound is left to the checker

_WHOLE = "-?(?:0|[1-9][0-9]*)"
_ANY = PatternFilter(rf"{_WHOLE}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?").expression
# An exponent, or rounding, can bring almost any digits within the bounds: 0.99999999999999999 is the integer 1.
_ODD = PatternFilter(rf"{_WHOLE}(?:(?:\.[0-9]+)?[eE][+-]?[0-9]+|\.[0-9]{{8,}})|-?[1-9][0-9]{{7,}}\.[0-9]+").expression
_ZEROS = chain(text(b"."), repeated(text(b"0"), 1))


class Bound(NamedTuple):
    value: float
    is_excluded: bool = False


class _Limit(NamedTuple):
    """A bound that the digits so far are equal to."""

    digits: str  # those to come, without the zeros at the end
    is_excluded: bool


def number_between(lows: list[Bound], highs: list[Bound], *, is_integer: bool) -> Expression:
    low = max((each for each in lows if abs(each.value) < EXACT_BELOW), default=None)
    high = min((each for each in highs if abs(each.value) < EXACT_BELOW), key=_tightness, default=None)
    if not (low or high or is_integer):
        return _ANY
    negative = chain(text(b"-"), _unsigned(_negated(high), _negated(low), is_integer))
    return either([_unsigned(low, high, is_integer), negative, odd(_ODD)])


def _tightness(bound: Bound) -> tuple[float, bool]:
    return bound.value, not bound.is_excluded


def _negated(bound: Bound | None) -> Bound | None:
    return bound and Bound(-bound.value, bound.is_excluded)


def _unsigned(low: Bound | None, high: Bound | None, is_integer: bool) -> Expression:
    if high and high.value < 0:
        return NOTHING
    shortest, least = _split(low) if low and low.value >= 0 else (1, None)
    longest, most = _split(high) if high else (shortest, None)
    options = [
        _digits(least if count == shortest else None, most if count == longest else None, count, is_integer, count > 1)
        for count in range(shortest, longest + 1)
    ]
    if not high:
        more = repeated(one_of(b"0123456789"), longest)
        options.append(chain(one_of(b"123456789"), more, _digits(None, None, 0, is_integer)))
    return either(options)


def _split(bound: Bound) -> tuple[int, _Limit]:
    """How many digits stand before its point, and all its digits."""
    whole, _, fraction = f"{Decimal(repr(abs(bound.value))):f}".partition(".")
    return len(whole), _Limit((whole + fraction).rstrip("0"), bound.is_excluded)


def _digits(low: _Limit | None, high: _Limit | None, whole: int, is_integer: bool, leads: bool = False) -> Expression:
    """The rest of a number that has `whole` digits to go before its point, or -1 once it is past it."""
    may_end = whole <= 0 and not (low and (low.digits or low.is_excluded)) and high != ("", True)
    if whole == 0 and is_integer:
        return either([EMPTY, _ZEROS]) if may_end else NOTHING
    if whole > 0:
        return _next_digit(low, high, whole, is_integer, leads)
    if high == ("", True) or (high == ("", False) and not may_end):  # only zeros could follow, and they do not help
        return NOTHING
    more = unique(Deferred, _next_digit, low, high, -1, False, False)
    if low == ("", True) and not high:  # its zeros lead back to itself, so its example cannot be worked out
        more.example = b"1"
    return either([EMPTY if may_end else NOTHING, chain(text(b"." * (whole == 0)), more)])


def _next_digit(low: _Limit | None, high: _Limit | None, whole: int, is_integer: bool, leads: bool) -> Expression:
    least, most = int(low.digits[:1] or 0) if low else 0, int(high.digits[:1] or 0) if high else 9
    groups: dict[tuple[_Limit | None, _Limit | None], list[int]] = {}
    for digit in range(max(least, leads), most + 1):
        still_low = low._replace(digits=low.digits[1:]) if low and digit == least else None
        still_high = high._replace(digits=high.digits[1:]) if high and digit == most else None
        groups.setdefault((still_low, still_high), []).append(ord("0") + digit)
    left = whole - (whole > 0)
    return either(chain(one_of(digits), _digits(*limits, left, is_integer)) for limits, digits in groups.items())
