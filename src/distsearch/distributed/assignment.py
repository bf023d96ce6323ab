"""A worker's time with one engine: the units that it holds, and what becomes of them. No threads and no Ray."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from distsearch.distributed.messages import News, Order, Returned
from distsearch.engines.backend import SearchEngine
from distsearch.records import Record
from distsearch.records.results import ANSWERED
from distsearch.records.saved_walk import Cut, Outlook, Output, SavedWalk
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.parts import write_part
from distsearch.runs.plan import Want
from distsearch.runs.saved_walks import Question, delete_walks, questions_of, read_walks, write_walks
from distsearch.runs.storage import Storage

SAVE_SECONDS = 120.0
TELL_SECONDS = 0.25  # between two looks at whether a piece's γ has risen
MIN_STATES_TO_SAVE = 100  # fewer new states are quicker done again than stored


@dataclass
class Outbox:
    walks: dict[Question, list[SavedWalk]] = field(default_factory=dict)  # none where old ones may only be deleted
    proven: dict[Question, frozenset[int]] = field(default_factory=dict)  # the sizes that have such a record
    news: News = field(default_factory=News)

    def extend(self, later: "Outbox") -> None:
        for question, walks in later.walks.items():
            waiting = [walk for walk in self.walks.get(question, ()) if not walk.is_replaced(walks)]
            self.walks[question] = waiting + walks
        self.proven |= later.proven
        self.news.extend(later.news)

    @property
    def needs_storage(self) -> bool:
        return bool(self.walks or self.news.stored)

    def store(self, storage: Storage) -> None:
        """Walks come first, so that no stored record lacks its walk, and old walks go last."""

        def write(question: Question) -> list[str]:
            return write_walks(storage, question, self.walks[question], self.proven.get(question, ()))

        with ThreadPoolExecutor(8) as pool:
            replaced = [name for names in pool.map(write, self.walks) for name in names]
        if self.news.stored:
            write_part(storage, self.news.stored)
        delete_walks(storage, replaced)


@dataclass
class _Held:
    ticket: int
    wanted: set[Want]
    is_piece: bool
    questions: dict[str, Question]  # by kind
    cuts: int = 0
    saved: int = 0  # the prefixes of the walk that it stored last
    proven: dict[str, frozenset[int]] = field(default_factory=dict)  # sizes, by each kind that may have a stored walk
    told: set[tuple[int, ...]] = field(default_factory=set)  # outputs that the driver knows


class Assignment:
    def __init__(
        self, engine: SearchEngine, storage: Storage, setup: StoredSetup, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.engine = engine
        self._storage, self._setup, self._clock = storage, setup, clock
        self._held: dict[int, _Held] = {}  # by line, oldest first
        self._outbox = Outbox()
        self._saved_at = self._told_at = clock()

    def take_outbox(self) -> Outbox:
        outbox, self._outbox = self._outbox, Outbox()
        return outbox

    def submit(self, orders: Iterable[Order]) -> None:
        for ticket, task, look_in_store in orders:
            questions = questions_of(self._setup, task)
            held = self._held[task.line] = _Held(ticket, set(task.wanted), task.allowance is not None, questions)
            stored = (read_walks(self._storage, question) for question in questions.values() if look_in_store)
            saved = (*task.saved, *(walk for walks in stored for walk in walks))
            held.proven = {walk.search: frozenset() for walk in saved}
            held.told = {output.token_ids for walk in task.saved for output in walk.outputs}
            self.engine.add(replace(task, saved=saved))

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
            self._return(held, Cut(cut.done, cut.spent, (cut.kept.walk,)))
        else:
            self._save(line)
            self._return(held, None)
        handover.drop(line)
        del self._held[line]

    def split(self, ticket: int, pieces: int) -> None:
        """Cut up to so many pieces off a unit's walk, and go on with the rest."""
        line = self._line_of(ticket)
        if line is not None and (cut := self.engine.handover.cut(line, pieces)):
            self._held[line].is_piece = True
            self._return(self._held[line], cut)
        self._outbox.news.answers += 1

    def offer(self, ticket: int, outputs: tuple[Output, ...]) -> None:
        """Outputs that other pieces of the walk have found."""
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
                self._keep(self._held[line], ended)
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
        held, search = self._held[record.line], record.search
        held.wanted.remove((search, record.size))
        if record.status in ANSWERED and search in held.proven:
            self._outbox.proven[held.questions[search]] = held.proven[search] = held.proven[search] | {record.size}
            self._outbox.walks.setdefault(held.questions[search], [])
        if not held.wanted:
            del self._held[record.line]

    def _save(self, line: int) -> None:
        held, handover = self._held[line], self.engine.handover
        if held.is_piece:
            self._return(held, handover.cut(line, 0))  # the driver stores it with the other pieces
        # A later walk of the line starts with fewer states.
        elif abs(handover.expanded(line) - held.saved) >= MIN_STATES_TO_SAVE and (walk := handover.save(line)):
            self._keep(held, walk)

    def _keep(self, held: _Held, walk: SavedWalk) -> None:
        question, held.saved = held.questions[walk.search], walk.expanded
        self._outbox.extend(Outbox({question: [walk]}, {question: held.proven.setdefault(walk.search, frozenset())}))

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
