"""Where each key's record lies among a run's parts, and how to fetch records in key order in bounded memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distsearch.records.results import precedence
from distsearch.runs.migrations import OldProbabilities
from distsearch.runs.parts import KEY, SCHEMA, Part, read_group
from distsearch.runs.storage import Storage

_VERDICT = ["status", "budget", "proven"]  # taken from the index, where an earlier release's are brought up to date
COLUMNS = [*KEY, *_VERDICT]
_PLACE = {"part": pa.int32(), "group": pa.int32(), "row": pa.int32(), "bytes": pa.float64()}
_WINDOW_BYTES = 12 * 2**20
_WINDOW_ROWS = 20_000


def _readers(storage: Storage) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(8 if storage.remote else 1)


def _bytes_in_memory(group: pq.RowGroupMetaData) -> int:
    """An estimate. Parquet's own figure is for encoded values, so count tokens too: 8 bytes each, with their text."""
    tokens = max(group.column(column).num_values for column in range(group.num_columns))
    return int(max(group.total_byte_size, 8 * tokens))


def _places(file: pq.ParquetFile, part: int, old: OldProbabilities) -> pa.Table:
    table = old.amend(file, file.read(columns=COLUMNS, use_threads=False))
    groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
    counts = np.array([group.num_rows for group in groups], dtype=np.int64)
    places = {
        "part": np.full(len(table), part),
        "group": np.repeat(np.arange(len(groups)), counts),
        "row": np.arange(len(table)) - np.repeat(counts.cumsum() - counts, counts),
        "bytes": np.repeat([_bytes_in_memory(group) / max(1, group.num_rows) for group in groups], counts),
    }
    for name, values in places.items():
        table = table.append_column(name, pa.array(values, _PLACE[name]))
    return table


def build_index(storage: Storage, parts: Sequence[Part]) -> pa.Table:
    """One row a key, sorted, with the place of the record that stands for it. No hypothesis is read."""
    if not parts:
        return pa.schema({name: SCHEMA.field(name).type for name in COLUMNS} | _PLACE).empty_table()
    old = OldProbabilities(storage)
    with _readers(storage) as readers:
        tables = readers.map(lambda n: parts[n].read(storage, lambda file: _places(file, n, old)), range(len(parts)))
        table = pa.concat_tables(tables).combine_chunks()
    order = [(name, "ascending") for name in KEY] + [(name, "descending") for name in ("precedence", "part")]
    table = table.append_column("precedence", _precedences(table)).sort_by(order).drop_columns("precedence")
    if len(table) < 2:
        return table
    new_key = reduce(pc.or_, (pc.not_equal(table[name][1:], table[name][:-1]) for name in KEY))
    return table.filter(np.concatenate([[True], new_key.to_numpy()]))


def _precedences(table: pa.Table) -> pa.Array:
    """A run has few statuses and budgets, so each pair is ranked once."""
    statuses, budgets = pc.unique(table["status"]), pc.unique(table["budget"])
    ranks = np.array([[precedence(status.as_py(), budget.as_py()) for budget in budgets] for status in statuses])
    places = pc.index_in(table["status"], statuses).to_numpy(), pc.index_in(table["budget"], budgets).to_numpy()
    return pa.array(ranks[places] if len(table) else [], pa.int64())


def lines_of(index: pa.Table, setup: str) -> list[int]:
    return list(pc.unique(index.filter(pc.field("setup") == setup)["line"]).to_pylist())


def fetch(storage: Storage, parts: Sequence[Part], index: pa.Table, columns: Sequence[str]) -> Iterator[pa.Table]:
    """The records of `index`, in its order. Parts are sorted too, so few row groups are open at a time."""
    groups = index["part"].to_numpy().astype(np.int64) << 32 | index["group"].to_numpy()
    rows = index["row"].to_numpy()
    last_use = dict(zip(groups.tolist(), range(len(groups)), strict=True))
    costs = np.maximum(index["bytes"].to_numpy(), _WINDOW_BYTES / _WINDOW_ROWS).cumsum()

    def read(group: int) -> pa.Table:
        part, number = divmod(group, 2**32)
        return parts[part].read(storage, lambda file: read_group(file, number, columns))

    held: dict[int, pa.Table] = {}
    start = 0
    with _readers(storage) as readers:
        while start < len(index):
            end = int(np.searchsorted(costs, costs[start] + _WINDOW_BYTES))
            by_group = start + np.argsort(groups[start:end], kind="stable")
            needed, firsts = np.unique(groups[by_group], return_index=True)
            pieces, shares = [], list(zip(needed.tolist(), np.split(rows[by_group], firsts[1:]), strict=True))
            for at in range(0, len(shares), 8):  # scattered records lie in many row groups, so read 8 at a time
                absent = [group for group, _ in shares[at : at + 8] if group not in held]
                held.update(zip(absent, readers.map(read, absent), strict=True))
                for group, taken in shares[at : at + 8]:
                    pieces.append((held[group] if last_use[group] >= end else held.pop(group)).take(taken))
            table = pa.concat_tables(pieces).take(np.argsort(by_group))
            for name in set(_VERDICT).intersection(columns):
                table = table.set_column(table.column_names.index(name), name, index[name][start:end])
            yield table
            start = end
