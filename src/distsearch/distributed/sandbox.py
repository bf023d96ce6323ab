"""What a Ray node that we start needs, to keep to itself on a shared machine and to leave nothing running."""

import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from distsearch.distributed import janitor
from distsearch.distributed.allocation import under_slurm
from distsearch.records import UserError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
OBJECT_STORE_BYTES = 256 * 2**20  # records go to the store, not through Ray
_LONGEST_PARENT = 23  # bytes. A socket's path may have 103, and our folder and Ray's names below it take 80.


@contextmanager
def changed_environment(changes: Mapping[str, str]) -> Iterator[None]:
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


class Sandbox:
    """A folder for one node, in place of the /tmp/ray that all users share. After an error it stays, for its logs."""

    def __init__(self) -> None:
        parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
        parent = parent if len(os.fsencode(parent)) <= _LONGEST_PARENT else "/tmp"
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="ds-", dir=parent))
            # A head node asks cloud metadata addresses where it is, unless its home holds this file.
            (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        except OSError as error:
            raise UserError(
                f"cannot make Ray's folder in {parent}: {error.strerror}; "
                f"set RAY_TMPDIR to a folder whose path has at most {_LONGEST_PARENT} characters"
            ) from None
        self.logs = self.folder / "ray" / "session_latest" / "logs"
        with _deaf_to_stop_signals():
            command = [sys.executable, "-P", janitor.__file__, str(self.folder)]
            self._janitor = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Processes that start within this block belong to the node."""
        settings = {
            "HOME": str(self.folder),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_TMPDIR": str(self.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "SPT_NOENV": "1",  # or a process that changes its title overwrites the environment that the janitor reads
        }
        if under_slurm():
            settings["RAY_memory_monitor_refresh_ms"] = "0"  # it would kill our workers for other jobs' use of memory
        with changed_environment(settings), _deaf_to_stop_signals():
            yield

    def kill(self) -> None:
        """End every process of the node, frozen ones included."""
        if self._janitor.returncode is None:
            self._janitor.communicate(b"!")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self.kill()
        if kind is None or not issubclass(kind, Exception):
            shutil.rmtree(self.folder, ignore_errors=True)


@contextmanager
def _deaf_to_stop_signals() -> Iterator[None]:
    """Children inherit this. A scheduler signals a whole job, but its workers must live to store their work."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
