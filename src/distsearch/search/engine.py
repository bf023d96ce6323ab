"""The scheduler: it packs the next prefixes of many sentences' searches into each decoder batch."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from distsearch.records import Counters, Decoding, Record, Task, Tuning, Unsearchable
from distsearch.search.continuations import PendingContinuations, Pruner
from distsearch.search.pool import SlotBudget, pool_slots
from distsearch.search.protocol import Model
from distsearch.search.sentence import RunningTask, unfinished
from distsearch.search.tree import Ints

CPU_BATCH_SIZE = 192
GPU_BATCH_SIZE = 4096
WINDOW = 16  # children of each prefix that reach the host
NARROW = 8  # searches that want no more rows than this go first: they have many steps ahead, and each costs little
NOT_FINITE = "the model's scores are not finite; if the dtype is float16, use bfloat16 or float32"

Share = tuple[RunningTask, Ints]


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
        self.batch_size = tuning.batch_size or (GPU_BATCH_SIZE if on_gpu else CPU_BATCH_SIZE)
        self.counters = Counters(slots=slots or pool_slots(model, tuning))
        self._model = model
        self._decoding = decoding
        # While a GPU computes one batch, the host absorbs the one before and selects the next.
        self._overlap = on_gpu if overlap is None else overlap
        self._pool = SlotBudget(model, self.counters.slots, window, self.batch_size)
        self._pruner = Pruner(model.codec, window, in_place=not self._overlap)
        self._seats = list(range(min(self.batch_size, 1024)))
        model.allocate(self.counters.slots + 1, len(self._seats))
        self._queue: deque[RunningTask] = deque()
        self._active: list[RunningTask] = []  # oldest first
        self._under_way: deque[tuple[list[Share], PendingContinuations]] = deque()
        self._records: list[Record] = []
        self._underfilled = False

    @property
    def busy(self) -> bool:
        return bool(self._queue or self._active or self._records)

    @property
    def room(self) -> int:
        """How many more tasks would be of use now."""
        return max(0, self._sentences_wanted - len(self._active) - len(self._queue))

    @property
    def _sentences_wanted(self) -> int:
        # A search uses few rows at first. Start enough early that they can fill the batch when an older one ends.
        usual = max(2, min(self.batch_size // 8, 256))
        return usual + (len(self._active) if self._underfilled and self._seats else 0)

    def add(self, task: Task) -> None:
        try:
            sentence = RunningTask(task, self._model.codec, self._decoding, self._pool)
        except Unsearchable as error:
            self._records += unfinished(task, task.wanted, "skipped", str(error))
        else:
            self._queue.append(sentence)

    def run(self, tasks: Iterable[Task]) -> Iterator[Record]:
        """The records of all `tasks`, in the order that they finish."""
        waiting = deque(tasks)
        while waiting or self.busy:
            while waiting and self.room:
                self.add(waiting.popleft())
            yield from self.step()

    @torch.inference_mode()
    def step(self) -> list[Record]:
        """Run one batch, and return the records that it completed."""
        if not self._try_step():
            self.batch_size //= 2
            self._rewind()
        self._pool.tree.collect()
        self.counters.slots_used = self.counters.slots - self._pool.tree.free
        records, self._records = self._records, []
        return records

    def _try_step(self) -> bool:
        """False if the device ran out of memory."""
        try:
            self._admit()
            shares = self._select()
            if shares:
                self._under_way.append((shares, self._launch(shares)))
            if len(self._under_way) > (self._overlap and bool(shares)):
                self._absorb(*self._under_way.popleft())
        except torch.OutOfMemoryError:
            if self.batch_size == 1:
                raise
            return False
        return True

    def _admit(self) -> None:
        joining: list[RunningTask] = []
        wanted = self._sentences_wanted
        while self._queue and self._seats and len(self._active) < wanted:
            context = self._queue[0].context
            self._pool.require(context.slots)
            if self._active and not self._pool.admits(context):
                break
            sentence = self._queue.popleft()
            sentence.seat = self._seats.pop()
            sentence.context_slots = self._pool.tree.grow_roots(context.slots)
            joining.append(sentence)
            self._active.append(sentence)
        if joining:
            self._model.start(
                [sentence.seat for sentence in joining],
                [sentence.context for sentence in joining],
                [sentence.context_slots.tolist() for sentence in joining],
            )
        for sentence in joining:
            self._advance(sentence)

    def _select(self) -> list[Share]:
        self._pool.tree.collect()
        shares, rows = [], self.batch_size
        running = [(sentence, sentence.search) for sentence in self._active if sentence.search and not sentence.failure]
        for sentence, search in sorted(running, key=lambda pair: pair[1].demand > NARROW):
            offer = self._pool.offer(rows, oldest=sentence is self._active[0], busy=sentence.batches_under_way > 0)
            slots = search.select(offer)
            if len(slots):
                shares.append((sentence, slots))
                sentence.batches_under_way += 1
                rows -= len(slots)
                if not rows:
                    break
        self._underfilled = rows > self.batch_size // 4
        return shares

    def _launch(self, shares: list[Share]) -> PendingContinuations:
        tree = self._pool.tree
        slots = np.concatenate([slots for _, slots in shares])
        seats = np.repeat([sentence.seat for sentence, _ in shares], [len(slots) for _, slots in shares])
        rows = np.stack([seats, slots, tree.parent[slots], tree.token[slots], tree.depth[slots]])
        # Fetch one stop token more than a list can hold: its logprob bounds those of all the other stop tokens.
        stops = 1 + max(sentence.largest_list for sentence, _ in shares)
        pending = self._pruner.launch(self._model.step(torch.from_numpy(rows)), stops)
        self.counters.states += len(slots)
        self.counters.steps += 1
        self.counters.offered_rows += self.batch_size
        return pending

    def _absorb(self, shares: list[Share], pending: PendingContinuations) -> None:
        continuations = pending.wait()
        # A NaN or +inf anywhere in a row's logits makes all of its logprobs NaN.
        broken = np.isnan(continuations.stop_logprob[:, 0])
        any_broken = broken.any()
        if any_broken:
            continuations.stop_logprob[broken] = continuations.child_logprob[broken] = -np.inf
        start = 0
        for sentence, slots in shares:
            assert sentence.search is not None
            stop = start + len(slots)
            if any_broken and broken[start:stop].any():
                sentence.failure = NOT_FINITE
            sentence.search.absorb(slots, continuations.part(start, stop))
            sentence.batches_under_way -= 1
            self._advance(sentence)
            start = stop

    def _advance(self, sentence: RunningTask) -> None:
        self._records += sentence.advance()
        if sentence.finished:
            self._active.remove(sentence)
            self._seats.append(sentence.seat)
            self._pool.tree.release(sentence.context_slots)

    def _rewind(self) -> None:
        """After running out of memory mid-step: start the running searches again. Finished ones stay finished."""
        self._under_way.clear()
        self._pool.tree.clear()
        for sentence in reversed(self._active):
            sentence.rewind()
            self._seats.append(sentence.seat)
            self._queue.appendleft(sentence)
        self._active.clear()
        self._model.allocate(self.counters.slots + 1, len(self._seats))  # drops what it kept for the larger batches
        self._underfilled = False
