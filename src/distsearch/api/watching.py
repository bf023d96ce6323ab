"""An engine's work while a person waits for it: they see its progress, and may interrupt it."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from distsearch.distributed.signals import handling
from distsearch.records import Record, Task

if TYPE_CHECKING:
    from distsearch.search.engine import Engine


def run_watched(engine: "Engine", tasks: Sequence[Task]) -> list[Record]:
    from distsearch.api.progress_bar import ProgressBar

    records: list[Record] = []
    lacking = {task.line: len(task.wanted) for task in tasks}
    finished, started, rows_before = 0, time.monotonic(), engine.counters.rows
    with _interrupting_between_steps() as after_step, ProgressBar() as bar:
        for new in engine.steps(tasks):
            after_step()
            records += new
            for record in new:
                lacking[record.line] -= 1
                finished += not lacking[record.line]
            states = engine.counters.rows - rows_before
            pace = states / max(time.monotonic() - started, 1e-3)
            text = f"{finished:,}/{len(tasks):,} sentences, {states:,} states, {pace:,.0f} states/s"
            bar.show(text, finished or None, len(tasks))
    return records


@contextmanager
def _interrupting_between_steps() -> Iterator[Callable[[], None]]:
    """During a step, the model has layers of ours in place of its own. A second Ctrl-C does not wait."""
    presses: list[int] = []

    def note(number: int) -> None:
        after_step()
        presses.append(number)

    def after_step() -> None:
        if presses:
            raise KeyboardInterrupt

    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with handling([signal.SIGINT] * is_usual, note):
        yield after_step
    after_step()
