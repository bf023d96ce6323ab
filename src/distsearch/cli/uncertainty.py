"""distsearch uncertainty"""

import json
import logging
import statistics
from enum import StrEnum
from typing import Annotated

import typer

from distsearch.cli.output import print_lines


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
    from distsearch.runs.remote import PatientOpener
    from distsearch.scoring import uncertainties
    from distsearch.scoring.doubts import uncertainty_doubts

    sets = read_references(references, PatientOpener())
    by_line = uncertainties(sets, unit.value)
    for doubt in uncertainty_doubts(sets, range(1, len(by_line) + 1), by_word=unit == Unit.word):
        logging.getLogger(__name__).warning("%s", doubt)
    values = [value for value in by_line if value is not None]
    mean = statistics.fmean(values)
    sem = statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else None
    if as_json:
        print_lines([json.dumps({"mean": mean, "sem": sem, "sentences": by_line})])
    else:
        error = "" if sem is None else f", standard error {sem:.6f}"
        print_lines([f"mean u = {mean:.6f}{error}, by {unit.value}, sentences: {len(values):,}"])
