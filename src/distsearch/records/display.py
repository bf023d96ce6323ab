"""Records as Python's prompt and a notebook show them. Texts stand as Python writes them, so that spaces show."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distsearch.records.results import Record

MOST_ROWS = 30
_MOST_CHARACTERS = 60
_SIGNIFICANT_DIGITS = 6


def quoted(text: str, most: int = _MOST_CHARACTERS) -> str:
    return repr(text[:most]) + "..." * (len(text) > most)


def describe(record: "Record") -> str:
    """One line: how the search ended, and its first output."""
    parts = [_outcome(record)]
    if found := record.hypotheses:
        parts.append(quoted(found[0].text) + f" and {len(found) - 1:,} more" * (len(found) > 1))
    return f"{record.search} {record.size}: {'; '.join(parts)}"


def _outcome(record: "Record") -> str:
    """The status, and all that limits what may be concluded from the list."""
    facts = [record.status + f", as {record.reason}" * bool(record.reason)]
    if record.proven is not None and record.proven < len(record.hypotheses):
        facts.append(f"{record.proven:,} ranks certain")
    for name in (each.name for each in fields(record)):
        if isinstance(value := getattr(record, name), float) and (name != "bound" or record.status != "proven"):
            facts.append(f"{name} {value:.{_SIGNIFICANT_DIGITS}g}")
    return ", ".join(facts + ["cut short by the maximum length"] * bool(record.capped))


def html_table(records: Sequence["Record"]) -> str:
    """Each record with its first outputs. The fewer the records, the more outputs."""
    shown, source, rows = records[:MOST_ROWS], None, [_row("th", ("search", "result", "rank", "logprob", "output"))]
    for record in shown:
        if source != (source := (record.line, record.source)):
            rows.append(_row('th colspan="5"', [f"{record.line}: {quoted(record.source, 200)}"]))
        first = [f"{record.search} {record.size}", _outcome(record)]
        outputs = record.hypotheses[: min(10, MOST_ROWS // len(shown))]
        for rank, found in enumerate(outputs, 1):
            doubt = "?" * (record.proven is not None and rank > record.proven)
            text = quoted(found.text, 1000) + f" × {found.count}" * bool(found.count)
            more = len(record.hypotheses) - rank if rank == len(outputs) else 0
            cells = f"{rank}{doubt}", f"{found.logprob:.4f}", text + f" and {more:,} more" * bool(more)
            rows.append(_row("td", (*(first if rank == 1 else ("", "")), *cells)))
        if not outputs:
            rows.append(_row("td", (*first, "", "", "")))
    if rest := len(records) - len(shown):
        rows.append(_row('td colspan="5"', [f"and {rest:,} more records: distsearch.to_pandas gives all"]))
    # Without these classes, a notebook takes the text between two dollar signs for a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def _row(tag: str, cells: Iterable[str]) -> str:
    start, end = f'<{tag} style="text-align: left; white-space: pre-wrap">', f"</{tag.split()[0]}>"
    return f"<tr>{''.join(start + escape(cell) + end for cell in cells)}</tr>"
