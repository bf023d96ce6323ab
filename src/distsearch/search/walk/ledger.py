"""The running walks' cutoffs, states and bounds, in tables that a step can consult for all its rows at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distsearch.records.saved_walk import SavedWalk
from distsearch.search.arrays import Bools, Floats, Ints, run_starts
from distsearch.search.objectives.base import Goal, Objective

NO_LIMIT = np.iinfo(np.int64).max


@dataclass(slots=True)
class Walk:
    objective: Objective[Any]
    owed: list[int]  # the stage's sizes that have no result yet; those that this walk cannot serve get another
    unused: list[SavedWalk]  # for such a later walk
    is_piece: bool = False
    elsewhere: int = 0  # prefixes that other pieces have expanded
    expected: int | None = None  # its states in all, by the last estimate for an outlook
    next_outlook: int = 0  # in states


def lacking(goals: Iterable[Goal], best_dropped: Floats) -> frozenset[int]:
    """The sizes of the goals that need prefixes that were dropped."""
    return frozenset(goal.size for goal in goals if best_dropped[: goal.longest].max(initial=-np.inf) > goal.cutoff)


class Ledger:
    """A sentence has one walk at a time, so its seat is the walk's row in all tables.

    Tables by seat and depth are flat: a prefix's *cell* is its seat times `depths`, plus its depth.
    """

    def __init__(self, seats: int, max_length: int) -> None:
        self.walks: dict[int, Walk] = {}
        self.depths = max_length + 2  # an event's walk may hold an output of the full length as a prefix
        # A prefix above the first is to be expanded. One above the second is kept, for a goal that may lead later.
        self.lead_cutoff, self.keep_cutoff = np.zeros((2, seats * self.depths))
        self.score_to_add = np.zeros(seats * self.depths)  # an output of this length matters if it scores higher
        self.best_dropped, self.best_seen = np.zeros((2, seats * self.depths))
        # By seat. A walk rests while it `waits` for estimates, or for the scores of given outputs.
        self.penalty, self.dropped_mass, self.allowed_gap = np.zeros((3, seats))
        self.expanded, self.states_per_row, self.waits = np.ones((3, seats), np.int64)
        self.adds_up, self.dives = np.zeros((2, seats), bool)
        self.total_expanded = 0  # by all walks so far
        # By seat and goal.
        self._cutoff: Floats = np.zeros((seats, 1))
        self._longest, self._states, self._limit = np.zeros((3, seats, 1), np.int64)

    def cells_of(self, seat: int) -> slice:
        return slice(seat * self.depths, (seat + 1) * self.depths)

    def open(self, walk: Walk, earlier: SavedWalk, allowance: int | None = None) -> None:
        """Enter a walk with the states and bounds of the one that it goes on from. An allowance makes it a piece."""
        objective, goals, seat = walk.objective, walk.objective.goals, walk.objective.stage.seat
        if allowance is not None:
            walk.is_piece, objective.allowed_gap = True, earlier.allowed_gap
            for goal in goals:
                goal.limit = allowance
        if (too_few := len(goals) - self._states.shape[1]) > 0:
            more = (0, 0), (0, too_few)
            self._cutoff, self._longest = np.pad(self._cutoff, more), np.pad(self._longest, more)
            self._states = np.pad(self._states, more)
            self._limit = np.pad(self._limit, more, constant_values=NO_LIMIT)
        self.walks[seat] = walk
        for table, bounds in ((self.best_dropped, earlier.best_dropped), (self.best_seen, earlier.best_seen)):
            by_depth = table[self.cells_of(seat)]
            by_depth[: len(bounds)], by_depth[len(bounds) :] = bounds, -np.inf
        self.penalty[seat], self.dropped_mass[seat] = objective.length_penalty, earlier.dropped_mass
        self.adds_up[seat], self.states_per_row[seat] = objective.adds_up, objective.states_per_row
        self.expanded[seat], self.waits[seat] = earlier.expanded + walk.elsewhere, 0
        self._longest[seat], self._limit[seat] = 0, NO_LIMIT
        self._longest[seat, : len(goals)] = [goal.longest for goal in goals]
        self._states[seat, : len(goals)] = [goal.earlier_states for goal in goals]
        self.refresh(seat)

    def refresh(self, seat: int) -> None:
        """After the objective has been given outputs, or has reviewed a goal."""
        objective, cells = self.walks[seat].objective, self.cells_of(seat)
        for index, goal in enumerate(objective.goals):
            self._cutoff[seat, index] = goal.cutoff
            self._limit[seat, index] = goal.limit if goal.is_open else NO_LIMIT
        _fill_cutoffs(self.lead_cutoff[cells], objective.leaders)
        _fill_cutoffs(self.keep_cutoff[cells], objective.goals)
        self.score_to_add[cells] = np.inf
        objective.least_scores(self.score_to_add[cells])
        self.allowed_gap[seat], self.dives[seat] = objective.allowed_gap, objective.dives

    def states(self, seat: int) -> list[tuple[Goal, int]]:
        return list(zip(self.walks[seat].objective.goals, self._states[seat].tolist(), strict=False))

    def spent(self, seat: int) -> int:
        """The most states of any open goal."""
        return max((states for goal, states in self.states(seat) if goal.is_open), default=0)

    def spend_on_paths(self, seat: int, states: int) -> None:
        self._states[seat, 0] += states
        self.expanded[seat] += states

    def at_limit(self) -> Bools:
        """By seat, whether an open goal has all the states that it may have."""
        return np.asarray((self._states >= self._limit).any(axis=1))

    def spend(self, seats: Ints, depths: Ints, logprobs: Floats) -> Bools:
        """Count prefixes as states, as far as the limits allow, and return which. A seat's must stand together."""
        allowed = np.ones(len(seats), bool)
        if not len(seats):
            return allowed
        starts = run_starts(seats)
        spenders, ends = seats[starts], np.append(starts[1:], len(seats))
        matters = (logprobs[:, None] > self._cutoff[seats]) & (depths[:, None] < self._longest[seats])
        spent = np.add.reduceat(matters, starts, dtype=np.int64)
        left = self._limit[spenders] - self._states[spenders]
        for index in np.flatnonzero((spent > left).any(axis=1)):
            sums = matters[starts[index] : ends[index]].cumsum(axis=0)
            count = np.count_nonzero((sums <= left[index]).all(axis=1))
            allowed[starts[index] + count : ends[index]] = False
            spent[index], ends[index] = sums[count - 1], starts[index] + count
        self._states[spenders] += spent
        self.expanded[spenders] += ends - starts
        self.total_expanded += int(allowed.sum())
        logprob_bytes, depth_bytes = logprobs.astype(np.float32).tobytes(), depths.astype(np.int16).tobytes()
        for seat, start, end in zip(spenders.tolist(), starts.tolist(), ends.tolist(), strict=True):
            self.walks[seat].objective.add_states(logprob_bytes[4 * start : 4 * end], depth_bytes[2 * start : 2 * end])
        return allowed


def _fill_cutoffs(by_depth: Floats, goals: list[Goal]) -> None:
    """At each depth, the lowest cutoff of the goals that have longer outputs."""
    by_depth[:] = np.inf
    for cutoff, longest in sorted(((goal.cutoff, goal.longest) for goal in goals), reverse=True):
        by_depth[:longest] = cutoff
