"""Parts: the immutable Parquet files that hold a run's records."""

import io
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from distsearch.records import Attention, Hypothesis, Record, Trace, UserError
from distsearch.records.results import given_output
from distsearch.runs.storage import Storage

T = TypeVar("T")

FOLDER = "records"
KEY = ["setup", "line", "search", "size"]
HYPOTHESIS = pa.struct(
    {
        "text": pa.string(),
        "token_ids": pa.list_(pa.int32()),
        "logprob": pa.float64(),
        "score": pa.float64(),
        "count": pa.int64(),
    }
)
_SPANS = pa.list_(pa.list_(pa.int32()))
ATTENTION_TYPE = pa.struct(
    {"source_spans": _SPANS, "output_spans": _SPANS, "weights": pa.list_(pa.list_(pa.list_(pa.float64())))}
)
_LOGPROBS = pa.list_(pa.float64())
TRACE = pa.struct(
    {"tokens": pa.list_(pa.string()), "logprobs": _LOGPROBS, "last_kept": _LOGPROBS, "last_finished": _LOGPROBS}
)
SCHEMA = pa.schema(
    {
        "setup": pa.string(),
        "line": pa.int64(),
        "source": pa.string(),
        "search": pa.string(),
        "size": pa.int64(),
        "status": pa.string(),
        "reason": pa.string(),
        "budget": pa.int64(),
        "states": pa.int64(),
        "floor": pa.int64(),
        "proven": pa.int64(),
        "bound": pa.float64(),
        "capped": pa.bool_(),
        "mass": pa.float64(),
        "hypotheses": pa.list_(HYPOTHESIS),
        "attention": ATTENTION_TYPE,
        "trace": TRACE,
        "floor_estimate": pa.int64(),  # a new column goes last, and is read as null from parts that lack it
        "mass_bound": pa.float64(),
        "estimate": pa.float64(),
        "estimate_error": pa.float64(),
        "text_gap": pa.float64(),
    }
)
ROW_GROUP_BYTES = 8 * 2**20  # a reader holds one row group of each part that overlaps its position
_WHOLE_READ_BYTES = 2**20  # up to this size, one request for the whole part is faster than several for its pieces
SCALARS = [field.name for field in SCHEMA if not pa.types.is_nested(field.type)]


@dataclass(frozen=True, order=True)
class Part:
    """Names start with the time of writing, so they sort from earlier to later."""

    name: str
    size: int

    def read(self, storage: Storage, reader: Callable[[pq.ParquetFile], T]) -> T:
        """Raises FileNotFoundError if a compaction has taken the part since it was listed."""
        path = f"{FOLDER}/{self.name}"

        def attempt() -> T:
            whole = storage.remote and self.size <= _WHOLE_READ_BYTES
            with io.BytesIO(storage.read(path)) if whole else storage.open(path, self.size) as file:
                try:
                    return reader(pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True))
                except (pa.ArrowInvalid, OSError) as error:
                    if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                        raise  # from the storage, not from Parquet
                    raise UserError(f"{storage.path(path)} is damaged; delete it and run the job again") from error

        return storage.retry(attempt)


def list_parts(storage: Storage) -> list[Part]:
    """Lists the folder until no part vanishes between two listings, since one made during a merge may miss records."""
    earlier: set[Part] | None = None
    while True:
        listing = storage.list(FOLDER).items()
        parts = {Part(name, info["size"]) for name, info in listing if name.endswith(".parquet") and name[0] != "."}
        if earlier is not None and earlier <= parts:
            return sorted(parts)
        earlier = parts


