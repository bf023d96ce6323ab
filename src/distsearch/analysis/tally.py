"""Running totals over records that come in any order, some of them twice.

Each line adds whole numbers to its setup's totals. When a line changes, its old share is taken out and its new one put
in, so a snapshot costs only the lines that changed, and no order of arrival can change a digit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from distsearch.analysis.sentence import SentenceOutcomes
from distsearch.analysis.summary import ListSummary, ModeSummary, SearchErrors, SetupSummary, share
from distsearch.records import Record, Status
from distsearch.records.kinds import BEAM, EXACT

_UNIT = 2**1074  # every float is a whole multiple of 1 / _UNIT, so masses add and subtract exactly
_Key = tuple[Any, ...]


class Tally:
    """Only a record's first hypothesis is read, so callers may cut the others off. `live.tallied_records` does."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.sentences: defaultdict[str, dict[int, SentenceOutcomes]] = defaultdict(dict)  # by setup and line
        self._totals: defaultdict[str, Counter[_Key]] = defaultdict(Counter)
        self._changed: set[tuple[str, int]] = set()  # lines that are not in the totals
        for record in records:
            self.add(record)

    def add(self, record: Record) -> bool:
        """Returns False if a record with the same key was added before and takes precedence."""
        lines = self.sentences[record.setup]
        if record.line not in lines:
            lines[record.line] = SentenceOutcomes()
        elif (record.setup, record.line) not in self._changed:
            self._count(record.setup, record.line, -1)
        self._changed.add((record.setup, record.line))
        return lines[record.line].add(record)

    def snapshot(self) -> dict[str, SetupSummary]:
        while self._changed:
            self._count(*self._changed.pop(), 1)
        return {setup: _summary(setup, +totals) for setup, totals in sorted(self._totals.items())}

    def _count(self, setup: str, line: int, sign: int) -> None:
        totals = self._totals[setup]
        for key, amount in _contribution(self.sentences[setup][line]):
            if amount:
                totals[key] += sign * amount


def summarise(records: Iterable[Record]) -> dict[str, SetupSummary]:
    return Tally(records).snapshot()


def summarise_sentences(setup: str, sentences: Iterable[SentenceOutcomes]) -> SetupSummary:
    totals = Counter[_Key]()
    for sentence in sentences:
        for key, amount in _contribution(sentence):
            totals[key] += amount
    return _summary(setup, +totals)


def _contribution(sentence: SentenceOutcomes) -> Iterator[tuple[_Key, int]]:
    statuses = {outcome.status for outcome in sentence.outcomes.values()}
    yield ("lines",), 1
    yield ("skipped lines",), statuses == {"skipped"}
    yield ("failed lines",), "failed" in statuses
    mode = sentence.mode
    yield ("exact lines",), any(sentence.of_kind(EXACT))
    yield ("modes",), mode is not None or sentence.has_no_output
    yield ("no output",), sentence.has_no_output
    yield ("empty modes",), mode is not None and mode.empty
    for beam, verdict in sentence.search_errors().items():
        yield ("errors", beam), verdict is True
        yield ("unknown", beam), verdict is None
    for key, outcome in sentence.outcomes.items():
        yield (outcome.status, key), 1
        if not outcome.counted:
            continue
        yield ("sentences", key), 1
        yield ("states", key), outcome.states
        yield ("capped", key), outcome.capped
        yield ("empty", key), outcome.best is not None and outcome.best.empty
        if outcome.floor is not None:
            yield ("floor", key), outcome.floor
            yield ("proven states", key), outcome.states
        for name, mass in (("mass", outcome.mass), ("mass bound", outcome.mass_bound), ("estimate", outcome.estimate)):
            if mass is not None:
                numerator, denominator = mass.as_integer_ratio()
                yield (f"with {name}", key), 1
                yield (name, key), numerator << (_UNIT.bit_length() - denominator.bit_length())


def _summary(setup: str, totals: Counter[_Key]) -> SetupSummary:
    lists = [_list_summary(key, totals) for key in sorted({key[1] for key in totals if key[0] in get_args(Status)})]
    return SetupSummary(
        setup=setup,
        lines=totals["lines",],
        skipped_lines=totals["skipped lines",],
        failed_lines=totals["failed lines",],
        statuses=dict(sum((Counter(summary.statuses) for summary in lists), Counter[str]())),
        modes=ModeSummary(totals["exact lines",], totals["modes",], totals["empty modes",], totals["no output",]),
        search_errors=tuple(
            SearchErrors(beam.size, beam.sentences, totals["errors", beam.size], totals["unknown", beam.size])
            for beam in lists
            if beam.search == BEAM and beam.sentences
        ),
        lists=tuple(lists),
    )


def _list_summary(key: tuple[str, int], totals: Counter[_Key]) -> ListSummary:
    def mean(name: str) -> float | None:
        return share(totals[name, key], totals[f"with {name}", key] * _UNIT)

    return ListSummary(
        search=key[0],
        size=key[1],
        sentences=totals["sentences", key],
        statuses={status: totals[status, key] for status in get_args(Status) if totals[status, key]},
        mean_mass=mean("mass"),
        states=totals["states", key],
        proven_states=totals["proven states", key],
        floor=totals["floor", key],
        capped=totals["capped", key],
        empty=totals["empty", key],
        mean_mass_bound=mean("mass bound"),
        mean_estimate=mean("estimate") if totals["with estimate", key] == totals["sentences", key] else None,
    )
