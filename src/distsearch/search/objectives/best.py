"""The n best outputs, or the best of each length (Stahlberg, Kulikov and Kumar 2022).

It is exact whatever order prefixes are expanded in: a goal is proven only when no unexpanded prefix can beat its γ, and
γ is always the score of n real outputs.
"""

import math
from array import array
from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from distsearch.records.kinds import search_kind
from distsearch.records.saved_walk import Findings, Output, SavedWalk, Tokens
from distsearch.search.arrays import Floats
from distsearch.search.lengths import Lengths
from distsearch.search.objectives.base import EstimateFloor, Goal, Objective, Standing
from distsearch.search.stage import Paths, Result, Stage

ALL_LENGTHS = 0  # a list is named by the length of its outputs, or by this


class NBest:
    """It also holds every shorter list: the n best are its first n."""

    def __init__(self, size: int, left_out: float = -math.inf) -> None:
        self.size = size
        self.left_out = left_out  # the highest score that was offered and is not in the list
        self._entries: list[tuple[float, Tokens, float]] = []  # the negated score first, so that the best sorts first
        self._listed: set[Tokens] = set()

    def offer(self, score: float, token_ids: Tokens, logprob: float) -> bool:
        """Says whether that output leads the list."""
        entries = self._entries
        if token_ids not in self._listed:
            if score <= self.gamma(self.size):
                self.left_out = max(self.left_out, score)
                return False
            self._listed.add(token_ids)
            insort(entries, (-score, token_ids, logprob))
            if len(entries) > self.size:
                negated, evicted, _ = entries.pop()
                self._listed.remove(evicted)
                self.left_out = max(self.left_out, -negated)
        return entries[0][1] == token_ids

    def gamma(self, n: int) -> float:
        """The score to beat, to be among the n best."""
        return -self._entries[n - 1][0] if len(self._entries) >= n else -math.inf

    def best(self, n: int, skipped: int = 0) -> list[Output]:
        return [Output(-negated, token_ids, logprob) for negated, token_ids, logprob in self._entries[skipped:n]]


@dataclass(slots=True, kw_only=True)
class ListGoal(Goal):
    """The `n` best outputs within `lengths`. They are the first `n` of `list`."""

    n: int
    lengths: Lengths
    list: NBest

    @property
    def cutoff(self) -> float:
        return self.lengths.cutoff(self.list.gamma(self.n))


