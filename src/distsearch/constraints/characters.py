"""Sets of characters, and the bytes that write one of them: as UTF-8, or within a JSON string."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from distsearch.constraints.expressions import EMPTY, Deferred, Expression, chain, either, one_of, text

Ranges = tuple[tuple[int, int], ...]  # of code points, both ends included; sorted, and none touches the next

LAST = 0x10FFFF
ANY: Ranges = ((0, LAST),)
# All that `str.strip` strips.
WHITE_SPACE = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
# For each length of a sequence: its code points, and the bits that mark its first byte. Surrogates are no text.
_UTF8: tuple[tuple[Ranges, int], ...] = (
    (((0, 0x7F),), 0),
    (((0x80, 0x7FF),), 0xC0),
    (((0x800, 0xD7FF), (0xE000, 0xFFFF)), 0xE0),
    (((0x10000, LAST),), 0xF0),
)
_UNESCAPED: Ranges = ((0x20, 0x21), (0x23, 0x5B), (0x5D, LAST))
_ESCAPES = dict(zip(b'"\\/\b\f\n\r\t', b'"\\/bfnrt', strict=True))


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    found: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if found and low <= found[-1][1] + 1:
            found[-1] = found[-1][0], max(high, found[-1][1])
        else:
            found.append((low, high))
    return tuple(found)


def ranges_of(characters: Iterable[str]) -> Ranges:
    return merged((ord(each), ord(each)) for each in characters)


def all_but(ranges: Ranges) -> Ranges:
    starts, ends = [0, *(high + 1 for _, high in ranges)], [*(low - 1 for low, _ in ranges), LAST]
    return tuple((low, high) for low, high in zip(starts, ends, strict=True) if low <= high)


@lru_cache(maxsize=4096)
def in_utf8(ranges: Ranges) -> Expression:
    options = []
    for more, (codes, mark) in enumerate(_UTF8):
        for rest, digits in _by_first_digit(_within(ranges, codes), 6 * more).items():
            options.append(chain(one_of(mark | digit for digit in digits), _digits(rest, more, 6, _continuation)))
    return either(options)


@lru_cache(maxsize=4096)
def in_json(ranges: Ranges) -> Expression:
    return either([in_utf8(_within(ranges, _UNESCAPED)), chain(text(b"\\"), Deferred(_escaped, ranges))])


def _escaped(ranges: Ranges) -> Expression:
    def escape(codes: Iterable[tuple[int, int]]) -> Expression:
        return chain(text(b"u"), _digits(merged(codes), 4, 4, _hexadecimal))

    options = [one_of(sign for code, sign in _ESCAPES.items() if _within(ranges, ((code, code),)))]
    options.append(escape(_within(ranges, ((0, 0xFFFF),))))
    # A larger code point takes two escapes. Any first half may meet any second, which the checker sorts out.
    if large := _within(ranges, _UTF8[3][0]):
        firsts = [(0xD7C0 + (low >> 10), 0xD7C0 + (high >> 10)) for low, high in large]
        seconds = [(0xDC00 + low % 1024,) * 2 if low == high else (0xDC00, 0xDFFF) for low, high in large]
        options.append(chain(escape(firsts), text(b"\\"), escape((low, high) for low, high in seconds)))
    return either(options)


def _within(ranges: Ranges, limits: Ranges) -> Ranges:
    return tuple((max(a, c), min(b, d)) for c, d in limits for a, b in ranges if a <= d and c <= b)


@lru_cache(maxsize=4096)
def _digits(ranges: Ranges, count: int, bits: int, bytes_of: Callable[[int], bytes]) -> Expression:
    """The numbers in `ranges`, written with `count` digits of so many bits."""
    if not count:
        return EMPTY
    return either(
        chain(one_of(b"".join(map(bytes_of, digits))), _digits(rest, count - 1, bits, bytes_of))
        for rest, digits in _by_first_digit(ranges, bits * (count - 1)).items()
    )


def _by_first_digit(ranges: Ranges, shift: int) -> dict[Ranges, list[int]]:
    """The first digits, grouped by what may follow them."""
    rests, size = defaultdict(list), 1 << shift
    for low, high in ranges:
        for digit in range(low >> shift, (high >> shift) + 1):
            rests[digit].append((max(low - digit * size, 0), min(high - digit * size, size - 1)))
    groups = defaultdict(list)
    for digit, rest in rests.items():
        groups[tuple(rest)].append(digit)
    return groups


def _continuation(digit: int) -> bytes:
    return bytes([0x80 | digit])


def _hexadecimal(digit: int) -> bytes:
    return f"{digit:x}{digit:X}".encode()
