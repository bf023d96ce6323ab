"""Results as a pandas table."""

import os
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice
from typing import Any

from distsearch.api.searcher import SentenceResult
from distsearch.records import Record, UserError

_ROWS_AT_ONCE = 10_000  # as Python's objects, a large run's rows would not fit in memory


def to_pandas(results: SentenceResult | Iterable[SentenceResult] | str | os.PathLike[str]) -> Any:
    """A `DataFrame` of a search's results or of a run: a row for each hypothesis, with the columns of export's CSV."""
    if not find_spec("pandas"):
        raise UserError("to_pandas needs pandas: pip install pandas")
    import pandas
    import pyarrow as pa

    from distsearch.runs.export import HYPOTHESIS_COLUMNS, hypothesis_rows
    from distsearch.runs.parts import HYPOTHESIS, SCHEMA

    fields = {field.name: field for field in (*SCHEMA, *HYPOTHESIS, pa.field("rank", pa.int64()))}
    schema = pa.schema(fields[name] for name in HYPOTHESIS_COLUMNS)
    rows = hypothesis_rows(*_records(results))
    batches = [pa.RecordBatch.from_pylist(some, schema) for some in iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])]
    # These types keep whole numbers whole where some are missing.
    nullable = {pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
    return pa.Table.from_batches(batches, schema).to_pandas(types_mapper=nullable.get)


def _records(results: object) -> tuple[Iterable[Record], str]:
    from distsearch.runs.reader import Run

    if isinstance(results, str | os.PathLike):
        return Run(os.fspath(results)).records(), "read_run"
    given: list[Any] = list(results) if isinstance(results, Iterable) else [results]
    if not all(isinstance(each, SentenceResult) for each in given):
        raise UserError("to_pandas takes what Searcher.search returns, or a run's folder or URI")
    return (record for each in given for record in each.records), "printing the results"
