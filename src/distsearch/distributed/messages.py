"""What the driver and a worker say to each other."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from distsearch.engines.backend import Backend
from distsearch.records import Counters, Record, Tuning
from distsearch.records.saved_walk import Cut, Outlook, Output, ResumableTask


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    output: str
    storage_timeout: float
    worker_timeout: float
    lease_id: str
    backend: Backend
    tuning: Tuning
    gpu_share: float
    environment: dict[str, str]


class WorkerState(Enum):
    EMPTY = "has no engine yet"
    LOADING = "is making an engine"
    READY = "takes work"
    STOPPING = "is storing what it has"


class Order(NamedTuple):
    """A unit of work on its way to a worker."""

    ticket: int  # new for each order, so that news of an earlier owner is told apart
    task: ResumableTask
    look_in_store: bool  # an earlier worker or job may have saved a walk for it


class Returned(NamedTuple):
    """A unit comes back, whole or in part. A released sentence has no `cut`, since its walks are in the store."""

    ticket: int
    serial: int  # how many cuts of this order came before, so that a repeated message is told apart
    cut: Cut | None = None


@dataclass
class News:
    """What became of a worker's units. It reaches the driver only once the records before it are stored."""

    stored: list[Record] = field(default_factory=list)
    returned: list[Returned] = field(default_factory=list)
    found: list[tuple[int, tuple[Output, ...]]] = field(default_factory=list)  # by ticket: outputs that raise γ
    answers: int = 0  # requests to release or split that it has dealt with, refusals included

    def extend(self, later: "News") -> None:
        self.stored += later.stored
        self.returned += later.returned
        self.found += later.found
        self.answers += later.answers

    @property
    def awaited(self) -> bool:
        """Whether other workers may be waiting for it."""
        return bool(self.returned or self.found or self.answers)


@dataclass
class Report:
    """What happened since the last report."""

    news: News = field(default_factory=News)  # of its records, only what statistics and seeds need
    state: WorkerState = WorkerState.EMPTY
    received: int = 0  # calls to load and submit so far; `state` and `room` know nothing of later ones
    room: int = 0
    outlooks: dict[int, Outlook] = field(default_factory=dict)  # by ticket
    counters: Counters = field(default_factory=Counters)  # work since the last report; slots as they are now
    storage_errors: int = 0
    warnings: list[str] = field(default_factory=list)  # of models and engines, such as a fall back to a slower path
    device: str | None = None  # where a model that was just loaded is
    refusal: str | None = None  # an error that ends the run, since every other worker would get it too
    crash: str | None = None  # ends this worker
