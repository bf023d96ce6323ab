"""A run's progress on standard error: a bar in a terminal, and a plain line now and then in a log."""

import sys
import time

from distsearch.api.progress_bar import ProgressBar
from distsearch.distributed.progress import Outcome, Progress, describe_progress, duration

_FIRST_LOG_SECONDS = 5.0
_LAST_LOG_SECONDS = 60.0  # lines thin out to this, so that days of log stay short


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


class LiveProgress(ProgressBar):
    def __init__(self) -> None:
        super().__init__(at_once=True)
        self._logged, self._pause = time.monotonic(), _FIRST_LOG_SECONDS

    def show_run(self, progress: Progress) -> None:
        if self.visible:
            return super().show_run(progress)
        # A short start needs no line, but a long wait for nodes or models must not look like a hang.
        pause = self._pause if progress.work.rows + progress.finished else _LAST_LOG_SECONDS
        if time.monotonic() - self._logged >= pause:
            self._logged, self._pause = time.monotonic(), min(1.2 * self._pause, _LAST_LOG_SECONDS)
            print(time.strftime("%H:%M:%S"), describe_progress(progress), file=sys.stderr, flush=True)
