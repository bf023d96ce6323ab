"""The value of an option whose field holds a file's lines: from that file, or from what Python gives in its place."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from distsearch.corpus.cells import read_cells
from distsearch.corpus.files import read_bytes
from distsearch.corpus.names import parse_name
from distsearch.corpus.text import split_lines
from distsearch.records import UserError
from distsearch.records.event_function import EventFunction
from distsearch.records.options import Option, Written


def held_lines(name: str, option: Option, given: Any) -> tuple[str, ...] | None:
    """None for a file whose cells are lists: each line then has its own."""
    is_json = option.written is Written.FILE_JSON
    if isinstance(given, str | os.PathLike):
        return _read_json(os.fspath(given)) if is_json else _read_texts(os.fspath(given))
    if is_json and isinstance(given, type) and hasattr(given, "model_json_schema"):
        given = given.model_json_schema()
    if is_json and isinstance(given, Mapping):
        try:
            return (json.dumps(dict(given), ensure_ascii=False, allow_nan=False),)
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"{name} holds a value that JSON cannot: {error}") from None
    if not is_json and isinstance(given, Iterable) and not isinstance(given, Mapping):
        texts = list(given)
        if texts and all(isinstance(text, str) for text in texts):
            return tuple(map(str, texts))
    content = "a dict, or a Pydantic class" if is_json else "a list of one or more texts"
    raise UserError(f"{name} must be a file's name, or {content}")


def held_function(given: Any) -> EventFunction:
    """From FILE.py:NAME, or from a callable."""
    from distsearch.runs.remote import PatientOpener

    if callable(given):
        return EventFunction.of_callable(given)
    file, _, name = given.rpartition(":") if isinstance(given, str) else ("", "", "")
    if not (file and name.isidentifier()):
        raise UserError(f"event_function is {given!r}, but must be FILE.py:NAME")
    return EventFunction.of_file(file, name, read_bytes(file, PatientOpener()))


def _read_texts(name: str) -> tuple[str, ...] | None:
    """Without blank lines and outer white space, so that a file that was saved again is still the same job."""
    from distsearch.runs.remote import PatientOpener

    cells = read_cells(name, PatientOpener())
    if any(isinstance(cell, tuple) for cell in cells):
        return None
    if not (filled := tuple(text for cell in cells if (text := str(cell or "").strip()))):
        raise UserError(f"{name} is empty; it needs one text a line")
    # A test set's column of answers names each many times.
    return tuple(dict.fromkeys(filled)) if parse_name(name).column else filled


def _read_json(location: str) -> tuple[str, ...]:
    from distsearch.runs.remote import PatientOpener

    data = read_bytes(location, PatientOpener())
    lines = [line.strip() for line in split_lines(location, data)] if data else []
    if not any(lines):
        raise UserError(f"{location} is empty; it needs a JSON object")
    try:
        json.loads("\n".join(lines))
    except json.JSONDecodeError as error:
        raise UserError(f"{location} is not JSON (line {error.lineno}): {error.msg}") from None
    except (ValueError, RecursionError):
        raise UserError(f"{location} is nested too deeply, or holds too long a number") from None
    return tuple(filter(None, lines))
