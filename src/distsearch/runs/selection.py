"""Which lines of a test set to search."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from distsearch.records import UserError

MAX_LISTED_NUMBERS = 10_000_000
_RANGE = re.compile(r"\s*([0-9]{1,12})\s*(?:-\s*([0-9]{1,12})\s*)?")


def parse_numbers(text: str, name: str) -> tuple[int, ...]:
    """`3,10-12` as (3, 10, 11, 12). `name` is the flag or key that a refusal blames."""
    numbers: set[int] = set()
    for item in text.split(",") if text.strip() else ():
        match = _RANGE.fullmatch(item)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise UserError(f"{name} is {text!r}, but must be whole numbers or rising ranges, such as 3,10-20")
        span = range(int(match[1]), int(match[2] or match[1]) + 1)
        if len(numbers) + len(span) > MAX_LISTED_NUMBERS:
            raise UserError(f"{name} lists more than {MAX_LISTED_NUMBERS:,} numbers; give a shorter range")
        numbers.update(span)
    return tuple(sorted(numbers))


def format_numbers(numbers: Iterable[int]) -> str:
    """The inverse of `parse_numbers`."""
    spans = ([n for _, n in span] for _, span in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return ",".join(str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`lines` narrows the test set, `first` narrows what is left, and `sample` draws from that."""

    lines: tuple[int, ...] | None = None
    first: int | None = None
    sample: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, count in (("first", self.first), ("sample", self.sample)):
            if count is not None and count < 1:
                raise UserError(f"{name} is {count}, but must be 1 or more")
        if self.lines is not None and min(self.lines, default=0) < 1:
            raise UserError("lines must name at least one line, counting from 1")

    def choose(self, count: int) -> list[int]:
        """The chosen numbers, rising, out of lines 1 to `count`."""
        chosen = sorted(self.lines or range(1, count + 1))
        if chosen and chosen[-1] > count:
            raise UserError(f"lines asks for line {chosen[-1]:,}, but the source ends at line {count:,}")
        chosen = chosen[: self.first]
        if self.sample is not None:
            # A rank by hash nests the samples, and no Python release can change it.
            chosen.sort(key=lambda line: hashlib.sha256(f"{self.seed}:{line}".encode()).digest())
        return sorted(chosen[: self.sample])
