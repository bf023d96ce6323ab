"""One string names any stream of sentences: FILE, FILE#PART or sacrebleu:SET/PAIR#PART."""

import re
from pathlib import Path
from typing import Literal, NamedTuple, cast

SACREBLEU = "sacrebleu:"
Form = Literal["text", "tsv", "jsonl", "m2", "sacrebleu"]
# "#" starts a part only after these endings, so it stays usable in other file names.
_STRUCTURED = re.compile(r"(?P<location>.*?\.(?P<form>tsv|jsonl|m2)(\.gz)?)(#(?P<part>.*))?", re.IGNORECASE | re.DOTALL)


class Name(NamedTuple):
    location: str
    form: Form
    part: str | None


def parse_name(name: str) -> Name:
    if name.startswith(SACREBLEU):
        location, _, part = name.removeprefix(SACREBLEU).partition("#")
        return Name(location, "sacrebleu", part or None)
    if match := _STRUCTURED.fullmatch(name):
        return Name(match["location"], cast(Form, match["form"].lower()), match["part"] or None)
    return Name(name, "text", None)


def is_remote(location: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", location) is not None


def resolve(name: str, base: str | Path) -> str:
    """`name` as written in a job file that lies in `base`, a folder or URI."""
    if name.startswith((SACREBLEU, "/", "~")) or is_remote(name):
        return name
    return f"{str(base).rstrip('/')}/{name}"
