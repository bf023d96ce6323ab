"""The engine: it seats sentences, runs their stages in turn, and has the fetcher compute what the searches ask for."""

import logging
import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import cast

import numpy as np
import torch

from distsearch.constraints.guides import Guides
from distsearch.constraints.notices import line_notices
from distsearch.records import Counters, Decoding, Record, Task, Tuning, Unsearchable
from distsearch.records.alike import alike_groups
from distsearch.records.fields import varying_text
from distsearch.records.kinds import BEAM, DRAWS, MBR, REFERENCE
from distsearch.records.memory import is_out_of_memory
from distsearch.records.saved_walk import Handover, ResumableTask
from distsearch.search.arrays import Ints
from distsearch.search.decoders.beam import Beams
from distsearch.search.decoders.draws import Draws
from distsearch.search.decoders.forced import References
from distsearch.search.decoders.rejection import ConstrainedDraws
from distsearch.search.judges.choice import Judges
from distsearch.search.method import EngineParts, Method, Needs
from distsearch.search.objectives import OBJECTIVES
from distsearch.search.protocol import Codec, Model
from distsearch.search.sentence import RunningTask, unfinished
from distsearch.search.stage import Result, Stage
from distsearch.search.tree.fetcher import Fetcher
from distsearch.search.tree.pool import pool_slots
from distsearch.search.walk.walks import Walks

log = logging.getLogger(__name__)

METHODS: dict[str, Callable[[EngineParts], Method]] = {
    BEAM: Beams,
    DRAWS: Draws,
    MBR: Draws,
    REFERENCE: References,
    **dict.fromkeys(OBJECTIVES, Walks),
}
UNDER_A_CONSTRAINT = METHODS | dict.fromkeys((DRAWS, MBR), ConstrainedDraws)

CPU_BATCH_SIZE = 240  # more would be a little faster still, but the logits of a large vocabulary take much memory
GPU_BATCH_SIZE = 4096
WINDOW = 16  # children of each prefix that usually reach the host
ROWS_PER_NEWCOMER = 24  # sentences join in groups, one for this many rows of a batch, since the encoder is faster so
FIRST_ROWS_PER_SENTENCE = 8  # a guess, until a task has shown what is wanted
TOKENS_PER_ROW = 4  # newcomers are read this many tokens at a time for each row of a batch, padding included
FIRST_PATIENCE = 100  # steps before a halved batch is doubled again; each failure doubles them
ROUNDS = 4  # how often in a step the searches may go on with rows that are in the tree already


