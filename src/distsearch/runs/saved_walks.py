"""Saved walks in the store. A file is never changed, and is deleted only by the rule of `SavedWalk.is_replaced`.

A saved walk only saves work. One that is missing or damaged is never an error: its search starts again.
"""

import hashlib
import io
import json
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from distsearch.records import Task
from distsearch.records.kinds import search_kind
from distsearch.records.open_tree import OpenTree
from distsearch.records.saved_walk import Output, SavedWalk
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.storage import Storage

log = logging.getLogger(__name__)

FOLDER = "walks"
_LAYOUT = b"distsearch saved walk 1"  # part of the checksum, so a file in another layout is never misread
_CHECKSUM_BYTES = 32
_NAME = re.compile(r"(\d+)-(\w+)-([0-9a-f]{32})-(\d+)-[0-9a-f]{16}")
_FINDINGS = "findings."  # before the names of an objective's arrays


class Question(NamedTuple):
    """What a walk is of. No other question's walk is ever read for it."""

    line: int
    search: str
    key: str

    @property
    def prefix(self) -> str:
        return f"{self.line}-{self.search}-{self.key}-"


class WalkFile(NamedTuple):
    name: str
    expanded: int


def question_of(setup: StoredSetup, task: Task, search: str) -> Question:
    """The key is made of all that an engine is given, so an option that is added later is part of it by itself."""
    # A setup's fingerprint covers all its lines, and may grow. This line's source is in its task.
    model = {part: digest for part, digest in setup.fingerprint.items() if part not in ("source", "audio")}
    clip = setup.audio and setup.audio.digests.get(task.source)
    space = [model, setup.conventions, clip, setup.decoding.search_space(search), task.search_space()]
    return Question(task.line, search, hashlib.sha256(json.dumps(space, sort_keys=True).encode()).hexdigest()[:32])


def questions_of(setup: StoredSetup, task: Task) -> dict[str, Question]:
    """By each kind of search that the task wants a proof of."""
    return {search: question_of(setup, task, search) for search, _ in task.wanted if search_kind(search).provable}


def list_walks(storage: Storage, prefix: str = "") -> dict[Question, list[WalkFile]]:
    files = defaultdict(list)
    for found in filter(None, map(_NAME.fullmatch, sorted(storage.names(FOLDER, prefix)))):
        files[Question(int(found[1]), found[2], found[3])].append(WalkFile(found[0], int(found[4])))
    return dict(files)


def read_walks(storage: Storage, question: Question) -> list[SavedWalk]:
    walks = []
    for name, _ in list_walks(storage, question.prefix).get(question, ()):
        with suppress(FileNotFoundError):
            data = storage.read(f"{FOLDER}/{name}")
            if data[:_CHECKSUM_BYTES] == _checksum(question, payload := data[_CHECKSUM_BYTES:]):
                walks.append(decode(question, payload))
            else:
                log.warning("a saved search of line %d is damaged, so its work is done again", question.line)
                storage.delete(f"{FOLDER}/{name}")  # or it would seem to hold the work of the walk that redoes it
    return walks


def write_walks(
    storage: Storage, question: Question, walks: Sequence[SavedWalk], proven: Collection[int] = ()
) -> list[str]:
    """Store those that add work. Returns the files to delete once the `proven` sizes' records are stored.

    The folder is listed before anything is written, so two writers never delete each other's files.
    """
    stored = {}
    for name, _ in list_walks(storage, question.prefix).get(question, ()):
        with suppress(FileNotFoundError, ValueError, TypeError):  # a damaged one goes when it is read
            stored[name] = _outline(question, storage.read_line(f"{FOLDER}/{name}", _CHECKSUM_BYTES))
    new = [walk for n, walk in enumerate(walks, 1) if not walk.is_replaced([*stored.values(), *walks[n:]], proven)]
    for walk in new:
        payload = encode(walk)
        checksum = _checksum(question, payload)
        storage.write(f"{FOLDER}/{question.prefix}{walk.expanded}-{checksum.hex()[:16]}", checksum + payload)
    return [name for name, old in stored.items() if old.is_replaced(new, proven)]


def delete_walks(storage: Storage, names: Iterable[str]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(storage.delete, (f"{FOLDER}/{name}" for name in names)))


def _checksum(question: Question, payload: bytes) -> bytes:
    """It covers the question too, so a file that was renamed does not pass for another's."""
    digest = hashlib.sha256(_LAYOUT + question.prefix.encode())
    digest.update(payload)
    return digest.digest()


def encode(walk: SavedWalk) -> bytes:
    """A line with all that the rule for replacing needs, and then an archive with the rest."""
    outline = json.dumps([list(walk.states.items()), walk.expanded, sorted(walk.lacking)])
    values: dict[str, Any] = {each.name: getattr(walk, each.name) for each in fields(walk)[4:]}
    values |= values.pop("tree")._asdict() | {_FINDINGS + name: found for name, found in values.pop("findings").items()}
    arrays: dict[str, Any] = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    rest = json.dumps({name: value for name, value in values.items() if name not in arrays})
    np.savez(sink := io.BytesIO(), json=np.frombuffer(rest.encode(), np.uint8), **arrays)
    return f"{outline}\n".encode() + sink.getvalue()


def _outline(question: Question, line: bytes, **rest: Any) -> SavedWalk:
    states, expanded, lacking = json.loads(line)
    return SavedWalk(question.search, dict(states), expanded, frozenset(lacking), **rest)


def decode(question: Question, payload: bytes) -> SavedWalk:
    line, _, archive = payload.partition(b"\n")
    values = dict(np.load(io.BytesIO(archive)))
    values |= json.loads(values.pop("json").tobytes())
    tree = OpenTree._make(values.pop(name) for name in OpenTree._fields)
    outputs = tuple(Output(score, tuple(token_ids), logprob) for score, token_ids, logprob in values.pop("outputs"))
    findings = {name.removeprefix(_FINDINGS): values.pop(name) for name in list(values) if name.startswith(_FINDINGS)}
    return _outline(question, line, tree=tree, outputs=outputs, findings=findings, **values)
