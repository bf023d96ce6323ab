"""One string names any stream of sentences: PATH, PATH#COLUMN, FORM:PATH#COLUMN or sacrebleu:SET/PAIR#FIELD."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from distsearch.corpus.forms import FORMS
from distsearch.records import UserError

SACREBLEU = "sacrebleu:"
_BY_ENDING = {ending: name for name, form in FORMS.items() for ending in form.endings}
_PREFIX = re.compile(rf"({'|'.join(FORMS)}):")
# Without a prefix, "#" starts a column only after a known ending, so it stays usable in other file names.
_ENDING = re.compile(rf"(.*?\.({'|'.join(_BY_ENDING)})(?:\.gz)?)(?:#(.*))?", re.IGNORECASE | re.DOTALL)


class Name(NamedTuple):
    location: str
    form: str | None  # None where neither a prefix nor the ending says
    column: str | None


def parse_name(name: str) -> Name:
    if name.startswith(SACREBLEU):
        location, _, field = name.removeprefix(SACREBLEU).partition("#")
        return Name(location, "sacrebleu", field or None)
    if prefix := _PREFIX.match(name):
        rest = name[prefix.end() :]
        location, mark, column = rest.rpartition("#")
        if prefix[1] in ("text", "kaldi", "trn") or not mark or "/" in column:
            return Name(rest, prefix[1], None)
        return Name(location, prefix[1], column or None)
    if match := _ENDING.fullmatch(name):
        return Name(match[1], _BY_ENDING[match[2].lower()], match[3] or None)
    return Name(name, None, None)


def without_form(name: str) -> str:
    return name[prefix.end() :] if (prefix := _PREFIX.match(name)) else name


def is_remote(location: str) -> bool:
    return re.match(r"(?!file://)[A-Za-z][\w+.-]+://", location) is not None


def local_folder(location: str, content: str) -> Path:
    """The folder that a command's --to names."""
    if is_remote(location):
        raise UserError(f"{content} is written to a local folder, not to {location}; copy it there afterwards")
    return Path(os.path.expanduser(location.removeprefix("file://")))  # noqa: PTH111 (an unknown ~user is no error)


def resolve(name: str, base: str | Path) -> str:
    """`name` as written in a job file that lies in `base`, a folder or URI."""
    path = without_form(name)
    if path.startswith((SACREBLEU, "/", "~", "file://")) or is_remote(path):
        return name
    return f"{name.removesuffix(path)}{str(base).rstrip('/')}/{path}"
