"""`distsearch plan`: what each budget would prove and cost, before a job is run."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from distsearch.cli.flags import with_flags
from distsearch.cli.run import JobFile, job_of
from distsearch.records import UserError
from distsearch.records.kinds import EXACT
from distsearch.runs.options import OPTIONS, GivenOptions
from distsearch.runs.settings import Setup

if TYPE_CHECKING:
    from distsearch.engines.pilot import SetupForecast

_HARDEST = 5


@with_flags(OPTIONS)
def command(
    job_file: JobFile = None,
    pilot: Annotated[int, typer.Option(metavar="N", help="How many random lines of each setup to try.")] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    options: GivenOptions,
) -> None:
    """Foretell what each budget would prove and cost. It takes a job as `run` does, and stores nothing."""
    if pilot < 1:
        raise UserError(f"--pilot is {pilot}, but must be 1 or more")
    job = job_of(job_file, options.overridden_by({"output": "unused"}))

    from distsearch.engines.pilot import forecast_job

    forecasts = {}
    for setup, forecast in forecast_job(job, pilot):
        forecasts[setup.name] = asdict(forecast)
        if not as_json:
            _print(setup, forecast)
    if as_json:
        print(json.dumps({"setups": forecasts}, allow_nan=False))


def _print(setup: Setup, forecast: "SetupForecast") -> None:
    from distsearch.analysis.rough import rough, with_range
    from distsearch.cli.tables import plain_console, plain_table

    console, table = plain_console(), plain_table("search", "budget", "proven", "states", "worker-hours")
    console.print(f"\nSetup {setup.name}: estimates for {forecast.lines:,} line(s)", style="bold")
    for row in forecast.budgets:
        table.add_row(
            f"{row.search} {row.size}",
            f"{row.budget:,}",
            with_range("{:.0%}".format, row.proven, row.proven_low, row.proven_high),
            with_range(rough, row.states, row.states_low, row.states_high),
            with_range(rough, row.worker_hours, row.worker_hours_low, row.worker_hours_high),
        )
    console.print(table)
    for size in setup.searches.exact:
        ranked = sorted(
            (each for each in forecast.sentences if (each.search, each.size) == (EXACT, size)),
            key=lambda s: -s.floor_estimate,
        )
        hardest = ", ".join(f"{each.line} ({rough(each.floor_estimate)})" for each in ranked[:_HARDEST])
        console.print(f"Hardest lines of the pilot for exact {size}, with their floors: {hardest}")
    if setup.searches.events:
        console.print(
            "An event counts as proven once it is estimated. One that the pilot never met counts as hopeless."
        )
    console.print(
        f"The pilot searched {forecast.pilot_lines:,} line(s) in {forecast.pilot_states:,} states, at "
        f"{forecast.states_per_second:,.0f} states/s on one worker. Each row is for that search alone."
    )
    if forecast.pilot_lines < forecast.lines:
        console.print("A few lines harder than any of the pilot's could raise the cost of large budgets; see --pilot.")
