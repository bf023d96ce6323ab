"""The driver's side of the workers: starting them, feeding them, and replacing those that die."""

import logging
import os
import time
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.exceptions import RayError

from distsearch.distributed.backlog import Backlog, Hand
from distsearch.distributed.heartbeat import SLOW_START, Silence
from distsearch.distributed.nodes import NodeWatch, probe
from distsearch.distributed.sizing import Sizing
from distsearch.distributed.worker import Report, Worker, WorkerSettings
from distsearch.records import Counters, Record, UserError
from distsearch.runs.parts import write_part
from distsearch.runs.storage import Storage

log = logging.getLogger(__name__)

STOP_SECONDS = 10.0
MAX_FAILED_STARTS = 5  # failures in a row that end the run, after one for each worker
MAX_FAILURES_WITHOUT_SUCCESS = 10
INQUEST_SECONDS = 90.0  # Ray has marked a lost node as dead well before this


@dataclass
class _Seat:
    actor: Any
    errors_at_start: int  # the driver's storage errors so far
    hand: Hand = field(default_factory=Hand)
    node: str | None = None  # None until Ray has placed it
    host: str = ""
    counters: Counters = field(default_factory=Counters)
    silence: Silence = field(default_factory=Silence)
    loading: bool = True


@dataclass
class _Inquest:
    """Did the worker die alone, or with its node? Ray fails a call many seconds before it marks the node as dead."""

    seat: _Seat
    cause: str
    probe: Any
    silence: Silence = field(default_factory=Silence)


