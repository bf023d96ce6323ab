"""The table of work units. Each is in a setup's queue, or with a worker. One that is done is in none."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from distsearch.distributed.heartbeat import Silence
from distsearch.distributed.split import Split
from distsearch.records import Counters, Hypothesis, Task
from distsearch.records.saved_walk import Outlook, SavedWalk
from distsearch.runs.plan import Want


@dataclass(eq=False)
class WorkUnit:
    """A line, the searches wanted of it, and perhaps a saved walk to go on from."""

    task: Task  # as the line was planned
    wanted: set[Want]  # whose records are not stored yet
    found: list[Hypothesis] = field(default_factory=list)  # stored outputs; they start γ if the unit changes hands
    merged: SavedWalk | None = None  # a walk whose pieces have come back
    merged_is_saved: bool = False
    split: Split | None = None  # if it is one piece of a search; the piece itself is in these books
    group: object | None = None  # units of one group go to an idle worker together, and share it with no others
    look_in_store: bool = False  # an earlier worker or job may have saved a walk for it
    deaths: int = 0
    deaths_alone: int = 0  # workers that died with only this unit, since its last stored record

    # Of its present owner:
    ticket: int = 0
    cuts: int = 0
    outlook: Outlook | None = None


@dataclass(eq=False)
class Worker:
    """One worker, as the driver sees it."""

    setup: str | None = None
    ready: bool = False  # its engine for that setup is made
    changed_at: float = -math.inf  # when it was last given work, or last answered a request to share some
    promised: int = 0  # units that a request under way may bring back from it

    # The rest is for the pool.
    actor: Any = None
    errors_at_start: int = 0  # the driver's storage errors so far
    node: str | None = None  # None until Ray has placed it
    host: str = ""
    counters: Counters = field(default_factory=Counters)
    silence: Silence = field(default_factory=Silence)
    sent: int = 0  # calls to load and submit
    room: int = 0


Place = Worker | str  # a setup's name stands for its queue


class UnitTable:
    def __init__(self) -> None:
        self._places: dict[WorkUnit, Place] = {}
        self._contents: dict[Place, dict[WorkUnit, None]] = {}  # the same the other way round, oldest first
        self._counts: dict[str, Counter[int]] = {}  # units by setup and line

    def __iter__(self) -> Iterator[WorkUnit]:
        return iter(self._places)

    def place_of(self, unit: WorkUnit) -> Place | None:
        return self._places.get(unit)

    def at(self, place: Place) -> list[WorkUnit]:
        return list(self._contents.get(place, ()))

    def count(self, place: Place) -> int:
        return len(self._contents.get(place, ()))

    def oldest(self, place: Place) -> WorkUnit | None:
        return next(iter(self._contents.get(place, ())), None)

    def lines(self, setup: str) -> int:
        """How many of the setup's lines have a unit."""
        return len(self._counts.get(setup, ()))

    def move(self, unit: WorkUnit, place: Place | None) -> None:
        """Also enters a new unit. With no place, the unit is done."""
        counts, line = self._counts.setdefault(unit.task.setup, Counter()), unit.task.line
        if (before := self._places.pop(unit, None)) is not None:
            del self._contents[before][unit]
            if not self._contents[before]:
                del self._contents[before]
            counts[line] -= 1
        if place is not None:
            self._places[unit] = place
            self._contents.setdefault(place, {})[unit] = None
            counts[line] += 1
        if not counts[line]:
            del counts[line]
