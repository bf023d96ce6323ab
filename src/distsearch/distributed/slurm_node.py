"""One node of a Ray cluster within a Slurm job. `cluster/slurm.sbatch` runs this once on each of the job's nodes.

    python -m distsearch.distributed.slurm_node HEAD_NODE HOST:PORT

The node that Slurm calls HEAD_NODE becomes the head, at that address. The token is taken from RAY_AUTH_TOKEN. A node
ends when its standard input does.
"""

import os
import select
import socket
import subprocess
import sys
import time

from distsearch.distributed.allocation import own_allocation
from distsearch.distributed.sandbox import OBJECT_STORE_BYTES, Sandbox
from distsearch.records import UserError

HEAD_SECONDS = 300


def ray_start(address: str, head: bool) -> list[str]:
    allocation = own_allocation()
    flags = {
        "num-cpus": allocation.cpus,
        "num-gpus": allocation.gpus,
        "memory": allocation.memory,
        "object-store-memory": OBJECT_STORE_BYTES,
        # Any free ports, since another job's Ray may hold the usual ones.
        **dict.fromkeys(("min-worker-port", "max-worker-port", "dashboard-agent-listen-port"), 0),
        **({"port": address.rpartition(":")[2], "include-dashboard": "false"} if head else {"address": address}),
    }
    given = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    return [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *["--head"] * head, *given]


def _await_head(address: str) -> None:
    host, _, port = address.rpartition(":")
    deadline = time.monotonic() + HEAD_SECONDS
    while True:
        try:
            return socket.create_connection((host, int(port)), timeout=5).close()
        except OSError as error:
            if time.monotonic() > deadline:
                raise UserError(f"cannot reach Ray's head at {address}: {error}; check the firewall") from None
            time.sleep(1)


def serve(head_node: str, address: str) -> None:
    head = os.environ["SLURMD_NODENAME"] == head_node
    if not head:
        _await_head(address)
    with Sandbox() as sandbox:
        with sandbox.starting():
            node = subprocess.Popen(ray_start(address, head), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        while not select.select([sys.stdin], [], [], 1)[0]:
            if node.poll() is not None:
                raise UserError(f"Ray ended with status {node.returncode}; see {sandbox.logs}")


if __name__ == "__main__":
    try:
        serve(*sys.argv[1:])
    except UserError as error:
        sys.exit(f"error: node {socket.gethostname()}: {error}")
