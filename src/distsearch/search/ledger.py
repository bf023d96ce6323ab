"""The running passes' cutoffs, states and bounds, in tables that a step can consult for all its rows at once."""

from array import array

import numpy as np

from distsearch.records.frontier import Frontier
from distsearch.search.arrays import Bools, Floats, Ints, run_starts
from distsearch.search.goals import Goal, Pass

NO_LIMIT = np.iinfo(np.int64).max


class Ledger:
    """Tables by seat and depth are flat: a prefix's *cell* is its seat times `depths`, plus its depth."""

    def __init__(self, seats: int, max_length: int) -> None:
        self.passes: dict[int, Pass] = {}
        self.depths = max_length + 1
        # A prefix above the first is to be expanded. One above the second is kept, for a goal that may lead later.
        self.lead_cutoff, self.keep_cutoff = np.zeros((2, seats * self.depths))
        self.score_to_offer = np.zeros(seats * self.depths)  # an output of this length matters if it scores higher
        self.best_dropped, self.best_seen = np.zeros((2, seats * self.depths))
        self.penalty = np.zeros(seats)
        self.expanded = np.zeros(seats, np.int64)
        self.total_expanded = 0  # by all passes so far
        # By seat and goal.
        self._cutoff: Floats = np.zeros((seats, 1))
        self._longest, self._states, self._budget = np.zeros((3, seats, 1), np.int64)

    def cells_of(self, seat: int) -> slice:
        return slice(seat * self.depths, (seat + 1) * self.depths)

    def open(self, running: Pass) -> None:
        """Start a pass, or start it again, with the empty prefix as its only state."""
        seat, cells, count = running.stage.seat, self.cells_of(running.stage.seat), len(running.goals)
        if (lacking := count - self._states.shape[1]) > 0:
            more = (0, 0), (0, lacking)
            self._cutoff, self._longest = np.pad(self._cutoff, more), np.pad(self._longest, more)
            self._states = np.pad(self._states, more)
            self._budget = np.pad(self._budget, more, constant_values=NO_LIMIT)
        self.passes[seat] = running
        running.forget_states()
        self.best_dropped[cells] = self.best_seen[cells] = -np.inf
        self.penalty[seat] = running.stage.lengths.penalty
        self.expanded[seat] = self._states[seat] = 1
        self._longest[seat], self._budget[seat] = 0, NO_LIMIT
        self._longest[seat, :count] = [goal.lengths.longest for goal in running.goals]
        self.refresh(seat)

    def take_over(self, seat: int, earlier: Frontier) -> None:
        """Put a frontier's states in the place of the pass's own, and add its bounds."""
        running, cells = self.passes[seat], self.cells_of(seat)
        running.state_logprobs = array("f", earlier.state_logprobs.tobytes())
        running.state_depths = array("h", earlier.state_depths.tobytes())
        self._states[seat, : len(running.goals)] = [earlier.states[goal.size] for goal in running.goals]
        for table, more in ((self.best_dropped, earlier.best_dropped), (self.best_seen, earlier.best_seen)):
            np.maximum(table[cells][: len(more)], more, out=table[cells][: len(more)])
        self.refresh(seat)

    def frontier(self, seat: int) -> Frontier:
        """All of a pass but its open prefixes."""
        running, cells = self.passes[seat], self.cells_of(seat)
        owners, outputs = running.list_owners, tuple(running.outputs())
        listed = {output.token_ids for output in outputs}
        return Frontier(
            running.stage.kind,
            {goal.size: states for goal, states in zip(running.goals, self.states(seat), strict=True)},
            outputs,
            {goal.size: goal.list.best_left_out(goal.n) for goal in owners},
            {tokens: path for goal in owners for tokens, path in goal.list.paths.items() if tokens in listed},
            state_logprobs=np.array(running.state_logprobs, np.float32),
            state_depths=np.array(running.state_depths if running.by_length else (), np.int16),
            best_dropped=self.best_dropped[cells].copy(),
            best_seen=self.best_seen[cells].copy(),
        )

    def spent(self, seat: int) -> int:
        """The most states of any open goal."""
        goals = zip(self.passes[seat].goals, self.states(seat), strict=True)
        return max((states for goal, states in goals if not goal.result), default=0)

    def has_dropped_work(self, seat: int) -> bool:
        """Whether a leading goal needs prefixes that were dropped for room."""
        dropped = self.best_dropped[self.cells_of(seat)]
        return any(dropped[: goal.lengths.longest].max() > goal.cutoff for goal in self.passes[seat].leaders)

    def refresh(self, seat: int) -> None:
        """After a list has changed, or a goal has ended."""
        running, cells = self.passes[seat], self.cells_of(seat)
        for place, goal in enumerate(running.goals):
            self._cutoff[seat, place] = goal.cutoff
            self._budget[seat, place] = NO_LIMIT if goal.result else running.budget
        _fill_cutoffs(self.lead_cutoff[cells], running.leaders)
        _fill_cutoffs(self.keep_cutoff[cells], running.goals)
        to_offer = self.score_to_offer[cells]
        to_offer[:] = np.inf
        for goal in running.list_owners:
            to_offer[goal.lengths.shortest : goal.lengths.longest + 1] = goal.list.best_left_out(goal.n)

    def states(self, seat: int) -> list[int]:
        """Of each goal."""
        states: list[int] = self._states[seat, : len(self.passes[seat].goals)].tolist()
        return states

    def out_of_budget(self) -> Bools:
        """By seat, whether an open goal has spent all its states."""
        return np.asarray((self._states >= self._budget).any(axis=1))

    def spend(self, seats: Ints, depths: Ints, logprobs: Floats) -> Bools:
        """Count prefixes as states, as far as the budgets allow, and return which. A seat's must stand together."""
        allowed = np.ones(len(seats), bool)
        if not len(seats):
            return allowed
        starts = run_starts(seats)
        spenders, ends = seats[starts], np.append(starts[1:], len(seats))
        matters = (logprobs[:, None] > self._cutoff[seats]) & (depths[:, None] < self._longest[seats])
        spent = np.add.reduceat(matters, starts, dtype=np.int64)
        left = self._budget[spenders] - self._states[spenders]
        for place in np.flatnonzero((spent > left).any(axis=1)):
            sums = matters[starts[place] : ends[place]].cumsum(axis=0)
            count = np.count_nonzero((sums <= left[place]).all(axis=1))
            allowed[starts[place] + count : ends[place]] = False
            spent[place], ends[place] = sums[count - 1], starts[place] + count
        self._states[spenders] += spent
        self.expanded[spenders] += ends - starts
        self.total_expanded += int(allowed.sum())
        logprob_bytes, depth_bytes = logprobs.astype(np.float32).tobytes(), depths.astype(np.int16).tobytes()
        for seat, start, end in zip(spenders.tolist(), starts.tolist(), ends.tolist(), strict=True):
            running = self.passes[seat]
            running.state_logprobs.frombytes(logprob_bytes[4 * start : 4 * end])
            if running.by_length:
                running.state_depths.frombytes(depth_bytes[2 * start : 2 * end])
        return allowed


def _fill_cutoffs(by_depth: Floats, goals: list[Goal]) -> None:
    """At each depth, the lowest cutoff of the goals that have longer outputs."""
    by_depth[:] = np.inf
    for cutoff, longest in sorted(((goal.cutoff, goal.lengths.longest) for goal in goals), reverse=True):
        by_depth[:longest] = cutoff
