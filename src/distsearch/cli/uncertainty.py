"""distsearch uncertainty"""

import json
import statistics
from enum import StrEnum
from typing import Annotated

import typer


class Unit(StrEnum):
    word = "word"
    char = "char"


def command(
    references: Annotated[
        list[str], typer.Argument(metavar="REF...", help="Two or more reference files, or one M2 file.")
    ],
    unit: Annotated[Unit, typer.Option(help="What edit distances count.")] = Unit.word,
    as_json: Annotated[bool, typer.Option("--json", help="Print the mean, its standard error and every u.")] = False,
) -> None:
    """Measure how much the references of each sentence disagree (u)."""
    from distsearch.corpus import read_references
    from distsearch.scoring import uncertainties

    values = uncertainties(read_references(references), unit.value)
    mean = statistics.fmean(values)
    sem = statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else None
    if as_json:
        print(json.dumps({"mean": mean, "sem": sem, "sentences": values}))
    else:
        error = "" if sem is None else f", standard error {sem:.6f}"
        print(f"mean u = {mean:.6f}{error}, by {unit.value}, sentences: {len(values):,}")
