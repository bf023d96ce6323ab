"""How far a stored run has come, read from the store alone."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow.compute as pc

from distsearch.analysis import SetupSummary, Tally
from distsearch.analysis.budgets import LargerBudget, larger_budgets
from distsearch.analysis.live import tallied_records
from distsearch.runs.earlier_work import saved_walks
from distsearch.runs.index import lines_of
from distsearch.runs.lease import live_driver
from distsearch.runs.migrations import old_walks
from distsearch.runs.plan import SetupPlan, plan_setup
from distsearch.runs.reader import Run


@dataclass(frozen=True)
class SetupStatus:
    model: str | None  # None for an outside system
    sentences: int  # that the latest job chose
    finished: int  # of those, with every record that it asked for, `failed` ones included
    reasons: dict[str, int]  # lines by why they were skipped or failed
    statistics: SetupSummary | None
    warning: str | None
    larger_budgets: list[LargerBudget]  # estimates
    saved_searches: int  # that a job could continue: one for each line and kind of search
    saved_states: int


@dataclass(frozen=True)
class RunStatus:
    output: str
    state: str  # running, finished, failed (finished, but with failed records) or stopped
    driver: dict[str, Any] | None
    setups: dict[str, SetupStatus]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def read_status(run: Run) -> RunStatus:
    lease = live_driver(run.storage)  # first, so that a run that ends meanwhile never shows as stopped
    index = run.index()
    tally = Tally(tallied_records(run))
    summaries = tally.snapshot()
    setups, failed = {}, False
    for name, setup in run.manifest.setups.items():
        corpus, chosen = run.test_set(name), len(setup.line_numbers())
        plan = plan_setup(name, setup, corpus, index, retry_failed=False)
        untried, saved = len(plan.missing), _saved_states(run, plan)
        failed |= len(plan_setup(name, setup, corpus, index).missing) > untried
        unsearched = index.filter((pc.field("setup") == name) & pc.field("status").isin(["skipped", "failed"]))
        reasons = _reasons(run, name, set(unsearched["line"].to_pylist()))
        warnings = setup.outdated, setup.mixed_lines_warning(lines_of(index, name))
        warning = " ".join(filter(None, warnings)) or None
        larger = larger_budgets(tally.sentences[name].values())
        setups[name] = SetupStatus(
            setup.model, chosen, chosen - untried, reasons, summaries.get(name), warning, larger, len(saved), sum(saved)
        )
    complete = all(setup.finished == setup.sentences for setup in setups.values())
    state = "running" if lease else "stopped" if not complete else "failed" if failed else "finished"
    driver = lease and {"host": lease["host"], "pid": lease["pid"], **lease["progress"]}
    return RunStatus(run.uri, state, driver, setups)


def _saved_states(run: Run, plan: SetupPlan) -> list[int]:
    """Of each line and kind of search, those of its furthest saved walk."""
    walks = [(line, walk.search, walk.expanded) for _, line, walk in old_walks(run.storage, plan.name, plan.setup)]
    walks += ((*question[:2], file.expanded) for question, files in saved_walks(run, plan).items() for file in files)
    return list({(line, search): states for line, search, states in sorted(walks)}.values())


def _reasons(run: Run, name: str, lines: set[int]) -> dict[str, int]:
    rows = (row for batch in run.batches(name, ["status", "reason"], lines=lines) for row in batch.to_pylist())
    reasons = {(row["line"], f"{row['status']}: {row['reason']}") for row in rows if row["reason"]}
    return dict(Counter(reason for _, reason in sorted(reasons)).most_common())
