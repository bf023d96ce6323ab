"""Records as text: JSON Lines, one output a line, or Moses n-best lists."""

import json
import logging
import re
from collections.abc import Iterator

import pyarrow.compute as pc

from distsearch.records import Record, UserError
from distsearch.runs.manifest import format_ranges
from distsearch.runs.parts import to_row
from distsearch.runs.reader import Run

log = logging.getLogger(__name__)

FORMATS = ("jsonl", "text", "moses")


def to_json(record: Record) -> str:
    """One line. Characters that some readers take for line ends are escaped."""
    line = json.dumps(to_row(record), ensure_ascii=False, allow_nan=False)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)


def export(run: Run, form: str, setup: str | None, search: str | None, size: int | None) -> Iterator[str]:
    """The lines of an export. `text` and `moses` hold one list for each sentence, so the choice must leave one."""
    if form not in FORMATS:
        raise UserError(f"--format is {form!r}, but must be one of {', '.join(FORMATS)}")
    if form == "jsonl" and search is None:
        return map(to_json, run.records(setup))
    names = list(run.manifest.setups) if setup is None else [setup]
    if form != "jsonl" and len(names) > 1:
        raise UserError(f"--format {form} holds one setup; add --setup with one of {', '.join(names)}")
    if form == "text" and search is None and run.setup(names[0]).model is None:
        return _text(run, names[0], run.records(names[0]))
    lists = _lists(run, names)
    choices = ", ".join(f"--{kind} {number}" for kind, number in lists) or "no beam or exact list"
    if search is None and len(lists) != 1:
        raise UserError(f"--format {form} holds one list for each sentence; choose one: the run has {choices}")
    if search is not None and (search, size) not in lists:
        raise UserError(f"the run has no --{search} {size}; it has {choices}")
    search, size = (search, size) if search else lists[0]
    if form == "jsonl":
        return map(to_json, run.records(setup, search, size))
    if form == "moses":
        return _moses(run.records(names[0], search, size))
    return _text(run, names[0], run.records(names[0], search, size, top=1))


def _lists(run: Run, names: list[str]) -> list[tuple[str, int]]:
    """Those stored, and those asked for that have no record yet."""
    lists = set()
    for searches in (run.setup(name).searches for name in names):
        lists |= {("beam", size) for size in searches.beams} | {("exact", size) for size in searches.exact}
    stored = run.index().filter(pc.field("setup").isin(names) & pc.field("search").isin(["beam", "exact"]))
    lists |= {(row["search"], row["size"]) for row in stored.group_by(["search", "size"]).aggregate([]).to_pylist()}
    return sorted(lists)


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _text(run: Run, name: str, records: Iterator[Record]) -> Iterator[str]:
    """Line N is the output for line N of the source, whichever lines were searched."""
    outputs = {record.line: record.hypotheses[0].text for record in records if record.hypotheses}
    sources = run.test_set(name).sources
    lacking = [line for line, source in enumerate(sources, 1) if line not in outputs and source.strip()]
    if lacking:
        where = format_ranges(lacking)
        log.warning(
            "%s of %s lines have no output (not searched, skipped or failed) and are left empty: %s",
            *(f"{len(lacking):,}", f"{len(sources):,}", where if len(where) <= 60 else where[:60] + "..."),
        )
    return (_one_line(outputs.get(line, "")) for line in range(1, len(sources) + 1))


def _moses(records: Iterator[Record]) -> Iterator[str]:
    """Sentences count from 0, and a bar in the text is escaped, both as in Moses."""
    for record in records:
        for found in record.hypotheses:
            text = _one_line(found.text).replace("|", "&#124;")
            features = f"logprob= {found.logprob:.6f} length= {len(found.token_ids)}"
            yield f"{record.line - 1} ||| {text} ||| {features} ||| {found.score:.6f}"
