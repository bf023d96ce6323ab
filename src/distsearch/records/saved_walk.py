"""A proof in mid-course, as data: it can be stored, continued, cut into pieces and merged again.

docs/hard-sentences.md says why that keeps a proof whole. This module needs NumPy, so `records` does not export it.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from distsearch.records.open_tree import OpenTree
from distsearch.records.settings import Task

Tokens = tuple[int, ...]
Findings = dict[str, Any]  # each value is an array, or what JSON can hold


class Output(NamedTuple):
    score: float
    token_ids: Tokens
    logprob: float


@dataclass(frozen=True, eq=False)
class SavedWalk:
    """All that one line's walk of one kind has learnt, and all that it has yet to explore."""

    search: str
    states: dict[int, int]  # by the size of each unproven record that it serves
    expanded: int = 0  # prefixes in all, whichever records they were states of
    lacking: frozenset[int] = frozenset()  # the sizes that it cannot prove, as it dropped prefixes that they need
    tree: OpenTree = field(default_factory=OpenTree.empty)
    outputs: tuple[Output, ...] = ()  # that every piece should know of
    findings: Findings = field(default_factory=dict)  # the rest of its objective's state
    # By depth: the best logprob of a prefix that was dropped, and of any prefix. They give `bound` and `capped`.
    best_dropped: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    best_seen: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    # Where probabilities are added up: that of the dropped prefixes, and how much a piece may leave unexplored.
    dropped_mass: float = 0.0
    allowed_gap: float = 0.0
    next_dive: int = 0  # in states

    def blank(self, outputs: Iterable[Output] = ()) -> "SavedWalk":
        """A part of the same walk, with no states and nothing to explore."""
        return SavedWalk(self.search, dict.fromkeys(self.states, 0), outputs=tuple(outputs), next_dive=self.next_dive)

    def is_replaced(self, others: Iterable["SavedWalk"], proven: Collection[int] = ()) -> bool:
        """The one rule for forgetting a saved walk: another walk of its question holds all of its work.

        Work on a size that has a `proven` record no longer counts.
        """

        def holds(other: SavedWalk, size: int) -> bool:
            can_go_on = size not in other.lacking or size in self.lacking
            return can_go_on and other.states.get(size, -1) >= self.states[size]

        owed = self.states.keys() - set(proven)
        return not owed or any(all(holds(other, size) for size in owed) for other in others)


class Piece(NamedTuple):
    """Subtrees of a walk, for one worker. It has no states of its own yet."""

    walk: SavedWalk
    allowance: int  # the states that it may spend


class Cut(NamedTuple):
    """What has become of a walk or a piece. Its parts hold each of its states and subtrees exactly once."""

    done: SavedWalk  # the states, the findings, and the subtrees that are of no use for now
    spent: int  # states, as its budget or allowance counts them
    given: tuple[SavedWalk, ...] = ()  # for others to go on with
    kept: Piece | None = None  # what the engine goes on with
    limit: int = 0  # of a walk that was whole until now: the states after which its pieces must be merged


class Outlook(NamedTuple):
    """How far a running walk or piece has come, in states."""

    spent: int
    expected: int | None  # of the whole walk, by an estimate of its floor; at most the budget


@dataclass(frozen=True, kw_only=True)
class ResumableTask(Task):
    """A task that goes on from saved walks, and hands over those that end with work left.

    With an `allowance`, its one saved walk is a piece: it then ends in a `Cut`, and in no record unless it fails.
    """

    saved: tuple[SavedWalk, ...] = ()
    allowance: int | None = None
    spent_elsewhere: int = 0  # by the other pieces; a walk that has come far can afford wide batches

    @classmethod
    def of(cls, task: Task, **more: Any) -> Self:
        return replace(cls(**{each.name: getattr(task, each.name) for each in fields(Task)}), **more)


class Handover(Protocol):
    """How an engine's running walks leave it. All calls are for between two steps, and name a task by its line."""

    def take_ended(self) -> list[tuple[int, SavedWalk | Cut]]:
        """The walks that have ended with work left, and the last cuts of pieces, since the last call."""

    def expanded(self, line: int) -> int:
        """How many prefixes its running walk has expanded."""

    def save(self, line: int) -> SavedWalk | None:
        """Its running walk, which goes on."""

    def cut(self, line: int, pieces: int) -> Cut | None:
        """Give away up to so many pieces, and go on with the rest as a piece. None if it is too early to share.

        A task that is a piece already can always be cut into 0 pieces, which tells how far it has come.
        """

    def movable(self, line: int) -> bool:
        """Whether all its work so far is in its records and saved walks."""

    def drop(self, line: int) -> None: ...

    def outputs(self, line: int) -> Sequence[Output]:
        """A piece's best so far."""

    def offer(self, line: int, outputs: Iterable[Output]) -> None:
        """Give a piece the outputs of other pieces, which may raise its γ."""

    def outlooks(self) -> dict[int, Outlook]:
        """Asking may start new estimates, which take a small share of the rows."""
