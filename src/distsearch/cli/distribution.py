"""One sentence's draws, MBR list, probability and event, for the terminal."""

import math
from collections.abc import Iterator, Sequence

from rich.table import Table

from distsearch.analysis.events import estimate_text, numbers_of
from distsearch.analysis.rough import outer_range, rough
from distsearch.cli.hypothesis_table import output_table, shown_output
from distsearch.records import Record
from distsearch.records.kinds import EVENT, MBR, PROBABILITY, searches_where

KINDS = searches_where(lambda kind: kind.sampled or kind.bounds_mass)
ROWS = 10


def distribution_tables(records: Sequence[Record]) -> Iterator[Table]:
    """The first rows of each kind's largest list."""
    largest = {record.search: record for record in sorted(records, key=lambda record: record.size)}
    for record in (largest[kind] for kind in KINDS if kind in largest and largest[kind].hypotheses):
        best = record.hypotheses[:ROWS]
        columns: dict[str, Sequence[object]] = {}
        if record.search == PROBABILITY:
            columns["rank"] = [f"{rank}{'?' * (rank > (record.proven or 0))}" for rank in range(1, len(best) + 1)]
            columns["probability"] = [f"{math.exp(output.logprob):#.4g}" for output in best]
        elif record.search == EVENT:
            columns["witness"] = range(1, len(best) + 1)
            columns["probability"] = [f"{math.exp(output.logprob):#.4g}" for output in best]
        else:
            columns[f"{record.search} {record.size}"] = range(1, len(best) + 1)
            if record.search == MBR:
                columns["mean chrF"] = [f"{output.score:.2f}" for output in best]
            columns["count"] = [output.count for output in best]
        columns["logprob"] = [f"{output.logprob:.4f}" for output in best]
        table = output_table(*columns)
        for output, *cells in zip(best, *columns.values(), strict=True):
            table.add_row(*map(str, cells), shown_output(output))
        yield table


def distribution_note(record: Record) -> str:
    more = f"; --json lists all {len(record.hypotheses):,}" if len(record.hypotheses) > ROWS else ""
    if record.search == EVENT:
        return _event_note(record)
    if record.search == PROBABILITY:
        assert record.mass is not None and record.mass_bound is not None
        state = "proven" if record.status == "proven" else "out of budget"
        if record.status != "proven" and record.hypotheses and not record.proven:
            state = "the likeliest text is uncertain"
            state += f" (a proof needs {rough(record.floor_estimate)} states or more)" if record.floor_estimate else ""
        return f"probability: {outer_range(record.mass, record.mass_bound)}, {state}, {record.states:,} states{more}"
    facts = [f"{len(record.hypotheses):,} distinct", f"{record.states:,} states"]
    facts += [f"mass {record.mass:#.3g}"] if record.mass is not None else []
    if record.status == "budget":
        facts.insert(0, f"out of budget after {sum(each.count or 0 for each in record.hypotheses):,} draws")
    facts += ["some cut short by the maximum length"] if record.capped else []
    return f"{record.search} {record.size}: {', '.join(facts)}{more}"


def _event_note(record: Record) -> str:
    assert record.mass is not None and record.mass_bound is not None
    chance = outer_range(record.mass, record.mass_bound)
    if estimate := estimate_text(numbers_of(record)):
        chance = f"{estimate}, surely {chance}"
    facts = [chance, "out of budget" if record.status == "budget" else record.status, f"{record.states:,} state(s)"]
    if record.status == "budget":
        facts += ["too few paths met the event for an estimate"] * (not estimate)
        facts += [f"the precision needs about {rough(record.floor_estimate)}"] if record.floor_estimate else []
        facts += ["--precision 0 spends the whole budget"] * (2 * (record.states or 0) < (record.budget or 0))
    facts += ["the maximum length leaves no room for the text that it names"] * bool(record.capped)
    return f"event: {', '.join(facts)}"
