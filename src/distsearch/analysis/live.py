"""A run's live statistics: the report's tally, plus the distributions that monitoring shows. No Ray."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from distsearch.analysis import SetupSummary, Tally
from distsearch.records import Record
from distsearch.runs.reader import Run

STATE_BUCKETS = tuple(step * 10**power for power in range(1, 8) for step in (1, 3))
# A sentence counts under the first of these that any of its records has.
STATUSES = ("failed", "budget", "estimated", "proven", "done", "skipped")


@dataclass(frozen=True)
class Snapshot:
    setups: dict[str, SetupSummary] = field(default_factory=dict)
    sentences: dict[tuple[str, str], int] = field(default_factory=dict)  # by setup and status
    state_buckets: dict[tuple[str, str, int, int], int] = field(default_factory=dict)  # setup, search, size, bucket


def tallied_records(run: Run) -> Iterator[Record]:
    """A run's records with all that a tally needs. Texts are slow to read, and matter only if a last token has one."""
    decodings = {name: setup.decoding for name, setup in run.manifest.setups.items()}
    with_text = [name for name, decoding in decodings.items() if decoding.open_ended or decoding.stop_at_newline]
    yield from (record for record in run.records(top=1, text=False) if record.setup not in with_text)
    for name in with_text:
        yield from run.records(name, top=1)


class Statistics:
    """Adding a record twice changes nothing, so it can be rebuilt from the store while records keep coming."""

    def __init__(self, run: Run) -> None:
        self._tally = Tally()
        self._sentences: Counter[tuple[str, str]] = Counter()
        self._buckets: Counter[tuple[str, str, int, int]] = Counter()
        self.add(tallied_records(run))

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            self._count(record, -1)
            self._tally.add(record)
            self._count(record, 1)

    def _count(self, record: Record, sign: int) -> None:
        if sentence := self._tally.sentences[record.setup].get(record.line):
            status = min((outcome.status for outcome in sentence.outcomes.values()), key=STATUSES.index)
            self._sentences[record.setup, status] += sign
            if outcome := sentence.get(record.search, record.size):
                bucket = bisect_left(STATE_BUCKETS, outcome.states)
                self._buckets[record.setup, record.search, record.size, bucket] += sign

    def snapshot(self) -> Snapshot:
        return Snapshot(self._tally.snapshot(), dict(+self._sentences), dict(+self._buckets))
