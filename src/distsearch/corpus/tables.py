"""Tab-separated and CSV files. A blank line is not a row."""

import csv
import logging
import re
from collections import Counter
from typing import NamedTuple

from distsearch.corpus.document import Role, Stream, brief
from distsearch.corpus.stretches import with_stretches
from distsearch.corpus.text import split_lines
from distsearch.records import UserError

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_HEADING = re.compile(r"(?:[A-Za-z_][\w.:()/-]*(?: [\w.:()/-]+){0,2})?", re.ASCII)
_MOST_TITLE_ROWS = 10
_SAMPLE_ROWS = 200


class TableRow(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Table:
    """A name picks a column by the header row; a number picks one, from 1, in a file without a header."""

    def __init__(self, location: str, rows: list[TableRow], separator: str) -> None:
        while rows and not rows[-1].filled:  # spreadsheets pad the end with empty rows
            rows.pop()
        if not rows:
            raise UserError(f"{location} has only blank lines")
        self._location, self._rows, self._separator = location, rows, separator
        self._separated = {"\t": "tab", ",": "comma", ";": "semicolon"}[separator] + "-separated"
        top = rows[: _MOST_TITLE_ROWS + 1]
        self.columns = [cell.strip() for cell in next((row for row in top if row.filled > 1), rows[0]).cells]

    def pick(self, column: str | None, role: Role) -> list[Stream]:
        if column and column in map(str, range(1, max(len(row.cells) for row in self._rows) + 1)):
            index, rows, headings = int(column) - 1, self._rows, []
            self._check_widths()
        else:
            place, index = self._find_heading(column)
            header, rows = self._rows[place], self._rows[place + 1 :]
            headings = [cell.strip().casefold() for cell in header.cells]
            if wide := next((row for row in rows if "".join(row.cells[len(header.cells) :]).strip()), None):
                raise UserError(f"{self._width(wide)}, but the header has {len(header.cells)}; {self._remedy}")
        if role != "reference" and (short := next((row for row in rows if len(row.cells) <= index), None)):
            raise UserError(f"{self._width(short)}, so it lacks column {column}; {self._remedy}, and remove any title")

        def cells(at: int) -> list[str | None]:
            return [row.cells[at] if at < len(row.cells) else None for row in rows]

        def numbers(heading: str) -> list[str | None]:
            found = cells(headings.index(heading)) if heading in headings else []
            # Spreadsheets separate with semicolons where the comma is the decimal mark.
            return [cell and cell.replace(",", ".") for cell in found] if self._separator == ";" else found

        if role == "source" and headings:
            return [Stream(with_stretches(self._location, headings[index], cells(index), numbers))]
        return [Stream(cells(index))]

    def _find_heading(self, column: str | None) -> tuple[int, int]:
        """The header's place among the rows, and the column's in the header. A title may stand above."""
        found = []
        for place, row in enumerate(self._rows[: _MOST_TITLE_ROWS + 1]):
            named = [at for at, cell in enumerate(row.cells) if column and cell.strip().casefold() == column.casefold()]
            # A title fills fewer cells than the header. Without this test, a data cell could pass for a heading.
            if named and all(above.filled < max(2, row.filled) for above in self._rows[:place]):
                found.append((place, named))
        if not found:
            problem = f"has no column {column!r}" if column else "needs a column"
            raise UserError(
                f"{self._location} {problem}; its first {self._separated} row is {brief(self.columns)}: add #NAME "
                "from that row, or #1, #2... if the file has no header (text: before the name reads whole lines)"
            )
        place, named = max(found, key=lambda each: self._rows[each[0]].filled)
        if len(named) > 1:
            raise UserError(f"{self._location} has more than one column named {column!r}; rename one")
        return place, named[0]

    def _check_widths(self) -> None:
        """Without a header, a long row may hold further references, or a sentence that a separator has cut."""
        widths = Counter(len(row.cells) for row in self._rows)
        if len(widths) == 1:
            return
        if self._separated != "tab-separated":
            for row in self._rows:
                if len(row.cells) > min(widths) and any(cell.startswith(" ") for cell in row.cells[1:]):
                    raise UserError(f"{self._width(row)}, but another has {min(widths)}; {self._remedy}")
        usual, count = widths.most_common(1)[0]
        if count >= 0.9 * len(self._rows) and (wide := next((r for r in self._rows if len(r.cells) > usual), None)):
            message = f"{self._width(wide)}, but most have {usual}, so a sentence may be cut short; {self._remedy}"
            logging.getLogger(__name__).warning(message)

    def _width(self, row: TableRow) -> str:
        return f"{self._location} line {row.line} has {len(row.cells)} {self._separated} cells"

    @property
    def _remedy(self) -> str:
        if self._separated == "tab-separated":
            return "for sentences that hold tabs or line breaks, use CSV or JSON Lines"
        return "put quotation marks around each cell that holds the separator or a line break"


def read_tsv(location: str, data: bytes) -> Table:
    numbered = enumerate(split_lines(location, data), 1)
    rows = [TableRow(number, line.split("\t")) for number, line in numbered if line.strip(" ")]
    return Table(location, _unquote(location, rows), "\t")


def _unquote(location: str, rows: list[TableRow]) -> list[TableRow]:
    """Corpora write quotation marks as they are, while spreadsheets and pandas wrap the cell and double them."""
    marked = [cell for row in rows for cell in row.cells if '"' in cell]
    if not marked or not all(_QUOTED.fullmatch(cell) for cell in marked):
        return rows
    if any('"' in cell[1:-1] for cell in marked) or all(cell.startswith('"') for cell in rows[0].cells):
        return [
            TableRow(line, [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells])
            for line, cells in rows
        ]
    if all("," in cell for cell in marked):
        raise UserError(
            f"{location}: the quotation marks of {brief(marked[:1])} may be text or a spreadsheet's quoting; "
            "save the file with every cell quoted, or as JSON Lines"
        )
    return rows


def read_csv(location: str, data: bytes) -> Table:
    lines = split_lines(location, data)
    separator, spaced = _guess_dialect(lines)
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, strict=True, skipinitialspace=spaced)
    rows, start = [], 1
    try:
        for cells in reader:
            if lines[start - 1].strip(" "):
                rows.append(TableRow(start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{location} line {start} is not CSV ({error}); check its quotation marks") from None
    return Table(location, rows, separator)


def _guess_dialect(lines: list[str]) -> tuple[str, bool]:
    """The separator, and whether a space follows each, as in a file typed by hand.

    `csv.Sniffer` and its like were made for numbers and names, and take the commas of prose for separators.
    """
    separator = max(",;\t", key=lambda each: _merit(_sample(lines, each)))
    first = next(iter(_sample(lines, separator)), [])
    even = all(len(cells) == len(first) for cells in _sample(lines, separator, spaced=True))
    return separator, even and len(first) > 1 and not _is_tight(first)


def _sample(lines: list[str], separator: str, spaced: bool = False) -> list[list[str]]:
    filled = [line for line in lines[:_SAMPLE_ROWS] if line.strip()]
    try:
        return list(csv.reader(filled, delimiter=separator, skipinitialspace=spaced))
    except csv.Error:
        return []


def _is_tight(cells: list[str]) -> bool:
    """In prose a space follows a comma or a semicolon. In a table none does."""
    return len(cells) > 1 and not any(cell.startswith(" ") for cell in cells[1:])


def _merit(rows: list[list[str]]) -> tuple[int, int]:
    """How well a separator explains the rows that it gave."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    tight, even = sum(map(_is_tight, rows)), max(widths.values(), default=0)
    return (tight if 2 * tight > len(rows) else 0), (even if 2 * even > len(rows) else 0)


def resembles_tsv(start: str) -> bool:
    lines = [line.strip() for line in start.split("\n")[:_SAMPLE_ROWS] if line.strip()]
    return 2 * sum("\t" in line for line in lines) > len(lines)


def resembles_csv(start: str) -> bool:
    """Sentences hold commas too, so this asks for even rows and for a header, quoted cells or many rows."""
    for separator in ",;":
        rows = _sample(start.split("\n"), separator)
        for place, first in enumerate(rows[: min(_MOST_TITLE_ROWS + 1, len(rows) // 2)]):
            body = rows[place:]
            even = sum(len(cells) == len(first) and _is_tight(cells) for cells in body) >= 0.9 * len(body)
            quoted = f'{separator}"' in start or f'"{separator}' in start
            if even and (all(map(_HEADING.fullmatch, first)) or quoted or len(body) >= 10):
                return True
    return False
