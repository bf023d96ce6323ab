"""`distsearch status`: how far a run has come, and its statistics so far."""

import json
from typing import Annotated

import typer

_STATES = {
    "finished": "finished",
    "failed": "finished with failed sentences; running the job again retries them",
    "stopped": "stopped before its end; running the job again resumes it",
}
_SHOWN_REASONS = 5


def command(
    uri: Annotated[str, typer.Argument(metavar="URI", help="A run's folder, or s3://bucket/prefix.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show a run's progress and statistics, from any machine."""
    from distsearch.audit.status import read_status
    from distsearch.cli.tables import print_larger_budgets, print_statistics
    from distsearch.distributed.progress import duration
    from distsearch.runs.reader import Run

    status = read_status(Run(uri))
    if as_json:
        print(json.dumps(status.to_dict(), allow_nan=False))
        return
    if driver := status.driver:
        pace = f"{driver.get('workers', 0)} worker(s), {driver.get('states_per_second', 0):,.0f} states/s"
        left = f", about {duration(driver['seconds_left'])} left" if driver.get("seconds_left") else ""
        print(f"{status.output}: running as process {driver['pid']} on {driver['host']}, {pace}{left}")
    else:
        print(f"{status.output}: {_STATES[status.state]}")
    for name, setup in status.setups.items():
        print(f"{name} ({setup.model or 'outside system'}): {setup.finished:,} of {setup.sentences:,} sentences")
        if setup.saved_searches:
            print(f"  {setup.saved_searches:,} unproven search(es) are saved, with {setup.saved_states:,} states")
        for reason, count in list(setup.reasons.items())[:_SHOWN_REASONS]:
            print(f"  {count:,} {reason}")
        if setup.warning:
            print(f"  {setup.warning}")
    print_statistics(setup.statistics for setup in status.setups.values() if setup.statistics)
    for name, setup in status.setups.items():
        if setup.larger_budgets:
            print_larger_budgets(name, setup.larger_budgets)
