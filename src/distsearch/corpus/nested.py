"""JSON, JSON Lines and Parquet. A column is a path of keys, such as translation.de, to a string or a list of them."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from distsearch.corpus import text
from distsearch.corpus.document import Role, Stream, brief
from distsearch.corpus.stretches import with_stretches
from distsearch.records import UserError

_ABSENT = object()
_SAMPLE_ROWS = 100
_MAX_REFERENCES = 1000
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'


class _NestedFile(ABC):
    _location: str
    columns: list[str]

    @abstractmethod
    def _rows_with(self, column: str | None) -> list[tuple[str, Any]]:
        """The rows, with at least this column. Each comes with words that say where it is."""

    def pick(self, column: str | None, role: Role) -> list[Stream]:
        streams = _streams(self._location, self._rows_with(column), column, self.columns, role)
        if role != "source" or not column:
            return streams
        return [Stream(with_stretches(self._location, column, stream.texts, self._values)) for stream in streams]

    def _values(self, column: str) -> list[Any]:
        """Empty if no row has this column."""
        values = [_look_up(row, column) for _, row in self._rows_with(column)]
        present = [None if value is _ABSENT else value for value in values]
        return present if any(value is not None for value in present) else []


class JsonRows(_NestedFile):
    def __init__(self, location: str, rows: list[tuple[str, Any]]) -> None:
        if not rows:
            raise UserError(f"{location} has no rows")
        self._location, self._rows = location, rows
        self.columns = _paths([row for _, row in rows[:_SAMPLE_ROWS]])

    def _rows_with(self, column: str | None) -> list[tuple[str, Any]]:
        return self._rows


class JsonObject(_NestedFile):
    """One object whose lists are the columns, as in {"de": [...]} or {"data": [{"de": ...}, ...]}."""

    def __init__(self, location: str, content: dict[str, Any]) -> None:
        self._location, self._content, self.columns = location, content, _paths([content])

    def _rows_with(self, column: str | None) -> list[tuple[str, Any]]:
        found = _look_up(self._content, column) if column else _ABSENT
        return _numbered(self._location, ({column: each} for each in (found if isinstance(found, list) else [found])))


class ParquetFile(_NestedFile):
    def __init__(self, location: str, data: bytes) -> None:
        self._location, self._data = location, data
        self.columns = _paths(next(self._batches(None), []))

    def _rows_with(self, column: str | None) -> list[tuple[str, Any]]:
        return _numbered(self._location, (row for batch in self._batches(column or "") for row in batch))

    def _batches(self, column: str | None) -> Iterator[list[dict[str, Any]]]:
        """With None, every column is read."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            file, size = pq.ParquetFile(pa.BufferReader(self._data)), 0
            text.require_few_lines(self._location, file.metadata.num_rows)
            names = [name for name in file.schema_arrow.names if column is None or f"{column}.".startswith(f"{name}.")]
            for batch in file.iter_batches(_SAMPLE_ROWS, columns=names):
                if (size := size + batch.nbytes) > text.MAX_FILE_BYTES:
                    raise text.too_large(self._location)
                yield batch.to_pylist(maps_as_pydicts="lossy")
        except (pa.ArrowException, OSError, ValueError) as error:
            problem = " ".join(str(error).split())
            raise UserError(f"{self._location} is not a whole Parquet file ({problem}); save it again") from None


def read_json_lines(location: str, data: bytes) -> JsonRows:
    rows = []
    for number, line in enumerate(text.split_lines(location, data), 1):
        if line.strip():
            where = f"{location} line {number}"
            try:
                rows.append((where, json.loads(line)))
            except (ValueError, RecursionError) as error:
                remedy = "the file needs one object a line (json: before the name reads one whole document)"
                raise UserError(f"{where} is not JSON ({_problem(error)}); {remedy}") from None
            if not isinstance(rows[-1][1], dict):
                raise UserError(f"{where} has no object where one is expected; the file needs one object a line")
    return JsonRows(location, rows)


