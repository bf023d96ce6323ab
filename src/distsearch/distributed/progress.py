"""What a run tells its caller, while it goes and at its end."""

from dataclasses import dataclass, field

from distsearch.distributed.statistics import Snapshot
from distsearch.records import Counters

_SENTENCES_FOR_A_PACE = 5


class Forecast:
    """The time left, at the pace since sentences began to finish.

    Workers begin dozens of sentences together, so the wait for the first says little about the rest.
    """

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None  # (time, sentences unfinished)

    def seconds_left(self, now: float, finished: int, unfinished: int) -> float | None:
        if not finished:
            return None
        then, unfinished_then = self._first = self._first or (now, unfinished)
        since = unfinished_then - unfinished
        return (now - then) * unfinished / since if since >= _SENTENCES_FOR_A_PACE else None


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Counts are of this driver's work. `statistics` covers all that is stored."""

    sentences: int = 0  # that lacked a record when the driver started
    finished: int = 0
    queued: int = 0  # that no worker holds yet
    seconds: float = 0  # since the first sentence went to a worker
    seconds_left: float | None = None
    states_per_second: float = 0  # lately
    workers: int = 0
    work: Counters = field(default_factory=Counters)
    retries: int = 0
    worker_deaths: int = 0
    reducer_restarts: int = 0
    storage_errors: int = 0
    statistics: Snapshot = field(default_factory=Snapshot)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    output: str
    stopped: bool  # by a signal, before the end
    failed: int  # sentences of this job with a `failed` record
    progress: Progress

    @property
    def finished(self) -> bool:
        return not self.stopped and not self.failed
