"""The chance of an event under the sampler: proven bounds, and an estimate between them.

Every draw passes through a prefix that has decided the event, or through an open one. So the prefixes that decide for
it are a lower bound, and with the open ones an upper bound. Paths estimate how much of the open ones is in the event.
"""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from distsearch.records.chances import LISTED_WITNESSES, are_close, event_status, patience, says_more_than_bounds
from distsearch.records.saved_walk import Findings, Output, SavedWalk, Tokens
from distsearch.search.arrays import Floats, seed_of
from distsearch.search.judges.base import NO_TOKEN
from distsearch.search.objectives.base import Goal, Objective, PathsTaken, SendPaths, Standing
from distsearch.search.objectives.estimate import Round, pooled
from distsearch.search.stage import Result, Stage

# The states are spent in stretches that grow by a factor. In each, the walk has its share first, and paths the rest.
FIRST_STRETCH, GROWTH = 2000, 4
WALK_SHARE, SHARE_WHILE_CLOSING, SHARE_FOR_THRESHOLD = 0.03, 0.4, 0.85
CLOSING = 0.75  # the bounds are closing if twice the states leave less than this share of the gap
ROUNDING = 1 + 1e-5  # of a sum over the vocabulary
LEAST_STEP, LARGEST_STEP = 0.5, 8.0  # by which the walk's cutoff falls
NEGLIGIBLE = 0.05  # of the lower bound
LEAST_PATHS, MOST_PATHS, MOST_ROUND_STATES = 64, 4096, 8192


@dataclass(slots=True)
class Level(Goal):
    """The walk takes all prefixes above a cutoff before it lowers that. So no batch changes what it leaves open."""

    least: float = -math.inf

    @property
    def cutoff(self) -> float:
        return self.least


