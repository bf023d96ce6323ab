"""What a walk and its objective say to each other."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from distsearch.records.saved_walk import Findings, Output, SavedWalk, Tokens
from distsearch.search.arrays import Floats
from distsearch.search.stage import Result, Stage


@dataclass(slots=True)
class Goal:
    """One record to prove. A prefix matters to it if it is above `cutoff` and has fewer than `longest` tokens."""

    size: int
    longest: int
    earlier_states: int
    limit: int  # the walk stops for a review once the goal has this many states
    is_open: bool  # its record is wanted, and has not been given yet
    is_proven: bool = False
    floor_estimate: int | None = None

    @property
    def cutoff(self) -> float:
        return -math.inf


class Standing(NamedTuple):
    """Where a walk that has stopped stands with one goal."""

    states: int
    best_unexpanded: float  # the logprob of the best open or dropped prefix
    best_too_long: float  # and of the best that the goal's length rules out
    gap: float  # for an objective that adds up: the probability of all open and dropped prefixes
    dropped: float  # and that of the dropped alone


class EstimateFloor(NamedTuple):
    """Have the goal's `floor_estimate` set to the prefixes above this logprob, and review it again."""

    cutoff: float


class SendPaths(NamedTuple):
    """Have so many paths sent from the open prefixes, within so many states. `add_paths` and a review follow."""

    paths: int
    states: int
    seed: int
    negligible: float  # a path that stands for less probability may be ended by chance


class PathsTaken(NamedTuple):
    gains: Floats  # each path's estimate of the event's probability among the open prefixes
    states: int
    witnesses: list[Output]


GoalType = TypeVar("GoalType", bound=Goal)


class Objective(ABC, Generic[GoalType]):
    """It serves the sizes of the walk that it goes on from, wanted or not, and those wanted ones that it can add.

    The walk stops for a review when no open prefix matters to a leading goal, when an open goal is at its limit, or
    when the gap is allowed.
    """

    adds_up = False  # it sums probabilities, so the walk keeps the gap and goes best first however little room it has
    is_judged = False  # its tree is an event's, as `Judging` describes
    states_per_row = 12  # a walk has one row under way for every so many states, since rows chosen together waste some
    allowed_gap = 0.0
    dives = True  # whether good outputs are worth looking for now
    length_penalty = 0.0  # of the scores that it is offered
    goals: list[GoalType]

    def __init__(self, stage: Stage, sizes: Sequence[int], earlier: SavedWalk) -> None:
        self.stage = stage

    @property
    def open_goals(self) -> list[GoalType]:
        return [goal for goal in self.goals if goal.is_open]

    @property
    def leaders(self) -> list[GoalType]:
        """A prefix is expanded if it matters to one of these. It is then a state of every goal that it matters to."""
        return self.open_goals

    @staticmethod
    @abstractmethod
    def stops(kind: str, sizes: Sequence[int]) -> int:
        """How many of each prefix's likeliest stop tokens it wants."""

    def outputs_to_score(self) -> Iterable[Tokens]:
        """They are scored and offered before the walk goes on. Their rows are no states."""
        return ()

    @abstractmethod
    def offer(self, outputs: Iterable[Output]) -> None:
        """Outputs that were found outside this walk, which may yet come to them."""

    @abstractmethod
    def least_scores(self, by_length: Floats) -> None:
        """Fill in the score that an output of each length must beat to be added. The others stay infinite."""

    @abstractmethod
    def add_output(self, score: float, token_ids: Tokens, logprob: float, path: Floats) -> None:
        """The end of an expanded prefix. The walk comes to each only once."""

    def add_mass(self, mass: float, unlisted: float) -> None:
        """If it adds up: the probability of some prefixes' ends, and the part of it that lies past their `stops`."""

    def add_paths(self, taken: PathsTaken) -> None:
        """If it has sent any."""

    def add_states(self, logprobs: bytes, depths: bytes) -> None:
        """Of newly expanded prefixes, as float32 and int16."""

    @abstractmethod
    def dive_cutoff(self, width: int) -> float:
        """The logprob that a prefix must beat for a dive of this width to follow it."""

    @abstractmethod
    def review(self, goal: GoalType, standing: Standing) -> Result | EstimateFloor | SendPaths | None:
        """None to go on, in which case nothing that stopped the walk for this goal may still hold."""

    @abstractmethod
    def outputs(self) -> tuple[Output, ...]:
        """Those worth offering to the other pieces, or to a later walk."""

    @abstractmethod
    def findings(self) -> Findings: ...

    @staticmethod
    @abstractmethod
    def merged(parts: Sequence[SavedWalk]) -> tuple[tuple[Output, ...], Findings]:
        """The outputs and findings of all. A blank part has no findings."""
