"""How the engine drives a way to search."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from distsearch.records import Decoding
from distsearch.search.arrays import Ints
from distsearch.search.protocol import Codec
from distsearch.search.sentence import RunningTask
from distsearch.search.stage import Result, Stage
from distsearch.search.tree.fetcher import Fetcher


class EngineParts(NamedTuple):
    """What an engine gives to each method."""

    fetcher: Fetcher
    codec: Codec
    decoding: Decoding
    seats: int
    rows_at_once: int  # the most that the decoder can have under way
    resumable: Mapping[int, RunningTask]  # by line, seated or not
    drop: Callable[[int], None]  # gives up such a line


class Needs(NamedTuple):
    """What a stage usually wants of the decoder."""

    rows: int  # in a step; it decides how many sentences run at once
    children: int  # of each row
    stops: int
    sums: bool = False  # also the summed probability of all a row's stops, and of all its children


class Method(Protocol):
    """One way to search. A single object advances the searches of all sentences, in array operations."""

    results: list[Result]  # the engine takes them from here

    def needs(self, kind: str, sizes: Sequence[int]) -> Needs: ...

    def start(self, stages: Sequence[Stage]) -> None:
        """Ask the fetcher for the first rows."""

    def advance(self) -> bool:
        """Take in the rows that have come, and ask for the next. False if none had come."""

    def held(self) -> Ints:
        """The nodes that it still needs. Their ancestors are kept too."""

    def drop(self, seat: int) -> None:
        """Give up a sentence's stage."""
