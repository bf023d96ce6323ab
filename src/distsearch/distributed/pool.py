"""The driver's side of the workers: starting them, feeding them, and replacing those that die."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.exceptions import RayError

from distsearch.distributed.backlog import Backlog, Hand
from distsearch.distributed.sizing import Resources, Sizing
from distsearch.distributed.worker import Report, Worker, WorkerSettings
from distsearch.records import Counters, Record, UserError
from distsearch.runs.parts import write_part
from distsearch.runs.storage import Storage

log = logging.getLogger(__name__)

STOP_SECONDS = 10.0
MAX_FAILED_STARTS = 5  # in a row, beyond one for each worker
MAX_FAILURES_WITHOUT_SUCCESS = 10


def live_nodes() -> dict[str, Resources]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


@dataclass
class _Seat:
    actor: Any
    errors_at_start: int  # the driver's storage errors so far
    hand: Hand = field(default_factory=Hand)
    node: str | None = None  # None until Ray has placed it
    host: str = ""
    counters: Counters = field(default_factory=Counters)


class Pool:
    """Every worker has one call outstanding. Its answer, or its failure, is the only event that there is."""

    def __init__(self, settings: WorkerSettings, sizing: Sizing, backlog: Backlog, storage: Storage) -> None:
        self._settings, self._sizing, self._backlog, self._storage = settings, sizing, backlog, storage
        self._seats: dict[Any, _Seat] = {}  # by outstanding call
        self._actor_class = ray.remote(Worker).options(num_cpus=sizing.cpus, num_gpus=sizing.gpus, max_concurrency=2)
        self._capacity = 0
        self._unplaced_since: float | None = None
        self._failed_starts = 0
        self._warned: set[str] = set()
        self.work = Counters()
        self.deaths = self.failures = self.storage_errors = self.parts = 0
        self.stored: list[Record] = []  # for the reducer, which empties it

    @property
    def live(self) -> int:
        return sum(seat.node is not None for seat in self._seats.values())

    def counters(self) -> Counters:
        self.work.slots_used = sum(seat.counters.slots_used for seat in self._seats.values())
        self.work.slots = sum(seat.counters.slots for seat in self._seats.values())
        return self.work

    def resize(self, placement_timeout: float) -> None:
        """Follow the cluster's size and the work that is left."""
        nodes = list(live_nodes().values())
        self._capacity = self._sizing.capacity(nodes) if self._sizing.cpus else self._sizing.wanted(nodes)
        hands = [seat.hand for seat in self._seats.values()]
        if not self._backlog.queued and all(len(hand.sentences) < 2 for hand in hands):
            for call, seat in list(self._seats.items()):
                if seat.hand.idle:  # an autoscaler can take its node back while the last sentences finish
                    ray.kill(self._seats.pop(call).actor)
        unclaimed = self._backlog.available(hands).total() - sum(hand.idle for hand in hands)
        for _ in range(min(self._sizing.wanted(nodes) - len(hands), unclaimed)):
            actor: Any = self._actor_class.remote(self._settings)
            self._seats[actor.ready.remote()] = _Seat(actor, self._storage.errors)

        if self.live:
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
                    answer = Report(crash=_cause_of(error))
                following = self._placed(seat, *answer) if isinstance(answer, tuple) else self._reported(seat, answer)
                del self._seats[call]
                if following is not None:
                    self._seats[following] = seat

    def _placed(self, seat: _Seat, node: str, host: str, problem: str | None) -> Any:
        if problem is None:
            seat.node, seat.host = node, host
            return self._feed(seat, room=0)
        if self._storage.errors == seat.errors_at_start:  # otherwise it is an outage that the driver sees too
            raise UserError(f"node {host} cannot reach the output: {problem}")
        ray.kill(seat.actor)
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
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("on a worker: %s", warning)
        if report.refusal:
            raise UserError(report.refusal + (f" (on node {seat.host})" if self._sizing.cpus else ""))
        if report.crash:
            self._bury(seat, report.crash)
            return None
        if report.room:
            self._failed_starts = 0
        return self._feed(seat, report.room)

    def _feed(self, seat: _Seat, room: int) -> Any:
        hands = [other.hand for other in self._seats.values()]
        if plan := self._backlog.assign(seat.hand, hands):
            return seat.actor.exchange.remote(plan.setup, [], False)
        # Workers that are still starting will want their share, but not those that wait for a node.
        starting = max(0, min(self._capacity, len(hands)) - self.live)
        tasks = self._backlog.deal(seat.hand, room, hands, starting)
        return seat.actor.exchange.remote(None, tasks, len(tasks) < room)

    def _bury(self, seat: _Seat, cause: str) -> None:
        ray.kill(seat.actor)
        self.deaths += 1
        node_lost = seat.node is not None and seat.node not in live_nodes()
        held = len(seat.hand.sentences)
        log.warning("a worker died (%s); it held %d sentence(s)", "its node was lost" if node_lost else cause, held)
        self._failed_starts += seat.hand.idle and not node_lost
        if self._failed_starts >= MAX_FAILED_STARTS + len(self._seats):
            raise UserError(f"workers keep dying as they start: {cause}; check each node's memory and packages")
        if failed := self._backlog.requeue(seat.hand, None if node_lost else cause):
            log.warning("line %d of setup %s is recorded as failed", failed[0].line, failed[0].setup)
            write_part(self._storage, failed)
            self.stored += failed
            self.failures += 1
            if self.failures >= MAX_FAILURES_WITHOUT_SUCCESS and not self.parts:
                raise UserError(f"every sentence so far has killed its worker: {cause}; see Ray's worker logs")

    def close(self) -> None:
        """Have every worker store what it has finished, then end them all."""
        seats, self._seats = list(self._seats.values()), {}
        if calls := [seat.actor.stop.remote() for seat in seats if not seat.hand.idle]:
            ray.wait(calls, num_returns=len(calls), timeout=STOP_SECONDS)
        for seat in seats:
            ray.kill(seat.actor)


def _cause_of(error: RayError) -> str:
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "its node ran out of memory"
    if isinstance(error, ray.exceptions.RayActorError) and not error.actor_init_failed:
        return "its process was killed or crashed"
    return str(error).strip().rpartition("\n")[2]
