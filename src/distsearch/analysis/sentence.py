"""What the records of one line say together: its mode, and which beams missed it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Self

from distsearch.records import SEARCH_ERROR_TOLERANCE, Hypothesis, Record, Status
from distsearch.records.kinds import BEAM, EXACT, search_kind, searches_where
from distsearch.records.results import precedence

_RIVALS = searches_where(lambda kind: kind.competes)  # those that can show that a beam erred


def is_empty(output: Hypothesis) -> bool:
    """Whether it is a stop token alone. An open-ended output may be one token that has a text."""
    return len(output.token_ids) == 1 and not output.text


class Best(NamedTuple):
    """A list's first hypothesis, without its text."""

    score: float
    identity: int  # hash of the token ids
    length: int
    logprob: float
    empty: bool

    def beats(self, other: "Best") -> bool:
        return self.identity != other.identity and self.score - other.score > SEARCH_ERROR_TOLERANCE


class SearchOutcome(NamedTuple):
    """All that statistics need of a record, small enough to keep a million of."""

    status: Status
    budget: int
    states: int
    floor: int | None
    proven: int
    capped: bool
    mass: float | None
    best: Best | None
    floor_estimate: int | None = None
    mass_bound: float | None = None
    estimate: float | None = None
    estimate_error: float | None = None

    @classmethod
    def of(cls, record: Record) -> Self:
        best = None
        if record.hypotheses and search_kind(record.search).by_model:
            first = record.hypotheses[0]
            best = Best(first.score, hash(tuple(first.token_ids)), len(first.token_ids), first.logprob, is_empty(first))
        counts = record.budget or 0, record.states or 0, record.floor, record.proven or 0
        later = record.floor_estimate, record.mass_bound, record.estimate, record.estimate_error
        return cls(record.status, *counts, bool(record.capped), record.mass, best, *later)

    @property
    def counted(self) -> bool:
        return self.status not in ("skipped", "failed")

    @property
    def precedence(self) -> int:
        return precedence(self.status, self.budget)


class SentenceOutcomes:
    """The outcomes of one line of one setup, by (search, size)."""

    __slots__ = ("outcomes",)

    def __init__(self) -> None:
        self.outcomes: dict[tuple[str, int], SearchOutcome] = {}

    def add(self, record: Record) -> bool:
        """Keep the record unless one for its key takes precedence, as in the store. Says whether it was kept."""
        key, outcome = (record.search, record.size), SearchOutcome.of(record)
        kept = key not in self.outcomes or outcome.precedence >= self.outcomes[key].precedence
        if kept:
            self.outcomes[key] = outcome
        return kept

    def get(self, search: str, size: int) -> SearchOutcome | None:
        """None for a missing, skipped or failed record."""
        outcome = self.outcomes.get((search, size))
        return outcome if outcome and outcome.counted else None

    def of_kind(self, *searches: str) -> Iterator[tuple[int, SearchOutcome]]:
        """(size, outcome) of the records that count, in order of search and size."""
        for (search, size), outcome in sorted(self.outcomes.items()):
            if search in searches and outcome.counted:
                yield size, outcome

    @property
    def mode(self) -> Best | None:
        """The proven best output. A list that ran out of budget may still have proven its first entry."""
        for _, outcome in self.of_kind(EXACT):
            if outcome.status == "proven" or outcome.proven:
                return outcome.best
        return None

    def is_unproven(self, key: tuple[str, int]) -> bool:
        """Whether a search's first output is in doubt. A list may run out of budget after that is settled."""
        outcome, mode = self.outcomes[key], self.mode
        if outcome.status != "budget" or outcome.proven:
            return False
        return not (key[0] == EXACT and mode and outcome.best and not mode.beats(outcome.best))

    @property
    def has_no_output(self) -> bool:
        """Whether the search space is proven to be empty, as under a constraint that nothing can match."""
        return any(outcome.status == "proven" and not outcome.best for _, outcome in self.of_kind(EXACT))

    def search_errors(self) -> dict[int, bool | None]:
        """For each beam size: whether it made a search error, or None where that is unknown."""
        mode = self.mode
        rivals = {mode} if mode else {outcome.best for _, outcome in self.of_kind(*_RIVALS) if outcome.best}
        verdicts: dict[int, bool | None] = {}
        for size, beam in self.of_kind(BEAM):
            beaten = any(beam.best is None or rival.beats(beam.best) for rival in rivals)
            verdicts[size] = beaten if beaten or mode or self.has_no_output else None
        return verdicts


class PartialOutcomes(SentenceOutcomes):
    """Some searches of a line. The others still count as evidence of search errors."""

    __slots__ = ("_whole",)

    def __init__(self, whole: SentenceOutcomes, keys: Collection[tuple[str, int]]) -> None:
        self.outcomes = {key: outcome for key, outcome in whole.outcomes.items() if key in keys}
        self._whole = whole

    def search_errors(self) -> dict[int, bool | None]:
        return {size: error for size, error in self._whole.search_errors().items() if (BEAM, size) in self.outcomes}
