"""A run's frontiers beside its records: which searches can be continued, and which frontiers have served their turn."""

import logging

import pyarrow.compute as pc

from distsearch.records.frontier import Outlook
from distsearch.records.kinds import search_kind
from distsearch.runs.frontiers import FrontierStore, delete_frontiers, list_frontiers
from distsearch.runs.plan import SetupPlan
from distsearch.runs.reader import Run

log = logging.getLogger(__name__)


def continued_lines(run: Run, plan: SetupPlan) -> dict[int, Outlook | None]:
    """The plan's lines that have a frontier, with what their records foretell. Warns of those that should have one."""
    store = FrontierStore(run.storage, plan.name, plan.setup)
    stored = {key for file in list_frontiers(run.storage) if (key := store.key_of(file))}
    lines: dict[int, Outlook | None] = {line: None for line, _ in stored if line in plan.missing}
    spent = run.index().filter((pc.field("setup") == plan.name) & (pc.field("status") == "budget"))
    retried = plan.missing.keys() & spent["line"].to_pylist()
    lost = set()
    for batch in run.batches(plan.name, ["status", "states", "floor_estimate"], lines=retried) if retried else ():
        for row in batch.filter(pc.field("status") == "budget").to_pylist():  # of a line's sizes, the largest is last
            if (row["search"], row["size"]) not in plan.missing[row["line"]]:
                continue
            if (row["line"], row["search"]) not in stored:
                lost.add(row["line"])
            elif estimate := row["floor_estimate"]:
                lines[row["line"]] = Outlook(row["states"], min(estimate, plan.setup.searches.budget))
    if lost:
        message = "setup %s: %s line(s) that ran out of budget have no stored frontier, so their searches start again"
        log.warning(message, plan.name, f"{len(lost):,}")
    return lines


def remove_spent_frontiers(run: Run) -> None:
    """Workers remove a frontier with its proof. This takes those that a crash left, and those of a redone setup."""
    if not (files := list_frontiers(run.storage)):
        return
    index, needed = run.index(), set()
    for name, setup in run.manifest.setups.items():
        store, own = FrontierStore(run.storage, name, setup), index.filter(pc.field("setup") == name)
        keys = {file: key for file in files if (key := store.key_of(file))}
        rows = own.filter(pc.field("line").isin([line for line, _ in keys.values()])).to_pylist() if keys else []
        ended = {(row["line"], row["search"], row["size"]) for row in rows if row["status"] in ("proven", "skipped")}
        unproven = {(row["line"], row["search"]) for row in rows if row["status"] in ("budget", "failed")}
        wanted = [(search, size) for search, size in setup.searches.wanted() if search_kind(search).provable]
        for file, (line, search) in keys.items():
            sizes = [size for kind, size in wanted if kind == search]
            if (line, search) in unproven or not sizes or any((line, search, size) not in ended for size in sizes):
                needed.add(file)
    delete_frontiers(run.storage, files - needed)
