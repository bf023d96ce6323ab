"""Choosing lines of a test set. They keep their numbers."""

import hashlib
import re
from dataclasses import dataclass
from typing import Annotated

from distsearch.corpus.text import MAX_LINES
from distsearch.records import UserError
from distsearch.records.options import Option, Written, check_limits


def parse_ranges(text: str, what: str = "lines", most: int = MAX_LINES) -> list[int]:
    """The sorted numbers that a text such as "3,10-20" names. None may be above `most`."""
    numbers: list[int] = []
    for low, high in sorted(_spans(text, what, most)):
        numbers += range(max(low, numbers[-1] + 1) if numbers else low, high + 1)
    return numbers


def _spans(text: str, what: str = "lines", most: int = MAX_LINES) -> list[tuple[int, int]]:
    """Each range's first and last number, so that it can be checked before it is expanded."""
    spans = []
    for piece in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", piece)
        low, high = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= low <= high <= most:
            raise UserError(
                f"{what} has {piece.strip()!r}, but numbers must be from 1 to {most:,}, in a list such as 3,10-20"
            )
        spans.append((low, high))
    return spans


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`lines`, `first` and `sample` narrow the test set, in that order."""

    lines: Annotated[str | None, Option("3,10-20", "Only these lines, counted from 1.", Written.RANGES)] = None
    first: Annotated[int | None, Option("N", "Only the first N lines.", low=1)] = None
    sample: Annotated[int | None, Option("N", "Only N random lines. A larger sample contains the smaller.", low=1)] = (
        None
    )
    seed: Annotated[int, Option("S", "Seed of --sample. Default: 0.")] = 0

    def __post_init__(self) -> None:
        check_limits(self)
        if self.lines is not None:
            _spans(self.lines)

    @property
    def narrows(self) -> bool:
        return (self.lines, self.first, self.sample) != (None, None, None)

    def require_seed_read(self) -> None:
        if self.seed and self.sample is None:
            raise UserError("seed is read only by sample, to choose lines; add sample, or for draws give draw_seed")

    def choose(self, count: int) -> list[int]:
        """The chosen line numbers, from 1 and rising, of a test set with `count` lines."""
        if self.lines is not None and (last := max(high for _, high in _spans(self.lines))) > count:
            raise UserError(f"lines asks for line {last}, but the source has {count} lines")
        numbers = list(range(1, count + 1)) if self.lines is None else parse_ranges(self.lines)
        numbers = numbers[: self.first]
        if self.sample is not None:
            numbers = sorted(sorted(numbers, key=lambda line: lot(self.seed, line))[: self.sample])
        return numbers


def lot(seed: int, line: int) -> float:
    """From 0 to 1. A hash, not `random`: a larger sample contains the smaller, in every Python release."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{line}".encode()).digest()[:6]) / 2**48
