"""An exact search in mid-course, as data: it can be stored, continued, cut into pieces and merged again.

docs/hard-sentences.md says why that keeps a proof whole. This module needs NumPy, so `records` does not export it.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from distsearch.records.kinds import search_kind
from distsearch.records.open_tree import OpenTree, united
from distsearch.records.settings import Task
from distsearch.records.sums import Sums, added

Tokens = tuple[int, ...]
Paths = dict[Tokens, NDArray[np.float64]]  # by an output's token ids: its logprob up to and including each token

_ARRAYS = ("state_logprobs", "state_depths", "best_dropped", "best_seen")


class Output(NamedTuple):
    score: float
    token_ids: Tokens
    logprob: float


@dataclass(frozen=True, eq=False)
class Frontier:
    """All that one line's searches of one kind have learnt, and all that they have yet to explore."""

    search: str
    states: dict[int, int]  # by the size of each record that it serves
    outputs: tuple[Output, ...] = ()  # the longest list, or the best of each length
    left_out: dict[int, float] = field(default_factory=dict)  # by the size of a list: the best score turned away
    paths: Paths = field(default_factory=dict)
    tree: OpenTree = field(default_factory=OpenTree.empty)
    # Of each state, to count the floor once γ is final. Depths are kept only for searches by length.
    state_logprobs: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    state_depths: NDArray[np.int16] = field(default_factory=lambda: np.zeros(0, np.int16))
    # By depth: the best logprob of a prefix that was dropped, and of any prefix. They give `bound` and `capped`.
    best_dropped: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    best_seen: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    next_dive: int = 0  # in states
    sums: Sums | None = None  # a search for a probability has these, and of the above only its states and tree

    @property
    def expanded(self) -> int:
        return len(self.state_logprobs) if self.sums is None else self.states[1]

    def blank(self, outputs: Iterable[Output] = ()) -> "Frontier":
        """A part of the same search, with no states and nothing to explore."""
        states = dict.fromkeys(self.states, 0)
        return Frontier(self.search, states, tuple(outputs), next_dive=self.next_dive, sums=self.sums and Sums())

    def to_arrays(self) -> dict[str, Any]:
        paths = [(tokens, path.tolist()) for tokens, path in self.paths.items()]
        rest = [
            self.search,
            list(self.states.items()),
            self.outputs,
            list(self.left_out.items()),
            paths,
            self.next_dive,
            self.sums and vars(self.sums),
        ]
        arrays = {name: getattr(self, name) for name in _ARRAYS} | self.tree._asdict()
        return arrays | {"json": np.frombuffer(json.dumps(rest).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        search, states, outputs, left_out, paths, next_dive, sums = json.loads(arrays["json"].tobytes())
        return cls(
            search,
            dict(states),
            tuple(Output(score, tuple(tokens), logprob) for score, tokens, logprob in outputs),
            dict(left_out),
            {tuple(tokens): np.array(path) for tokens, path in paths},
            OpenTree._make(arrays[name] for name in OpenTree._fields),
            next_dive=next_dive,
            sums=sums and Sums.from_json(sums),
            **{name: arrays[name] for name in _ARRAYS},
        )


def merge(parts: Sequence[Frontier]) -> Frontier:
    """Parts of one search, as one. No state or entry may be in two of them, but an output may."""
    first = parts[0]
    by_length = search_kind(first.search).single_output
    left_out: dict[int, float] = {}
    for size, score in (item for part in parts for item in part.left_out.items()):
        left_out[size] = max(score, left_out.get(size, -math.inf))
    # Of two scores for one output the higher counts, so that the merged γ is no lower than any part's.
    distinct = {output.token_ids: output for output in sorted(output for part in parts for output in part.outputs)}
    outputs, listed = [], Counter[int]()
    for output in sorted(distinct.values(), key=lambda output: (-output.score, output.token_ids)):
        size = len(output.token_ids) if by_length else max(first.states)
        listed[size] += 1
        if listed[size] <= (1 if by_length else size):
            outputs.append(output)
        else:
            left_out[size] = max(output.score, left_out.get(size, -math.inf))
    kept = {output.token_ids for output in outputs}
    return Frontier(
        first.search,
        {size: sum(part.states[size] for part in parts) for size in first.states},
        tuple(outputs),
        left_out,
        {tokens: path for part in parts for tokens, path in part.paths.items() if tokens in kept},
        united([part.tree for part in parts]),
        np.concatenate([part.state_logprobs for part in parts]),
        np.concatenate([part.state_depths for part in parts]),
        _highest([part.best_dropped for part in parts]),
        _highest([part.best_seen for part in parts]),
        max(part.next_dive for part in parts),
        first.sums and added([part.sums for part in parts if part.sums]),
    )


def _highest(tables: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    highest = np.full(max(map(len, tables)), -np.inf)
    for table in tables:
        np.maximum(highest[: len(table)], table, out=highest[: len(table)])
    return highest


class Piece(NamedTuple):
    """Subtrees of a search, for one worker. It has no states of its own yet."""

    frontier: Frontier
    allowance: int  # the states that it may spend


class Cut(NamedTuple):
    """What has become of a search or a piece. Its frontiers hold each of its states and subtrees exactly once."""

    done: Frontier  # the states, the outputs, and the subtrees that are of no use until a later list's turn
    spent: int  # of its budget or allowance
    given: tuple[Frontier, ...] = ()  # for others to go on with
    kept: Piece | None = None  # what the engine goes on with


class Outlook(NamedTuple):
    """How far a running search or piece has come, in states."""

    spent: int
    expected: int | None  # of the whole search, by an estimate of its floor; at most the budget


@dataclass(frozen=True, kw_only=True)
class ResumableTask(Task):
    """A task that goes on from frontiers, and hands them over if it runs out of budget.

    With an `allowance`, its one frontier is a piece: it then ends in a `Cut`, and in no record unless it fails.
    """

    frontiers: tuple[Frontier, ...] = ()
    allowance: int | None = None
    spent_elsewhere: int = 0  # by the other pieces; a search that has come far can afford wide batches

    @classmethod
    def of(cls, task: Task, **more: Any) -> Self:
        return replace(cls(**{each.name: getattr(task, each.name) for each in fields(Task)}), **more)


class Handover(Protocol):
    """How an engine's running searches leave it. All calls are for between two steps, and name a task by its line."""

    def take_ended(self) -> list[tuple[int, Frontier | Cut]]:
        """The frontiers of searches that ran out of budget, and the last cuts of pieces, since the last call."""

    def expanded(self, line: int) -> int:
        """How many states its frontier would have now."""

    def frontiers(self, line: int) -> list[Frontier]:
        """Of the exact searches under way, which go on."""

    def cut(self, line: int, pieces: int) -> Cut | None:
        """Give away up to so many pieces, and go on with the rest as a piece. None if it is too early to share.

        A task that is a piece already can always be cut into 0 pieces, which tells how far it has come.
        """

    def movable(self, line: int) -> bool:
        """Whether all its work so far is in its records and frontiers."""

    def drop(self, line: int) -> None: ...

    def outputs(self, line: int) -> Sequence[Output]:
        """A piece's best so far."""

    def offer(self, line: int, outputs: Iterable[Output]) -> None:
        """Give a piece the outputs of other pieces, which may raise its γ."""

    def outlooks(self) -> dict[int, Outlook]:
        """Asking may start new estimates, which take a small share of the rows."""
