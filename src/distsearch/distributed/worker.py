"""The worker actor. One thread searches, one stores, and calls from the driver wait on neither."""

import faulthandler
import gc
import logging
import os
import socket
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from distsearch.distributed.assignment import Assignment, Outbox
from distsearch.distributed.heartbeat import SLOW_START, Heartbeat
from distsearch.distributed.messages import News, Order, Report, WorkerSettings, WorkerState
from distsearch.engines.gpu import device_in_use
from distsearch.records import Counters, UserError
from distsearch.records.memory import collect_garbage_less_often
from distsearch.records.saved_walk import Outlook, Output
from distsearch.runs.lease import latest_lease
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.storage import Storage, StorageError

FLUSH_SECONDS = 3.0
REPORT_SECONDS = 2.0
OUTLOOK_SECONDS = 0.5
MAX_UNSTORED_HYPOTHESES = 200_000  # during an outage, a worker takes no new sentence past this many
_STATES_A_HYPOTHESIS = 50  # of a saved walk, for about the same memory
_GPU_STEP_PATIENCE = 10  # a step on a GPU may take this many worker timeouts


class _Relay(logging.Handler):
    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(record.getMessage())


class WorkerActor:
    """Ray may run two calls in either order, and none of them relies on an order."""

    def __init__(self, settings: WorkerSettings) -> None:
        os.environ.update(settings.environment)
        collect_garbage_less_often()
        self._settings = settings
        self._storage = Storage(settings.output, settings.storage_timeout)
        self._searching, self._writing = Heartbeat(), Heartbeat()
        self._changed = threading.Condition()  # guards all below
        self._state = WorkerState.EMPTY
        self._next_setup: StoredSetup | None = None
        self._commands: list[Callable[[Assignment], None]] = []  # for the searching thread, between two steps
        self._busy = False  # the searching thread has work, or has yet to release it
        self._outbox = Outbox()
        self._being_stored: Outbox | None = None
        self._report = Report()
        self._outlooks: dict[int, Outlook] = {}
        self._received = self._room = self._unread = self._reported_errors = 0  # unread: orders among the commands
        self._driver_has_work = True
        self._seed_count = 1  # the longest exact list of any setup so far
        for package in ("models", "search", "runs.saved_walks"):
            logging.getLogger(f"distsearch.{package}").addHandler(_Relay(self._warn))
        for loop in (self._search, self._write):
            threading.Thread(target=self._guard, args=(loop,), daemon=True).start()

    def ready(self) -> tuple[str, str, str | None]:
        """This node's id and name, and why it cannot see the driver's output, if it cannot."""
        import ray

        problem = None
        try:
            storage = Storage(self._settings.output, min(10, self._settings.storage_timeout))
            if latest_lease(storage)[1].get("id") != self._settings.lease_id:
                problem = f"{storage.uri} is not the driver's output here; use s3:// or a folder that all nodes share"
        except StorageError as error:
            problem = str(error)
        return ray.get_runtime_context().get_node_id(), socket.gethostname(), problem

    def load(self, setup: StoredSetup) -> None:
        """Make an engine for this setup. The worker must hold no unit."""
        with self._changed:
            self._received += 1
            if self._state is not WorkerState.STOPPING:
                self._state, self._next_setup, self._room = WorkerState.LOADING, setup, 0
                self._seed_count = max((self._seed_count, *setup.searches.exact))
            self._changed.notify_all()

    def submit(self, orders: list[Order]) -> None:
        with self._changed:
            self._received += 1
            self._unread += len(orders)
            self._command(lambda assignment: assignment.submit(orders))

    def release(self, count: int, keep: int) -> None:
        self._command(lambda assignment: assignment.release(count, keep))

    def split(self, ticket: int, pieces: int) -> None:
        self._command(lambda assignment: assignment.split(ticket, pieces))

    def offer(self, ticket: int, outputs: tuple[Output, ...]) -> None:
        self._command(lambda assignment: assignment.offer(ticket, outputs))

    def poll(self, sent: int, driver_has_work: bool) -> Report:
        """Answers once there is something to report, and within seconds in any case.

        `sent` counts the calls to load and submit so far. A driver that has work wants to hear of free room. One that
        has none wants to hear what has been stored.
        """

        def has_news() -> bool:
            report = self._report
            awaited = self._received >= sent and self._free() if driver_has_work else report.news.stored
            changed = report.device or report.refusal or report.crash or self._state is WorkerState.STOPPING
            return bool(awaited or report.news.awaited or changed)

        with self._changed:
            self._driver_has_work = driver_has_work
            self._changed.notify_all()
            self._changed.wait_for(has_news, REPORT_SECONDS)
            if hang := self._searching.hang() or self._writing.hang():
                faulthandler.dump_traceback(2)  # into Ray's log of this worker
                self._report.crash = hang
            return self._take_report()

    def stop(self) -> Report:
        """Release every unit, and answer once all records and walks are stored."""
        with self._changed:
            self._state = WorkerState.STOPPING
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._report.crash or not (self._busy or self._being_stored or self._outbox.needs_storage)
            )
            return self._take_report()

    def _command(self, command: Callable[[Assignment], None]) -> None:
        with self._changed:
            self._commands.append(command)
            self._changed.notify_all()

    def _warn(self, message: str) -> None:
        with self._changed:
            self._report.warnings.append(message)

    def _free(self) -> int:
        unstored = (self._outbox, self._being_stored or Outbox())
        hypotheses = sum(len(record.hypotheses) for box in unstored for record in box.news.stored)
        states = sum(walk.expanded for box in unstored for walks in box.walks.values() for walk in walks)
        if hypotheses + states // _STATES_A_HYPOTHESIS > MAX_UNSTORED_HYPOTHESES:
            return 0
        return max(0, self._room - self._unread)

    def _take_report(self) -> Report:
        report, errors = self._report, self._storage.errors
        report.state, report.received, report.room = self._state, self._received, self._free()
        report.outlooks, self._outlooks = self._outlooks, {}
        report.storage_errors, self._reported_errors = errors - self._reported_errors, errors
        self._report = Report(counters=Counters(slots_used=report.counters.slots_used, slots=report.counters.slots))
        return report

    def _guard(self, loop: Callable[[], None]) -> None:
        try:
            loop()
        except BaseException as error:
            traceback.print_exc()  # into Ray's log of this worker
            with self._changed:
                if isinstance(error, UserError):
                    self._report.refusal = str(error)
                else:
                    self._report.crash = f"{type(error).__name__}: {error}"
                self._changed.notify_all()

    def _search(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._state is WorkerState.LOADING)
                setup, self._next_setup = self._next_setup, None
            assert setup
            gc.collect()  # the last engine's pool must go before the next is made
            self._serve(self._load(setup))

    def _load(self, setup: StoredSetup) -> Assignment:
        settings = self._settings
        with self._searching.during("loading the model", self._storage_patience):
            engine = settings.backend.engine(setup, settings.tuning, settings.gpu_share)
            device = device_in_use()
        with self._changed:
            self._report.device = device
            if self._state is WorkerState.LOADING and not self._next_setup:
                self._state = WorkerState.READY
        return Assignment(engine, self._storage, setup)

    @property
    def _storage_patience(self) -> float:
        """A download or an upload may rest while it waits out an outage."""
        return self._settings.storage_timeout + SLOW_START * self._settings.worker_timeout

    def _serve(self, assignment: Assignment) -> None:
        engine, looked = assignment.engine, time.monotonic()
        counted = replace(engine.counters)
        # Waiting for a GPU keeps a core busy even if the GPU has hung, so there only the step's end is a sign of life.
        on_cpu = not self._settings.gpu_share
        patience = self._settings.worker_timeout * (1 if on_cpu else _GPU_STEP_PATIENCE)
        while True:
            with self._changed:
                counted = _count(self._report.counters, counted, engine.counters)
                if time.monotonic() - looked >= OUTLOOK_SECONDS:
                    self._outlooks, looked = assignment.outlooks(), time.monotonic()
                self._post(assignment.take_outbox(), engine.room, engine.busy)
                self._changed.wait_for(lambda: self._busy or self._commands or self._state is not WorkerState.READY)
                if self._state is not WorkerState.READY:
                    break
                commands, self._commands = self._commands, []
                self._room, self._unread, self._busy = self._room - self._unread, 0, True
            if commands:
                with self._searching.during("reading saved searches", self._storage_patience):
                    for command in commands:
                        command(assignment)
                with self._changed:  # an idle worker may be waiting for the answer
                    self._post(assignment.take_outbox(), engine.room, busy=True)
            with self._searching.during("searching", patience, cpu_is_life=on_cpu):
                assignment.step()
        assignment.release_all()
        with self._changed:
            self._post(assignment.take_outbox(), 0, busy=False)

    def _post(self, outbox: Outbox, room: int, busy: bool) -> None:
        """Called under the lock. News that need not wait for the storage skips the storing thread."""
        before = self._room, self._busy
        self._room, self._busy = room if self._state is WorkerState.READY else 0, busy
        if outbox.needs_storage or self._outbox.needs_storage or self._being_stored:
            self._outbox.extend(outbox)
        else:
            self._report.news.extend(outbox.news)
        if outbox.needs_storage or outbox.news.awaited or before != (self._room, self._busy):
            self._changed.notify_all()

    def _write(self) -> None:
        def urgent() -> bool:
            out_of_work = not (self._driver_has_work or self._busy or self._commands)
            return out_of_work or self._outbox.news.awaited or self._state is WorkerState.STOPPING

        written = time.monotonic()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._outbox.needs_storage)
                self._changed.wait_for(urgent, written + FLUSH_SECONDS - time.monotonic())
                outbox, self._outbox = self._outbox, Outbox()
                self._being_stored = outbox
            with self._writing.during("storing records", self._storage_patience):
                outbox.store(self._storage)
            written = time.monotonic()
            with self._changed:
                self._report.news.extend(self._abridged(outbox.news))
                self._being_stored, outbox, self._outbox = None, self._outbox, Outbox()
                self._post(outbox, self._room, self._busy)
                self._changed.notify_all()

    def _abridged(self, news: News) -> News:
        unneeded: dict[str, Any] = {"source": "", "attention": None, "trace": None}
        stored = [replace(one, hypotheses=one.hypotheses[: self._seed_count], **unneeded) for one in news.stored]
        return replace(news, stored=stored)


def _count(report: Counters, before: Counters, now: Counters) -> Counters:
    report.rows += now.rows - before.rows
    report.steps += now.steps - before.steps
    report.offered_rows += now.offered_rows - before.offered_rows
    report.slots_used, report.slots = now.slots_used, now.slots
    return replace(now)
