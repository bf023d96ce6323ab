"""A setup's statistics at one moment. Skipped and failed records count only in `statuses`."""

from dataclasses import dataclass


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True)
class SearchErrors:
    """One beam size. The true rate lies from `low` to `high`, which are equal when nothing is unknown."""

    beam: int
    sentences: int
    errors: int
    unknown: int

    @property
    def low(self) -> float:
        return self.errors / self.sentences

    @property
    def high(self) -> float:
        return (self.errors + self.unknown) / self.sentences


@dataclass(frozen=True)
class ListSummary:
    """One search at one size, over sentences."""

    search: str
    size: int
    sentences: int
    statuses: dict[str, int]
    mean_mass: float | None  # a lower bound while any list is unproven
    states: int
    proven_states: int  # over proven sentences, as `floor` is
    floor: int
    capped: int
    empty: int  # sentences whose best output is the empty one

    @property
    def proven(self) -> int:
        return self.statuses.get("proven", 0)

    @property
    def mean_states(self) -> float | None:
        return share(self.states, self.sentences)

    @property
    def states_per_floor(self) -> float | None:
        return share(self.proven_states, self.floor)


@dataclass(frozen=True)
class ModeSummary:
    sentences: int  # with an exact search of any size
    proven: int
    empty: int  # of the proven

    @property
    def proven_share(self) -> float | None:
        return share(self.proven, self.sentences)

    @property
    def empty_share(self) -> float | None:
        return share(self.empty, self.proven)


@dataclass(frozen=True)
class SetupSummary:
    setup: str
    lines: int  # with any record
    skipped_lines: int  # with only skipped records
    failed_lines: int  # with a failed record
    statuses: dict[str, int]  # of records
    modes: ModeSummary
    search_errors: tuple[SearchErrors, ...]  # by beam size
    lists: tuple[ListSummary, ...]  # by search and size

    @property
    def states(self) -> int:
        """Summed over records, so a prefix that two searches shared counts twice."""
        return sum(summary.states for summary in self.lists)
