"""distsearch report"""

from typing import Annotated

import typer


def command(
    uris: Annotated[list[str], typer.Argument(metavar="URI...", help="Runs: folders or s3://bucket/prefix.")],
    to: Annotated[str, typer.Option(metavar="DIR", help="The folder to write to.")],
) -> None:
    """Write a page with figures, tables and a sentence browser, and print its path."""
    from distsearch.report import write_report

    print(write_report(uris, to))
