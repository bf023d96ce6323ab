"""The driver's side of the workers: starting them, feeding them, and replacing those that die."""

import logging
import os
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.exceptions import RayError

from distsearch.distributed.backlog import Backlog
from distsearch.distributed.heartbeat import SLOW_START, Silence
from distsearch.distributed.messages import Report, WorkerSettings, WorkerState
from distsearch.distributed.nodes import NodeWatch, probe
from distsearch.distributed.sharing import SECONDS_BEFORE_NEW_WORKERS, available, requests
from distsearch.distributed.sizing import Sizing
from distsearch.distributed.units import Worker
from distsearch.distributed.worker import WorkerActor
from distsearch.records import Counters, Record, UserError
from distsearch.runs.parts import write_part
from distsearch.runs.storage import Storage

log = logging.getLogger(__name__)

STOP_SECONDS = 10.0
MAX_FAILED_STARTS = 5  # failures in a row that end the run, after one for each worker
MAX_FAILURES_WITHOUT_SUCCESS = 10
INQUEST_SECONDS = 90.0  # Ray has marked a lost node as dead well before this


@dataclass
class _Inquest:
    """Did the worker die alone, or with its node? Ray fails a call many seconds before it marks the node as dead."""

    worker: Worker
    cause: str
    probe: Any
    silence: Silence = field(default_factory=Silence)


