"""The last release as a contender. It is taken from the git history, and runs in a process of its own."""

import io
import multiprocessing
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

VERSION, COMMIT = "0.2.0", "f24a73a"


@contextmanager
def last_release():
    """Yields `call(function, *arguments)`. The function's module may import only what that release has too."""
    root = Path(__file__).parents[2]
    archive = subprocess.run(["git", "archive", COMMIT, "src"], cwd=root, stdout=subprocess.PIPE, check=True).stdout
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prefer, (f"{folder}/src",)) as process:
            yield lambda function, *arguments: process.submit(function, *arguments).result()


def _prefer(source):
    sys.path.insert(0, source)
    import distsearch

    assert distsearch.__file__.startswith(source)
