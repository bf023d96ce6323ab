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
from distsearch.distributed.units import Hand
from distsearch.distributed.worker import Worker
from distsearch.records import Counters, Record, UserError
from distsearch.runs.parts import write_part
from distsearch.runs.storage import Storage

log = logging.getLogger(__name__)

STOP_SECONDS = 10.0
MAX_FAILED_STARTS = 5  # failures in a row that end the run, after one for each worker
MAX_FAILURES_WITHOUT_SUCCESS = 10
INQUEST_SECONDS = 90.0  # Ray has marked a lost node as dead well before this


@dataclass
class _Member:
    """One worker, as the pool sees it."""

    actor: Any
    errors_at_start: int  # the driver's storage errors so far
    hand: Hand = field(default_factory=Hand)
    node: str | None = None  # None until Ray has placed it
    host: str = ""
    counters: Counters = field(default_factory=Counters)
    silence: Silence = field(default_factory=Silence)
    sent: int = 0  # calls to load and submit
    room: int = 0


@dataclass
class _Inquest:
    """Did the worker die alone, or with its node? Ray fails a call many seconds before it marks the node as dead."""

    member: _Member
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
        self._members: dict[Any, _Member] = {}  # by outstanding call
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
        return sum(member.node is not None for member in self._members.values())

    @property
    def hands(self) -> list[Hand]:
        return [member.hand for member in self._members.values()]

    def counters(self) -> Counters:
        self.work.slots_used = sum(member.counters.slots_used for member in self._members.values())
        self.work.slots = sum(member.counters.slots for member in self._members.values())
        return self.work

    def resize(self, placement_timeout: float) -> None:
        """Follow the cluster's size and the work that is left."""
        nodes = list(self._watch.live().values())
        self._capacity = self._sizing.capacity(nodes) if self._sizing.cpus else self._sizing.wanted(nodes)
        hands, backlog = self.hands, self._backlog
        if not available(backlog, hands):
            for call, member in list(self._members.items()):
                if backlog.idle(member.hand):  # an autoscaler can take its node back while the last beams finish
                    self._watch.kill(self._members.pop(call).actor)
        unclaimed = available(backlog, hands, SECONDS_BEFORE_NEW_WORKERS).total() - sum(map(backlog.idle, hands))
        if self._sizing.count and unclaimed > 0 and backlog.may_split:
            unclaimed = self._sizing.count  # one hard sentence can use them all, and each takes long to start
        needs = {"num_cpus": self._sizing.cpus, "num_gpus": self._sizing.gpus}
        needs["memory"] = self._sizing.reserved_memory(nodes)
        for _ in range(min(self._sizing.wanted(nodes) - len(hands), unclaimed)):
            actor = self._actor_class.options(**needs, max_concurrency=2).remote(self._settings)
            self._members[actor.ready.remote()] = _Member(actor, self._storage.errors)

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
        if not self._members:
            time.sleep(seconds)
        elif ray.wait(list(self._members), timeout=seconds)[0]:
            for call in ray.wait(list(self._members), num_returns=len(self._members), timeout=0)[0]:
                if self._hear(call):
                    heard.append(call)
        self._feed({self._members[call].hand for call in heard})
        self._share()
        for call in heard:
            member = self._members.pop(call)
            self._members[member.actor.poll.remote(member.sent, not member.room)] = member

    def _hear(self, call: Any) -> bool:
        """Says whether the worker lives on."""
        member = self._members[call]
        try:
            answer = ray.get(call)
        except RayError as error:
            self._lose(call, _cause_of(error))
            return False
        member.silence.end()
        if isinstance(answer, tuple):
            if not self._placed(member, *answer):
                self._watch.kill(self._members.pop(call).actor)
            return call in self._members
        self._enter(member, answer)
        if answer.refusal:
            raise UserError(answer.refusal + (f" (on node {member.host})" if self._sizing.cpus else ""))
        if answer.crash:
            self._watch.kill(self._members.pop(call).actor)
            self._bury(member, answer.crash)
        return not answer.crash

    def check_health(self) -> None:
        """Give up workers that have fallen silent, and settle who is to blame for those that are gone."""
        for call, member in list(self._members.items()):
            loading = member.node is None or (member.hand.setup is not None and not member.hand.ready)
            # A start that was given up may only have been slow, so the next gets longer.
            patience = self._settings.worker_timeout * (SLOW_START * (1 + self._failed_starts) if loading else 1)
            waits_for_a_node = member.node is None and self._sizing.cpus
            if not waits_for_a_node and member.silence.seconds() > patience:
                self._lose(call, f"it did not answer for {patience:.0f} s")
        for inquest in self._inquests.copy():
            node_lost = inquest.member.node not in self._watch.live()
            if node_lost or _succeeded(inquest.probe) or inquest.silence.seconds() > INQUEST_SECONDS:
                self._inquests.remove(inquest)
                self._bury(inquest.member, None if node_lost else inquest.cause)

    def _lose(self, call: Any, cause: str | None) -> None:
        member = self._members.pop(call)
        self._watch.kill(member.actor)
        if member.node is None or cause is None:
            self._bury(member, cause)
        else:
            self._inquests.append(_Inquest(member, cause, probe(member.node)))

    def _say_once(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s", message)

    def _placed(self, member: _Member, node: str, host: str, problem: str | None) -> bool:
        if problem is None:
            member.node, member.host = node, host
        # If the driver has had storage errors too, the fault is an outage and not this node's.
        elif self._storage.errors == member.errors_at_start:
            raise UserError(f"node {host} cannot reach the output: {problem}")
        return problem is None

    def _enter(self, member: _Member, report: Report) -> None:
        self._backlog.settle(member.hand, report.news, report.outlooks)
        self.stored += (replace(record, hypotheses=record.hypotheses[:1]) for record in report.news.stored)
        self.parts += bool(report.news.stored)
        self.storage_errors += report.storage_errors
        member.counters = report.counters
        self.work.states += report.counters.states
        self.work.steps += report.counters.steps
        self.work.offered_rows += report.counters.offered_rows
        for warning in report.warnings:
            self._say_once(logging.WARNING, f"on a worker: {warning}")
        if report.device:
            self._say_once(logging.INFO, f"searching on {report.device} of {member.host}")
        if report.received == member.sent:
            member.hand.ready, member.room = report.state is WorkerState.READY, report.room
        if report.room:
            self._failed_starts = 0

    def _feed(self, heard: set[Hand]) -> None:
        """Idle workers come first, so that what a busy one has released does not go back to it."""
        backlog, hands = self._backlog, self.hands
        idle = [member for member in self._members.values() if member.node and backlog.idle(member.hand)]
        busy = [member for member in self._members.values() if member.hand in heard and not backlog.idle(member.hand)]
        # Workers that are still starting will want their share, but not those that wait for a node.
        starting = max(0, min(self._capacity, len(hands)) - self.live)
        for member in idle + busy:
            if not backlog.queued:
                break
            if orders := backlog.deal(member.hand, member.room, hands, starting):
                member.actor.submit.remote(orders)
                member.sent, member.room = member.sent + 1, max(0, member.room - len(orders))
        there_is = available(backlog, hands) if idle else Counter()
        for member in idle:
            loading = member.hand.setup and not member.hand.ready
            if not loading and (plan := backlog.assign(member.hand, hands, there_is)):
                member.actor.load.remote(plan.name, plan.setup)
                member.sent, member.room = member.sent + 1, 0

    def _share(self) -> None:
        actors = {member.hand: member.actor for member in self._members.values()}
        for hand, units, ticket, keep in requests(self._backlog, list(actors)):
            if ticket is None:
                actors[hand].release.remote(units, keep)
            else:
                actors[hand].split.remote(ticket, units)

    def share_outputs(self) -> None:
        """Tell each piece of a split search what the others have found, so that γ rises for all."""
        untold = {split: split.take_untold() for split in self._backlog.splits}
        for member in self._members.values() if untold else ():
            unit = self._backlog.table.oldest(member.hand)
            if unit and unit.split and (outputs := untold.get(unit.split)):
                member.actor.offer.remote(unit.ticket, outputs)

    def _bury(self, member: _Member, cause: str | None) -> None:
        """`cause` is None if its node was lost."""
        self.deaths += 1
        held = self._backlog.table.count(member.hand)
        log.warning("a worker died (%s); it held %d sentence(s)", cause or "its node was lost", held)
        self._failed_starts += not held and cause is not None
        if self._failed_starts >= MAX_FAILED_STARTS + len(self._members) + len(self._inquests):
            raise UserError(f"workers keep dying as they start: {cause}; check each node's memory and packages")
        if failed := self._backlog.requeue(member.hand, cause):
            log.warning("line %d of setup %s is recorded as failed", failed[0].line, failed[0].setup)
            write_part(self._storage, failed)
            self.stored += failed
            self.failures += 1
            if self.failures >= MAX_FAILURES_WITHOUT_SUCCESS and not self.parts:
                raise UserError(f"every sentence so far has killed its worker: {cause}; see {self._watch.logs}")

    def close(self) -> None:
        """Have every worker store what it has and hand back its pieces, then end them all."""
        members, self._members = self._members, {}
        polls = {call: member for call, member in members.items() if not self._backlog.idle(member.hand)}
        if stops := {member.actor.stop.remote(): member for member in polls.values()}:
            seconds = _seconds_to_stop()
            late = ray.wait([*polls, *stops], num_returns=2 * len(stops), timeout=seconds)[1]
            if count := len(stops.keys() & late):
                log.warning(
                    "%d worker(s) did not store their last records in %g s; a resume searches them again",
                    count,
                    seconds,
                )
            for call, member in (polls | stops).items():
                if call not in late and _succeeded(call):
                    self._enter(member, ray.get(call))
        for member in members.values():
            self._watch.kill(member.actor)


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
