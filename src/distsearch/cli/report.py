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
    lower_is_better: Annotated[
        list[str] | None, option("NAME", "A NAME of --scores whose lower scores are the better ones; repeat for more.")
    ] = None,
    higher_is_better: Annotated[
        list[str] | None,
        option("NAME", "Likewise for higher scores. Without either flag, only COMET, BLEURT and MetricX get a winner."),
    ] = None,
    setup: Annotated[
        list[str] | None, option("NAME[=LABEL]", "A setup to show, and what to call it; repeat for more. Default: all.")
    ] = None,
    baseline: Annotated[
        str | None, option("SETUP", "Test the others' quality against this one's. Default: each test set's first.")
    ] = None,
    all_oracles: Annotated[
        bool, option(None, "Find the oracle quality of every list, however long that takes.", "--all-oracles")
    ] = False,
) -> None:
    """Write a page with figures, tables and a sentence browser, and print its path."""
    from distsearch.report import write_report

    page = write_report(
        uris,
        to,
        metric or (),
        scores or (),
        lower_is_better=lower_is_better or (),
        higher_is_better=higher_is_better or (),
        chosen=setup or (),
        baseline=baseline,
        all_oracles=all_oracles,
    )
    print_lines([str(page)])
