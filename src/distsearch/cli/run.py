"""`distsearch run`: start, resume or extend a job."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from distsearch.cli.flags import with_flags
from distsearch.records import UserError
from distsearch.runs.options import OPTIONS, GivenOptions
from distsearch.runs.settings import Job

JobFile = Annotated[Path | None, typer.Argument(metavar="[JOB.yaml]", help="Flags override its keys.")]


def job_of(job_file: Path | None, options: GivenOptions) -> Job:
    """The job of a file with flags on top, or of flags alone."""
    given = options.given
    required = {
        "--model": given.get("model") or given.get("hypotheses"),
        "--source": given.get("source"),
        "--output": given.get("output"),
    }
    if job_file is None and (missing := [flag for flag, value in required.items() if value is None]):
        raise UserError(f"give a job file, or add {' and '.join(missing)} (see --help)")

    from distsearch.runs.job import load_job

    return load_job(job_file or {"setups": {"default": {}}}, **given)


@with_flags(OPTIONS)
def command(job_file: JobFile = None, *, options: GivenOptions) -> None:
    """Search a test set. Run it again to resume or extend it."""
    job = job_of(job_file, options)

    from distsearch.cli.live import LiveProgress, describe_outcome
    from distsearch.cli.tables import print_statistics
    from distsearch.distributed.driver import run_job

    with LiveProgress() as live:
        outcome = run_job(job, live.show_run)
    summaries = [] if outcome.stopped else [outcome.progress.statistics.setups[setup.name] for setup in job.setups]
    if summaries:
        print_statistics(summaries)
    print(describe_outcome(outcome), file=sys.stderr)
    all_skipped = [summary.setup for summary in summaries if summary.skipped_lines == summary.lines]
    for name in all_skipped:
        print(f"Every line of setup {name} was skipped: `distsearch status` says why.", file=sys.stderr)
    if all_skipped or not outcome.finished:
        raise typer.Exit(130 if outcome.stopped else 1)
