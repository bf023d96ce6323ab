"""Joining a Ray cluster, or starting a private Ray instance that talks to nobody."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from distsearch.records import UserError

_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps every port on loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_AUTH_MODE": "token",
}


def on_cluster() -> bool:
    """`ray job submit` sets RAY_ADDRESS."""
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local") or bool(ray.is_initialized())


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def connect(device: str) -> Iterator[dict[str, str]]:
    """Yields the environment variables that actors must set for themselves."""
    if on_cluster() and device.startswith("cuda:"):
        raise UserError(f"device is {device}, but on a cluster Ray hands out the GPUs; use cuda")
    if ray.is_initialized():
        yield {}
    elif on_cluster():
        try:
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"cannot join the Ray cluster at RAY_ADDRESS: {cause}; unset it to run here") from None
        try:
            yield {}
        finally:
            ray.shutdown()
    else:
        with _local_instance(device):
            yield {"HOME": str(Path.home())}


@contextmanager
def _local_instance(device: str) -> Iterator[None]:
    settings = {**_QUIET, "RAY_AUTH_TOKEN": secrets.token_hex(32), "PYTHONUSERBASE": site.getuserbase()}
    if device.startswith("cuda:"):
        number, visible = int(device.removeprefix("cuda:")), os.environ.get("CUDA_VISIBLE_DEVICES")
        only = [str(number)] if visible is None else visible.split(",")[number : number + 1]
        settings["CUDA_VISIBLE_DEVICES"] = "".join(only)
    # Ray read these when it was imported, which the caller may have done long ago.
    constants = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
    before = {name: getattr(ray_constants, name) for name in constants}
    with tempfile.TemporaryDirectory(prefix="distsearch-") as home, _environment(settings):
        # A head node asks cloud metadata addresses where it is, unless its home holds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        vars(ray_constants).update(constants)
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            with _environment({"HOME": home}):
                ray.init(
                    "local",
                    include_dashboard=False,
                    object_store_memory=256 * 2**20,  # records go to the store, not through Ray
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            yield
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()
            vars(ray_constants).update(before)