def read_json(location: str, data: bytes) -> JsonRows | JsonObject:
    whole = text.decode(location, data)
    if resembles_json_lines(whole):  # `datasets` saves JSON Lines under the ending .json
        return read_json_lines(location, data)
    try:
        content = json.loads(whole)
    except (ValueError, RecursionError) as error:
        where = f"{location} line {getattr(error, 'lineno', 1)}"
        raise UserError(f"{where} is not JSON ({_problem(error)}); text: before the name reads whole lines") from None
    if isinstance(content, dict):
        return JsonObject(location, content)
    return JsonRows(location, _numbered(location, content if isinstance(content, list) else []))


def _problem(error: Exception) -> str:
    return getattr(error, "msg", "too large or too deep")


def _numbered(location: str, rows: Iterable[Any]) -> list[tuple[str, Any]]:
    numbered = []
    for number, row in enumerate(rows, 1):
        text.require_few_lines(location, number)
        numbered.append((f"{location} row {number}", row))
    return numbered


def _look_up(value: Any, path: str) -> Any:
    """A path that passes through a list of objects gives a list."""
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        found = [_look_up(each, path) for each in value]
        if found and all(each is _ABSENT for each in found):
            return _ABSENT
        return [None if each is _ABSENT else each for each in found]
    if not isinstance(value, dict):
        return _ABSENT
    if path in value:
        return value[path]
    head, _, rest = path.partition(".")
    return _look_up(value[head], rest) if rest and head in value else _ABSENT


def _paths(values: list[Any], depth: int = 5) -> list[str]:
    paths: dict[str, None] = {}
    for value in values:
        for key, inner in value.items() if isinstance(value, dict) and depth else ():
            below = _paths(inner[:_SAMPLE_ROWS] if isinstance(inner, list) else [inner], depth - 1)
            paths |= dict.fromkeys([f"{key}.{path}" for path in below] or [key])
    return list(paths)


def _streams(
    location: str, rows: list[tuple[str, Any]], column: str | None, columns: list[str], role: Role
) -> list[Stream]:
    """A list of strings gives one stream for each position, as long as the longest list."""
    values = [_look_up(row, column) if column else _ABSENT if columns else row for _, row in rows]
    remedy = f"add #KEY to the file's name, with one of {brief(columns)}"
    if all(value is _ABSENT for value in values) and rows:
        raise UserError(f"{location} {f'has no key {column!r}' if column else 'needs a key'}; {remedy}")
    table = []
    for (where, _), value in zip(rows, values, strict=True):
        if value is _ABSENT and role != "reference":
            raise UserError(f"{where} has no key {column!r}; only references may be missing")
        texts: list[Any] = value if isinstance(value, list) else [None if value is _ABSENT else value]
        present = [each for each in texts if each is not None] if role == "reference" else texts or [None]
        if not all(isinstance(each, str) for each in present):
            shown = json.dumps(value, default=str)[:60]
            raise UserError(f"{where}: {column or 'it'} is {shown}, but must be a string or list of strings; {remedy}")
        if any(re.search("[\ud800-\udfff]", each or "") for each in present):
            raise UserError(f"{where}: {column} holds half of a surrogate pair, which is not text; repair the escape")
        if len(texts) > _MAX_REFERENCES:
            raise UserError(f"{where} has more than {_MAX_REFERENCES:,} strings, the limit; give each line its own row")
        table.append(texts or [None])
    has_lists = any(isinstance(value, list) for value in values)
    return [Stream(list(texts), is_from_lists=has_lists) for texts in zip_longest(*table)] or [Stream([])]


def resembles_parquet(start: str) -> bool:
    return start.startswith("PAR1\x15")


def resembles_json_lines(start: str) -> bool:
    return re.match(rf"\s*\{{ *{_JSON_STRING} *:.*\}}\s*\n\s*\ufeff?\{{", start) is not None


def resembles_json(start: str) -> bool:
    return re.match(rf"(?:\[\s*)*\{{\s*{_JSON_STRING}\s*:|(?:\[\s*)+{_JSON_STRING}\s*[,\]]", start) is not None
