"""The lease that keeps a second driver from repeating the first one's work. No record's safety rests on it.

Leases are numbered, and the highest number counts. A driver takes over by creating the next, which only one can do.
"""

import json
import logging
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import psutil

from distsearch.records import UserError
from distsearch.runs.storage import Storage, StorageError

log = logging.getLogger(__name__)

FOLDER = "lease"
RENEWAL_SECONDS = 2.0
EXPIRY_SECONDS = 20.0


def _process_table() -> str:
    """Names the set of processes that this one can see. Containers may share a host name without sharing it."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + str(Path("/proc/self/ns/pid").readlink())
    return socket.gethostname()


def _alive_here(holder: dict[str, Any]) -> bool | None:
    """None if the holder runs where we cannot look."""
    if holder.get("process_table") != _process_table():
        return None
    try:
        process = psutil.Process(holder["pid"])
        return bool(process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - holder["started"]) < 2)
    except psutil.Error:
        return False


def latest_lease(storage: Storage) -> tuple[int, dict[str, Any]]:
    """Its number and content, or (0, {})."""
    while True:
        number = max((int(name) for name in storage.list(FOLDER) if name.isdecimal()), default=0)
        try:
            return number, json.loads(storage.read(f"{FOLDER}/{number}")) if number else {}
        except FileNotFoundError:
            continue
        except ValueError:
            return number, {}


def live_driver(storage: Storage) -> dict[str, Any] | None:
    """The lease of the driver that seems to be running. Unlike a takeover, this trusts the two machines' clocks."""
    _, holder = latest_lease(storage)
    alive = _alive_here(holder)
    return holder if alive or (alive is None and time.time() - holder.get("renewed", 0) < 3 * EXPIRY_SECONDS) else None


class Lease:
    """Creating one waits until no other driver lives, and writes nothing. Entering it takes it and keeps it renewed."""

    def __init__(self, storage: Storage, expiry: float = EXPIRY_SECONDS) -> None:
        self.id = uuid.uuid4().hex
        self.progress: dict[str, Any] = {}  # published with each renewal, for `status`
        self.lost: UserError | None = None
        self._storage = storage
        self._number = self._await_vacancy(expiry) + 1
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def _await_vacancy(self, expiry: float) -> int:
        number, holder = seen = latest_lease(self._storage)
        alive = _alive_here(holder) if holder else False
        if alive is None:
            log.info("a driver on %s held this output; watching %.0f s for signs of life", holder.get("host"), expiry)
            deadline = time.monotonic() + expiry
            while seen == (number, holder) and time.monotonic() < deadline:
                time.sleep(0.5)
                seen = latest_lease(self._storage)
            alive, (number, holder) = seen[0] > 0 and seen != (number, holder), seen
        if alive:
            raise self._refusal(holder)
        return number

    def _refusal(self, holder: dict[str, Any]) -> UserError:
        return UserError(
            f"another driver is running on {self._storage.uri} (process {holder.get('pid')} on {holder.get('host')}); "
            "wait for it, stop it, or choose another output"
        )

    def _write(self, create: bool = False) -> None:
        content = {
            "id": self.id,
            "host": socket.gethostname(),
            "process_table": _process_table(),
            "pid": os.getpid(),
            "started": psutil.Process().create_time(),
            "renewed": time.time(),
            "progress": self.progress,
        }
        self._storage.write(f"{FOLDER}/{self._number}", json.dumps(content).encode(), create=create)

    def __enter__(self) -> Self:
        with suppress(FileExistsError):  # the lease may be ours, if a first try worked but its answer was lost
            self._write(create=True)
        _, holder = latest_lease(self._storage)
        if holder.get("id") != self.id:
            raise self._refusal(holder)
        for name in self._storage.list(FOLDER):
            if name.isdecimal() and int(name) < self._number:
                self._storage.delete(f"{FOLDER}/{name}")
        self._renewer.start()
        return self

    def _renew(self) -> None:
        try:
            while not self._released.wait(RENEWAL_SECONDS):
                if latest_lease(self._storage)[1].get("id") != self.id:
                    raise UserError(f"another driver has taken over {self._storage.uri}, or it was deleted")
                self._write()
        except UserError as error:
            self.lost = error

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._released.set()
        self._storage.cancel.set()  # a lease left behind expires by itself, so it is not worth waiting for
        self._renewer.join()
        with suppress(StorageError):
            if latest_lease(self._storage)[1].get("id") == self.id:
                self._storage.delete(f"{FOLDER}/{self._number}")
