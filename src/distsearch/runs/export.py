"""Records as text: JSON Lines, CSV, one output a line, Moses n-best lists, or a folder of aligned files."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from distsearch.corpus.names import local_folder
from distsearch.records import Record, UserError
from distsearch.records.kinds import EVENT, search_kind, searches_where
from distsearch.runs.aligned import one_line, write_aligned, write_whole
from distsearch.runs.manifest import format_ranges
from distsearch.runs.parts import HYPOTHESIS, SCALARS, to_row
from distsearch.runs.reader import Run
from distsearch.runs.spreadsheet import inert

log = logging.getLogger(__name__)

FORMATS = ("jsonl", "text", "moses", "csv", "aligned")
# New columns come last, so that scripts which count columns keep working.
_FIRST_COLUMNS = [*SCALARS[: SCALARS.index("mass") + 1], "rank", "text", "token_ids", "logprob", "score"]
HYPOTHESIS_COLUMNS = list(
    dict.fromkeys([*_FIRST_COLUMNS, "floor_estimate", "mass_bound", "count", *SCALARS, *HYPOTHESIS.names])
)


def to_json(record: Record) -> str:
    """One line. Characters that some readers take for line ends are escaped."""
    line = json.dumps(to_row(record), ensure_ascii=False, allow_nan=False)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)


def export(run: Run, form: str, setup: str | None, search: str | None, size: int | None) -> Iterator[str]:
    """The lines of an export. `text` and `moses` hold one list for each sentence, so the choice must leave one."""
    names = _chosen_setups(run, form, setup, search, size)
    if form == "aligned":
        raise UserError("--format aligned writes several files; add --to DIR")
    if form in ("jsonl", "csv"):
        records = run.records(setup, search, size)
        return map(to_json, records) if form == "jsonl" else _csv(records)
    if len(names) > 1:
        raise UserError(f"--format {form} holds one setup; add --setup with one of {', '.join(names)}")
    if form == "text" and search is None and run.setup(names[0]).model is None:
        return _text(run, names[0], run.records(names[0]))
    if search is None:
        if len(lists := _lists(run, names)) != 1:
            raise UserError(
                f"--format {form} holds one list for each sentence; choose one: the run has {_flags(lists)}"
            )
        search, size = lists[0]
    if form == "moses":
        return _moses(run.records(names[0], search, size))
    return _text(run, names[0], run.records(names[0], search, size, top=1))


def export_to_folder(
    run: Run, form: str, setup: str | None, search: str | None, size: int | None, to: str
) -> list[Path]:
    """Returns what was written: the CSV file, or a folder for each setup."""
    names, folder = _chosen_setups(run, form, setup, search, size), local_folder(to, "an export")
    if form not in ("csv", "aligned"):
        raise UserError(f"--to is for --format csv and aligned; send --format {form} to a file with >")
    try:
        if form == "aligned":
            return write_aligned(run, folder, names, search, size)
        write_whole(folder / "hypotheses.csv", (f"{row}\n".encode() for row in export(run, form, setup, search, size)))
    except OSError as error:
        raise UserError(f"cannot write the export to {folder}: {error.strerror}; choose another --to") from None
    return [folder / "hypotheses.csv"]


def _chosen_setups(run: Run, form: str, setup: str | None, search: str | None, size: int | None) -> list[str]:
    """Also checks the rest of the choice."""
    if form not in FORMATS:
        raise UserError(f"--format is {form!r}, but must be one of {', '.join(FORMATS)}")
    if setup is not None:
        run.setup(setup)
    names = list(run.manifest.setups) if setup is None else [setup]
    if search is not None and (search, size) not in (lists := _lists(run, names)):
        raise UserError(f"the run has no {_flag(search, size)}; it has {_flags(lists)}")
    return names


def _flag(search: str, size: int | None) -> str:
    return f"--{search}" if search_kind(search).bounds_mass else f"--{search} {size}"


def _flags(lists: list[tuple[str, int]]) -> str:
    return ", ".join(_flag(*each) for each in lists) or "no beam or exact list"


def _lists(run: Run, names: list[str]) -> list[tuple[str, int]]:
    """Those stored, and those asked for that have no record yet."""
    kinds = searches_where(lambda kind: kind.exported_alone)
    lists = {want for name in names for want in run.setup(name).searches.wanted() if want[0] in kinds}
    stored = run.index().filter(pc.field("setup").isin(names) & pc.field("search").isin(kinds))
    lists |= {(row["search"], row["size"]) for row in stored.group_by(["search", "size"]).aggregate([]).to_pylist()}
    return sorted(lists)


def _text(run: Run, name: str, records: Iterator[Record]) -> Iterator[str]:
    """Line N is the output for line N of the source, whichever lines were searched."""
    outputs = {record.line: record.hypotheses[0].text for record in records if record.hypotheses}
    sources = run.test_set(name).sources
    lacking = [line for line, source in enumerate(sources, 1) if line not in outputs and source.strip()]
    if lacking:
        where = format_ranges(lacking)
        log.warning(
            "%s of %s lines have no output (not searched, skipped, failed or none found) and are left empty: %s",
            *(f"{len(lacking):,}", f"{len(sources):,}", where if len(where) <= 60 else where[:60] + "..."),
        )
    return (one_line(outputs.get(line, "")) for line in range(1, len(sources) + 1))


def _moses(records: Iterator[Record]) -> Iterator[str]:
    """Sentences count from 0, and a bar in the text is escaped, both as in Moses."""
    for record in records:
        for found in record.hypotheses:
            text = one_line(found.text).replace("|", "&#124;")
            features = f"logprob= {found.logprob:.6f} length= {len(found.token_ids)}"
            features += f" count= {found.count}" if found.count else ""
            yield f"{record.line - 1} ||| {text} ||| {features} ||| {found.score:.6f}"


def hypothesis_rows(records: Iterable[Record], full_view: str) -> Iterator[dict[str, Any]]:
    """A row for each hypothesis, with its record's fields. `full_view` names a way to see the other records."""
    without = 0
    for record in map(to_row, records):
        if record["search"] == EVENT and not record["hypotheses"]:  # its answer is its bounds
            yield record | dict.fromkeys([*HYPOTHESIS.names, "rank"])
        else:
            without += not record["hypotheses"]
        for rank, found in enumerate(record["hypotheses"], 1):
            yield record | found | {"rank": rank}
    if without:
        log.warning("%s record(s) have no hypothesis, and so no row; %s says why", f"{without:,}", full_view)


def _csv(records: Iterator[Record]) -> Iterator[str]:
    """The byte-order mark tells spreadsheets that it is UTF-8."""
    yield "\ufeff" + ",".join(HYPOTHESIS_COLUMNS)
    for cells in hypothesis_rows(records, "--format jsonl"):
        cells["token_ids"] = " ".join(map(str, cells["token_ids"] or ()))
        yield _csv_row(cells[name] for name in HYPOTHESIS_COLUMNS)


def _csv_row(cells: Iterable[Any]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(map(inert, cells))
    return text.getvalue()
