"""A setup's statistics at one moment. Skipped and failed records count only in `statuses`."""

import math
from dataclasses import dataclass

from distsearch.analysis.rough import percent

Z_95 = 1.959964  # 95% of a normal distribution lies within this many standard deviations


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """A 95% interval for a share. Unlike a standard error, it does not shrink to nothing at 0% and 100%."""
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    half = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    return centre - half if count else 0.0, centre + half if count < total else 1.0


@dataclass(frozen=True)
class SearchErrors:
    """One beam size. The rate on these sentences lies from `low` to `high`, which are equal when nothing is unknown."""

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

    @property
    def rate(self) -> str:
        """As printed: a range while any sentence is unknown."""
        return f"{percent(self.low)} to {percent(self.high)}" if self.unknown else percent(self.low)

    @property
    def interval(self) -> tuple[float, float]:
        """For the rate on all text like this: `low` and `high`, each widened by its 95% interval."""
        counts = self.errors, self.errors + self.unknown
        return wilson_interval(counts[0], self.sentences)[0], wilson_interval(counts[1], self.sentences)[1]


@dataclass(frozen=True)
class ListSummary:
    """One search at one size, over sentences."""

    search: str
    size: int
    sentences: int
    statuses: dict[str, int]
    mean_mass: float | None  # a lower bound while any list is unproven
    states: int
    proven_states: int  # this and `floor` are sums over the proven sentences alone
    floor: int
    capped: int
    empty: int  # sentences whose best output is the empty one
    mean_mass_bound: float | None = None  # of probabilities: their true mean lies from `mean_mass` to this
    mean_estimate: float | None = None  # of events, if each has one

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
    without_output: int = 0  # of the proven: the search space holds nothing, so there is no mode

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
