"""One sentence's exact list beside its beams' lists, for the terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from distsearch.analysis.sentence import SentenceOutcomes
from distsearch.records import Hypothesis, Record
from distsearch.records.kinds import BEAM, EXACT

ROWS_WITHOUT_EXACT = 10


def print_comparison(records: Sequence[Record], numbered: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000  # one line for each output
    first = records[0]
    console.print(f"Line {first.line}: " * numbered + _visible(first.source), style="bold", soft_wrap=True)
    searched = [record for record in records if record.status not in ("skipped", "failed")]
    exact, beams = ([record for record in searched if record.search == kind] for kind in (EXACT, BEAM))
    if exact or beams:
        console.print(_lists(exact, beams))
    if others := [record for record in searched if record.search not in (EXACT, BEAM)]:
        console.print(_single_outputs(others))
    for note in _notes(records):
        console.print(note, soft_wrap=True)
    console.print()


def _visible(text: str) -> str:
    """Control characters as escapes, so that a sentence cannot drive the terminal or break a row."""
    return "".join(c if c.isprintable() or c == "\xa0" else c.encode("unicode_escape").decode() for c in text)


def _output(hypothesis: Hypothesis) -> Text:
    return Text(_visible(hypothesis.text)) if hypothesis.text else Text("(empty)", style="italic")


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, justify="right", no_wrap=True)
    table.add_column("output", overflow="fold")
    return table


def _lists(exact: list[Record], beams: list[Record]) -> Table:
    """A row for each output of the longest exact list and for each beam's best; a column of ranks for each search."""
    lists = exact[-1:] + beams
    shown = lists[0].hypotheses if exact else beams[-1].hypotheses[:ROWS_WITHOUT_EXACT]
    bests = [record.hypotheses[0] for record in beams if record.hypotheses]
    rows = {hypothesis.token_ids: hypothesis for hypothesis in (*bests, *shown)}
    ranks = [{hypothesis.token_ids: rank for rank, hypothesis in enumerate(record.hypotheses, 1)} for record in lists]
    penalised = any(hypothesis.score != hypothesis.logprob for hypothesis in rows.values())
    table = _table(*(f"{record.search} {record.size}" for record in lists), *["score"] * penalised, "logprob")
    for hypothesis in sorted(rows.values(), key=lambda hypothesis: -hypothesis.score):
        exact_rank = ranks[0].get(hypothesis.token_ids) if exact else None
        cells = [
            _rank(record, known.get(hypothesis.token_ids), exact_rank)
            for record, known in zip(lists, ranks, strict=True)
        ]
        scores = [f"{hypothesis.score:.4f}"] * penalised
        table.add_row(*cells, *scores, f"{hypothesis.logprob:.4f}", _output(hypothesis))
    return table


def _rank(record: Record, rank: int | None, exact_rank: int | None) -> Text:
    if rank is not None:
        return Text(f"{rank}?" if record.proven is not None and rank > record.proven else str(rank))
    return Text("missed", style="bold red") if exact_rank is not None and exact_rank <= record.size else Text("")


def _single_outputs(records: list[Record]) -> Table:
    table = _table("search", "status", "logprob")
    for record in records:
        for hypothesis in record.hypotheses:
            name = f"{record.search} {record.size}"
            table.add_row(name, record.status, f"{hypothesis.logprob:.4f}", _output(hypothesis))
    return table


def _notes(records: Sequence[Record]) -> Iterator[str]:
    sentence = SentenceOutcomes()
    for record in records:
        sentence.add(record)
    verdicts = {True: "search error", False: "found the mode", None: "mode unknown"}
    errors = sentence.search_errors()
    for record in records:
        if record.reason:
            facts = [f"{record.status}, as {record.reason}"]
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