def read_group(file: pq.ParquetFile, group: int, columns: Sequence[str]) -> pa.Table:
    """One row group. A column or a field that was added after the part was written comes back as nulls."""
    fields = [column.removeprefix("hypotheses.") for column in columns if column.startswith("hypotheses.")]
    fields = [name for name in HYPOTHESIS.names if name in fields or "hypotheses" in columns]
    paths = [column.replace("hypotheses.", "hypotheses.list.element.") for column in columns]
    lacks_fields = not set(fields).issubset(file.schema_arrow.field("hypotheses").type.value_type.names)
    # Every part has scores, and they tell how long each list is.
    table = file.read_row_group(group, paths + ["hypotheses.list.element.score"] * lacks_fields, use_threads=False)
    if lacks_fields:
        filled = _with_fields(table["hypotheses"].combine_chunks(), fields)
        table = table.drop_columns("hypotheses").append_column("hypotheses", filled)
    names = list(dict.fromkeys(column.partition(".")[0] for column in columns))
    for name in names:
        if name in SCHEMA.names and name not in table.column_names:
            kind = SCHEMA.field(name).type
            if name not in columns:  # only some of its fields are wanted
                kind = pa.struct([kind.field(path.split(".")[1]) for path in columns if path.startswith(f"{name}.")])
            table = table.append_column(name, pa.nulls(len(table), kind))
    return table.select([name for name in names if name in table.column_names])


def _with_fields(lists: pa.ListArray, names: Sequence[str]) -> pa.ListArray:
    stored, fields = lists.values, [HYPOTHESIS.field(name) for name in names]
    arrays = [
        stored.field(field.name) if field.name in stored.type.names else pa.nulls(len(stored), field.type)
        for field in fields
    ]
    return pa.ListArray.from_arrays(lists.offsets, pa.StructArray.from_arrays(arrays, fields=fields))


def to_row(record: Record) -> dict[str, Any]:
    """A record as it is stored and exported."""
    row = {name: getattr(record, name) for name in SCHEMA.names}
    row["hypotheses"] = [
        {
            "text": found.text,
            "token_ids": found.token_ids,
            "logprob": found.logprob,
            "score": found.score,
            "count": found.count,
        }
        if found.token_ids
        else dict.fromkeys(HYPOTHESIS.names) | {"text": found.text}
        for found in record.hypotheses
    ]
    row["attention"] = record.attention and {name: getattr(record.attention, name) for name in ATTENTION_TYPE.names}
    row["trace"] = record.trace and {name: getattr(record.trace, name) for name in TRACE.names}
    return row


def to_table(records: Sequence[Record]) -> pa.Table:
    return pa.Table.from_pylist([to_row(record) for record in records], SCHEMA)


def to_records(table: pa.Table) -> Iterator[Record]:
    """Texts that the table leaves out come back empty."""
    for batch in table.to_batches(max_chunksize=256):
        for row in batch.to_pylist():
            row["hypotheses"] = tuple(
                Hypothesis(
                    found.get("text", ""), tuple(found["token_ids"]), found["logprob"], found["score"], found["count"]
                )
                if found["token_ids"]
                else given_output(found.get("text", ""))
                for found in row["hypotheses"]
            )
            row["attention"] = Attention(**row["attention"]) if row.get("attention") else None
            row["trace"] = Trace(**row["trace"]) if row.get("trace") else None
            yield Record(**{"source": "", **row})


def encode(tables: Iterable[pa.Table], max_bytes: float = float("inf")) -> Iterator[bytes]:
    """Parquet files of about `max_bytes` at most that hold the tables' rows in order."""
    writer, sink = None, io.BytesIO()
    for table in tables:
        writer = writer or pq.ParquetWriter(sink, SCHEMA, compression="zstd", write_page_checksum=True)
        writer.write_table(table, row_group_size=max(1, len(table) * ROW_GROUP_BYTES // max(1, table.nbytes)))
        if sink.tell() >= max_bytes:
            writer.close()
            yield sink.getvalue()
            writer, sink = None, io.BytesIO()
    if writer:
        writer.close()
        yield sink.getvalue()


def write_part(storage: Storage, records: Sequence[Record]) -> None:
    for data in encode([to_table(sorted(records, key=lambda record: record.key))]):
        storage.write(f"{FOLDER}/{time.time_ns():020d}-{uuid.uuid4().hex[:16]}.parquet", data)
