"""Choosing lines of a test set. They keep their numbers."""

import hashlib
import re
from dataclasses import dataclass

from distsearch.corpus.text import MAX_LINES
from distsearch.records import UserError


def parse_ranges(text: str, what: str = "lines") -> list[int]:
    """The sorted numbers that a text such as "3,10-20" names."""
    spans = []
    for piece in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", piece)
        low, high = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= low <= high <= MAX_LINES:
            raise UserError(
                f"{what} has {piece.strip()!r}, but takes numbers from 1 to {MAX_LINES:,} and ranges, as in 3,10-20"
            )
        spans.append((low, high))
    numbers: list[int] = []
    for low, high in sorted(spans):
        numbers += range(max(low, numbers[-1] + 1) if numbers else low, high + 1)
    return numbers


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`lines`, `first` and `sample` narrow the test set, in that order."""

    lines: str | None = None
    first: int | None = None
    sample: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in (("first", self.first), ("sample", self.sample)):
            if value is not None and value < 1:
                raise UserError(f"{name} is {value}, but must be 1 or more")
        if self.lines is not None:
            parse_ranges(self.lines)

    def choose(self, count: int) -> list[int]:
        """The chosen line numbers, from 1 and rising, of a test set with `count` lines."""
        numbers = list(range(1, count + 1)) if self.lines is None else parse_ranges(self.lines)
        if numbers and numbers[-1] > count:
            raise UserError(f"lines asks for line {numbers[-1]}, but the source has {count} lines")
        numbers = numbers[: self.first]
        if self.sample is not None:
            numbers = sorted(sorted(numbers, key=lambda line: lot(self.seed, line))[: self.sample])
        return numbers


def lot(seed: int, line: int) -> float:
    """From 0 to 1. A hash, not `random`: a larger sample contains the smaller, in every Python release."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{line}".encode()).digest()[:6]) / 2**48
