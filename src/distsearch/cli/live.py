"""A run's progress on standard error: a bar in a terminal, and a plain line now and then in a log."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from distsearch.distributed.progress import Outcome, Progress

_FIRST_LOG_SECONDS = 5.0
_LAST_LOG_SECONDS = 60.0  # lines thin out to this, so that days of log stay short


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


def describe_outcome(outcome: Outcome) -> str:
    progress = outcome.progress
    if outcome.stopped:
        return f"Stopped. Finished work is saved in {outcome.output}; run the same command to resume."
    if not progress.sentences:
        return f"Nothing to search: {outcome.output} has every record already."
    pace = progress.work.rows / progress.seconds if progress.seconds else 0
    done = f"Searched {progress.sentences:,} sentence(s) in {duration(progress.seconds)} at {pace:,.0f} states/s"
    failures = f" {outcome.failed:,} failed: `distsearch status` says why, and running again retries them."
    return f"{done}. Records are in {outcome.output}.{failures if outcome.failed else ''}"


class LiveProgress:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._live = Live(console=console, auto_refresh=False, transient=True) if console.is_interactive else None
        self._logged, self._pause = time.monotonic(), _FIRST_LOG_SECONDS

    def show(self, progress: Progress) -> None:
        if self._live:
            self._live.start()
            bar = ProgressBar(progress.sentences, progress.finished, width=60, pulse=not progress.work.rows)
            self._live.update(Group(Text(describe_progress(progress)), bar), refresh=True)
            return
        # A short start needs no line, but a long wait for nodes or models must not look like a hang.
        pause = self._pause if progress.work.rows + progress.finished else _LAST_LOG_SECONDS
        if time.monotonic() - self._logged >= pause:
            self._logged, self._pause = time.monotonic(), min(1.2 * self._pause, _LAST_LOG_SECONDS)
            print(time.strftime("%H:%M:%S"), describe_progress(progress), file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()
