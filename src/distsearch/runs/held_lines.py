"""The value of an option whose field holds a file's lines: from that file, or from what Python gives in its place."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from distsearch.corpus.files import read_bytes
from distsearch.corpus.text import split_lines
from distsearch.records import UserError
from distsearch.records.options import Option, Written


def held_lines(name: str, option: Option, given: Any) -> tuple[str, ...]:
    is_json = option.written is Written.FILE_JSON
    if isinstance(given, str | os.PathLike):
        return _read(os.fspath(given), is_json)
    if is_json and isinstance(given, Mapping):
        try:
            return (json.dumps(dict(given), ensure_ascii=False, allow_nan=False),)
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"{name} holds a value that JSON cannot: {error}") from None
    if not is_json and isinstance(given, Iterable) and not isinstance(given, Mapping):
        texts = list(given)
        if texts and all(isinstance(text, str) for text in texts):
            return tuple(map(str, texts))
    raise UserError(f"{name} must be a file's name, or {'a dict' if is_json else 'a list of one or more texts'}")


def _read(location: str, is_json: bool) -> tuple[str, ...]:
    """Without blank lines and outer white space, so that a file that was saved again is still the same job."""
    from distsearch.runs.remote import PatientOpener

    data = read_bytes(location, PatientOpener())
    lines = split_lines(location, data) if data else []
    if not (filled := tuple(filter(None, map(str.strip, lines)))):
        raise UserError(f"{location} is empty; it needs {'a JSON object' if is_json else 'one text a line'}")
    if is_json:
        try:
            json.loads("\n".join(map(str.strip, lines)))
        except json.JSONDecodeError as error:
            raise UserError(f"{location} is not JSON (line {error.lineno}): {error.msg}") from None
        except (ValueError, RecursionError):
            raise UserError(f"{location} is nested too deeply, or holds too long a number") from None
    return filled
