"""What a run still lacks, worked out from its index alone."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distsearch.corpus import Corpus
from distsearch.records import Hypothesis, Searches, Task
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.reader import Run

Want = tuple[str, int]  # search, size


class SetupPlan(NamedTuple):
    name: str
    setup: StoredSetup
    corpus: Corpus
    missing: dict[int, tuple[Want, ...]]  # by line, rising
    seeded: frozenset[int]  # lines with an exact search to run and stored lists to start it from


def plan_setup(name: str, setup: StoredSetup, corpus: Corpus, index: pa.Table, retry_failed: bool = True) -> SetupPlan:
    """A record is wanted if it is absent, failed, or ran out of a smaller budget than today's."""
    searches, wants = setup.searches, setup.wanted(len(corpus.references))
    stored = index.filter(pc.field("setup") == name)
    settled = stored.filter((pc.field("status") != "budget") | (pc.field("budget") >= searches.budget))
    if retry_failed:
        settled = settled.filter(pc.field("status") != "failed")
    grouped = settled.group_by(["search", "size"]).aggregate([("line", "list")])
    keys = zip(grouped["search"].to_pylist(), grouped["size"].to_pylist(), strict=True)
    have = {key: found.values.to_numpy() for key, found in zip(keys, grouped["line_list"], strict=True)}

    lines = np.array(setup.line_numbers())
    lacks = np.stack([~np.isin(lines, have.get(want, [])) for want in wants], axis=1)  # [line, want]
    for column, (search, size) in enumerate(wants):
        if search == "reference":  # a line may lack some of the references
            lacks[:, column] &= [corpus.references[size - 1][line - 1] is not None for line in lines]
    patterns: dict[bytes, tuple[Want, ...]] = {}  # lines that lack the same share one tuple
    missing = {}
    for at in np.flatnonzero(lacks.any(axis=1)):
        pattern = lacks[at].tobytes()
        if pattern not in patterns:
            patterns[pattern] = tuple(want for want, lacking in zip(wants, pattern, strict=True) if lacking)
        missing[int(lines[at])] = patterns[pattern]

    lists = stored.filter(pc.field("search").isin(["beam", "exact"]))
    searched = pc.unique(lists["line"]).to_pylist()
    seeded = frozenset(line for line in searched if any(search == "exact" for search, _ in missing.get(line, ())))
    return SetupPlan(name, setup, corpus, missing, seeded)


def make_task(plan: SetupPlan, line: int, wants: tuple[Want, ...], seeds: Iterable[Hypothesis] = ()) -> Task:
    def sizes(kind: str) -> tuple[int, ...]:
        return tuple(size for search, size in wants if search == kind)

    budget, distinct = plan.setup.searches.budget, {seed.token_ids: seed for seed in seeds}.values()
    return Task(
        setup=plan.name,
        line=line,
        source=plan.corpus.sources[line - 1],
        searches=Searches(beams=sizes("beam"), exact=sizes("exact"), lengths=sizes("length"), budget=budget),
        references=tuple((number, plan.corpus.references_of(line)[number]) for number in sizes("reference")),
        seeds=tuple(sorted(distinct, key=lambda seed: -seed.score)[: max(sizes("exact"), default=1)]),
        attention=min(sizes("attention"), default=None),
    )


def stream_tasks(run: Run, plan: SetupPlan) -> Iterator[Task]:
    """The missing work, line by line. Stored lists are read only as their line comes up."""
    longest = max(plan.setup.searches.exact, default=1)
    stored = run.records(plan.name, lines=plan.seeded, top=longest) if plan.seeded else iter(())
    record = None
    for line, wants in plan.missing.items():
        found: list[Hypothesis] = []
        if line in plan.seeded:
            record = record or next(stored, None)
            while record and record.line <= line:
                if record.line == line and record.search in ("beam", "exact"):
                    found += record.hypotheses
                record = next(stored, None)
        yield make_task(plan, line, wants, found)
