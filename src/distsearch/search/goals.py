"""What exact searches are after. A *goal* is one record to prove, and one *pass* over the tree serves several.

A sentence has one pass for all its n, and one for all its lengths.
"""

import math
from array import array
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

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
        self.budget = stage.task.searches.budget
        self.by_length = by_length
        self.skipped: list[Result] = []
        lengths = stage.lengths
        if by_length:
            allowed = range(lengths.shortest, lengths.longest + 1)
            reason = f"this line's outputs have {lengths.shortest} to {lengths.longest} tokens"
            self.skipped = [
                Result(stage.seat, size, "skipped", reason=reason) for size in stage.sizes if size not in allowed
            ]
            sizes = (size for size in stage.sizes if size in allowed)
            self.goals = [Goal(size, 1, replace(lengths, shortest=size, longest=size), NBest(1)) for size in sizes]
        else:
            longest_list = NBest(max(stage.sizes))
            self.goals = [Goal(n, n, lengths, longest_list) for n in stage.sizes]
        self._goal_of_length = {goal.size: goal for goal in self.goals}
        for seed in stage.seeds:
            if goal := self.owner(len(seed.token_ids)):
                goal.list.offer(*seed)
        self._untaken = self.goals
        self.forget_states()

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
            proven=sum(output.score >= bound for output in outputs),
            bound=None if bound == -math.inf else bound,
            paths=goal.list.paths,
        )

    def take_results(self, *, held_back_too: bool = False) -> list[Result]:
        """Those not taken yet. A longer list may spend its budget first, but is held back until shorter ones end."""
        goals = self._untaken if self.by_length or held_back_too else takewhile(lambda goal: goal.result, self._untaken)
        results = [goal.result for goal in goals if goal.result]
        sizes = {result.size for result in results}
        self._untaken = [goal for goal in self._untaken if goal.size not in sizes]
        return results

    def _floor(self, goal: Goal) -> int:
        matters = np.frombuffer(self.state_logprobs, np.float32) > np.float32(goal.cutoff)
        if self.by_length:
            matters &= np.frombuffer(self.state_depths, np.int16) < goal.lengths.longest
        return int(np.count_nonzero(matters))
