"""What each line has besides its source and references: fields, choices and terms. A cell is a text or a list."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Annotated, Any

from distsearch.corpus.document import Stream
from distsearch.corpus.files import Opener
from distsearch.corpus.names import parse_name
from distsearch.corpus.parallel import is_blank, line_up
from distsearch.corpus.reading import read_streams
from distsearch.records import UserError
from distsearch.records.fields import FieldValue
from distsearch.records.options import Option, Written
from distsearch.records.settings import MAX_TERMS

_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
# As JSON, Python or NumPy prints a list or a tuple of texts, which is how it lands in a table's cell.
_ITEM = rf"(?:{_STRING.pattern})\s*"
_PRINTED_LIST = re.compile(rf"\s*(?:\[\s*(?:{_ITEM},?\s*)*+\]|\((?:{_ITEM},\s*)++(?:{_ITEM})?\))\s*")
_PRINTED_NUMBERS = re.compile(r"\s*\[\s*-?[\d.]+(?:[,\s]+-?[\d.]+)++\s*\]\s*")


@dataclass(frozen=True, kw_only=True)
class LineFiles:
    """Files with a cell for each line of the source."""

    field: Annotated[
        dict[str, str],
        Option("NAME=FILE", "Each line's value of {NAME} in the prompt or pattern. Repeatable.", Written.NAMED_FILES),
    ] = dataclass_field(default_factory=dict, hash=False)
    terms: Annotated[str | None, Option("FILE", "Only outputs that hold all of the line's terms.", Written.FILE)] = None
    choices: str | None = None  # the option of `Decoding`, if its file's cells are lists


def read_line_files(files: LineFiles, sources: Stream, opener: Opener) -> dict[str, Any]:
    """As the fields of `Corpus`."""
    found: dict[str, Any] = {"fields": {}}
    for name, file in files.field.items():
        found["fields"][name] = cells = read_cells(file, opener, sources)
        if None in cells:
            raise UserError(f"{file} has no value for line {cells.index(None) + 1}; give every line its {name}")
    if files.choices:
        found["choices"] = read_cells(files.choices, opener, sources)
    if files.terms:
        cells = read_cells(files.terms, opener, sources)
        found["terms"] = [cell if isinstance(cell, tuple) else tuple((cell or "").split("\t")) for cell in cells]
        if not any(term.strip() for terms in found["terms"] for term in terms):
            raise UserError(f"{files.terms} has no terms for any line")
        for line, terms in enumerate(found["terms"], 1):
            if (count := len({*map(str.strip, terms)} - {""})) > MAX_TERMS:
                raise UserError(f"{files.terms} has {count:,} terms for line {line}, and the limit is {MAX_TERMS}")
    return found


def read_cells(name: str, opener: Opener, sources: Stream | None = None) -> Sequence[FieldValue | None]:
    """All are lists if any is. Given `sources`, there is one for each of their lines."""
    streams = read_streams(name, "reference", opener)
    is_list = len(streams) > 1 or streams[0].is_from_lists
    if sources:
        _, *streams = line_up([sources, *streams])
        if len(streams[0].texts) < len(sources.texts):  # the sources end with blank lines
            raise UserError(f"{sources.name} has {len(sources.texts)} lines but {name} has {len(streams[0].texts)}")
    rows = zip(*(stream.texts for stream in streams), strict=True)
    if is_list:
        return [tuple(text for text in row if text is not None) for row in rows]
    texts = streams[0].texts
    if parse_name(name).form not in ("csv", "tsv"):
        return texts
    filled = [text or "" for text in texts if not is_blank(text)]
    if filled and all(map(_PRINTED_NUMBERS.fullmatch, filled)):
        return [tuple(re.findall(r"-?[\d.]+", text or "")) for text in texts]
    if not any(printed := list(map(_PRINTED_LIST.fullmatch, filled))):
        return texts
    if not all(printed):
        raise UserError(f'some cells of {name} are lists, and others are not; write each as a list, as in ["a"]')
    return [_items(name, text or "") for text in texts]


def _items(name: str, printed: str) -> tuple[str, ...]:
    try:
        return tuple(json.loads(printed))
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):
                return tuple(ast.literal_eval(each) for each in _STRING.findall(printed))
        except (ValueError, SyntaxError):
            raise UserError(f"{name} has a list that cannot be read, {printed[:60]}; write it as JSON") from None
