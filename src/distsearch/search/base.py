"""What the scheduler and a search say to each other."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from distsearch.records import Status
from distsearch.search.continuations import Continuations
from distsearch.search.nbest import Output, Paths
from distsearch.search.tree import Floats, Ints


class Offer(NamedTuple):
    """What a search may take of the next batch."""

    rows: int
    slots: int
    pool_has_room: bool  # the pool is far from full
    may_use_reserve: bool  # even with no slots on offer, it may extend one prefix, using the slots kept in reserve
    busy: bool  # rows that it chose earlier have not come back yet


@dataclass(frozen=True, slots=True)
class Result:
    search: str
    size: int
    status: Status
    outputs: list[Output]
    states: int
    capped: bool | None = None
    budget: int | None = None
    floor: int | None = None
    proven: int | None = None
    bound: float | None = None
    paths: Paths = field(default_factory=dict)  # of the outputs that led the list at some time
    last_kept: list[float] | None = None  # a beam's thresholds, as in `Trace`
    last_finished: list[float] | None = None


class Search(Protocol):
    @property
    def demand(self) -> int:
        """How many rows it could use now."""

    @property
    def finished(self) -> bool:
        """Asked only while none of its rows is under way."""

    def select(self, offer: Offer) -> Ints:
        """The nodes to put through the decoder next; perhaps none."""

    def absorb(self, slots: Ints, continuations: Continuations) -> None:
        """Take the outcome of an earlier `select`."""

    def results(self) -> list[Result]: ...

    def close(self) -> None:
        """Release every node that it holds."""


def best_places(values: Floats, count: int) -> Ints:
    """The places of the `count` highest values, in no order."""
    if len(values) <= count:
        return np.arange(len(values))
    return values.argpartition(len(values) - count)[len(values) - count :]
