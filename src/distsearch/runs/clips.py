"""The audio files that a speech model's sources name."""

import errno
import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distsearch.corpus.files import Opener
from distsearch.corpus.names import is_remote, parse_name
from distsearch.records import UserError
from distsearch.runs.remote import PatientOpener
from distsearch.runs.storage import local_path

MAX_CLIP_BYTES = 2**27  # 30 s of eight channels at 96 kHz fit
UNREADABLE = ""  # in place of a digest


def folder_of(listing: str | None) -> str:
    """What the names in a file of sources are relative to. With no file, that is the current folder."""
    location = parse_name(listing).location if listing else ""
    if is_remote(location):
        return posixpath.dirname(re.sub(r"(?<=://)[^/]*@|\?.*", "", location))  # a URI may hold a secret
    return str(local_path(location.removeprefix("file://")).parent if location else Path.cwd())


class Clips:
    """Given `digests` by name, it reads only the very bytes that a run has fingerprinted."""

    def __init__(
        self, folder: str = ".", digests: Mapping[str, str] | None = None, opener: Opener | None = None
    ) -> None:
        self._folder = folder
        self._digests = digests or {}
        self._opener = opener or PatientOpener()

    def read(self, name: str) -> bytes:
        """Raises OSError if there is no such clip."""
        expected = self._digests.get(name)
        try:
            data = self._bytes(name)
        except OSError as error:
            if not expected:
                raise
            raise UserError(
                f"the clip {name} in {self._folder} cannot be opened here, though it could when the job last ran; "
                "put it back, or run the job again with the source's new place"
            ) from error
        if expected is not None and expected != _digest(data):
            raise UserError(f"the clip {name} in {self._folder} has changed since the job last ran; put it back")
        return data

    def digests(self, names: Iterable[str]) -> dict[str, str]:
        def digest(name: str) -> str:
            try:
                return _digest(self._bytes(name))
            except OSError:
                return UNREADABLE

        distinct = list(dict.fromkeys(names))
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(distinct, pool.map(digest, distinct), strict=True))

    def _bytes(self, name: str) -> bytes:
        name = name.strip()
        if "\0" in name or (is_remote(name) and not name.startswith("s3://")):
            raise OSError(errno.EINVAL, "it is neither a path nor on S3")
        location = name if is_remote(name) or name.startswith(("/", "~", "file://")) else f"{self._folder}/{name}"
        if location.startswith("s3://"):
            location = "s3://" + posixpath.normpath(location.removeprefix("s3://"))  # S3 knows no ".."
        with self._opener(location) as file:
            data = file.read(MAX_CLIP_BYTES + 1)
        if len(data) > MAX_CLIP_BYTES:
            raise OSError(errno.EFBIG, f"it is over {MAX_CLIP_BYTES >> 20} MiB")
        return data


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
