"""A folder, on disk or on S3, whose files appear whole or not at all, and whose outages are waited out."""

import errno
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import fsspec

from distsearch.corpus.names import is_remote
from distsearch.records import UserError

log = logging.getLogger(__name__)
T = TypeVar("T")

# Few tries inside the client: the waiting is done here, where it can be counted and interrupted.
_S3_CLIENT = {"connect_timeout": 5, "read_timeout": 30, "retries": {"total_max_attempts": 1}}
_SCHEMES = ("s3", "file")


class StorageError(UserError):
    """The storage refused, or stayed out of reach for longer than we would wait."""


class _Outage(StorageError):
    """Waiting could help."""


def local_path(name: str | Path, base: Path | None = None) -> Path:
    """The absolute path that a user means by `name`, which is relative to `base` or else to the current folder."""
    try:
        path = ((base or Path()) / Path(name).expanduser()).absolute()
        path.resolve()  # only as a check, since a link may lead elsewhere on another node
        return path
    except (RuntimeError, ValueError, OSError) as error:  # an unknown user, a loop of links or a null character
        raise UserError(f"{str(name)!r} is not a usable path: {str(error).rstrip('.')}; correct it") from None


def _s3_answer(error: Exception) -> tuple[int | None, str | None]:
    """The HTTP status and S3's error code. s3fs turns dozens of them into the one errno EINVAL."""
    if not isinstance(response := getattr(error.__cause__, "response", None), dict):
        return None, None
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response.get("Error", {}).get("Code")


def _lacks_credentials(error: Exception) -> bool:
    from botocore.exceptions import NoCredentialsError

    return isinstance(error, NoCredentialsError) or _s3_answer(error)[1] in ("ExpiredToken", "TokenRefreshRequired")


def _is_outage(error: Exception) -> bool:
    """Whether waiting could help, as opposed to a refusal that only the user can mend."""
    status, code = _s3_answer(error)
    if code:
        refused = status in (301, 401, 403, 405, 501) or code.startswith(("Invalid", "Authorization", "KeyTooLong"))
        return not refused or code == "RequestTimeTooSkewed"  # a delayed request also gets this code
    if isinstance(error, OSError):
        lasting = (errno.EINVAL, errno.EROFS, errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR)
        return not isinstance(error, PermissionError) and error.errno not in lasting
    from botocore.exceptions import ParamValidationError, PartialCredentialsError, ProfileNotFound

    return not isinstance(error, PartialCredentialsError | ProfileNotFound | ParamValidationError | ValueError)


def _s3_client() -> Any:
    from aiobotocore.session import AioSession  # type: ignore[import-untyped]

    session = AioSession()
    # By default an instance's role gets one try of one second, which a busy machine can miss.
    session.set_config_variable("metadata_service_timeout", 5)
    session.set_config_variable("metadata_service_num_attempts", 2)
    client = fsspec.filesystem(
        "s3", session=session, use_listings_cache=False, skip_instance_cache=True, config_kwargs=_S3_CLIENT
    )
    client.retries = 1
    return client


