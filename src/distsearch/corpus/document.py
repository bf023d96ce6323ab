"""What the reader of every form gives: a document, from which streams of sentences are picked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Role = Literal["source", "reference", "output"]
SegmentId = tuple[str, str, int]  # its document, its own id, and how often that pair came before


@dataclass(frozen=True)
class Stream:
    """One column's sentences. None marks a line that the column lacks."""

    texts: Sequence[str | None]
    name: str = ""  # as the user wrote it
    role: Role = "source"
    ids: Sequence[SegmentId] = ()  # markup gives each line one
    utterances: Sequence[str] = ()  # each line's id, in Kaldi's files and their like
    referenced: frozenset[SegmentId] = frozenset()  # the lines for which its file has any reference
    brings_references: bool = False  # whether the name that gave this source gives references too
    is_from_lists: bool = False  # its texts stand at one place of each line's list
    language: str | None = None
    m2: Sequence[str] = ()  # a whole M2 file's lines


class Document(Protocol):
    @property
    def columns(self) -> Sequence[str]:
        """What may follow the # in its name."""

    def pick(self, column: str | None, role: Role) -> list[Stream]:
        """The streams of a column or, without one, those that the form itself gives this role."""


def brief(names: Iterable[str]) -> str:
    """Names for a message."""
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:20]) + (", ..." if len(shown) > 20 else "")
