"""What exact search costs. Sentences that ran out of budget stay in every denominator."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import asdict

from distsearch.analysis.budgets import larger_budgets
from distsearch.analysis.measures import Row, standard_error
from distsearch.analysis.results import Results
from distsearch.records.kinds import EXACT

_POINTS_A_DECADE = 20


def solved(results: Results) -> Iterator[Row]:
    """For each n, the share of sentences that are proven with a floor of at most so many states."""
    results.require(EXACT, example="1,10,100")
    for size in results.sizes(EXACT):
        yield from _solved(results, size)


def modes_solved(results: Results) -> Iterator[Row]:
    results.require(EXACT, [1])
    return _solved(results, 1)


def _solved(results: Results, size: int) -> Iterator[Row]:
    outcomes = [outcome for _, outcome in results.outcomes(EXACT, size)]
    floors = sorted(outcome.floor for outcome in outcomes if outcome.floor is not None)
    spent = sorted(outcome.states for outcome in outcomes if outcome.floor is None)
    most = max([1, *floors[-1:], *spent[-1:]])
    grid = {round(10 ** (step / _POINTS_A_DECADE)) for step in range(math.ceil(math.log10(most) * _POINTS_A_DECADE))}
    for states in sorted(grid | {most}):
        count = bisect_right(floors, states)
        yield {
            "size": size,
            "states": states,
            "sentences": len(outcomes),
            "solved": count,
            "censored": bisect_right(spent, states),
            "share": count / len(outcomes),
        }


def unproven(results: Results) -> Iterator[Row]:
    results.require(EXACT, example="1,10,100")
    for each in results.summary.lists:
        if each.search == EXACT and each.sentences:
            count = each.sentences - each.proven
            yield {
                "size": each.size,
                "sentences": each.sentences,
                "unproven": count,
                "share": count / each.sentences,
                "sem": standard_error([1] * count + [0] * each.proven),
                "budget": max(outcome.budget for _, outcome in results.outcomes(EXACT, each.size)),
                "states_per_floor": each.states_per_floor,
            }


def larger_budget(results: Results) -> Iterator[Row]:
    return map(asdict, larger_budgets(results.sentences.values()))
