"""Merging parts. The result is published first and only the merged parts are deleted, so no moment loses a record."""

import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow.compute as pc

from distsearch.runs.index import build_index, fetch
from distsearch.runs.parts import FOLDER, SCHEMA, Part, encode, list_parts
from distsearch.runs.storage import Storage

MERGED_PART_BYTES = 48 * 2**20
_MERGED = "-merged-"


def compact(storage: Storage, drop: pc.Expression | None = None) -> None:
    """Leave each key once, in as few parts as their size allows. Records whose key matches `drop` are deleted."""
    while True:
        parts = list_parts(storage)
        if drop is None and len({part.name.partition(_MERGED)[0] for part in parts}) <= 1:
            return
        with suppress(FileNotFoundError):  # another compaction took a part: list again
            return _merge(storage, parts, drop)


def merge_fresh_parts(storage: Storage) -> None:
    """Merge what workers wrote since the last merge, so that a long run never piles up small files."""
    with suppress(FileNotFoundError):
        _merge(storage, [part for part in list_parts(storage) if _MERGED not in part.name], None)


def _merge(storage: Storage, parts: Sequence[Part], drop: pc.Expression | None) -> None:
    index = build_index(storage, parts)
    if drop is not None:
        index = index.filter(~drop)
    # Folders are listed in name order. The result's name sorts after its inputs', so a reader whose listing misses
    # a deleted input still finds the result.
    stamps = (int(part.name[:20]) for part in parts if part.name[:20].isdecimal())
    prefix = f"{max(stamps, default=0) + 1:020d}-{uuid.uuid4().hex[:16]}{_MERGED}"
    for number, data in enumerate(encode(fetch(storage, parts, index, SCHEMA.names), MERGED_PART_BYTES)):
        storage.write(f"{FOLDER}/{prefix}{number:05d}.parquet", data)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(storage.delete, (f"{FOLDER}/{part.name}" for part in parts)))
