"""distsearch report"""

from typing import Annotated

import typer

from distsearch.cli.flags import option
from distsearch.cli.output import print_lines
from distsearch.corpus import METRICS


def command(
    uris: Annotated[list[str], typer.Argument(metavar="URI...", help="Runs: folders or s3://bucket/prefix.")],
    to: Annotated[str, option("DIR", "The folder to write to.")],
    metric: Annotated[
        list[str] | None,
        option("NAME", f"{', '.join(METRICS)}, or a NAME of --scores; repeat for more. Default: each setup's own."),
    ] = None,
    scores: Annotated[
        list[str] | None, option("NAME=DIR", "An aligned export with another tool's sentence scores; repeat for more.")
    ] = None,
) -> None:
    """Write a page with figures, tables and a sentence browser, and print its path."""
    from distsearch.audit.outdated import outdated_warning
    from distsearch.report import write_report

    print_lines([str(write_report(uris, to, metric or (), scores or (), outdated_warning))])
