"""The driver's view of Ray's nodes, and the end of a run whose Ray is gone."""

import os
import threading
from contextlib import suppress
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distsearch.distributed.cluster import Connection
from distsearch.distributed.heartbeat import Silence
from distsearch.distributed.sizing import Resources
from distsearch.records import UserError

_POLL_SECONDS = 0.5


def live_nodes() -> dict[str, Resources]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


def probe(node: str) -> Any:
    """A call that succeeds only if this node lives."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(lambda: None).options(num_cpus=0, max_retries=0, scheduling_strategy=there).remote()


class NodeWatch:
    """It asks from a thread of its own, since a question to a dead head never returns."""

    def __init__(self, connection: Connection) -> None:
        self.logs = connection.logs
        self._servers = {server: server.name() for server in connection.servers}
        self._own = ray.get_runtime_context().get_node_id()
        # Ray ends a driver that has had no head for this long, without any clean-up. We must be sooner.
        self._patience = float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60)) / 2  # noqa: SIM112
        self._nodes, self._silence = live_nodes(), Silence()
        self._closed = threading.Event()
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._poller.start()

    def _poll(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(Exception):  # an error is no answer, and the silence goes on
                self._nodes = live_nodes()
                self._silence.end()

    def live(self) -> dict[str, Resources]:
        """Raises UserError if the run cannot go on."""
        if cause := self._loss():
            raise UserError(f"{cause} (see {self.logs}); stored work is safe, so run the job again to resume")
        return self._nodes

    def _loss(self) -> str | None:
        for server, name in self._servers.items():
            if not _running(server):
                return f"Ray's {name} was killed or crashed, perhaps for lack of memory"
        if self._own not in self._nodes:
            return "Ray has lost the driver's own node"
        if self._silence.seconds() > self._patience:
            return f"Ray's head has not answered for {self._patience:.0f} s"
        return None

    def kill(self, actor: Any) -> None:
        """`ray.kill` waits for the head. Once that is lost, actors end by themselves."""
        if not self._loss():
            killing = threading.Thread(target=ray.kill, args=(actor,), daemon=True)
            killing.start()
            while killing.is_alive() and not self._loss():
                killing.join(_POLL_SECONDS)

    def close(self) -> None:
        self._closed.set()
        self._poller.join(2 * _POLL_SECONDS)


def _running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
