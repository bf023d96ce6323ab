"""`distsearch export`: a run's records on standard output, or in a folder."""

from typing import Annotated

import typer

from distsearch.cli.flags import option
from distsearch.cli.output import print_lines
from distsearch.records import UserError
from distsearch.records.kinds import BEAM, DRAWS, EVENT, EXACT, MBR, PROBABILITY


def command(
    uri: Annotated[str, typer.Argument(metavar="URI", help="A run's folder, or s3://bucket/prefix.")],
    form: Annotated[str, option("FORMAT", "jsonl (the default), text, moses, csv or aligned.", "--format")] = "jsonl",
    setup: Annotated[str | None, option("NAME", "Only this setup.")] = None,
    beam: Annotated[int | None, option("K", "Only the lists of this beam size.")] = None,
    exact: Annotated[int | None, option("N", "Only the exact lists of this size.")] = None,
    draws: Annotated[int | None, option("N", "Only the lists of this many draws.")] = None,
    mbr: Annotated[int | None, option("N", "Only the MBR lists of this many draws.")] = None,
    probability: Annotated[bool, option(None, "Only the probability records.", "--probability")] = False,
    event: Annotated[bool, option(None, "Only the event records.", "--event")] = False,
    to: Annotated[str | None, option("DIR", "The folder for aligned, or for csv in place of standard output.")] = None,
) -> None:
    """Print a run's records, finished or not."""
    from distsearch.runs.export import export, export_to_folder
    from distsearch.runs.reader import Run

    sizes = {BEAM: beam, EXACT: exact, DRAWS: draws, MBR: mbr}
    sizes |= {PROBABILITY: 1 if probability else None, EVENT: 1 if event else None}
    chosen = [(search, size) for search, size in sizes.items() if size is not None]
    if len(chosen) > 1:
        raise UserError(f"give --{chosen[0][0]} or --{chosen[1][0]}, not both")
    search, size = chosen[0] if chosen else (None, None)
    if to is None:
        print_lines(export(Run(uri), form, setup, search, size))
    else:
        print_lines(map(str, export_to_folder(Run(uri), form, setup, search, size, to)))