class BestOutputs(Objective[ListGoal]):
    def __init__(self, stage: Stage, sizes: Sequence[int], earlier: SavedWalk) -> None:
        super().__init__(stage, sizes, earlier)
        self._by_length, found = search_kind(stage.kind).size_is_length, earlier.findings
        self.length_penalty = stage.lengths.penalty
        self._paths: Paths = {tuple(token_ids): np.array(path) for token_ids, path in found.get("paths", ())}
        # Each state's logprob, to count the floor once γ is final. Depths matter only where lengths differ.
        root = [] if earlier.states else [0]
        self._state_logprobs = array("f", np.asarray(found.get("state_logprobs", root), np.float32).tobytes())
        self._state_depths = array("h", np.asarray(found.get("state_depths", root), np.int16).tobytes())

        # A walk has dropped what only another length or a longer list needs, but nothing that a shorter list does.
        most = math.inf if not earlier.states else 0 if self._by_length else max(earlier.states)
        served = sorted({*earlier.states, *(size for size in sizes if size <= most)})
        left_out = dict(found.get("left_out", ()))
        shapes = dict.fromkeys(served, 1) if self._by_length else {ALL_LENGTHS: served[-1]}
        self._lists = {name: NBest(size, left_out.get(name, -math.inf)) for name, size in shapes.items()}
        self.offer([*earlier.outputs, *stage.seeds])
        self.goals = [self._goal(size, earlier.states.get(size), size in sizes) for size in served]

    def _goal(self, size: int, states: int | None, is_wanted: bool) -> ListGoal:
        n, lengths, name = size, self.stage.lengths, ALL_LENGTHS
        if self._by_length:
            n, lengths, name = 1, replace(lengths, shortest=size, longest=size), size
        budget = self.stage.task.searches.budget
        goal = ListGoal(size, lengths.longest, 0, budget, is_wanted, n=n, lengths=lengths, list=self._lists[name])
        goal.earlier_states = max(1, self._states_that_matter(goal)) if states is None else states
        return goal

    @property
    def leaders(self) -> list[ListGoal]:
        """All lengths lead together. Of several n only the smallest does, so that the mode is proven first."""
        return self.open_goals if self._by_length else self.open_goals[:1]

    @staticmethod
    def stops(kind: str, sizes: Sequence[int]) -> int:
        """One more than a list can take, to bound the others."""
        return 1 + (1 if search_kind(kind).size_is_length else max(sizes))

    def offer(self, outputs: Iterable[Output]) -> None:
        lengths = self.stage.lengths
        for output in outputs:
            length = len(output.token_ids)
            found = self._lists.get(length if self._by_length else ALL_LENGTHS)
            if found and lengths.shortest <= length <= lengths.longest:
                found.offer(*output)

    def least_scores(self, by_length: Floats) -> None:
        for goal in self.goals if self._by_length else self.goals[-1:]:
            by_length[goal.lengths.shortest : goal.longest + 1] = goal.list.left_out

    def add_output(self, score: float, token_ids: Tokens, logprob: float, path: Floats) -> None:
        if self._lists[len(token_ids) if self._by_length else ALL_LENGTHS].offer(score, token_ids, logprob):
            self._paths[token_ids] = path[-len(token_ids) :].copy()

    def add_states(self, logprobs: bytes, depths: bytes) -> None:
        self._state_logprobs.frombytes(logprobs)
        if self._by_length:
            self._state_depths.frombytes(depths)

    def dive_cutoff(self, width: int) -> float:
        """As in a beam, a prefix is not worth following once `width` complete outputs have beaten it."""
        goal = self.goals[-1]
        rank = min(width, goal.n)
        if self._by_length or not (last := goal.list.best(rank, rank - 1)):
            return -math.inf
        # Under a length penalty a longer output can still win, but seldom one of more than twice the length.
        return last[0].score * math.pow(min(2 * len(last[0].token_ids), goal.longest), self.length_penalty)

    def review(self, goal: ListGoal, standing: Standing) -> Result | EstimateFloor | None:
        found, cutoff = goal.list, goal.cutoff
        is_proven = standing.best_unexpanded <= cutoff
        if not is_proven and standing.states < goal.limit:
            return None
        if not is_proven and goal.floor_estimate is None:
            return EstimateFloor(cutoff)
        outputs, left_out = found.best(goal.n), found.gamma(goal.n + 1) if goal.n < found.size else found.left_out
        bound = max(left_out, goal.lengths.best_score(standing.best_unexpanded))
        if is_proven:
            bound = min(bound, found.gamma(goal.n))  # only the rounding of a length penalty could put it higher
        return Result(
            self.stage.seat,
            goal.size,
            "proven" if is_proven else "budget",
            outputs,
            capped=standing.best_too_long > cutoff,
            floor=self._states_that_matter(goal) if is_proven else None,
            floor_estimate=None if is_proven else goal.floor_estimate,
            proven=sum(output.score >= bound for output in outputs),
            bound=None if bound == -math.inf else bound,
            paths=self._paths,
        )

    def _states_that_matter(self, goal: ListGoal) -> int:
        matters = np.frombuffer(self._state_logprobs, np.float32) > np.float32(goal.cutoff)
        if self._by_length:
            matters &= np.frombuffer(self._state_depths, np.int16) < goal.longest
        return int(np.count_nonzero(matters))

    def outputs(self) -> tuple[Output, ...]:
        return tuple(output for found in self._lists.values() for output in found.best(found.size))

    def findings(self) -> Findings:
        listed = {output.token_ids for output in self.outputs()}
        return {
            "left_out": [(name, found.left_out) for name, found in self._lists.items()],
            "paths": [(token_ids, path.tolist()) for token_ids, path in self._paths.items() if token_ids in listed],
            "state_logprobs": np.array(self._state_logprobs, np.float32),
            "state_depths": np.array(self._state_depths if self._by_length else (), np.int16),
        }

    @staticmethod
    def merged(parts: Sequence[SavedWalk]) -> tuple[tuple[Output, ...], Findings]:
        by_length, each = search_kind(parts[0].search).size_is_length, [part.findings for part in parts]
        lists = defaultdict[int, NBest](lambda: NBest(1 if by_length else max(parts[0].states)))
        for name, score in (pair for found in each for pair in found.get("left_out", ())):
            lists[name].left_out = max(lists[name].left_out, score)
        # Of two scores for one output the higher counts, so that the merged γ is no lower than any part's.
        distinct = {output.token_ids: output for output in sorted(one for part in parts for one in part.outputs)}
        for output in sorted(distinct.values(), reverse=True):
            lists[len(output.token_ids) if by_length else ALL_LENGTHS].offer(*output)
        findings: Findings = {
            "left_out": [(name, found.left_out) for name, found in lists.items()],
            "paths": list({tuple(ids): path for found in each for ids, path in found.get("paths", ())}.items()),
        }
        for name, dtype in (("state_logprobs", np.float32), ("state_depths", np.int16)):
            findings[name] = np.concatenate([np.asarray(found.get(name, ()), dtype) for found in each])
        return tuple(output for found in lists.values() for output in found.best(found.size)), findings
