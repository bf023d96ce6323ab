"""What a run tells its caller, while it goes and at its end."""

from dataclasses import dataclass, field
from datetime import timedelta

from distsearch.analysis.live import Snapshot
from distsearch.records import Counters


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


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def describe_progress(progress: Progress) -> str:
    facts = [f"{progress.finished:,}/{progress.sentences:,} sentences"]
    if progress.states_per_second:
        facts.append(f"{progress.states_per_second:,.0f} states/s")
    modes = [setup.modes for setup in progress.statistics.setups.values()]
    if searched := sum(mode.sentences for mode in modes):
        facts.append(f"{sum(mode.proven for mode in modes):,}/{searched:,} modes proven")
    if progress.finished < progress.sentences:
        facts.append(f"{progress.workers} worker(s)")
    if progress.seconds_left:
        facts.append(f"about {duration(progress.seconds_left)} left")
    return ", ".join(facts)
