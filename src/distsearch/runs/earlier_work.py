"""A run's saved walks beside its records: which searches can be continued, and which walks have served their turn."""

import logging
from collections import defaultdict

import pyarrow.compute as pc

from distsearch.records.kinds import searches_where
from distsearch.records.results import ANSWERED
from distsearch.records.saved_walk import Outlook
from distsearch.runs.plan import SetupPlan, make_task
from distsearch.runs.reader import Run
from distsearch.runs.saved_walks import Question, WalkFile, delete_walks, list_walks, question_of, write_walks

log = logging.getLogger(__name__)


def saved_walks(run: Run, plan: SetupPlan) -> dict[Question, list[WalkFile]]:
    """Those that the setup could continue, whether or not its latest job asks for them."""

    def is_its_own(question: Question) -> bool:
        exists = question.line <= len(plan.corpus.sources)
        return exists and question == question_of(plan.setup, make_task(plan, question.line, ()), question.search)

    return {question: files for question, files in list_walks(run.storage).items() if is_its_own(question)}


def continued_lines(run: Run, plan: SetupPlan) -> dict[int, Outlook | None]:
    """The plan's lines that have a saved walk, with what their records foretell. Warns of those that lack theirs."""
    stored = {(question.line, question.search) for question in saved_walks(run, plan)}
    lines: dict[int, Outlook | None] = {line: None for line, _ in stored if line in plan.missing}
    # Draws under a constraint can run out of budget too, but they are never saved.
    is_spent = (pc.field("status") == "budget") & pc.field("search").isin(searches_where(lambda kind: kind.provable))
    spent = run.index().filter((pc.field("setup") == plan.name) & is_spent)
    retried = plan.missing.keys() & spent["line"].to_pylist()
    lost = set()
    for batch in run.batches(plan.name, ["status", "states", "floor_estimate"], lines=retried) if retried else ():
        for row in batch.filter(is_spent).to_pylist():  # of a line's sizes, the largest is last
            if (row["search"], row["size"]) not in plan.missing[row["line"]]:
                continue
            if (row["line"], row["search"]) not in stored:
                lost.add(row["line"])
            elif estimate := row["floor_estimate"]:
                lines[row["line"]] = Outlook(row["states"], min(estimate, plan.setup.searches.budget))
    if lost:
        message = "setup %s: %s unproven line(s) have no saved search, so they start again"
        log.warning(message, plan.name, f"{len(lost):,}")
    return lines


def remove_proven_walks(run: Run, plan: SetupPlan) -> None:
    """Workers remove a walk with its proofs. This takes those that a crash left, or that several jobs have proven."""
    files, sizes = saved_walks(run, plan), defaultdict(set)
    own = (pc.field("setup") == plan.name) & pc.field("line").isin([question.line for question in files] or [0])
    for row in run.index().filter(own).to_pylist():
        sizes[row["line"], row["search"], row["status"]].add(row["size"])
    for question in files:
        line, search, _ = question
        proven = {size for status in ANSWERED for size in sizes[line, search, status]}
        if proven and not sizes[line, search, "budget"]:
            delete_walks(run.storage, write_walks(run.storage, question, (), proven))
