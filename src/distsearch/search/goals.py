"""What exact searches are after. A *goal* is one record to prove, and one *pass* over the tree serves several.

A sentence has one pass for all its n, and one for all its lengths.
"""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from distsearch.records.frontier import Frontier, ResumableTask
from distsearch.search.arrays import Floats
from distsearch.search.base import Result, Stage
from distsearch.search.lengths import Lengths
from distsearch.search.nbest import NBest, Output


@dataclass(slots=True)
class Goal:
    """The `n` best outputs within `lengths`. They are the first `n` of `list`."""

    size: int  # as its record names it
    n: int
    lengths: Lengths
    list: NBest
    result: Result | None = None
    floor_estimate: int | None = None  # made once its budget is spent

    @property
    def cutoff(self) -> float:
        """A prefix matters to this goal if its logprob is above this, and it has fewer tokens than the longest."""
        return self.lengths.cutoff(self.list.gamma(self.n))


class Pass:
    """A prefix is expanded if it matters to a *leading* goal, and is a state of every goal that it matters to.

    All lengths lead together. Of several n only the smallest unproven one leads, so that the mode is proven first.
    """

    def __init__(self, stage: Stage, *, by_length: bool) -> None:
        self.stage = stage
        self.budget = stage.task.searches.budget  # for a piece, its allowance
        self.by_length = by_length
        self.is_piece = False
        lengths = stage.lengths
        allowed = range(lengths.shortest, lengths.longest + 1) if by_length else stage.sizes
        reason = f"this line's outputs have {lengths.shortest} to {lengths.longest} tokens"
        self.skipped = [
            Result(stage.seat, size, "skipped", reason=reason) for size in stage.sizes if size not in allowed
        ]
        wanted = [size for size in stage.sizes if size in allowed]
        # The frontier to go on from. It may serve more sizes than are wanted now, and will go on serving them.
        self.earlier = self._frontier_for(wanted)
        sizes = sorted(self.earlier.states) if self.earlier else wanted
        if by_length:
            self.goals = [Goal(size, 1, replace(lengths, shortest=size, longest=size), NBest(1)) for size in sizes]
        else:
            longest_list = NBest(max(sizes))
            self.goals = [Goal(n, n, lengths, longest_list) for n in sizes]
        self._goal_of_length = {goal.size: goal for goal in self.goals}
        self._untaken = [goal for goal in self.goals if goal.size in wanted]
        if self.earlier:
            self._take_over(self.earlier, wanted)
        self.offer(stage.seeds)
        self.forget_states()

    def _frontier_for(self, sizes: list[int]) -> Frontier | None:
        """One that lacks a size is of no use: that size needs a pass from the root, which serves the others too."""
        task = self.stage.task
        for frontier in task.frontiers if isinstance(task, ResumableTask) else ():
            states = (frontier.states.get(size, math.inf) for size in sizes)
            if frontier.search == self.stage.kind and max(states, default=0) <= self.budget:
                return frontier
        return None

    def _take_over(self, earlier: Frontier, wanted: list[int]) -> None:
        self.offer(earlier.outputs)
        for goal in self.list_owners:
            goal.list.turn_away(earlier.left_out.get(goal.size, -math.inf))
            goal.list.paths |= earlier.paths
        for goal in self.goals:
            if goal.size not in wanted:
                goal.result = Result(self.stage.seat, goal.size, "skipped")  # which is never taken
        if isinstance(task := self.stage.task, ResumableTask) and task.allowance is not None:
            self.is_piece, self.budget = True, task.allowance

    def offer(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if goal := self.owner(len(output.token_ids)):
                goal.list.offer(*output)

    def outputs(self) -> list[Output]:
        return [output for goal in self.list_owners for output in goal.list.best(goal.n)]

    @property
    def open_goals(self) -> list[Goal]:
        return [goal for goal in self.goals if goal.result is None]

    @property
    def leaders(self) -> list[Goal]:
        return self.open_goals if self.by_length else self.open_goals[:1]

    @property
    def list_owners(self) -> list[Goal]:
        """For each list, the goal that wants all of it."""
        return self.goals if self.by_length else self.goals[-1:]

    def owner(self, length: int) -> Goal | None:
        """The goal whose list takes outputs of this length."""
        if self.by_length:
            return self._goal_of_length.get(length)
        return self.goals[-1] if self.stage.lengths.shortest <= length <= self.stage.lengths.longest else None

    def forget_states(self) -> None:
        # Each state's logprob, to count the floor once γ is final. Depths matter only where lengths differ.
        self.state_logprobs, self.state_depths = array("f", [0.0]), array("h", [0])

    def dive_cutoff(self, width: int) -> float:
        """As in a beam, a prefix is not worth following once `width` complete outputs have beaten it."""
        goal = self.goals[-1]
        last: Output | None = None if self.by_length else goal.list.at(min(width, goal.n))
        if last is None:
            return -math.inf
        # Under a length penalty a longer output can still win, but seldom one of more than twice the length.
        return last.score * math.pow(min(2 * len(last.token_ids), goal.lengths.longest), goal.lengths.penalty)

    def conclude(self, goal: Goal, states: int, best_unexpanded: Floats, best_seen: Floats) -> None:
        """End a goal if it is proven or out of budget. The tables hold the best logprob of a prefix at each depth."""
        lengths, cutoff = goal.lengths, goal.cutoff
        unexpanded = float(best_unexpanded[: lengths.longest].max())
        complete = unexpanded <= cutoff
        if not complete and states < self.budget:
            return
        outputs = goal.list.best(goal.n)
        bound = max(goal.list.best_left_out(goal.n), lengths.best_score(unexpanded))
        if complete:
            bound = min(bound, goal.list.gamma(goal.n))  # only the rounding of a length penalty could put it higher
        goal.result = Result(
            self.stage.seat,
            goal.size,
            "proven" if complete else "budget",
            outputs,
            states,
            capped=bool(best_seen[lengths.longest] > cutoff),
            budget=self.budget,
            floor=self._floor(goal) if complete else None,
            floor_estimate=None if complete else goal.floor_estimate,
            proven=sum(output.score >= bound for output in outputs),
            bound=None if bound == -math.inf else bound,
            paths=goal.list.paths,
        )

    def leaves_work(self, best_unexpanded: Floats) -> bool:
        """Whether any goal is unproven, wanted now or not."""
        return any(best_unexpanded[: goal.lengths.longest].max() > goal.cutoff for goal in self.goals)

    def take_results(self) -> list[Result]:
        """Those not taken yet."""
        results = [goal.result for goal in self._untaken if goal.result]
        self._untaken = [goal for goal in self._untaken if not goal.result]
        return results

    def _floor(self, goal: Goal) -> int:
        matters = np.frombuffer(self.state_logprobs, np.float32) > np.float32(goal.cutoff)
        if self.by_length:
            matters &= np.frombuffer(self.state_depths, np.int16) < goal.lengths.longest
        return int(np.count_nonzero(matters))
