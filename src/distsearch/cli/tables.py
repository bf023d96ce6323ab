"""The statistics table that `run` closes with and `status` prints."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from distsearch.analysis import SetupSummary
from distsearch.analysis.budgets import LargerBudget
from distsearch.analysis.rough import outer_range, percent, rough, with_range
from distsearch.analysis.summary import ListSummary
from distsearch.records.kinds import BEAM, EVENT, search_kind

_COLUMNS = ("sentences", "search errors", "mean mass", "proven", "mean states", "capped")
_EVENT_STATUSES = {"proven": "proven", "estimated": "estimated", "budget": "out of budget"}


def _mass(found: ListSummary) -> str:
    if found.mean_mass is None:
        return ""
    return (
        f"{found.mean_mass:#.3g}"
        if found.mean_mass_bound is None
        else outer_range(found.mean_mass, found.mean_mass_bound)
    )


def plain_table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for column in numbers:
        table.add_column(column, justify="right")
    return table


def plain_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    return console


def _table(summary: SetupSummary) -> Table:
    table = plain_table("search", *_COLUMNS)
    errors = {(BEAM, beam.beam): beam.rate for beam in summary.search_errors}
    for found in summary.lists:
        kind = search_kind(found.search)
        if not kind.summarised:
            continue
        provable = kind.provable and found.sentences
        table.add_row(
            f"{found.search} {found.size}",
            f"{found.sentences:,}",
            errors.get((found.search, found.size), ""),
            _mass(found),
            percent(found.proven / found.sentences) if provable else "",
            f"{found.mean_states:,.0f}" if found.states else "",
            f"{found.capped:,}" if kind.n_best or kind.sampled else "",
        )
    return table


def _notes(summary: SetupSummary) -> Iterable[str]:
    modes = summary.modes
    if modes.sentences:
        note = f"Modes proven: {modes.proven:,} of {modes.sentences:,} ({percent(modes.proven_share or 0)})"
        if modes.proven:
            note += f"; {modes.empty:,} of those ({percent(modes.empty_share or 0)}) are the empty output"
        yield f"{note}."
    if modes.without_output:
        yield f"On {modes.without_output:,} of the proven lines, no output exists within the constraint and lengths."
    if any(beam.unknown for beam in summary.search_errors):
        remedy = "a larger --budget" if modes.sentences else "--exact 1"
        yield f"Search errors are a range where the mode is unproven; {remedy} narrows it."
    for found in (found for found in summary.lists if found.search == EVENT and found.sentences):
        counts = ", ".join(f"{found.statuses.get(status, 0):,} {words}" for status, words in _EVENT_STATUSES.items())
        is_met = found.mean_estimate is not None and found.mean_estimate > (found.mean_mass or 0)
        yield f"Events: {counts}." + (f" The mean chance is about {found.mean_estimate:.3g}." if is_met else "")
    if summary.skipped_lines or summary.failed_lines:
        yield f"Left out: {summary.skipped_lines:,} skipped and {summary.failed_lines:,} failed line(s)."


def print_statistics(summaries: Iterable[SetupSummary]) -> None:
    console = plain_console()
    for summary in summaries:
        console.print(f"\nSetup {summary.setup}", style="bold")
        console.print(_table(summary))
        for note in _notes(summary):
            console.print(note)


def print_larger_budgets(setup: str, rows: Sequence[LargerBudget]) -> None:
    console, table = plain_console(), plain_table("search", "unproven", "budget", "would prove", "in further states")
    for row in rows:
        table.add_row(
            f"{row.search} {row.size}",
            f"{row.sentences:,}",
            f"{row.budget:,}",
            with_range("{:,}".format, row.proven, row.proven_low, row.proven_high),
            with_range(rough, row.states, row.states_low, row.states_high),
        )
    console.print(f"\nSetup {setup}: estimates for a larger --budget", style="bold")
    console.print(table)
