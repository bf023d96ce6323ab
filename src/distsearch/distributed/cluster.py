"""Joining a Ray cluster, or starting a private Ray instance that talks to nobody."""

import atexit
import logging
import os
import secrets
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil

from distsearch.distributed.allocation import own_allocation, under_slurm
from distsearch.distributed.sandbox import OBJECT_STORE_BYTES, Sandbox, changed_environment
from distsearch.records import UserError
from distsearch.records.errors import first_line

_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps every port on loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # older releases warn that this will be the default
    "RAY_AUTH_MODE": "token",
}
_LEAVING_SECONDS = 10.0


@dataclass(frozen=True)
class Connection:
    environment: dict[str, str] = field(default_factory=dict)  # variables that actors must set for themselves
    servers: tuple[psutil.Process, ...] = ()  # those that a private instance cannot do without
    logs: str = "Ray's logs"


def on_cluster() -> bool:
    """`ray job submit` sets RAY_ADDRESS."""
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local") or _joined()


def _joined() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@cache
def prepare_for_ray() -> None:
    """Call this before anything imports Ray, which reads these settings and its token once for a whole process.

    So a private instance needs a process of ours. `apart.py` starts one for a caller from Python.
    """
    if not on_cluster():
        if "ray" in sys.modules:
            raise RuntimeError("Ray was imported too early, and would listen on every interface")
        os.environ.update(_PRIVATE, RAY_AUTH_TOKEN=secrets.token_hex(32))


@contextmanager
def connect(device: str) -> Iterator[Connection]:
    prepare_for_ray()
    import ray

    if on_cluster() and device.startswith("cuda:"):
        raise UserError(f"device is {device}, but on a cluster Ray hands out the GPUs; use cuda")
    home = {"HOME": str(Path.home())}  # a node in a sandbox has another, without the user's caches and credentials
    if _joined():
        yield Connection()
    elif on_cluster():
        try:
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.AuthenticationError) as error:
            raise UserError(
                f"cannot join the Ray cluster at RAY_ADDRESS: {first_line(error)}; unset it to run here"
            ) from None
        try:
            yield Connection(home if under_slurm() else {})
        finally:
            _leave()
    else:
        with Sandbox() as sandbox, _private_instance(sandbox, device) as servers:
            yield Connection(home, servers, str(sandbox.logs))


def _leave() -> None:
    """`ray.shutdown` waits for ever on a head that is frozen or cut off."""
    import ray

    leaving = threading.Thread(target=ray.shutdown, daemon=True)
    leaving.start()
    leaving.join(_LEAVING_SECONDS)
    if leaving.is_alive():
        atexit.unregister(ray.shutdown)


@contextmanager
def _private_instance(sandbox: Sandbox, device: str) -> Iterator[tuple[psutil.Process, ...]]:
    import ray

    settings = {}
    if device.startswith("cuda:"):
        number, visible = int(device.removeprefix("cuda:")), os.environ.get("CUDA_VISIBLE_DEVICES")
        only = [str(number)] if visible is None else visible.split(",")[number : number + 1]
        settings["CUDA_VISIBLE_DEVICES"] = "".join(only)
    allocation, elders = own_allocation(), psutil.Process().children()
    raylets: list[psutil.Process] = []

    def end_the_rest() -> None:
        # Ray stops the raylet once the driver has left. If it went sooner, Ray could end the driver without a word.
        psutil.wait_procs(raylets, _LEAVING_SECONDS / 2)
        sandbox.kill()

    with changed_environment(settings):
        try:
            try:
                with sandbox.starting():
                    ray.init(
                        "local",
                        num_cpus=allocation.cpus,
                        num_gpus=allocation.gpus if device == "auto" else None,
                        _memory=allocation.memory,
                        include_dashboard=False,
                        object_store_memory=OBJECT_STORE_BYTES,
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                    )
            except Exception as error:  # Ray raises plain exceptions too
                raise UserError(f"Ray did not start: {first_line(error)}; see {sandbox.logs}") from error
            started = [child for child in psutil.Process().children() if child not in elders]
            raylets += (child for child in started if child.name() == "raylet")
            yield (*(child for child in started if child.name() == "gcs_server"), *raylets)
        finally:
            # Ray would wait on each process that does not answer, and for ever on a frozen one.
            ending = threading.Thread(target=end_the_rest)
            ending.start()
            _leave()
            ending.join()
