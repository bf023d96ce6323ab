"""Whole runs from Python."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow


def run_job(job: str | os.PathLike[str] | Mapping[str, Any], **overrides: Any) -> str:
    """Start, resume or extend a job, as `distsearch run` does, and return its output's URI.

    `job` is a job file or a mapping with the same keys; `overrides` are job keys that win over it. Raises RuntimeError
    if a sentence failed, and KeyboardInterrupt if the run was stopped. Finished work is stored either way.
    """
    from distsearch.api.progress_bar import ProgressBar
    from distsearch.distributed import driver
    from distsearch.distributed.apart import run_apart
    from distsearch.distributed.cluster import on_cluster
    from distsearch.runs.job import load_job

    run = driver.run_job if on_cluster() else run_apart
    with ProgressBar() as bar:
        outcome = run(load_job(job, **overrides), bar.show_run)
    if outcome.stopped:
        raise KeyboardInterrupt
    if outcome.failed:
        raise RuntimeError(f"{outcome.failed} sentence(s) failed; their records in {outcome.output} say why")
    return outcome.output


def read_run(
    uri: str | os.PathLike[str], *, setup: str | None = None, columns: Sequence[str] | None = None
) -> "pyarrow.Table":
    """A run's records, finished or not: one row for each setup, line, search and size, sorted that way."""
    from distsearch.runs.reader import Run

    return Run(os.fspath(uri)).table(setup, columns)
