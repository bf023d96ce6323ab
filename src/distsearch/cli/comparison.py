"""One sentence's exact list beside its beams' lists, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from distsearch.analysis.sentence import SentenceOutcomes
from distsearch.cli import distribution
from distsearch.cli.hypothesis_table import output_table, shown_output, visible
from distsearch.records import Record
from distsearch.records.kinds import BEAM, EXACT

ROWS_WITHOUT_EXACT = 10


def print_comparison(records: Sequence[Record], numbered: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000  # one line for each output
    first = records[0]
    console.print(f"Line {first.line}: " * numbered + visible(first.source), style="bold", soft_wrap=True)
    searched = [record for record in records if record.status not in ("skipped", "failed")]
    exact, beams = ([record for record in searched if record.search == kind] for kind in (EXACT, BEAM))
    if any(record.hypotheses for record in exact + beams):
        console.print(_lists(exact, beams))
    for table in distribution.distribution_tables(searched):
        console.print(table)
    if others := [record for record in searched if record.search not in (EXACT, BEAM, *distribution.KINDS)]:
        console.print(_single_outputs(others))
    for note in _notes(records):
        console.print(note, soft_wrap=True)
    console.print()


def _lists(exact: list[Record], beams: list[Record]) -> Table:
    """A row for each output of the longest exact list and for each beam's best; a column of ranks for each search."""
    lists = exact[-1:] + beams
    shown = lists[0].hypotheses if exact else beams[-1].hypotheses[:ROWS_WITHOUT_EXACT]
    bests = [record.hypotheses[0] for record in beams if record.hypotheses]
    rows = {hypothesis.token_ids: hypothesis for hypothesis in (*bests, *shown)}
    ranks = [{hypothesis.token_ids: rank for rank, hypothesis in enumerate(record.hypotheses, 1)} for record in lists]
    penalised = any(hypothesis.score != hypothesis.logprob for hypothesis in rows.values())
    table = output_table(*(f"{record.search} {record.size}" for record in lists), *["score"] * penalised, "logprob")
    for hypothesis in sorted(rows.values(), key=lambda hypothesis: -hypothesis.score):
        exact_rank = ranks[0].get(hypothesis.token_ids) if exact else None
        cells = [
            _rank(record, known.get(hypothesis.token_ids), exact_rank)
            for record, known in zip(lists, ranks, strict=True)
        ]
        scores = [f"{hypothesis.score:.4f}"] * penalised
        table.add_row(*cells, *scores, f"{hypothesis.logprob:.4f}", shown_output(hypothesis))
    return table


def _rank(record: Record, rank: int | None, exact_rank: int | None) -> Text:
    if rank is not None:
        return Text(f"{rank}?" if record.proven is not None and rank > record.proven else str(rank))
    return Text("missed", style="bold red") if exact_rank is not None and exact_rank <= record.size else Text("")


def _single_outputs(records: list[Record]) -> Table:
    table = output_table("search", "status", "logprob")
    for record in records:
        for hypothesis in record.hypotheses:
            name = f"{record.search} {record.size}"
            table.add_row(name, record.status, f"{hypothesis.logprob:.4f}", shown_output(hypothesis))
    return table


def _notes(records: Sequence[Record]) -> Iterator[str]:
    sentence = SentenceOutcomes()
    for record in records:
        sentence.add(record)
    verdicts = {True: "search error", False: "found the mode", None: "search error unknown"}
    errors = sentence.search_errors()
    for record in records:
        if record.reason:
            facts = [f"{record.status}, as {record.reason}"]
        elif record.search in distribution.KINDS:
            yield distribution.distribution_note(record)
            continue
        elif record.status == "proven" and not record.hypotheses:
            yield f"{record.search} {record.size}: proven that the search space holds no such output"
            continue
        elif record.search == BEAM and not record.hypotheses:
            facts = ["found no output", f"{record.states:,} states"]
        elif record.search == BEAM:
            facts = [verdicts[errors[record.size]], f"{record.states:,} states"]
        elif record.search == EXACT and record.status == "proven":
            facts = ["proven", f"{record.states:,} states (floor {record.floor:,})"]
        elif record.search == EXACT:
            facts = [f"out of budget after {record.states:,} states", f"{record.proven} proven (? marks the others)"]
            facts += [f"no missing output scores above {record.bound:.4f}"]
        else:
            continue
        facts += [f"mass {record.mass:#.3g}"] if record.mass is not None else []
        facts += ["cut short by the maximum length"] if record.capped else []
        yield f"{record.search} {record.size}: {', '.join(facts)}"
