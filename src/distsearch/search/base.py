"""What the scheduler and a search say to each other."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from distsearch.records import Status
from distsearch.search.continuations import Continuations
from distsearch.search.nbest import Output
from distsearch.search.tree import Floats, Ints


class Offer(NamedTuple):
    """What a search may take of the next batch."""

    rows: int
    slots: int
    roomy: bool  # the pool is far from full
    last_resort: bool  # with no slots on offer, it may still extend a single chain of nodes into the reserve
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
