"""The worker actor. One thread searches, one writes parts, and calls from the driver wait on neither."""

import faulthandler
import gc
import logging
import os
import socket
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from distsearch.distributed.heartbeat import SLOW_START, Heartbeat
from distsearch.engines.backend import Backend, SearchEngine
from distsearch.engines.gpu import device_in_use
from distsearch.records import Counters, Record, Task, Tuning, UserError
from distsearch.runs.lease import latest_lease
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.parts import write_part
from distsearch.runs.storage import Storage, StorageError

FLUSH_SECONDS = 3.0
REPORT_SECONDS = 2.0
MAX_UNSTORED_HYPOTHESES = 200_000  # during an outage, a worker takes no new sentence past this many
_GPU_STEP_PATIENCE = 10  # a step on a GPU may take this many worker timeouts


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


@dataclass
class Report:
    """What happened since the last report."""

    stored: list[Record] = field(default_factory=list)  # only what statistics and seeds need of them
    room: int = 0
    counters: Counters = field(default_factory=Counters)  # work since the last report; slots as they are now
    storage_errors: int = 0
    warnings: list[str] = field(default_factory=list)  # of models and engines, such as a fall back to a slower path
    device: str | None = None  # where a model that was just loaded is
    refusal: str | None = None  # an error that ends the run, since every other worker would get it too
    crash: str | None = None  # ends this worker


class _Relay(logging.Handler):
    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(record.getMessage())


class Worker:
    def __init__(self, settings: WorkerSettings) -> None:
        os.environ.update(settings.environment)
        self._settings = settings
        self._storage = Storage(settings.output, settings.storage_timeout)
        self._searching, self._writing = Heartbeat(), Heartbeat()
        self._changed = threading.Condition()  # guards all below
        self._next_setup: StoredSetup | None = None  # to start a new engine on
        self._inbox: list[Task] = []
        self._unstored: list[Record] = []
        self._report = Report()
        self._room = 0
        self._seed_count = 1  # the longest exact list of any setup so far
        self._busy = self._starved = self._stopping = False
        self._reported_errors = 0
        for package in ("models", "search"):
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

    def exchange(self, setup: StoredSetup | None, tasks: list[Task], starved: bool) -> Report:
        """Take tasks, and answer once there is something to report.

        `starved` means that the driver has no task left, so free room is not worth waking it for.
        With a `setup`, drop the engine and all that it is searching, and start a new one.
        """
        with self._changed:
            if setup:
                self._next_setup, self._inbox, self._room = setup, [], 0
                self._seed_count = max((self._seed_count, *setup.searches.exact))
            self._inbox += tasks
            self._starved = starved
            self._changed.notify_all()
            self._changed.wait_for(self._has_news, REPORT_SECONDS)
            if hang := self._searching.hang() or self._writing.hang():
                faulthandler.dump_traceback(2)  # into Ray's log of this worker
                self._report.crash = hang
            return self._take_report()

    def stop(self) -> None:
        """Return once every finished record is stored."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._unstored)

    def _warn(self, message: str) -> None:
        with self._changed:
            self._report.warnings.append(message)

    def _has_news(self) -> bool:
        """A driver with tasks left wants to hear of free room. One with none wants to hear what has been stored."""
        awaited = self._report.stored if self._starved else self._free()
        return bool(awaited or self._report.refusal or self._report.crash or self._stopping)

    def _free(self) -> int:
        if sum(len(record.hypotheses) for record in self._unstored) > MAX_UNSTORED_HYPOTHESES:
            return 0
        return max(0, self._room - len(self._inbox))

    def _take_report(self) -> Report:
        report, errors = self._report, self._storage.errors
        report.room, report.storage_errors, self._reported_errors = self._free(), errors - self._reported_errors, errors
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
                self._changed.wait_for(lambda: self._next_setup and not self._stopping)
                setup, self._next_setup, self._busy = self._next_setup, None, False
            assert setup
            gc.collect()  # the last engine's pool must go before the next is made
            self._serve(self._load(setup))

    def _load(self, setup: StoredSetup) -> SearchEngine:
        settings = self._settings
        # A download may rest while it waits out an outage.
        with self._searching.during(
            "loading the model", settings.storage_timeout + SLOW_START * settings.worker_timeout
        ):
            engine = settings.backend.engine(setup, settings.tuning, settings.gpu_share)
            device = device_in_use()
        with self._changed:
            self._report.device = device
        return engine

    def _serve(self, engine: SearchEngine) -> None:
        finished: list[Record] = []
        counted = replace(engine.counters)
        # Waiting for a GPU keeps a core busy even if the GPU has hung, so there only the step's end is a sign of life.
        on_cpu = not self._settings.gpu_share
        patience = self._settings.worker_timeout * (1 if on_cpu else _GPU_STEP_PATIENCE)
        while True:
            with self._changed:
                self._unstored += finished
                counted = _count(self._report.counters, counted, engine.counters)
                before = self._room, self._busy
                self._room, self._busy = 0 if self._next_setup else engine.room, engine.busy
                if finished or before != (self._room, self._busy):
                    self._changed.notify_all()
                self._changed.wait_for(lambda: self._busy or self._inbox or self._next_setup or self._stopping)
                if self._next_setup or self._stopping:
                    return
                tasks, self._inbox = self._inbox, []
                self._room, self._busy = self._room - len(tasks), True
            with self._searching.during("searching", patience, cpu_is_life=on_cpu):
                for task in tasks:
                    engine.add(task)
                finished = engine.step()

    def _write(self) -> None:
        def urgent() -> bool:
            return self._stopping or (self._starved and not self._busy and not self._inbox)

        written = time.monotonic()
        patience = self._settings.storage_timeout + SLOW_START * self._settings.worker_timeout
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unstored)
                self._changed.wait_for(urgent, written + FLUSH_SECONDS - time.monotonic())
                records = self._unstored.copy()
            with self._writing.during("storing records", patience):
                write_part(self._storage, records)
            written = time.monotonic()
            with self._changed:
                del self._unstored[: len(records)]
                self._report.stored += (
                    replace(one, source="", hypotheses=one.hypotheses[: self._seed_count], attention=None, trace=None)
                    for one in records
                )
                self._changed.notify_all()


def _count(report: Counters, before: Counters, now: Counters) -> Counters:
    report.states += now.states - before.states
    report.steps += now.steps - before.steps
    report.offered_rows += now.offered_rows - before.offered_rows
    report.slots_used, report.slots = now.slots_used, now.slots
    return replace(now)
