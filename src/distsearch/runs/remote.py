"""Test sets on S3, read through `Storage` as runs are, so that an outage is waited out."""

import io
import threading
from typing import Any, BinaryIO

from distsearch.corpus.files import open_directly
from distsearch.runs.storage import Storage

_BLOCK_BYTES = 2**22


class PatientOpener:
    """Opens a file for the readers of test sets. The arguments are those of `Storage`."""

    def __init__(self, patience: float = 3.0, cancel: threading.Event | None = None) -> None:
        self._patience, self._cancel = patience, cancel

    def __call__(self, location: str) -> BinaryIO:
        if not location.startswith("s3://"):
            return open_directly(location)
        bucket, _, key = location.removeprefix("s3://").partition("/")
        storage = Storage(f"s3://{bucket}", self._patience, self._cancel)
        return io.BufferedReader(_RangedFile(storage, key), _BLOCK_BYTES)


class _RangedFile(io.RawIOBase):
    """Each block is a request of its own, so a long file carries on after an outage from where it was."""

    def __init__(self, storage: Storage, name: str) -> None:
        self._storage, self._name, self._position = storage, name, 0
        self._size = storage.size(name)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), _BLOCK_BYTES, self._size - self._position))

        def fetch() -> bytes:
            with self._storage.open(self._name, self._size) as file:
                file.seek(self._position)
                return file.read(count)

        data = self._storage.retry(fetch) if count else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
