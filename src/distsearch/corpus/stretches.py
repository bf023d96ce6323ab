"""A stretch of a recording is part of its source, written as in W3C's Media Fragments: talk.flac#t=2.4,4.2.

So all that holds a source, from a run's fingerprint to a worker's task, holds its stretch too.
"""

import logging
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from distsearch.records import UserError

AUDIO_ENDING = re.compile(r"\.(?:wav|flac|mp3|m4[ab]|mp4|og[ga]|opus|webm|mk[av]|sph|wv[12])$", re.IGNORECASE)
_AUDIO_KEY = re.compile(r"(?:audio|wav)[_.]?(?:file)?_?(?:path|name)?|(?:file_?)?path", re.IGNORECASE)
_SECONDS = r"[0-9]{1,20}(?:\.[0-9]*)?"
_FRAGMENT = re.compile(rf"(.+)#t=(?=[0-9,])({_SECONDS})?(?:,({_SECONDS}))?", re.DOTALL)
_STARTS = ("start", "start_time", "begin", "begin_time")
_ENDS = ("end", "end_time", "stop")

Column = Sequence[Any]  # a value for each row, or None where the row has none


class Stretch(NamedTuple):
    """In seconds. With no start, it is the file's beginning: up to `end`, or all of a shorter file."""

    path: str
    start: float | None = None
    end: float | None = None

    @classmethod
    def of(cls, source: str) -> Self:
        if found := _FRAGMENT.fullmatch(source.strip()):
            return cls(found[1], *(float(time) if time else None for time in found.groups()[1:]))
        return cls(source.strip())

    @property
    def has_times(self) -> bool:
        return bool(self.start) or self.end is not None

    @property
    def source(self) -> str:
        start, end = ("" if time is None else f"{time:.6f}".rstrip("0").rstrip(".") for time in self[1:])
        return f"{self.path}#t={start}{',' if end else ''}{end}" if self.has_times else self.path


def seconds(value: Any, what: str) -> float | None:
    """None for an empty cell, which pandas saves as NaN."""
    if value is None or not str(value).strip():
        return None
    with suppress(ValueError):
        if math.isnan(time := float(str(value))):
            return None
        if 0 <= time < 1e15:
            return abs(time)
    raise UserError(f"{what} is {str(value)[:40]!r}, but must be a number of seconds, such as 2.4")


def with_stretches(
    location: str, column: str, texts: Sequence[str | None], values_of: Callable[[str], Column]
) -> Sequence[str | None]:
    """A column of audio files, each with the stretch that its row gives. Any other column comes back as it is."""
    paths = [(text or "").strip() for text in texts]
    files = list(filter(None, paths))
    if not _AUDIO_KEY.fullmatch(column) and 2 * sum(bool(AUDIO_ENDING.search(path)) for path in files) <= len(files):
        return texts

    def times(*keys: str) -> list[float | None]:
        """Of the first key that has any. It may stand beside the column, as audio.offset does, or further out."""
        parents = [column[: dot.end()] for dot in re.finditer(r"\.", column)]
        for name in (parent + key for parent in [*reversed(parents), ""] for key in keys):
            found = [seconds(value, f"{location} row {row}: {name}") for row, value in enumerate(values_of(name), 1)]
            if len(found) == len(texts) and any(time is not None for time in found):
                return found
        return [None] * len(texts)

    starts, durations, ends = times("offset"), times("duration"), times()
    if any(start is not None for start in starts) or len(set(files)) < len(files):
        starts, ends = times("offset", *_STARTS), times(*_ENDS)
    elif any(values_of(key) for key in _STARTS):
        # Sets of cut clips often keep the times at which each stood in its recording.
        logging.getLogger(__name__).warning(
            "%s gives start times, but has each audio file once, so the files are taken to be cut already; "
            "if they are not, name that column offset",
            location,
        )
    stretches = map(_stretch, paths, starts, durations, ends)
    return [each.source if each.path and each.has_times else text for text, each in zip(texts, stretches, strict=True)]


def _stretch(path: str, start: float | None, duration: float | None, end: float | None) -> Stretch:
    # Manifests say with a duration of 0 that a whole file's is unknown.
    if end is None and duration is not None and (duration or start):
        end = (start or 0) + duration
    return Stretch(path, start, end)
