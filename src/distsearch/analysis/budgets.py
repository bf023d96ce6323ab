"""What a budget would prove and cost, from estimated floors. Nothing here is a measurement."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from distsearch.analysis.sentence import SearchOutcome, SentenceOutcomes
from distsearch.analysis.summary import Z_95, wilson_interval
from distsearch.records.kinds import search_kind
from distsearch.records.settings import MAX_BUDGET

BUDGETS = tuple(10**power for power in range(3, round(math.log10(MAX_BUDGET)) + 1))
STATES_PER_FLOOR = 1.05
# Most estimates are this close to the floor. A range takes all of them to be too high, or too low, by this factor.
ESTIMATE_FACTOR = 2


class Range(NamedTuple):
    likely: float
    low: float
    high: float

    def times(self, factor: float) -> "Range":
        return Range(*(value * factor for value in self))


@dataclass(frozen=True)
class LargerBudget:
    """An estimate for one list's sentences that ran out of budget and have a `floor_estimate`."""

    search: str
    size: int
    budget: int
    sentences: int
    proven: int  # of those sentences
    proven_low: int
    proven_high: int
    states: int  # more than they have spent
    states_low: int
    states_high: int


def states_needed(outcome: SearchOutcome) -> Range | None:
    if outcome.floor is not None:
        return Range(STATES_PER_FLOOR, 1, ESTIMATE_FACTOR).times(outcome.floor)
    if outcome.floor_estimate is None:
        return None
    guess = Range(1, 1 / ESTIMATE_FACTOR, ESTIMATE_FACTOR).times(outcome.floor_estimate * STATES_PER_FLOOR)
    return Range(*(max(states, outcome.states + 1) for states in guess))


def _proofs(needs: Sequence[Range], budget: int) -> tuple[int, int, int]:
    """Likely, at worst and at best."""
    likely, low, high = (sum(states <= budget for states in column) for column in zip(*needs, strict=True))
    return likely, high, low


def _spent_within(needs: Sequence[Range], budget: int) -> list[list[float]]:
    """Each sentence's states: the likely ones, the fewest and the most."""
    return [[min(states, budget) for states in column] for column in zip(*needs, strict=True)]


def larger_budgets(sentences: Iterable[SentenceOutcomes]) -> list[LargerBudget]:
    """For each list, the powers of ten above its budget, up to the first that would prove all even at worst."""
    unproven = defaultdict(list)
    for sentence in sentences:
        for key, outcome in sentence.outcomes.items():
            # A probability's estimate is only a lower bound, and an event's is of no proof.
            if outcome.status == "budget" and not search_kind(key[0]).bounds_mass and (need := states_needed(outcome)):
                unproven[key].append((need, outcome))
    rows = []
    for key, pairs in sorted(unproven.items()):
        needs, spent = [need for need, _ in pairs], sum(outcome.states for _, outcome in pairs)
        largest = max(outcome.budget for _, outcome in pairs)
        for budget in (budget for budget in BUDGETS if budget > largest):
            likely, low, high = (round(sum(column)) - spent for column in _spent_within(needs, budget))
            rows.append(LargerBudget(*key, budget, len(needs), *_proofs(needs, budget), likely, low, high))
            if rows[-1].proven_low == len(needs):
                break
    return rows


def from_pilot(needs: Sequence[Range], lines: float, budget: int) -> tuple[Range, Range]:
    """The share proven and the states spent on so many lines, of which `needs` are a random sample.

    For the lines outside the sample, each end of a range is widened to its 95% sampling interval.
    """
    count = len(needs)
    unseen = max(0.0, 1 - count / lines)
    likely, low, high = _proofs(needs, budget)
    share = Range(
        likely / count,
        (1 - unseen) * low / count + unseen * wilson_interval(low, count)[0],
        (1 - unseen) * high / count + unseen * wilson_interval(high, count)[1],
    )
    usual, fewest, most = _spent_within(needs, budget)

    def margin(states: list[float]) -> float:
        return Z_95 * stdev(states) * math.sqrt(unseen / count) if count > 1 else budget * unseen

    # A large budget's interval is wide, but it costs no less than a smaller budget does.
    smaller = (_spent_within(needs, min(budget, cap))[1] for cap in BUDGETS)
    least = max(sum(fewest) / lines, *(fmean(states) - margin(states) for states in smaller))
    return share, Range(fmean(usual), least, min(budget, fmean(most) + margin(most))).times(lines)
