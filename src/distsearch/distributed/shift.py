"""A worker's time with one engine: the units that it holds, and what becomes of them. No threads and no Ray."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from distsearch.distributed.messages import News, Order, Returned
from distsearch.engines.backend import SearchEngine
from distsearch.records import Record
from distsearch.records.frontier import Cut, Frontier, Outlook, Output
from distsearch.runs.frontiers import FrontierFile, FrontierStore
from distsearch.runs.plan import Want

SAVE_SECONDS = 120.0
TELL_SECONDS = 0.25  # between two looks at whether a piece's γ has risen
MIN_STATES_TO_SAVE = 100  # fewer new states are quicker done again than stored


@dataclass
class Outbox:
    """To be stored in this order: frontiers first, so that no stored record lacks its frontier."""

    frontiers: dict[FrontierFile, Frontier | None] = field(default_factory=dict)  # None: delete it, after the records
    news: News = field(default_factory=News)

    def extend(self, later: "Outbox") -> None:
        self.frontiers |= later.frontiers
        self.news.extend(later.news)

    @property
    def needs_storage(self) -> bool:
        return bool(self.frontiers or self.news.stored)


@dataclass
class _Held:
    ticket: int
    wanted: set[Want]
    is_piece: bool
    cuts: int = 0
    saved: int = 0  # the states of the frontier that it stored last
    stored: set[str] = field(default_factory=set)  # the kinds that have a frontier in the store
    spent: set[str] = field(default_factory=set)  # the kinds that ran out of budget
    told: set[tuple[int, ...]] = field(default_factory=set)  # outputs that the driver knows


class Shift:
    def __init__(self, engine: SearchEngine, store: FrontierStore, clock: Callable[[], float] = time.monotonic) -> None:
        self.engine = engine
        self._store, self._clock = store, clock
        self._held: dict[int, _Held] = {}  # by line, oldest first
        self._outbox = Outbox()
        self._saved_at = self._told_at = clock()

    def take_outbox(self) -> Outbox:
        outbox, self._outbox = self._outbox, Outbox()
        return outbox

    def submit(self, orders: Iterable[Order]) -> None:
        for ticket, task, look_in_store in orders:
            held = self._held[task.line] = _Held(ticket, set(task.wanted), task.allowance is not None)
            stored = self._store.read(task) if look_in_store else []
            frontiers = sorted((*task.frontiers, *stored), key=lambda frontier: frontier.expanded)
            held.stored = {frontier.search for frontier in frontiers}
            held.told = {output.token_ids for frontier in task.frontiers for output in frontier.outputs}
            furthest = {frontier.search: frontier for frontier in frontiers}
            self.engine.add(replace(task, frontiers=tuple(furthest.values())))

    def release(self, count: int, keep: int) -> None:
        """Give back up to `count` units, youngest first, of those that lose no work by it."""
        count = max(0, min(count, len(self._held) - keep))
        for line in [line for line in reversed(self._held) if self.engine.handover.movable(line)][:count]:
            self._release(line)
        self._outbox.news.answers += 1

    def release_all(self) -> None:
        for line in list(self._held):
            self._release(line)

    def _release(self, line: int) -> None:
        held, handover = self._held[line], self.engine.handover
        if held.is_piece:
            cut = handover.cut(line, 0)
            assert cut and cut.kept
            self._return(held, Cut(cut.done, cut.spent, (cut.kept.frontier,)))
        else:
            self._save(line)
            self._return(held, None)
        handover.drop(line)
        del self._held[line]

    def split(self, ticket: int, pieces: int) -> None:
        """Cut up to so many pieces off a unit's search, and go on with the rest."""
        line = self._line_of(ticket)
        if line is not None and (cut := self.engine.handover.cut(line, pieces)):
            self._held[line].is_piece = True
            self._return(self._held[line], cut)
        self._outbox.news.answers += 1

    def offer(self, ticket: int, outputs: tuple[Output, ...]) -> None:
        """Outputs that other pieces of the search have found."""
        if (line := self._line_of(ticket)) is not None and self._held[line].is_piece:
            self._held[line].told |= {output.token_ids for output in outputs}
            self.engine.handover.offer(line, outputs)

    def outlooks(self) -> dict[int, Outlook]:
        return {self._held[line].ticket: outlook for line, outlook in self.engine.handover.outlooks().items()}

    def step(self) -> None:
        records = self.engine.step()
        for line, ended in self.engine.handover.take_ended():
            if isinstance(ended, Cut):
                self._return(self._held.pop(line), ended)
            else:
                self._keep(line, ended)
                self._held[line].spent.add(ended.search)
        for record in records:
            self._finish(record)
        now = self._clock()
        if now - self._saved_at >= SAVE_SECONDS:
            self._saved_at = now
            for line in self._held:
                self._save(line)
        if now - self._told_at >= TELL_SECONDS:
            self._told_at = now
            self._tell()

    def _finish(self, record: Record) -> None:
        self._outbox.news.stored.append(record)
        held = self._held[record.line]
        held.wanted.remove((record.search, record.size))
        if record.search in held.stored - held.spent and all(search != record.search for search, _ in held.wanted):
            self._outbox.frontiers[self._store.file(record.line, record.search)] = None
        if not held.wanted:
            del self._held[record.line]

    def _save(self, line: int) -> None:
        held, handover = self._held[line], self.engine.handover
        if held.is_piece:
            self._return(held, handover.cut(line, 0))  # the driver stores it with the other pieces
            return
        if abs(handover.expanded(line) - held.saved) >= MIN_STATES_TO_SAVE:  # a later pass starts with fewer
            for frontier in handover.frontiers(line):
                self._keep(line, frontier)

    def _keep(self, line: int, frontier: Frontier) -> None:
        self._outbox.frontiers[self._store.file(line, frontier.search)] = frontier
        self._held[line].stored.add(frontier.search)
        self._held[line].saved = frontier.expanded

    def _tell(self) -> None:
        for line, held in self._held.items():
            outputs = self.engine.handover.outputs(line) if held.is_piece else ()
            if untold := tuple(output for output in outputs if output.token_ids not in held.told):
                held.told = {output.token_ids for output in outputs}
                self._outbox.news.found.append((held.ticket, untold))

    def _return(self, held: _Held, cut: Cut | None) -> None:
        self._outbox.news.returned.append(Returned(held.ticket, held.cuts, cut))
        held.cuts += 1

    def _line_of(self, ticket: int) -> int | None:
        return next((line for line, held in self._held.items() if held.ticket == ticket), None)
