"""Stored frontiers: one file for each line and kind of exact search that is not proven yet.

A frontier only saves work. One that is missing or damaged is never an error: its search starts again.
"""

import hashlib
import io
import json
import logging
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np

from distsearch.records import Decoding, Task
from distsearch.records.frontier import Frontier
from distsearch.records.kinds import search_kind
from distsearch.records.options import declared
from distsearch.records.settings import DEFAULT_MAX_LENGTH
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.storage import Storage

log = logging.getLogger(__name__)

FOLDER = "frontiers"
_LAYOUT = b"distsearch frontier 2"  # part of the checksum, so a file in another layout is never misread
_CHECKSUM_BYTES = 32

FrontierFile = str  # a name in FOLDER


class FrontierStore:
    """One setup's frontiers. Their names hold a digest of all that decides its results, so no other can use them."""

    def __init__(self, storage: Storage, name: str, setup: StoredSetup) -> None:
        self._storage, self._name = storage, name
        identity = json.dumps([name, setup.fingerprint, setup.conventions, _changed(setup.decoding)], sort_keys=True)
        self._prefix = hashlib.sha256(identity.encode()).hexdigest()[:32]

    def file(self, line: int, search: str) -> FrontierFile:
        return f"{self._prefix}-{line}-{search}"

    def key_of(self, file: FrontierFile) -> tuple[int, str] | None:
        """The line and kind of search, if it is a file of this setup."""
        found = re.fullmatch(rf"{self._prefix}-(\d+)-(\w+)", file)
        return (int(found[1]), found[2]) if found else None

    def read(self, task: Task) -> list[Frontier]:
        """Those of the task's searches that are stored and whole."""
        frontiers = []
        for search in sorted({search for search, _ in task.wanted if search_kind(search).provable}):
            file = self.file(task.line, search)
            try:
                data = self._storage.read(f"{FOLDER}/{file}")
            except FileNotFoundError:
                continue
            if data[:_CHECKSUM_BYTES] == _checksum(file, payload := data[_CHECKSUM_BYTES:]):
                frontiers.append(Frontier.from_arrays(np.load(io.BytesIO(payload))))
            else:
                log.warning("setup %s: the frontier of line %d is damaged, so it starts again", self._name, task.line)
        return frontiers


def _changed(decoding: Decoding) -> dict[str, object]:
    """Defaults are left out, so that a later release's new option does not rename the files.

    So are the options of single kinds of search, which may change while another kind's frontier is stored.
    """
    usual = asdict(Decoding(max_length=DEFAULT_MAX_LENGTH))
    chosen = asdict(replace(decoding, max_length=decoding.max_length or DEFAULT_MAX_LENGTH))
    return {key: value for key, value in chosen.items() if value != usual[key] and not declared(Decoding)[key].only_for}


def _checksum(file: FrontierFile, payload: bytes) -> bytes:
    """It covers the name too, so a file that was renamed does not pass for another line's."""
    digest = hashlib.sha256(_LAYOUT + file.encode())
    digest.update(payload)
    return digest.digest()


def list_frontiers(storage: Storage) -> set[FrontierFile]:
    return {name for name in storage.list(FOLDER) if re.fullmatch(r"[0-9a-f]{32}-\d+-\w+", name)}


def write_frontiers(storage: Storage, frontiers: Mapping[FrontierFile, Frontier]) -> None:
    def write(file: FrontierFile) -> None:
        np.savez(sink := io.BytesIO(), **frontiers[file].to_arrays())
        storage.write(f"{FOLDER}/{file}", _checksum(file, payload := sink.getvalue()) + payload)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, frontiers))


def delete_frontiers(storage: Storage, files: Iterable[FrontierFile]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(storage.delete, (f"{FOLDER}/{file}" for file in files)))
