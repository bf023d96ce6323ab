"""The driver's loop: from a plan to a store that lacks nothing."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from distsearch.distributed.assignment import SAVE_SECONDS
from distsearch.distributed.backlog import Backlog, save_split_walks
from distsearch.distributed.forecast import seconds_left
from distsearch.distributed.messages import WorkerSettings
from distsearch.distributed.nodes import NodeWatch
from distsearch.distributed.pool import WorkerPool
from distsearch.distributed.progress import Progress
from distsearch.distributed.reducer import ReducerHandle
from distsearch.distributed.sizing import Sizing
from distsearch.runs.compaction import merge_fresh_parts
from distsearch.runs.lease import Lease
from distsearch.runs.storage import Storage

TICK_SECONDS = 0.5
PARTS_BETWEEN_MERGES = 500
_RATE_TICKS = 20


class DriverLoop:
    def __init__(
        self, settings: WorkerSettings, sizing: Sizing, backlog: Backlog, storage: Storage, watch: NodeWatch
    ) -> None:
        self._backlog, self._storage, self._watch = backlog, storage, watch
        self._pool = WorkerPool(settings, sizing, backlog, storage, watch)
        self._reducer = ReducerHandle(settings, watch)
        self._started: float | None = None
        self._recent: deque[tuple[float, int]] = deque(maxlen=_RATE_TICKS)  # (time, states)
        self._merging: Future[None] | None = None
        self._merged_at = 0
        self._saving: Future[None] | None = None
        self._saved_at = time.monotonic()

    def run(
        self, lease: Lease, stop: threading.Event, placement_timeout: float, publish: Callable[[Progress], None]
    ) -> None:
        with closing(self._reducer), ThreadPoolExecutor(2) as background:
            try:
                while self._backlog.unfinished and not stop.is_set():
                    if lease.lost:
                        raise lease.lost
                    self._pool.check_health()
                    self._pool.resize(placement_timeout)
                    self._reducer.exchange(self._pool.stored)
                    self._pool.share_outputs()
                    self._merge_if_due(background)
                    self._save_if_due(background)
                    publish(self._progress())
                    tick = time.monotonic() + TICK_SECONDS
                    while self._backlog.unfinished and not stop.is_set() and (left := tick - time.monotonic()) > 0:
                        self._pool.serve(min(left, 0.2))
                        if self._started is None and self._backlog.queued.total() < self._backlog.total:
                            self._started = time.monotonic()
            except BaseException:
                self._storage.cancel.set()  # otherwise we could not exit while a merge waits out an outage
                raise
            finally:
                self._pool.close()
            if self._saving:
                self._saving.result()
            save_split_walks(self._storage, self._backlog.split_walks())
            while not stop.is_set() and not self._reducer.exchange(self._pool.stored, TICK_SECONDS):
                self._watch.live()
            publish(self._progress())

    def _merge_if_due(self, background: ThreadPoolExecutor) -> None:
        if self._merging and self._merging.done():
            self._merging.result()
            self._merging = None
        if self._merging is None and self._pool.parts - self._merged_at >= PARTS_BETWEEN_MERGES:
            self._merging, self._merged_at = background.submit(merge_fresh_parts, self._storage), self._pool.parts

    def _save_if_due(self, background: ThreadPoolExecutor) -> None:
        if self._saving and self._saving.done():
            self._saving.result()
            self._saving = None
        if self._saving is None and time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self._saving = background.submit(save_split_walks, self._storage, self._backlog.split_walks())
            self._saved_at = time.monotonic()

    def _progress(self) -> Progress:
        pool, backlog, now = self._pool, self._backlog, time.monotonic()
        if self._recent and not self._recent[0][1]:
            self._recent.clear()  # the first states took an unknown time, so the rate starts after them
        self._recent.append((now, pool.work.rows))
        then, states_then = self._recent[0]
        finished = backlog.total - backlog.unfinished
        rate = (pool.work.rows - states_then) / (now - then) if now > then else 0
        held = sum(map(backlog.table.count, pool.workers))
        return Progress(
            sentences=backlog.total,
            finished=finished,
            queued=backlog.queued.total(),
            seconds=now - (self._started or now),
            seconds_left=seconds_left(finished, held, backlog.unfinished, backlog.outlooks(), pool.work.rows, rate),
            states_per_second=rate,
            workers=pool.live,
            work=replace(pool.counters()),
            retries=backlog.retries,
            worker_deaths=pool.deaths,
            reducer_restarts=self._reducer.restarts,
            storage_errors=pool.storage_errors + self._storage.errors,
            statistics=self._reducer.snapshot,
        )
