"""The work that a run has yet to finish, and which worker should get it. It knows nothing of Ray."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from distsearch.distributed.messages import News, Order, Returned
from distsearch.distributed.split import Split
from distsearch.distributed.units import UnitTable, Worker, WorkUnit
from distsearch.engines.backend import loaded_as
from distsearch.records import Record, Task
from distsearch.records.kinds import search_kind, searches_where
from distsearch.records.saved_walk import Outlook, ResumableTask, SavedWalk
from distsearch.runs.plan import SetupPlan, make_task
from distsearch.runs.saved_walks import Question, delete_walks, question_of, write_walks
from distsearch.runs.storage import Storage
from distsearch.search.objectives import merge

# One death is most often an accident. Units that were on two dead workers are suspects: they run in groups that
# are halved at each further death, so that the innocent are soon cleared. One that kills three workers alone fails.
DEATHS_BEFORE_SUSPICION = 2
DEATHS_ALONE_BEFORE_FAILURE = 3
MORE_IF_ALIKE = 64  # lines past a worker's room, so that another worker need not read their common start too
PROVABLE = searches_where(lambda kind: kind.provable)


Work = tuple[SetupPlan, Iterator[Task], Mapping[int, Outlook | None]]  # and its lines that have a saved walk


@dataclass
class _Setup:
    plan: SetupPlan
    model: tuple[str | None, ...]
    fresh: Iterator[Task]  # lines become units only as they are dealt, so that a large test set costs no memory
    fresh_count: int
    continued: dict[int, Outlook | None]  # the fresh lines that have a saved walk

    def __post_init__(self) -> None:
        self._follows = bytes(line in self.plan.followers for line in self.plan.missing)

    @property
    def next_is_a_follower(self) -> int:
        return self._follows[-self.fresh_count]


class Backlog:
    def __init__(self, work: Iterable[Work], clock: Callable[[], float] = time.monotonic) -> None:
        self._setups = {
            plan.name: _Setup(plan, loaded_as(plan.setup), tasks, len(plan.missing), dict(continued))
            for plan, tasks, continued in work
        }
        self._tickets = itertools.count(1)
        self.clock = clock
        self.table = UnitTable()
        self.splits: dict[Split, Task] = {}
        self.total = self.unfinished
        self.retries = 0
        wants = {wants for setup in self._setups.values() for wants in setup.plan.missing.values()}
        self.may_split = any(search in PROVABLE for each in wants for search, _ in each)

    @property
    def unfinished(self) -> int:
        """Sentences, however many units each has."""
        return sum(map(self._unfinished, self._setups))

    @property
    def queued(self) -> Counter[str]:
        """Units by setup."""
        return +Counter({name: setup.fresh_count + self.table.count(name) for name, setup in self._setups.items()})

    def _unfinished(self, name: str) -> int:
        return self._setups[name].fresh_count + self.table.lines(name)

    def idle(self, worker: Worker) -> bool:
        return not self.table.count(worker)

    def assign(self, worker: Worker, workers: Sequence[Worker], available: Counter[str]) -> SetupPlan | None:
        """The setup to load, if this worker is idle and its own has no work `available`.

        It keeps its model if it can. Otherwise it takes the model with the fewest workers, so that several models
        are spread over the workers and not each loaded by all.
        """
        if not self.idle(worker) or not available or worker.setup in available:
            return None
        crowd = Counter(self._setups[other.setup].model for other in workers if other.setup)
        loaded = worker.setup and self._setups[worker.setup].model
        models = {name: self._setups[name].model for name in available}
        worker.setup, worker.ready = min(models, key=lambda name: (models[name] != loaded, crowd[models[name]])), False
        return self._setups[worker.setup].plan

    def deal(self, worker: Worker, room: int, workers: Sequence[Worker], starting: int = 0) -> list[Order]:
        """Up to `room` more units, but no more than a fair share, counting the workers that are `starting`."""
        oldest = self.table.oldest(worker)
        if worker.setup is None or room <= 0 or (oldest and oldest.group):
            return []
        setup, queue = self._setups[worker.setup], self.table.at(worker.setup)
        if oldest is None and (group := next((unit.group for unit in queue if unit.group), None)):
            dealt = [unit for unit in queue if unit.group is group]
        else:
            peers = sum(other.setup == worker.setup for other in workers) + starting
            share = max(0, -(-self._unfinished(worker.setup) // peers) - self.table.count(worker))
            dealt = [unit for unit in queue if not unit.group][: min(room, share)]
            while setup.fresh_count and len(dealt) < min(share, room + MORE_IF_ALIKE * setup.next_is_a_follower):
                task = next(setup.fresh)
                setup.fresh_count -= 1
                unit = WorkUnit(task, set(task.wanted), look_in_store=task.line in setup.continued)
                unit.outlook = setup.continued.pop(task.line, None)
                dealt.append(unit)
        return [self._order(unit, worker) for unit in dealt]

    def _order(self, unit: WorkUnit, worker: Worker) -> Order:
        self.table.move(unit, worker)
        unit.ticket, unit.cuts, worker.changed_at = next(self._tickets), 0, self.clock()
        task = unit.task
        if len(unit.wanted) < len(task.wanted):
            plan = self._setups[task.setup].plan
            task = make_task(plan, task.line, tuple(sorted(unit.wanted)), (*task.seeds, *unit.found))
        if split := unit.split:
            piece = {"allowance": split.out[unit].allowance, "spent_elsewhere": split.spent}
            return Order(unit.ticket, ResumableTask.of(task, saved=(split.with_best(unit),), **piece), False)
        saved = (unit.merged,) if unit.merged else ()
        return Order(unit.ticket, ResumableTask.of(task, saved=saved), unit.look_in_store)

    def settle(self, worker: Worker, news: News, outlooks: dict[int, Outlook] | None = None) -> None:
        """Enter a worker's news. What concerns a unit that it no longer owns, or was entered before, is ignored."""
        held = self.table.at(worker) if news.stored or news.awaited or outlooks else []
        by_line, by_ticket = {unit.task.line: unit for unit in held}, {unit.ticket: unit for unit in held}
        for record in news.stored:
            if (unit := by_line.get(record.line)) and record.setup == unit.task.setup:
                self._stored(unit, record)
        for returned in news.returned:
            unit = by_ticket.get(returned.ticket)
            if unit and self.table.place_of(unit) is worker and unit.cuts == returned.serial:
                self._returned(unit, returned)
        for ticket, outputs in news.found:
            if (unit := by_ticket.get(ticket)) and unit.split:
                unit.split.learn(outputs)
        for ticket, outlook in (outlooks or {}).items():
            if (unit := by_ticket.get(ticket)) and self.table.place_of(unit) is worker:
                unit.outlook = Outlook(outlook.spent, outlook.expected or (unit.outlook and unit.outlook.expected))
                if unit.split and outlook.expected:
                    unit.split.expected = outlook.expected
        if news.answers:
            worker.promised, worker.changed_at = 0, self.clock()

    def _stored(self, unit: WorkUnit, record: Record) -> None:
        if (record.search, record.size) not in unit.wanted or (unit.split and record.status != "failed"):
            return
        unit.wanted.remove((record.search, record.size))
        unit.deaths_alone = 0
        if search_kind(record.search).gives_seeds:
            unit.found += record.hypotheses
        if not unit.wanted:
            self._end(unit)

    def _end(self, unit: WorkUnit) -> None:
        """The unit's records are stored. If it is a piece, they say that the search has failed."""
        self.table.move(unit, None)
        if (split := unit.split) and self.splits.pop(split, None):
            split.abandoned = True  # the pieces that workers hold are dropped as they come back
            for other in self.table.at(unit.task.setup):
                if other.split is split:
                    self.table.move(other, None)

    def _returned(self, unit: WorkUnit, returned: Returned) -> None:
        unit.cuts += 1
        if (cut := returned.cut) is None:
            self._queue_again(unit)
            return
        if unit.split is None:
            unit.split, unit.merged = Split(cut.limit, cut.done), None
            unit.split.expected = unit.outlook and unit.outlook.expected
            unit.group = object()
            self.splits[unit.split] = unit.task
        split, unit.outlook = unit.split, None
        split.enter(unit, cut)
        if not cut.kept:
            self.table.move(unit, None)
        if split.abandoned:
            return
        for piece in split.take_waiting():
            split.out[self._queue_like(unit, split=split)] = piece
        if not split.out:
            del self.splits[split]
            self._queue_like(unit, merged=merge(split.parts()))

    def _queue_like(self, unit: WorkUnit, *, split: Split | None = None, merged: SavedWalk | None = None) -> WorkUnit:
        new = WorkUnit(unit.task, set(unit.wanted), list(unit.found), merged, split=split, group=object())
        new.look_in_store = True
        self.table.move(new, unit.task.setup)
        return new

    def _queue_again(self, unit: WorkUnit) -> None:
        """A released sentence. If only walks are left, each kind can go to a worker of its own."""
        kinds = sorted({search for search, _ in unit.wanted})
        unit.look_in_store, unit.group = True, unit.group and object()
        self.table.move(unit, unit.task.setup)
        if all(kind in PROVABLE for kind in kinds):
            for kind in kinds[1:]:
                wanted = {want for want in unit.wanted if want[0] == kind}
                unit.wanted, unit.group = unit.wanted - wanted, object()
                self.table.move(replace(unit, wanted=wanted, found=list(unit.found), group=object()), unit.task.setup)

    def requeue(self, worker: Worker, cause: str | None) -> list[Record]:
        """Take back a dead worker's units. `cause` is None if they cannot be to blame, as when a node is lost.

        Returns the `failed` records of a unit that is given up.
        """
        if not (held := self.table.at(worker)):
            return []
        first = held[0]
        if first.split and first.split.abandoned:
            self.table.move(first, None)
            return []
        first.deaths_alone += cause is not None and first.deaths >= DEATHS_BEFORE_SUSPICION and len(held) == 1
        for unit in held:
            unit.deaths += cause is not None
            unit.look_in_store = True
            self.table.move(unit, unit.task.setup)
        if first.deaths_alone >= DEATHS_ALONE_BEFORE_FAILURE:
            task, reason = first.task, f"{first.deaths} workers died while searching this sentence; the last: {cause}"
            self._end(first)
            return [Record(task.setup, task.line, task.source, *want, "failed", reason) for want in first.wanted]
        self.retries += len(held)
        suspects = [unit for unit in held if unit.deaths >= DEATHS_BEFORE_SUSPICION]
        half, groups = len(suspects) // 2 if cause else 0, (object(), object())
        for place, unit in enumerate(suspects):
            unit.group = groups[place >= half]
        return []

    def outlooks(self) -> list[Outlook]:
        """Of the walks that have one. A split walk has one for all its pieces."""
        outlooks = [each for setup in self._setups.values() for each in setup.continued.values() if each]
        spent = {split: split.spent for split in self.splits}
        for unit in self.table:
            if unit.outlook and unit.split in spent:
                spent[unit.split] += unit.outlook.spent
            elif unit.outlook:
                outlooks.append(unit.outlook)
        return outlooks + [Outlook(states, split.expected) for split, states in spent.items()]

    def split_walks(self) -> list[tuple[Question, list[SavedWalk]]]:
        """What only the driver knows, for the caller to save: the parts of each walk that is split or newly merged."""
        parts = [(task, split.parts()) for split, task in self.splits.items()]
        for unit in self.table:
            if unit.merged and not unit.merged_is_saved:
                parts.append((unit.task, [unit.merged]))
                unit.merged_is_saved = True
        return [(question_of(self._setups[task.setup].plan.setup, task, each[0].search), each) for task, each in parts]


def save_split_walks(storage: Storage, walks: Iterable[tuple[Question, list[SavedWalk]]]) -> None:
    for question, parts in walks:
        delete_walks(storage, write_walks(storage, question, [merge(parts)]))
