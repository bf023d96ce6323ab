"""Reading a stored run, finished or not, from any machine."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from distsearch.corpus import Corpus
from distsearch.records import Record, UserError
from distsearch.runs.index import COLUMNS, build_index, fetch
from distsearch.runs.manifest import StoredSetup, read_manifest, read_test_set
from distsearch.runs.parts import KEY, SCHEMA, Part, list_parts, to_records
from distsearch.runs.storage import Storage

_WITHOUT_TEXT = [
    *(name for name in SCHEMA.names if name not in ("source", "hypotheses", "attention", "trace")),
    *(f"hypotheses.{name}" for name in ("token_ids", "logprob", "score", "count")),
]


class Run:
    """Every way of reading gives one record for each key, sorted by (setup, line, search, size)."""

    def __init__(self, location: str | Storage) -> None:
        self.storage = location if isinstance(location, Storage) else Storage(str(location))
        self.uri = self.storage.uri
        manifest = read_manifest(self.storage)
        if manifest is None:
            raise UserError(f"{self.uri} is not a run: it has no manifest.json; give a job's output")
        self.manifest = manifest
        self._indexed: tuple[list[Part], pa.Table] | None = None

    def setup(self, name: str) -> StoredSetup:
        if name not in self.manifest.setups:
            raise UserError(f"{self.uri} has no setup {name}; choose from {', '.join(self.manifest.setups)}")
        return self.manifest.setups[name]

    def test_set(self, name: str) -> Corpus:
        return read_test_set(self.storage, self.setup(name))

    def index(self) -> pa.Table:
        """The key, status, budget and count of proven entries of every record. No hypothesis is read."""
        return self._locate()[1].select(COLUMNS)

    def batches(
        self,
        setup: str | None = None,
        columns: Sequence[str] | None = None,
        search: str | None = None,
        size: int | None = None,
        lines: Collection[int] | None = None,
    ) -> Iterator[pa.Table]:
        """Tables of some megabytes each. `columns` may name a field, as in "hypotheses.score"; keys always come."""
        if setup is not None:
            self.setup(setup)
        wanted = pc.scalar(True) if lines is None else pc.field("line").isin(pa.array(lines, pa.int64()))
        for name, value in (("setup", setup), ("search", search), ("size", size)):
            if value is not None:
                wanted &= pc.field(name) == value
        names = SCHEMA.names if columns is None else list(dict.fromkeys([*KEY, *columns]))
        remaining = wanted
        while True:
            parts, index = self._locate()
            try:
                for batch in fetch(self.storage, parts, index.filter(remaining), names):
                    yield batch
                    remaining = wanted & _after_last_row(batch)
                return
            except FileNotFoundError:
                continue  # a merge deleted a part, so look up where the remaining records lie now

    def records(
        self,
        setup: str | None = None,
        search: str | None = None,
        size: int | None = None,
        lines: Collection[int] | None = None,
        top: int | None = None,
        text: bool = True,
    ) -> Iterator[Record]:
        """`top` cuts each list short, and `text=False` leaves out sources, texts, attention and traces."""
        for batch in self.batches(setup, None if text else _WITHOUT_TEXT, search, size, lines):
            if top is not None:
                cut = pc.list_slice(batch["hypotheses"], 0, top)
                batch = batch.drop_columns("hypotheses").append_column("hypotheses", cut)
            yield from to_records(batch)

    def table(self, setup: str | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """All records in memory at once."""
        return pa.concat_tables(list(self.batches(setup, columns)) or [SCHEMA.empty_table()])

    def _locate(self) -> tuple[list[Part], pa.Table]:
        while True:
            parts = list_parts(self.storage)
            try:
                if self._indexed is None or self._indexed[0] != parts:
                    self._indexed = parts, build_index(self.storage, parts)
                return self._indexed
            except FileNotFoundError:
                continue


def _after_last_row(table: pa.Table) -> pc.Expression:
    after = pc.scalar(False)
    for name in reversed(KEY):
        value = table[name][-1]
        after = (pc.field(name) > value) | ((pc.field(name) == value) & after)
    return after
