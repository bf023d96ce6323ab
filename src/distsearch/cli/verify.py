"""`distsearch verify`: an audit of a stored run with plain `transformers`."""

import json
import sys
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from distsearch.records import UserError

if TYPE_CHECKING:
    from distsearch.audit.verify import Verdict

_LOG_SECONDS = 10


def command(
    uri: Annotated[str, typer.Argument(metavar="URI", help="A run's folder, or s3://bucket/prefix.")],
    setup: Annotated[str | None, typer.Option(metavar="NAME", help="Check only this setup.")] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Lines of each setup. Default: by their cost.")
    ] = None,
    max_states: Annotated[int, typer.Option(metavar="N", help="Skip a proof that takes more to walk.")] = 10_000,
    seed: Annotated[int, typer.Option(metavar="S", help="Chooses the sample.")] = 0,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help="Where the model is, if it has moved. Repeat it for an ensemble."),
    ] = None,
    device: Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")] = "auto",
    event_function: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Run this, the run's event function. Default: none is.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check a run's scores and proofs with plain transformers. Exit status 1 means a mismatch."""
    from distsearch.runs.held_lines import held_function
    from distsearch.runs.reader import Run

    for flag, value, least in (("--sample", sample, 1), ("--max-states", max_states, 0)):
        if value is not None and value < least:
            raise UserError(f"{flag} is {value}, but must be {least} or more")
    run = Run(uri)
    setups = list(run.manifest.setups) if setup is None else [setup]
    run.setup(setups[0])  # refuses a wrong name before the slow imports

    from distsearch.audit.verify import verify

    progress = _ProgressLine()
    try:
        verdict = verify(
            run,
            setups,
            sample=sample,
            max_states=max_states,
            seed=seed,
            models=model or (),
            device=device,
            function=held_function(event_function) if event_function else None,
            on_progress=progress.show,
        )
    finally:
        progress.clear()
    if as_json:
        counts = {"checked": verdict.checked, "skipped": verdict.skipped}
        mismatches = [asdict(mismatch) for mismatch in verdict.mismatches]
        print(json.dumps(counts | {"mismatches": mismatches, "skip_reasons": verdict.skip_reasons}))
    else:
        for each in verdict.mismatches:
            print(f"MISMATCH in setup {each.setup}, line {each.line}, {each.search} {each.size}: {each.reason}")
        for reason, count in verdict.skip_reasons.most_common():
            print(f"Skipped {count:,} record(s): {reason}")
        print(f"Verified a sample of {verdict.lines:,} line(s): {_counts(verdict)}.")
    if verdict.mismatches:
        raise typer.Exit(1)


def _counts(verdict: "Verdict") -> str:
    return f"{verdict.checked:,} records checked, {verdict.skipped:,} skipped, {len(verdict.mismatches):,} mismatches"


class _ProgressLine:
    """On standard error: one line that is rewritten in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._shown = -float("inf")

    def show(self, verdict: "Verdict") -> None:
        text = f"{verdict.lines_done:,}/{verdict.lines:,} lines, {_counts(verdict)}"
        if sys.stderr.isatty():
            print(f"\x1b[K{text}", end="\r", file=sys.stderr, flush=True)
        elif time.monotonic() - self._shown >= _LOG_SECONDS:
            self._shown = time.monotonic()
            print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if sys.stderr.isatty():
            print("\x1b[K", end="", file=sys.stderr, flush=True)
