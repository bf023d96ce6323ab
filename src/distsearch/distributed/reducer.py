"""The reducer actor, which folds stored records into live statistics, and the driver's handle on it."""

import logging
import os
import socket
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distsearch.distributed.statistics import Snapshot, Statistics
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
            raise UserError(f"node {socket.gethostname()} cannot reach the output: {error}") from None
        self._statistics.add(records)
        return self._statistics.snapshot()


class ReducerHandle:
    """Only records that are already stored may be sent: a new reducer then finds all that a dead one had."""

    def __init__(self, output: str, storage_timeout: float, environment: dict[str, str]) -> None:
        self._arguments = output, storage_timeout, environment
        # Beside the driver, since worker nodes are the ones that get preempted.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        self._actor_class: Any = ray.remote(Reducer).options(num_cpus=0, scheduling_strategy=here)
        self.snapshot = Snapshot()
        self.restarts = self._restarts_in_a_row = 0
        self._start()

    def _start(self) -> None:
        self._actor: Any = self._actor_class.remote(*self._arguments)
        self._call: Any = self._actor.fold.remote([])

    def exchange(self, records: list[Record], seconds: float = 0) -> bool:
        """Move `records` to the reducer if it is free. Says whether `snapshot` covers every record so far."""
        if self._call is not None and ray.wait([self._call], timeout=seconds)[0]:
            try:
                self.snapshot, self._call = ray.get(self._call), None
                self._restarts_in_a_row = 0
            except RayTaskError as error:
                raise (error.cause if isinstance(error.cause, UserError) else error) from None
            except RayError:
                self._restarts_in_a_row += 1
                if self._restarts_in_a_row > MAX_RESTARTS_IN_A_ROW:
                    raise UserError("the reducer keeps dying; give the driver's node more memory") from None
                log.warning("the reducer died; rebuilding its statistics from the store")
                self.close()
                self.restarts += 1
                records.clear()
                self._start()
        if self._call is None and records:
            self._call = self._actor.fold.remote(records.copy())
            records.clear()
        return self._call is None

    def close(self) -> None:
        ray.kill(self._actor)
