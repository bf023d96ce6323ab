"""`distsearch export`: a run's records on standard output."""

import sys
from typing import Annotated

import typer

from distsearch.records import UserError


def command(
    uri: Annotated[str, typer.Argument(metavar="URI", help="A run's folder, or s3://bucket/prefix.")],
    form: Annotated[str, typer.Option("--format", metavar="FORMAT", help="jsonl, text or moses.")] = "jsonl",
    setup: Annotated[str | None, typer.Option(metavar="NAME", help="Only this setup.")] = None,
    beam: Annotated[int | None, typer.Option(metavar="K", help="Only the lists of this beam size.")] = None,
    exact: Annotated[int | None, typer.Option(metavar="N", help="Only the exact lists of this size.")] = None,
) -> None:
    """Print a run's records, finished or not."""
    from distsearch.runs.export import export
    from distsearch.runs.reader import Run

    if beam is not None and exact is not None:
        raise UserError("give --beam or --exact, not both")
    search, size = ("beam", beam) if beam is not None else ("exact", exact) if exact is not None else (None, None)
    for line in export(Run(uri), form, setup, search, size):
        sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()