class WorkerPool:
    """Every worker has one poll outstanding, which it answers within seconds, whatever it is doing."""

    def __init__(
        self, settings: WorkerSettings, sizing: Sizing, backlog: Backlog, storage: Storage, watch: NodeWatch
    ) -> None:
        self._settings, self._sizing, self._backlog = settings, sizing, backlog
        self._storage, self._watch = storage, watch
        self._by_call: dict[Any, Worker] = {}  # by outstanding call
        self._inquests: list[_Inquest] = []
        self._actor_class: Any = ray.remote(WorkerActor)
        self._capacity = 0
        self._unplaced_since: float | None = None
        self._failed_starts = 0
        self._said: set[str] = set()
        self.work = Counters()
        self.deaths = self.failures = self.storage_errors = self.parts = 0
        self.stored: list[Record] = []  # not yet sent to the reducer

    @property
    def live(self) -> int:
        return sum(worker.node is not None for worker in self._by_call.values())

    @property
    def workers(self) -> list[Worker]:
        return list(self._by_call.values())

    def counters(self) -> Counters:
        self.work.slots_used = sum(worker.counters.slots_used for worker in self._by_call.values())
        self.work.slots = sum(worker.counters.slots for worker in self._by_call.values())
        return self.work

    def resize(self, placement_timeout: float) -> None:
        """Follow the cluster's size and the work that is left."""
        nodes = list(self._watch.live().values())
        self._capacity = self._sizing.capacity(nodes) if self._sizing.cpus else self._sizing.wanted(nodes)
        workers, backlog = self.workers, self._backlog
        if not available(backlog, workers):
            for call, worker in list(self._by_call.items()):
                if backlog.idle(worker):  # an autoscaler can take its node back while the last beams finish
                    self._watch.kill(self._by_call.pop(call).actor)
        unclaimed = available(backlog, workers, SECONDS_BEFORE_NEW_WORKERS).total() - sum(map(backlog.idle, workers))
        if self._sizing.count and unclaimed > 0 and backlog.may_split:
            unclaimed = self._sizing.count  # one hard sentence can use them all, and each takes long to start
        needs = {"num_cpus": self._sizing.cpus, "num_gpus": self._sizing.gpus}
        needs["memory"] = self._sizing.reserved_memory(nodes)
        for _ in range(min(self._sizing.wanted(nodes) - len(workers), unclaimed)):
            actor = self._actor_class.options(**needs, max_concurrency=2).remote(self._settings)
            self._by_call[actor.ready.remote()] = Worker(actor=actor, errors_at_start=self._storage.errors)

        if self.live or self._inquests:
            self._unplaced_since = None
        elif self._unplaced_since is None:
            self._unplaced_since = time.monotonic()
            if not self._capacity:
                need = self._sizing.describe()
                log.warning("no node has %s for a worker; waiting up to %.0f s for one", need, placement_timeout)
        elif self._sizing.cpus and time.monotonic() - self._unplaced_since > placement_timeout:
            raise UserError(
                f"no worker could be placed in {placement_timeout:.0f} s: each needs {self._sizing.describe()} free on "
                "one node; add nodes, change --device or --threads, or raise --placement-timeout"
            )

    def serve(self, seconds: float) -> None:
        """Hear the workers that report within this time, and give all of them what there is to do."""
        heard = []
        if not self._by_call:
            time.sleep(seconds)
        elif ray.wait(list(self._by_call), timeout=seconds)[0]:
            for call in ray.wait(list(self._by_call), num_returns=len(self._by_call), timeout=0)[0]:
                if self._hear(call):
                    heard.append(call)
        self._feed({self._by_call[call] for call in heard})
        self._share()
        for call in heard:
            worker = self._by_call.pop(call)
            self._by_call[worker.actor.poll.remote(worker.sent, not worker.room)] = worker

    def _hear(self, call: Any) -> bool:
        """Says whether the worker lives on."""
        worker = self._by_call[call]
        try:
            answer = ray.get(call)
        except RayError as error:
            self._lose(call, _cause_of(error))
            return False
        worker.silence.end()
        if isinstance(answer, tuple):
            if not self._placed(worker, *answer):
                self._watch.kill(self._by_call.pop(call).actor)
            return call in self._by_call
        self._enter(worker, answer)
        if answer.refusal:
            raise UserError(answer.refusal + (f" (on node {worker.host})" if self._sizing.cpus else ""))
        if answer.crash:
            self._watch.kill(self._by_call.pop(call).actor)
            self._bury(worker, answer.crash)
        return not answer.crash

    def check_health(self) -> None:
        """Give up workers that have fallen silent, and settle who is to blame for those that are gone."""
        for call, worker in list(self._by_call.items()):
            loading = worker.node is None or (worker.setup is not None and not worker.ready)
            # A start that was given up may only have been slow, so the next gets longer.
            patience = self._settings.worker_timeout * (SLOW_START * (1 + self._failed_starts) if loading else 1)
            waits_for_a_node = worker.node is None and self._sizing.cpus
            if not waits_for_a_node and worker.silence.seconds() > patience:
                self._lose(call, f"it did not answer for {patience:.0f} s")
        for inquest in self._inquests.copy():
            node_lost = inquest.worker.node not in self._watch.live()
            if node_lost or _succeeded(inquest.probe) or inquest.silence.seconds() > INQUEST_SECONDS:
                self._inquests.remove(inquest)
                self._bury(inquest.worker, None if node_lost else inquest.cause)

    def _lose(self, call: Any, cause: str | None) -> None:
        worker = self._by_call.pop(call)
        self._watch.kill(worker.actor)
        if worker.node is None or cause is None:
            self._bury(worker, cause)
        else:
            self._inquests.append(_Inquest(worker, cause, probe(worker.node)))

    def _say_once(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s", message)

    def _placed(self, worker: Worker, node: str, host: str, problem: str | None) -> bool:
        if problem is None:
            worker.node, worker.host = node, host
        # If the driver has had storage errors too, the fault is an outage and not this node's.
        elif self._storage.errors == worker.errors_at_start:
            raise UserError(f"{problem} (on node {host})")
        return problem is None

    def _enter(self, worker: Worker, report: Report) -> None:
        self._backlog.settle(worker, report.news, report.outlooks)
        self.stored += (replace(record, hypotheses=record.hypotheses[:1]) for record in report.news.stored)
        self.parts += bool(report.news.stored)
        self.storage_errors += report.storage_errors
        worker.counters = report.counters
        self.work.rows += report.counters.rows
        self.work.steps += report.counters.steps
        self.work.offered_rows += report.counters.offered_rows
        for warning in report.warnings:
            self._say_once(logging.WARNING, f"on a worker: {warning}")
        if report.device:
            self._say_once(logging.INFO, f"searching on {report.device} of {worker.host}")
        if report.received == worker.sent:
            worker.ready, worker.room = report.state is WorkerState.READY, report.room
        if report.room:
            self._failed_starts = 0

    def _feed(self, heard: set[Worker]) -> None:
        """Idle workers come first, so that what a busy one has released does not go back to it."""
        backlog, workers = self._backlog, self.workers
        idle = [worker for worker in self._by_call.values() if worker.node and backlog.idle(worker)]
        busy = [worker for worker in self._by_call.values() if worker in heard and not backlog.idle(worker)]
        # Workers that are still starting will want their share, but not those that wait for a node.
        starting = max(0, min(self._capacity, len(workers)) - self.live)
        for worker in idle + busy:
            if not backlog.queued:
                break
            if orders := backlog.deal(worker, worker.room, workers, starting):
                worker.actor.submit.remote(orders)
                worker.sent, worker.room = worker.sent + 1, max(0, worker.room - len(orders))
        there_is = available(backlog, workers) if idle else Counter()
        for worker in idle:
            loading = worker.setup and not worker.ready
            if not loading and (plan := backlog.assign(worker, workers, there_is)):
                worker.actor.load.remote(plan.setup)
                worker.sent, worker.room = worker.sent + 1, 0

    def _share(self) -> None:
        for worker, units, ticket, keep in requests(self._backlog, self.workers):
            if ticket is None:
                worker.actor.release.remote(units, keep)
            else:
                worker.actor.split.remote(ticket, units)

    def share_outputs(self) -> None:
        """Tell each piece of a split search what the others have found, so that γ rises for all."""
        untold = {split: split.take_untold() for split in self._backlog.splits}
        for worker in self._by_call.values() if untold else ():
            unit = self._backlog.table.oldest(worker)
            if unit and unit.split and (outputs := untold.get(unit.split)):
                worker.actor.offer.remote(unit.ticket, outputs)

    def _bury(self, worker: Worker, cause: str | None) -> None:
        """`cause` is None if its node was lost."""
        self.deaths += 1
        held = self._backlog.table.count(worker)
        log.warning("a worker died (%s); it held %d sentence(s)", cause or "its node was lost", held)
        self._failed_starts += not held and cause is not None
        if self._failed_starts >= MAX_FAILED_STARTS + len(self._by_call) + len(self._inquests):
            raise UserError(f"workers keep dying as they start: {cause}; check each node's memory and packages")
        if failed := self._backlog.requeue(worker, cause):
            log.warning("line %d of setup %s is recorded as failed", failed[0].line, failed[0].setup)
            write_part(self._storage, failed)
            self.stored += failed
            self.failures += 1
            if self.failures >= MAX_FAILURES_WITHOUT_SUCCESS and not self.parts:
                raise UserError(f"every sentence so far has killed its worker: {cause}; see {self._watch.logs}")

    def close(self) -> None:
        """Have every worker store what it has and hand back its pieces, then end them all."""
        by_call, self._by_call = self._by_call, {}
        polls = {call: worker for call, worker in by_call.items() if not self._backlog.idle(worker)}
        if stops := {worker.actor.stop.remote(): worker for worker in polls.values()}:
            seconds = _seconds_to_stop()
            late = ray.wait([*polls, *stops], num_returns=2 * len(stops), timeout=seconds)[1]
            if count := len(stops.keys() & late):
                log.warning(
                    "%d worker(s) did not store their last records in %g s; a resume searches them again",
                    count,
                    seconds,
                )
            for call, worker in (polls | stops).items():
                if call not in late and _succeeded(call):
                    self._enter(worker, ray.get(call))
        for worker in by_call.values():
            self._watch.kill(worker.actor)


def _seconds_to_stop() -> float:
    """`ray job stop` kills its job after three seconds, unless this variable says otherwise. One is for leaving."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:
        return STOP_SECONDS
    return min(STOP_SECONDS, max(0.5, int(os.environ.get("RAY_JOB_STOP_WAIT_TIME_S", 3)) - 1))


def _succeeded(call: Any) -> bool:
    try:
        ray.get(call, timeout=0)
    except RayError:  # which includes a time-out
        return False
    return True


def _cause_of(error: RayError) -> str | None:
    """Why a worker died, or None if Ray already knows that its node is lost."""
    if "its node has died" in str(error):
        return None
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "its node ran out of memory"
    if isinstance(error, ray.exceptions.RayActorError) and not error.actor_init_failed:
        return "its process was killed or crashed"
    return str(error).strip().rpartition("\n")[2]
