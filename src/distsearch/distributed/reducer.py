"""The reducer actor, which folds stored records into live statistics, and the driver's handle on it."""

import logging
import os
import socket
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distsearch.analysis.live import Snapshot, Statistics
from distsearch.distributed.heartbeat import SLOW_START, Silence
from distsearch.distributed.messages import WorkerSettings
from distsearch.distributed.nodes import NodeWatch
from distsearch.records import Record, UserError
from distsearch.runs.reader import Run
from distsearch.runs.storage import Storage, StorageError

log = logging.getLogger(__name__)

MAX_RESTARTS_IN_A_ROW = 10


class Reducer:
    def __init__(self, output: str, storage_timeout: float, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self._storage = Storage(output, storage_timeout)
        self._statistics: Statistics | None = None

    def fold(self, records: list[Record]) -> Snapshot:
        try:
            self._statistics = self._statistics or Statistics(Run(self._storage))
        except StorageError as error:  # it has its node's credentials, which may not be the driver's
            raise UserError(f"{error} (on node {socket.gethostname()})") from None
        self._statistics.add(records)
        return self._statistics.snapshot()

    def ping(self) -> None:
        """Answered by a second thread, while the first folds."""


class ReducerHandle:
    """Only records that are already stored may be sent: a new reducer then finds all that a dead one had."""

    def __init__(self, settings: WorkerSettings, watch: NodeWatch) -> None:
        self._settings, self._watch = settings, watch
        # Beside the driver, since worker nodes are the ones that get preempted.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        self._actor_class: Any = ray.remote(Reducer).options(num_cpus=0, max_concurrency=2, scheduling_strategy=here)
        self.snapshot = Snapshot()
        self.restarts = self._restarts_in_a_row = 0
        self._start()

    def _start(self) -> None:
        settings = self._settings
        self._actor: Any = self._actor_class.remote(settings.output, settings.storage_timeout, settings.environment)
        self._call: Any = self._actor.fold.remote([])
        self._ping: Any = self._actor.ping.remote()
        self._silence, self._patience = Silence(), SLOW_START * settings.worker_timeout

    def exchange(self, records: list[Record], seconds: float = 0) -> bool:
        """Move `records` to the reducer if it is free. Says whether `snapshot` covers every record so far."""
        if self._call is not None and ray.wait([self._call], timeout=seconds)[0]:
            try:
                self.snapshot, self._call = ray.get(self._call), None
                self._restarts_in_a_row, self._patience = 0, self._settings.worker_timeout
                self._silence.end()
            except RayTaskError as error:
                raise (error.cause if isinstance(error.cause, UserError) else error) from None
            except RayError:
                self._restart(records, "died")
        elif self._call is not None and self._frozen():
            self._restart(records, "stopped answering")
        if self._call is None and records:
            self._call = self._actor.fold.remote(records.copy())
            records.clear()
        return self._call is None

    def _frozen(self) -> bool:
        """Reading a large store takes long, but the reducer answers pings meanwhile."""
        if ray.wait([self._ping], timeout=0)[0]:
            self._ping = self._actor.ping.remote()
            self._silence.end()
        return self._silence.seconds() > self._patience

    def _restart(self, records: list[Record], what_happened: str) -> None:
        self._watch.live()  # it may be all of Ray that is gone
        self._restarts_in_a_row += 1
        if self._restarts_in_a_row > MAX_RESTARTS_IN_A_ROW:
            raise UserError("the reducer keeps dying; give the driver's node more memory")
        log.warning("the reducer %s; rebuilding its statistics from the store", what_happened)
        self.close()
        self.restarts += 1
        records.clear()
        self._start()

    def close(self) -> None:
        self._watch.kill(self._actor)