class Pool:
    """Every worker has one call outstanding, which it answers within seconds, whatever it is doing."""

    def __init__(
        self, settings: WorkerSettings, sizing: Sizing, backlog: Backlog, storage: Storage, watch: NodeWatch
    ) -> None:
        self._settings, self._sizing, self._backlog = settings, sizing, backlog
        self._storage, self._watch = storage, watch
        self._seats: dict[Any, _Seat] = {}  # by outstanding call
        self._inquests: list[_Inquest] = []
        self._actor_class: Any = ray.remote(Worker)
        self._capacity = 0
        self._unplaced_since: float | None = None
        self._failed_starts = 0
        self._said: set[str] = set()
        self.work = Counters()
        self.deaths = self.failures = self.storage_errors = self.parts = 0
        self.stored: list[Record] = []  # not yet sent to the reducer

    @property
    def live(self) -> int:
        return sum(seat.node is not None for seat in self._seats.values())

    def counters(self) -> Counters:
        self.work.slots_used = sum(seat.counters.slots_used for seat in self._seats.values())
        self.work.slots = sum(seat.counters.slots for seat in self._seats.values())
        return self.work

    def resize(self, placement_timeout: float) -> None:
        """Follow the cluster's size and the work that is left."""
        nodes = list(self._watch.live().values())
        self._capacity = self._sizing.capacity(nodes) if self._sizing.cpus else self._sizing.wanted(nodes)
        hands = [seat.hand for seat in self._seats.values()]
        if not self._backlog.queued and all(len(hand.sentences) < 2 for hand in hands):
            for call, seat in list(self._seats.items()):
                if seat.hand.idle:  # an autoscaler can take its node back while the last sentences finish
                    self._watch.kill(self._seats.pop(call).actor)
        unclaimed = self._backlog.available(hands).total() - sum(hand.idle for hand in hands)
        needs = {"num_cpus": self._sizing.cpus, "num_gpus": self._sizing.gpus}
        needs["memory"] = self._sizing.reserved_memory(nodes)
        for _ in range(min(self._sizing.wanted(nodes) - len(hands), unclaimed)):
            actor = self._actor_class.options(**needs, max_concurrency=2).remote(self._settings)
            self._seats[actor.ready.remote()] = _Seat(actor, self._storage.errors)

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
        """Answer the workers that report within this time."""
        if not self._seats:
            time.sleep(seconds)
        elif ray.wait(list(self._seats), timeout=seconds)[0]:
            for call in ray.wait(list(self._seats), num_returns=len(self._seats), timeout=0)[0]:
                seat = self._seats[call]
                try:
                    answer = ray.get(call)
                except RayError as error:
                    self._lose(call, _cause_of(error))
                    continue
                seat.silence.end()
                following = self._placed(seat, *answer) if isinstance(answer, tuple) else self._reported(seat, answer)
                del self._seats[call]
                if following is not None:
                    self._seats[following] = seat

    def check_health(self) -> None:
        """Give up workers that have fallen silent, and settle who is to blame for those that are gone."""
        for call, seat in list(self._seats.items()):
            # A start that was given up may only have been slow, so the next gets longer.
            patience = self._settings.worker_timeout * (SLOW_START * (1 + self._failed_starts) if seat.loading else 1)
            waits_for_a_node = seat.node is None and self._sizing.cpus
            if not waits_for_a_node and seat.silence.seconds() > patience:
                self._lose(call, f"it did not answer for {patience:.0f} s")
        for inquest in self._inquests.copy():
            node_lost = inquest.seat.node not in self._watch.live()
            if node_lost or _succeeded(inquest.probe) or inquest.silence.seconds() > INQUEST_SECONDS:
                self._inquests.remove(inquest)
                self._bury(inquest.seat, None if node_lost else inquest.cause)

    def _lose(self, call: Any, cause: str | None) -> None:
        seat = self._seats.pop(call)
        self._watch.kill(seat.actor)
        if seat.node is None or cause is None:
            self._bury(seat, cause)
        else:
            self._inquests.append(_Inquest(seat, cause, probe(seat.node)))

    def _say_once(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s", message)

    def _placed(self, seat: _Seat, node: str, host: str, problem: str | None) -> Any:
        if problem is None:
            seat.node, seat.host = node, host
            return self._feed(seat, room=0)
        # If the driver has had storage errors too, the fault is an outage and not this node's.
        if self._storage.errors == seat.errors_at_start:
            raise UserError(f"node {host} cannot reach the output: {problem}")
        self._watch.kill(seat.actor)
        return None

    def _reported(self, seat: _Seat, report: Report) -> Any:
        self._backlog.settle(seat.hand, report.stored)
        self.stored += (replace(record, hypotheses=record.hypotheses[:1]) for record in report.stored)
        self.parts += bool(report.stored)
        self.storage_errors += report.storage_errors
        seat.counters = report.counters
        self.work.states += report.counters.states
        self.work.steps += report.counters.steps
        self.work.offered_rows += report.counters.offered_rows
        for warning in report.warnings:
            self._say_once(logging.WARNING, f"on a worker: {warning}")
        if report.device:
            seat.loading = False
            self._say_once(logging.INFO, f"searching on {report.device} of {seat.host}")
        if report.refusal:
            raise UserError(report.refusal + (f" (on node {seat.host})" if self._sizing.cpus else ""))
        if report.crash:
            self._watch.kill(seat.actor)
            self._bury(seat, report.crash)
            return None
        if report.room:
            self._failed_starts = 0
        return self._feed(seat, report.room)

    def _feed(self, seat: _Seat, room: int) -> Any:
        hands = [other.hand for other in self._seats.values()]
        if plan := self._backlog.assign(seat.hand, hands):
            seat.loading = True
            return seat.actor.exchange.remote(plan.setup, [], False)
        # Workers that are still starting will want their share, but not those that wait for a node.
        starting = max(0, min(self._capacity, len(hands)) - self.live)
        tasks = self._backlog.deal(seat.hand, room, hands, starting)
        return seat.actor.exchange.remote(None, tasks, len(tasks) < room)

    def _bury(self, seat: _Seat, cause: str | None) -> None:
        """`cause` is None if its node was lost."""
        self.deaths += 1
        log.warning(
            "a worker died (%s); it held %d sentence(s)", cause or "its node was lost", len(seat.hand.sentences)
        )
        self._failed_starts += seat.hand.idle and cause is not None
        if self._failed_starts >= MAX_FAILED_STARTS + len(self._seats) + len(self._inquests):
            raise UserError(f"workers keep dying as they start: {cause}; check each node's memory and packages")
        if failed := self._backlog.requeue(seat.hand, cause):
            log.warning("line %d of setup %s is recorded as failed", failed[0].line, failed[0].setup)
            write_part(self._storage, failed)
            self.stored += failed
            self.failures += 1
            if self.failures >= MAX_FAILURES_WITHOUT_SUCCESS and not self.parts:
                raise UserError(f"every sentence so far has killed its worker: {cause}; see {self._watch.logs}")

    def close(self) -> None:
        """Have every worker store what it has finished, then end them all."""
        seats, self._seats = list(self._seats.values()), {}
        if calls := [seat.actor.stop.remote() for seat in seats if not seat.hand.idle]:
            seconds = _seconds_to_stop()
            if late := ray.wait(calls, num_returns=len(calls), timeout=seconds)[1]:
                log.warning(
                    "%d worker(s) did not store their last records in %g s; a resume searches them again",
                    len(late),
                    seconds,
                )
        for seat in seats:
            self._watch.kill(seat.actor)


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
