"""What a run still lacks, worked out from its index alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distsearch.corpus import Corpus
from distsearch.records import Hypothesis, Task
from distsearch.records.alike import alike_groups
from distsearch.records.fields import varying_text
from distsearch.records.kinds import ATTENTION, REFERENCE, search_kind, searches_where
from distsearch.runs.line_values import line_values
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.reader import Run

Want = tuple[str, int]  # search, size


class SetupPlan(NamedTuple):
    name: str
    setup: StoredSetup
    corpus: Corpus
    missing: dict[int, tuple[Want, ...]]  # by line, in the order of their search
    seeded: frozenset[int]  # lines with a search that takes seeds, and stored lists to take them from
    followers: frozenset[int] = frozenset()  # lines that start like the one before them in that order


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
        if search == REFERENCE:  # a line may lack some of the references
            lacks[:, column] &= [corpus.references[size - 1][line - 1] is not None for line in lines]
    patterns: dict[bytes, tuple[Want, ...]] = {}  # lines that lack the same share one tuple
    missing = {}
    for at in np.flatnonzero(lacks.any(axis=1)):
        pattern = lacks[at].tobytes()
        if pattern not in patterns:
            patterns[pattern] = tuple(want for want, lacking in zip(wants, pattern, strict=True) if lacking)
        missing[int(lines[at])] = patterns[pattern]

    lists = stored.filter(pc.field("search").isin(searches_where(lambda kind: kind.gives_seeds)))
    searched = pc.unique(lists["line"]).to_pylist()
    seeded = frozenset(line for line in searched if _seeds_needed(missing.get(line, ())))
    return SetupPlan(name, setup, corpus, missing, seeded)


def with_alike_lines_together(plan: SetupPlan) -> SetupPlan:
    """Lines that start alike share that start's keys and values, if one worker searches them in a row."""
    decoding, corpus, lines = plan.setup.decoding, plan.corpus, list(plan.missing)
    texts = [corpus.sources[line - 1] for line in lines]
    if corpus.fields:
        fields = (line_values(decoding, corpus, line)["fields"] for line in lines)
        texts = [varying_text(decoding.prompt, *each) for each in zip(texts, fields, strict=True)]
    groups = [[lines[index] for index in group] for group in alike_groups(texts)]
    in_order = {line: plan.missing[line] for group in groups for line in group}
    return plan._replace(missing=in_order, followers=frozenset(line for group in groups for line in group[1:]))


def make_task(plan: SetupPlan, line: int, wants: tuple[Want, ...], seeds: Iterable[Hypothesis] = ()) -> Task:
    def sizes(kind: str) -> tuple[int, ...]:
        return tuple(size for search, size in wants if search == kind)

    distinct = {seed.token_ids: seed for seed in seeds}.values()
    task = Task(
        setup=plan.name,
        line=line,
        source=plan.corpus.sources[line - 1],
        searches=plan.setup.searches.only(wants),
        references=tuple((number, plan.corpus.references_of(line)[number]) for number in sizes(REFERENCE)),
        seeds=tuple(sorted(distinct, key=lambda seed: -seed.score)[: max(1, _seeds_needed(wants))]),
        attention=min(sizes(ATTENTION), default=None),
        **line_values(plan.setup.decoding, plan.corpus, line),
    )
    if dropped := set(wants).difference(task.wanted):
        raise ValueError(f"a task cannot ask for {sorted(dropped)}: see SEARCH_KINDS")
    return task


def _seeds_needed(wants: Iterable[Want]) -> int:
    return max((size for search, size in wants if search_kind(search).takes_seeds), default=0)


def stream_tasks(run: Run, plan: SetupPlan) -> Iterator[Task]:
    """The missing work, line by line. Stored lists are read only as their line comes up."""
    longest = _seeds_needed(plan.setup.searches.wanted())
    stored = run.records(plan.name, lines=plan.seeded, top=longest) if plan.seeded else iter(())
    read_up_to, found = 0, defaultdict[int, list[Hypothesis]](list)
    for line, wants in plan.missing.items():
        while line in plan.seeded and read_up_to <= line and (record := next(stored, None)):
            read_up_to = record.line
            if search_kind(record.search).gives_seeds:
                found[record.line] += record.hypotheses
        yield make_task(plan, line, wants, found.pop(line, ()))