class Storage:
    """`patience` is how many seconds one operation may be retried; `cancel` cuts the wait short."""

    def __init__(self, uri: str, patience: float = 3.0, cancel: threading.Event | None = None) -> None:
        if "://" in uri and uri.partition("://")[0] not in _SCHEMES:
            raise UserError(f"{uri} is neither a folder nor s3://bucket/prefix")
        if is_remote(uri) and "@" in uri.split("/")[2]:
            raise UserError("an s3:// address cannot hold credentials; put them in the AWS_* variables")
        self.patience = patience
        self.cancel = cancel or threading.Event()
        self.errors = 0
        self.remote = is_remote(uri)
        self._last_warning = -float("inf")
        if self.remote:
            self.uri = uri.rstrip("/")
            self._fs = _s3_client()
        else:
            self.uri = str(local_path(uri.removeprefix("file://")))
            self._fs = fsspec.filesystem("file")

    def retry(self, operation: Callable[[], T]) -> T:
        """Run `operation` until it works. A missing or already existing file is an answer, not a fault."""
        import tenacity  # a bare GPU host may lack it, and the engine's benchmarks import this file

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Outage),
            wait=tenacity.wait_exponential(0.2, max=3),
            stop=tenacity.stop_after_delay(self.patience) | tenacity.stop_when_event_set(self.cancel),
            sleep=tenacity.sleep_using_event(self.cancel),
            reraise=True,
        )
        return cast(T, retrying(self._try, operation))

    def _try(self, operation: Callable[[], T]) -> T:
        try:
            return operation()
        except (FileNotFoundError, FileExistsError, UserError):
            raise
        except Exception as error:
            if not self.remote and not isinstance(error, OSError):
                raise
            self.errors += 1
            if not _is_outage(error):
                hint = "the AWS_* variables and the bucket's policy" if self.remote else "the path and its owner"
                raise StorageError(f"cannot use {self.uri}: {error}; check {hint}") from error
            if self.remote and _lacks_credentials(error):
                self._fs = _s3_client()  # only a new client looks for credentials again
            if self.patience > 10 and not self.cancel.is_set() and time.monotonic() - self._last_warning > 30:
                self._last_warning = time.monotonic()
                log.warning("%s is failing (%s); waiting for up to %.0f s", self.uri, error, self.patience)
            hint = "the AWS_* variables and the network" if self.remote else "the disk"
            raise _Outage(f"cannot reach {self.uri}: {error}; check {hint}, then try again") from error

    def path(self, name: str) -> str:
        return f"{self.uri}/{name}".rstrip("/")

    def list(self, folder: str = "") -> dict[str, dict[str, Any]]:
        """The files directly in `folder`, by name, with fsspec's details."""
        try:
            entries = self.retry(lambda: self._fs.ls(self.path(folder), detail=True))
        except FileNotFoundError:
            return {}
        return {entry["name"].rpartition("/")[2]: entry for entry in entries if entry["type"] == "file"}

    def names(self, folder: str, prefix: str = "") -> set[str]:
        """Of the files in `folder` that start with `prefix`. S3 lists only those, however many others there are."""

        def find() -> set[str]:
            path = self.path(folder)
            found = self._fs.find(path, prefix=prefix) if self.remote else Path(path).glob(f"{prefix}*")
            return {str(each).rpartition("/")[2] for each in found}

        return self.retry(find)

    def read_line(self, name: str, start: int) -> bytes:
        """From this offset, without fetching the rest of a large file."""

        def read() -> bytes:
            with self.open(name, self._fs.size(self.path(name))) as file:
                file.seek(start)
                return file.readline()

        return self.retry(read)

    def read(self, name: str) -> bytes:
        return cast(bytes, self.retry(lambda: self._fs.cat_file(self.path(name))))

    def size(self, name: str) -> int:
        return cast(int, self.retry(lambda: self._fs.size(self.path(name))))

    def open(self, name: str, size: int) -> BinaryIO:
        """A file for reading in ranges. Wrap its whole use in `retry`."""
        options = {"size": size, "cache_type": "readahead", "block_size": 2**18} if self.remote else {}
        return cast(BinaryIO, self._fs.open(self.path(name), "rb", **options))

    def download(self, name: str, target: Path) -> None:
        self.retry(lambda: self._fs.get_file(self.path(name), str(target)))

    def write(self, name: str, data: bytes, *, create: bool = False) -> None:
        """Publish a file atomically. With `create`, raise FileExistsError if it is there already."""
        put = self._put_object if self.remote else self._put_file
        try:
            self.retry(lambda: put(self.path(name), data, create))
        except FileNotFoundError as error:
            raise StorageError(f"cannot write to {self.uri}: {error}; create the bucket or folder first") from error

    def delete(self, name: str) -> None:
        try:
            self.retry(lambda: self._fs.rm_file(self.path(name)))
        except FileNotFoundError:
            log.debug("%s was deleted already", name)

    def _put_object(self, path: str, data: bytes, create: bool) -> None:
        try:
            self._fs.pipe_file(path, data, mode="create" if create else "overwrite", timeout=60 + len(data) / 1e6)
        except OSError as error:
            if create and _s3_answer(error)[0] == 412:  # s3fs recognises "it exists already" only in AWS's wording
                raise FileExistsError(path) from error
            raise

    def _put_file(self, path: str, data: bytes, create: bool) -> None:
        target = Path(path)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except FileExistsError as error:
            raise NotADirectoryError(errno.ENOTDIR, "Not a directory", str(target.parent)) from error
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")  # Parquet readers pass over hidden files
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if create:
                _publish_new(draft, target)
            else:
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _publish_new(draft: Path, target: Path) -> None:
    try:
        os.link(draft, target)
    except OSError:
        target.touch(exist_ok=False)  # either it exists, or this file system has no hard links
        draft.replace(target)
