"""Named columns of tab-separated and JSON Lines files. Blank lines between rows are not rows."""

import json
import re
from typing import Any

from distsearch.records import UserError

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def tsv_column(location: str, lines: list[str], column: str | None) -> list[str]:
    """A name picks a column by the header row; a number picks one, from 1, in a file without a header."""
    numbered = [(number, line.split("\t")) for number, line in enumerate(lines, 1) if line.strip(" ")]
    while numbered and not "".join(numbered[-1][1]).strip():  # spreadsheets pad the end with empty rows
        numbered.pop()
    if not numbered:
        raise UserError(f"{location} has only blank lines")
    rows = _unquote(location, [cells for _, cells in numbered])
    header = [cell.strip() for cell in rows[0]]
    by_number = column in [str(place + 1) for place in range(len(header))]
    named = [place for place, name in enumerate(header) if column and name.casefold() == column.casefold()]
    if column and by_number:
        index = int(column) - 1
    elif len(named) == 1:
        index = named[0]
    elif named:
        raise UserError(f"{location} has more than one column named {column!r}; rename one")
    else:
        problem = f"has no column {column!r}" if column else "needs a column"
        raise UserError(
            f"{location} {problem}; its first row, split at tabs, is {_brief(header)}: "
            "add #NAME from that row, or #1, #2... if the file has no header"
        )
    for number, cells in numbered:
        if len(cells) != len(header):
            raise UserError(
                f"{location} line {number} has {len(cells)} tab-separated cells, but the first row has {len(header)}; "
                "for sentences that hold tabs or line breaks, use JSON Lines"
            )
    return [cells[index] for cells in rows[0 if by_number else 1 :]]


def _unquote(location: str, rows: list[list[str]]) -> list[list[str]]:
    """Corpora write quotation marks as they are, while spreadsheets and pandas wrap the cell and double them."""
    marked = [cell for cells in rows for cell in cells if '"' in cell]
    if not marked or not all(_QUOTED.fullmatch(cell) for cell in marked):
        return rows
    if any('"' in cell[1:-1] for cell in marked) or all(cell.startswith('"') for cell in rows[0]):
        return [[cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells] for cells in rows]
    if all("," in cell for cell in marked):
        raise UserError(
            f"{location}: the quotation marks of {_brief(marked[:1])} may be text or a spreadsheet's quoting; "
            "save the file with every cell quoted, or as JSON Lines"
        )
    return rows


def jsonl_columns(location: str, lines: list[str], column: str | None) -> list[list[str]]:
    """The strings under a key, or a path such as translation.de. Lists of strings give one stream a position."""
    rows: list[list[str]] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        where = f"{location} line {number}"
        try:
            value = _look_up(where, json.loads(line), column)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "too large or too deep")
            raise UserError(f"{where} is not JSON ({problem}); the file needs one object a line") from None
        texts = value if isinstance(value, list) and value else [value]
        if not all(isinstance(text, str) for text in texts):
            raise UserError(f"{where}: {column} is {json.dumps(value)[:60]}, but must be a string or list of strings")
        if any(re.search("[\ud800-\udfff]", text) for text in texts):
            raise UserError(f"{where}: {column} holds half of a surrogate pair, which is not text; repair the escape")
        if rows and len(texts) != len(rows[0]):
            raise UserError(f"{where}: {column} has {len(texts)} strings, but {len(rows[0])} on the lines before it")
        rows.append(texts)
    if not rows:
        raise UserError(f"{location} has only blank lines")
    return [list(stream) for stream in zip(*rows, strict=True)]


def _look_up(where: str, value: Any, path: str | None) -> Any:
    if not isinstance(value, dict):
        raise UserError(f"{where} has no object where one is expected; the file needs one object a line")
    if path in value:
        return value[path]
    head, _, rest = (path or "").partition(".")
    if rest and isinstance(value.get(head), dict):
        return _look_up(where, value[head], rest)
    problem = f"has no key {path!r}" if path else "needs a key"
    raise UserError(f"{where} {problem}; add #KEY to the file's name, with one of {_brief(list(value))}")


def _brief(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", ..." if len(names) > 12 else "")
