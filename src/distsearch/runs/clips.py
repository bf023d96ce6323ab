"""The audio that a speech model's sources name: whole files, and stretches of recordings."""

import errno
import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from distsearch.corpus import read_lines
from distsearch.corpus.files import Opener
from distsearch.corpus.kaldi import lists_audio
from distsearch.corpus.names import is_remote, parse_name
from distsearch.corpus.stretches import Stretch
from distsearch.records import Unsearchable, UserError
from distsearch.runs.cutting import cut
from distsearch.runs.remote import PatientOpener
from distsearch.runs.storage import local_path

MAX_CLIP_BYTES = 2**27  # 30 s of eight channels at 96 kHz fit
UNREADABLE = ""  # in place of a digest
_BLOCK_BYTES = 2**20


def folder_of(listing: str | None) -> str:
    """What the names in a file of sources are relative to. With no file, that is the current folder."""
    if not listing:
        return str(Path.cwd())
    location, form, _ = parse_name(listing)
    if is_remote(location):
        return posixpath.dirname(re.sub(r"(?<=://)[^/]*@|\?.*", "", location))  # a URI may hold a secret
    folders = local_path(location.removeprefix("file://")).parents
    if form == "kaldi" and lists_audio(location):
        # Kaldi's paths are relative to the recipe's folder, which holds the data folder at some depth.
        paths = [Stretch.of(source).path for source in read_lines(listing)[:100] if source]
        return str(next((each for each in folders if any((each / path).exists() for path in paths)), folders[0]))
    return str(folders[0])


class Clips:
    """Given `digests` by source, it reads only the very bytes that a run has fingerprinted."""

    def __init__(
        self, folder: str = ".", digests: Mapping[str, str] | None = None, opener: Opener | None = None
    ) -> None:
        self._folder = folder
        self._digests = digests or {}
        self._opener = opener or PatientOpener()
        self._recordings: dict[tuple[str, int, int], str] = {}  # digests by path, size and time of the last change

    def read(self, source: str) -> bytes:
        """An audio file with just this source's sound. Raises OSError if there is no such file, or Unsearchable."""
        stretch = Stretch.of(source)
        try:
            with self._open(stretch.path) as file:
                if stretch.has_times:
                    self._require_unchanged(source, lambda: self._recording_digest(stretch.path, file))
                    if wav := cut(file, stretch):
                        return wav
                    file.seek(0)
                data = _read_clip(file)
        except OSError as error:
            if not self._digests.get(source):
                raise
            raise UserError(
                f"the clip {source} in {self._folder} cannot be opened here, though it could when the job last ran; "
                "put it back, or run the job again with the source's new place"
            ) from error
        self._require_unchanged(source, lambda: _digest([data]))
        return data

    def is_whole_file(self, source: str) -> bool:
        """Whether its stretch covers all of its file."""
        stretch = Stretch.of(source)
        try:
            with self._open(stretch.path) as file:
                return not stretch.start and cut(file, stretch) is None
        except Unsearchable:
            return False
        except OSError as error:
            raise UserError(f"the clip {stretch.path} in {self._folder} cannot be opened; put it back") from error

    def digests(self, sources: Iterable[str]) -> dict[str, str]:
        """A stretch has its recording's. Decoded samples would not do, since they vary with FFmpeg's version."""

        def digest(path: str, is_recording: bool) -> str:
            try:
                with self._open(path) as file:
                    return self._recording_digest(path, file) if is_recording else _digest([_read_clip(file)])
            except OSError:
                return UNREADABLE

        files = {source: ((stretch := Stretch.of(source)).path, stretch.has_times) for source in sources}
        with ThreadPoolExecutor(8) as pool:
            found = {file: pool.submit(digest, *file) for file in set(files.values())}
        return {source: found[file].result() for source, file in files.items()}

    def _require_unchanged(self, source: str, digest: Callable[[], str]) -> None:
        if source in self._digests and self._digests[source] != digest():
            raise UserError(f"the clip {source} in {self._folder} has changed since the job last ran; put it back")

    def _recording_digest(self, path: str, file: BinaryIO) -> str:
        """A recording of hours serves many lines, so it is read through only once."""
        changed_at = Path(file.name).stat().st_mtime_ns if hasattr(file, "name") else 0  # one on S3 has no name
        version = (path, file.seek(0, 2), changed_at)
        file.seek(0)
        if version not in self._recordings:
            self._recordings[version] = _digest(iter(lambda: file.read(_BLOCK_BYTES), b""))
            file.seek(0)
        return self._recordings[version]

    def _open(self, path: str) -> BinaryIO:
        if "\0" in path or (is_remote(path) and not path.startswith("s3://")):
            raise OSError(errno.EINVAL, "it is neither a path nor on S3")
        if is_remote(path) or path.startswith(("/", "~", "file://")):
            return self._opener(_normal(path))
        try:
            return self._opener(_normal(f"{self._folder}/{path}"))
        except FileNotFoundError:
            return self._opener(_normal(f"{self._folder}/clips/{path}"))  # where Common Voice keeps them


def _normal(location: str) -> str:
    """S3 knows no "..", so it is resolved here."""
    return "s3://" + posixpath.normpath(location.removeprefix("s3://")) if location.startswith("s3://") else location


def _read_clip(file: BinaryIO) -> bytes:
    if len(data := file.read(MAX_CLIP_BYTES + 1)) > MAX_CLIP_BYTES:
        raise OSError(errno.EFBIG, f"it is over {MAX_CLIP_BYTES >> 20} MiB")
    return data


def _digest(blocks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()[:32]