class Event(Objective[Goal]):
    adds_up, is_judged, states_per_row, dives = True, True, 1, False

    def __init__(self, stage: Stage, sizes: Sequence[int], earlier: SavedWalk) -> None:
        super().__init__(stage, sizes, earlier)
        assert stage.judge
        self._judge = stage.judge
        # An output at the length limit is a prefix like any other here, until its judge has seen it.
        states, longest = earlier.states.get(1, earlier.expanded), stage.lengths.longest + 1
        self.goals = [Goal(1, longest, states, states, is_open=True)]
        self._level, self._step = Level(1, longest, 0, 0, is_open=True), LEAST_STEP
        self._mass: float = earlier.findings.get("mass", 0.0)
        self._rounds = [Round(*each) for each in earlier.findings.get("rounds", ())]
        self._gaps: dict[int, float] = {}  # by the walk's own states, at each review
        self._witnesses: dict[Tokens, Output] = {}
        self.offer(earlier.outputs)

    @property
    def leaders(self) -> list[Goal]:
        return [self._level]

    @staticmethod
    def stops(kind: str, sizes: Sequence[int]) -> int:
        return LISTED_WITNESSES

    def offer(self, outputs: Iterable[Output]) -> None:
        self._witnesses |= {output.token_ids: output for output in outputs}
        if len(self._witnesses) > 2 * LISTED_WITNESSES:
            self._witnesses = {output.token_ids: output for output in self.outputs()}

    def least_scores(self, by_length: Floats) -> None:
        listed = self.outputs()
        by_length[:] = listed[-1].logprob if len(listed) == LISTED_WITNESSES else -math.inf

    def add_output(self, score: float, token_ids: Tokens, logprob: float, path: Floats) -> None:
        self.offer([Output(logprob, token_ids[:-1] if token_ids[-1] == NO_TOKEN else token_ids, logprob)])

    def add_mass(self, mass: float, unlisted: float) -> None:
        self._mass += mass

    def add_paths(self, taken: PathsTaken) -> None:
        self._rounds.append(Round.of(taken.gains, taken.states, self._mass, next(reversed(self._gaps.values()))))
        self.offer(taken.witnesses)

    def dive_cutoff(self, width: int) -> float:
        return math.inf

    def review(self, goal: Goal, standing: Standing) -> Result | SendPaths | None:
        decoding, witnesses = self.stage.decoding, self.outputs()
        self._gaps[standing.states - sum(each.states for each in self._rounds)] = standing.gap
        # A witness that a path has found is proven too, though the walk has yet to come to it. But lifting a low
        # estimate to their sum would bias it, so the list ends before that.
        sums = list(accumulate(math.exp(each.logprob) for each in witnesses))
        most = pooled(self._rounds, self._mass, 1.0)[0] if self._rounds else math.inf
        witnesses = witnesses[: max(1, bisect_right(sums, max(most, self._mass * ROUNDING)))]
        low = min(max([self._mass, *sums[: len(witnesses)]]), 1.0)
        high = min(max(self._mass + standing.gap, low), 1.0)
        estimate, error = pooled(self._rounds, low, high, self._judge.is_passage) if self._rounds else (None, None)
        if estimate is None and are_close(low, high, decoding.precision):
            estimate, error = (low + high) / 2, (high - low) / 2
        status = event_status(decoding, low, high, estimate, error)
        lacking = self._lacking_paths(estimate, error)
        if (status == "budget" or (status == "estimated" and lacking)) and standing.states < self._patience():
            if self._walks_on(goal, standing, may_send=lacking > 0):
                return None
            if lacking and (order := self._paths_to_send(standing, lacking)):
                goal.limit = standing.states
                return order
        result = Result(self.stage.seat, goal.size, status, list(witnesses), mass=low, mass_bound=high)
        result.estimate, result.estimate_error = estimate, error
        result.capped = self._judge.fewest_tokens + (not decoding.open_ended) > self.stage.lengths.longest
        wants_precision = status == "budget" and decoding.threshold is None and decoding.precision
        if wants_precision and estimate and error and says_more_than_bounds(low, high, estimate, error):
            result.floor_estimate = round(standing.states * (error / (decoding.precision * estimate)) ** 2)
        return result

    def _lacking_paths(self, estimate: float | None, error: float | None) -> int:
        """How many more to send before the next look at the error."""
        sent, precision = sum(each.paths for each in self._rounds), self.stage.decoding.precision
        if not precision:
            return MOST_PATHS
        if sent < LEAST_PATHS or estimate is None or error is None:
            return max(LEAST_PATHS - sent, LEAST_PATHS // 4)
        if error <= precision * estimate:
            return 0
        times = min(error / (precision * estimate), 2) ** 2 if precision * estimate else 4
        return math.ceil(sent * max(1.05 * times - 1, 0.2))

    def _patience(self) -> int:
        is_met = any(each.mean for each in self._rounds)
        return patience(self.stage.decoding, self.stage.task.searches.budget, self._judge.is_passage, is_met)

    def _stretch(self, states: int) -> int:
        """The states at which the present one ends."""
        decoding, end = self.stage.decoding, FIRST_STRETCH
        while end <= states or (end < self._patience() and not decoding.precision and decoding.threshold is None):
            end *= GROWTH
        return min(end, self._patience())

    def _walks_on(self, goal: Goal, standing: Standing, may_send: bool) -> bool:
        """If so, it sets the next level."""
        decoding, (*earlier, walked) = self.stage.decoding, self._gaps
        half = max((states for states in earlier if states <= walked // 2), default=None)
        share = SHARE_WHILE_CLOSING if half and standing.gap < CLOSING * self._gaps[half] else WALK_SHARE
        share = share if decoding.threshold is None else SHARE_FOR_THRESHOLD
        due, left = math.ceil(share * self._stretch(standing.states)), self._patience() - standing.states
        # A level may overrun the walk's share, but leaves room for paths.
        most = min(2 * due - walked, max(due - walked, left // 3), left)
        if not may_send or not self._paths_to_send(standing, 1):
            if self._rounds and may_send and not standing.dropped and decoding.threshold is None:
                return False  # the last few states would only make the paths out of date
            most = min(left, max(walked, FIRST_STRETCH))
        elif walked >= due:
            return False
        if standing.best_unexpanded == -math.inf:
            return False
        is_slow = bool(earlier) and walked - earlier[-1] <= walked // 8
        self._step = min(2 * self._step, LARGEST_STEP) if is_slow else max(self._step / 2, LEAST_STEP)
        goal.limit, self._level.least = standing.states + most, standing.best_unexpanded - self._step
        is_by_precision = decoding.threshold is None
        self.allowed_gap = min(decoding.precision * self._mass * is_by_precision, 0.99 * standing.gap)
        return True

    def _paths_to_send(self, standing: Standing, wanted: int) -> SendPaths | None:
        """None if no path is sure to reach its end within the budget, or if some open prefixes are forgotten."""
        task, longest, states = self.stage.task, self.goals[0].longest, standing.states
        # Paths thin out unless one of them could still run to the full length, so that much is kept in reserve.
        left = min(task.searches.budget - longest, self._patience()) - states
        if standing.dropped or standing.best_unexpanded == -math.inf or left < 0:
            return None
        sent = sum(each.paths for each in self._rounds)
        cost = 1.15 * sum(each.states for each in self._rounds) / sent if sent else self._first_cost()
        if sent and left < max(4 * cost, 0.05 * states):
            return None
        room = min(left, max(min(self._stretch(states) - states, MOST_ROUND_STATES), cost * LEAST_PATHS / 2))
        # The cost of a path is only a guess while few have been sent.
        most = LEAST_PATHS + 8 * sent if sent else MOST_PATHS
        count = max(1, min(wanted, most, MOST_PATHS, int(room / cost)))
        line = f"{task.source}:{sorted(task.fields.items())}:{len(self._rounds)}"
        allowed = min(task.searches.budget - states, longest + max(left, round(1.5 * count * cost)))
        return SendPaths(count, allowed, seed_of(self.stage.decoding.draw_seed, line), NEGLIGIBLE * self._mass)

    def _first_cost(self) -> float:
        """A guess at a path's states, with its branches."""
        judge, longest = self._judge, self.goals[0].longest
        return 1.25 * (min(longest, judge.most_tokens) if judge.is_passage else longest)

    def outputs(self) -> tuple[Output, ...]:
        return tuple(heapq.nlargest(LISTED_WITNESSES, self._witnesses.values()))

    def findings(self) -> Findings:
        return {"mass": self._mass, "rounds": list(self._rounds)}

    @staticmethod
    def merged(parts: Sequence[SavedWalk]) -> tuple[tuple[Output, ...], Findings]:
        """Only a whole walk sends paths, so one part has all the rounds."""
        witnesses = {output.token_ids: output for part in parts for output in part.outputs}
        mass = math.fsum(part.findings.get("mass", 0.0) for part in parts)
        rounds = [each for part in parts for each in part.findings.get("rounds", ())]
        return tuple(heapq.nlargest(LISTED_WITNESSES, witnesses.values())), {"mass": mass, "rounds": rounds}
