"""What the engine and a kind of search say to each other."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from distsearch.records import Decoding, Status, Task
from distsearch.records.frontier import Cut, Frontier, Outlook
from distsearch.search.arrays import Ints
from distsearch.search.fetcher import Fetcher
from distsearch.search.lengths import Lengths
from distsearch.search.nbest import Output, Paths
from distsearch.search.protocol import Codec


class EngineParts(NamedTuple):
    """What an engine gives to each kind of search."""

    fetcher: Fetcher
    codec: Codec
    decoding: Decoding
    seats: int
    rows_at_once: int  # the most that the decoder can have under way


class Stage(NamedTuple):
    """A sentence's searches of one kind. They run together, and each size gives one result."""

    seat: int
    root: int
    task: Task
    kind: str
    sizes: Sequence[int]
    lengths: Lengths
    max_length: int  # the model's limit for this sentence, whatever the length ratios say
    seeds: Collection[Output]  # outputs that earlier searches found


class Needs(NamedTuple):
    """What a stage usually wants of the decoder."""

    rows: int  # in a step; it decides how many sentences run at once
    children: int  # of each row
    stops: int
    sums: bool = False  # also the summed probability of all a row's stops, and of all its children


@dataclass(slots=True)
class Result:
    seat: int
    size: int
    status: Status
    outputs: list[Output] = field(default_factory=list)
    states: int | None = None
    reason: str | None = None
    capped: bool | None = None
    budget: int | None = None
    floor: int | None = None
    floor_estimate: int | None = None
    proven: int | None = None
    bound: float | None = None
    paths: Paths = field(default_factory=dict)  # of the outputs that led the list at some time
    last_kept: list[float | None] | None = None  # a beam's thresholds, as in `Trace`
    last_finished: list[float | None] | None = None
    counts: list[int] | None = None  # how many draws gave each output
    mass: float | None = None  # if it is not the sum of the outputs
    mass_bound: float | None = None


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


@runtime_checkable
class Resumable(Protocol):
    """A method whose searches can be stored, continued and split. `records.frontier.Handover` explains the calls."""

    ended: list[tuple[int, Frontier | Cut]]  # by seat; the engine takes them from here

    def runs(self, seat: int) -> bool: ...
    def expanded(self, seat: int) -> int: ...
    def frontier(self, seat: int) -> Frontier: ...
    def cut(self, seat: int, pieces: int) -> Cut | None: ...
    def outputs(self, seat: int) -> Sequence[Output]: ...
    def offer(self, seat: int, outputs: Iterable[Output]) -> None: ...

    def outlooks(self) -> dict[int, Outlook]:
        """By seat."""