class Engine:
    """Add tasks at any time, and call `step` while it is busy.

    `slots`, `window` and `overlap` override what the engine would choose; no value changes a result.
    """

    def __init__(
        self,
        model: Model,
        decoding: Decoding,
        tuning: Tuning,
        *,
        slots: int | None = None,
        window: int = WINDOW,
        overlap: bool | None = None,
    ) -> None:
        on_gpu = model.device.type == "cuda"
        self.counters = Counters(slots=slots or pool_slots(model, tuning))
        self.batch_size = tuning.batch_size or (GPU_BATCH_SIZE if on_gpu else CPU_BATCH_SIZE)
        if slots_per_row := model.slot_cost.slots_per_row:
            self.batch_size = min(self.batch_size, max(1, self.counters.slots // slots_per_row))
        self._full_batch_size = self.batch_size
        self._steps_to_grow = self._patience = FIRST_PATIENCE
        self._model = model
        self._decoding = decoding
        # While a GPU computes one batch, the host takes in the one before and prepares the next.
        self._overlap = on_gpu if overlap is None else overlap
        # Greedy search needs a sentence for each row, and each sentence at least two slots.
        rows_at_once = self.batch_size * (1 + self._overlap)
        self._seats = max(1, min(rows_at_once + self._group_size, self.counters.slots // 2))
        # The parts refer to each other. They hold the engine and the model weakly, so that the pool goes with those.
        engine = weakref.proxy(self)
        held, drop = partial(Engine._held, engine), partial(Engine._drop, engine)
        self._fetcher = Fetcher(weakref.proxy(model), decoding, self.counters.slots, self._seats, window, held)
        self._resumable: dict[int, RunningTask] = {}  # by line
        parts = EngineParts(self._fetcher, model.codec, decoding, self._seats, rows_at_once, self._resumable, drop)
        methods = {make: make(parts) for make in dict.fromkeys([*METHODS.values(), ConstrainedDraws])}
        self.handover: Handover = cast(Walks, methods[Walks]).saving
        self._methods = methods
        model.allocate(self.counters.slots + 1, self._seats)
        self._lost_pool = False

        codec = model.codec
        self._token_text = cache(lambda token: codec.decode((token, codec.stop_ids[0])))
        self._waiting: deque[tuple[RunningTask, Needs]] = deque()
        self._seated: dict[int, RunningTask] = {}
        self._unread: list[RunningTask] = []  # seated, but the model has yet to read them
        self._free_seats = list(reversed(range(self._seats)))
        self._rows_per_sentence = FIRST_ROWS_PER_SENTENCE
        self._records: list[Record] = []
        self._guides, self._judges = Guides(decoding), Judges(decoding)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._seated or self._records)

    @property
    def room(self) -> int:
        """How many more tasks would be of use now."""
        return max(0, self._newcomers_wanted + self._group_size - len(self._waiting))

    @property
    def _group_size(self) -> int:
        return max(1, self.batch_size // ROWS_PER_NEWCOMER)

    @property
    def _newcomers_wanted(self) -> int:
        """Enough to fill the next batch."""
        lacking = self.batch_size - len(self._fetcher.queue)
        return max(math.ceil(lacking / self._rows_per_sentence), self._group_size) if lacking > 0 else 0

    @property
    def codec(self) -> Codec:
        return self._model.codec

    def is_passage(self, task: Task) -> bool:
        """Whether its event names a long text."""
        return self._judges.of_line(task, self.codec, self.codec.max_length).is_passage

    def warnings(self, tasks: Sequence[Task]) -> list[str]:
        """What the user should know of the constraints that these lines bring."""
        codec = self._model.codec
        return line_notices(self._decoding, tasks, codec.spelling, codec.max_length)

    def add(self, task: Task) -> None:
        try:
            sentence = RunningTask(
                task, self._model.codec, self._decoding, self._token_text, self._guides, self._judges
            )
        except Unsearchable as error:
            self._records += unfinished(task, task.wanted, "skipped", str(error))
            return
        if sentence.stages:
            each = [self._method(sentence, kind).needs(kind, sizes) for kind, sizes in sentence.stages]
            if isinstance(task, ResumableTask):
                self._resumable[task.line] = sentence
                each += (self._methods[Walks].needs(old.search, list(old.states)) for old in task.saved)
            needs = Needs._make(map(max, zip(*each, strict=True)))
            self._rows_per_sentence = needs.rows
            self._waiting.append((sentence, needs))

    def run(self, tasks: Iterable[Task]) -> Iterator[Record]:
        """The records of all `tasks`, in the order that they finish."""
        return chain.from_iterable(self.steps(tasks))

    def steps(self, tasks: Iterable[Task]) -> Iterator[list[Record]]:
        """The same, step by step."""
        tasks = list(tasks)
        groups = alike_groups([varying_text(self._decoding.prompt, task.source, task.fields) for task in tasks])
        waiting = deque(tasks[index] for group in groups for index in group)
        while waiting or self.busy:
            while waiting and self.room:
                self.add(waiting.popleft())
            yield self.step()

    @torch.inference_mode()
    def step(self) -> list[Record]:
        """Run one batch, and return the records that it completed."""
        self._admit()
        if not self._try_batch():
            self.batch_size //= 2
            self._steps_to_grow = self._patience = 2 * self._patience
            log.warning("the device ran out of memory, so batches have %s rows for now", f"{self.batch_size:,}")
            self._fetcher.forget_slots()
            self._unread, self._lost_pool = list(self._seated.values()), True
        elif self.batch_size < self._full_batch_size:
            self._steps_to_grow -= 1
            if not self._steps_to_grow:
                self.batch_size, self._steps_to_grow = min(2 * self.batch_size, self._full_batch_size), self._patience
        rounds = 0
        while self._advance() and (queued := len(self._fetcher.queue)) < self.batch_size:
            if (rounds := rounds + 1) >= ROUNDS and (queued or self._records):
                break
        self.counters.slots_used = int(self._fetcher.pool.used.sum()) + self._fetcher.pool.prompts.in_use
        records, self._records = self._records, []
        return records

    def _try_batch(self) -> bool:
        """False if the device ran out of memory."""
        try:
            if self._lost_pool:
                self._model.allocate(self.counters.slots + 1, self._seats)  # drops what it kept for larger batches
                self._lost_pool = False
            self._read_newcomers()
            rows = self._fetcher.launch(self.batch_size)
            if rows:
                self.counters.rows += rows
                self.counters.steps += 1
                self.counters.offered_rows += self.batch_size
            if len(self._fetcher.under_way) > (self._overlap and rows > 0):
                for seat, reason in self._fetcher.land().items():
                    self._fail(self._seated[seat], reason)
        except RuntimeError as error:
            if self.batch_size == 1 or not is_out_of_memory(error):
                raise
            return False
        return True

    def _admit(self) -> None:
        fetcher, pool = self._fetcher, self._fetcher.pool
        wanted = min(self._newcomers_wanted, len(self._waiting), len(self._free_seats))
        if not wanted:
            return
        joining: list[tuple[RunningTask, Needs]] = []
        while len(joining) < wanted:
            sentence = self._waiting[0][0]
            if not (stretch := pool.hold(sentence.context, not (self._seated or joining), fetcher.sweep)):
                break
            sentence.stretch = stretch
            joining.append(self._waiting.popleft())
        if not joining:
            return
        sentences = [sentence for sentence, _ in joining]
        seats = np.array([self._free_seats.pop() for _ in sentences])
        roots = fetcher.tree.roots(seats, np.array([sentence.context.decoder_ids[-1] for sentence in sentences]))
        _, children, stops, sums = np.array([needs for _, needs in joining]).T
        fetcher.usual_children[seats], fetcher.usual_stops[seats], fetcher.wants_sums[seats] = children, stops, sums
        fetcher.longest[seats] = [sentence.lengths.longest for sentence in sentences]
        fetcher.shortest[seats] = [sentence.lengths.shortest for sentence in sentences]
        fetcher.guides[seats] = guides = [sentence.guide for sentence in sentences]
        fetcher.is_guided[seats] = list(map(bool, guides))
        pool.seat(seats, roots * [len(sentence.stages) > 1 for sentence in sentences])
        for sentence, seat, root in zip(sentences, seats.tolist(), roots.tolist(), strict=True):
            sentence.seat, sentence.root = seat, root
            self._seated[sentence.seat] = sentence
        self._unread += sentences
        self._move_on(sentences)

    def _read_newcomers(self) -> None:
        """Those of like lengths go together, so that an encoder has little padding."""
        unread = [sentence for sentence in self._unread if self._seated.get(sentence.seat) is sentence]
        while unread:
            unread.sort(key=lambda sentence: sentence.stretch.unfilled())  # again, as others may have filled some
            count = max(1, TOKENS_PER_ROW * self.batch_size // max(1, unread[-1].stretch.unfilled()))
            sentences, unread, contexts = unread[-count:], unread[:-count], []
            for sentence in sentences:
                stored = sentence.context.slots - sentence.stretch.unfilled()
                contexts.append(replace(sentence.context, stored=stored) if stored else sentence.context)
                sentence.stretch.mark_filled()
            slots = [sentence.stretch.all_slots() for sentence in sentences]
            self._model.start([sentence.seat for sentence in sentences], contexts, slots)
        self._unread = []

    def _advance(self) -> bool:
        """Let every search go on as far as one round of rows allows. False if none could."""
        advanced = False
        for method in self._methods.values():
            advanced |= method.advance()
            self._take_results(method)
        return advanced

    def _take_results(self, method: Method) -> None:
        results, method.results = method.results, []
        self._records += filter(None, (self._seated[result.seat].record(result) for result in results))
        sentences = (self._seated[seat] for seat in dict.fromkeys(result.seat for result in results))
        self._move_on([sentence for sentence in sentences if not sentence.lacking])

    def _move_on(self, sentences: list[RunningTask]) -> None:
        """Start each sentence's next stage, or free its seat."""
        stages: dict[Method, list[Stage]] = defaultdict(list)
        for sentence in sentences:
            if sentence.stages:
                stage = sentence.next_stage()
                stages[self._method(sentence, stage.kind)].append(stage)
            else:
                del self._seated[sentence.seat]
                self._resumable.pop(sentence.task.line, None)
                self._free_seats.append(sentence.seat)
                self._fetcher.guides[sentence.seat], self._fetcher.is_guided[sentence.seat] = None, False
                self._fetcher.pool.unseat(sentence.seat, sentence.stretch)
        for method, starting in stages.items():
            method.start(starting)
            self._take_results(method)

    def _drop(self, line: int) -> None:
        if (sentence := self._resumable.pop(line, None)) is None:
            return
        if sentence.seat < 0:
            self._waiting = deque(waiting for waiting in self._waiting if waiting[0] is not sentence)
            return
        self._fetcher.cancel(sentence.seat)
        self._method(sentence, sentence.kind).drop(sentence.seat)
        sentence.stages.clear()
        self._move_on([sentence])

    def _method(self, sentence: RunningTask, kind: str) -> Method:
        return self._methods[(UNDER_A_CONSTRAINT if sentence.guide else METHODS)[kind]]

    def _fail(self, sentence: RunningTask, reason: str) -> None:
        method = self._method(sentence, sentence.kind)
        self._fetcher.cancel(sentence.seat)
        method.drop(sentence.seat)
        method.results += (Result(sentence.seat, size, "failed", reason=reason) for size in sentence.lacking)
        self._take_results(method)

    def _held(self) -> Ints:
        roots = np.array([sentence.root for sentence in self._seated.values()], np.int64)
        return np.concatenate([roots, *(method.held() for method in self._methods.values())])
