"""Quantities that have one value a sentence, and how they vary with reference length and with u.

A sentence that ran out of budget is never dropped. It is `unknown`, and stands for a range of values.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from distsearch.analysis.results import Results
from distsearch.records.kinds import BEAM, EXACT

Row = dict[str, Any]
LENGTH_GROUPS = {"0-10": 10, "11-20": 20, "21-30": 30, "31+": math.inf}
U_GROUPS = ("low", "middle", "high")
MASS_BEAM = 100


class Value(NamedTuple):
    value: float
    unknown: bool = False


Measure = Callable[[Results], dict[int, Value]]


def reference_uncertainty(results: Results) -> dict[int, Value]:
    u = results.uncertainty
    return {line: Value(u[line]) for line in results.lines if line in u}


def greedy_error(results: Results) -> dict[int, Value]:
    """1 for a certain search error. An unknown one counts as 0."""
    results.require(BEAM, [1])
    verdicts = {line: results.sentences[line].search_errors()[1] for line, _ in results.outcomes(BEAM, 1)}
    return {line: Value(float(bool(verdict)), verdict is None) for line, verdict in verdicts.items()}


def mode_states(results: Results) -> dict[int, Value]:
    """The floor of the search for the mode. An unproven sentence counts with the states that it spent."""
    results.require(EXACT, [1])
    return {
        line: Value(outcome.states, True) if outcome.floor is None else Value(outcome.floor)
        for line, outcome in results.outcomes(EXACT, 1)
    }


def beam_mass(results: Results) -> dict[int, Value]:
    results.require(BEAM, [MASS_BEAM])
    return {line: Value(outcome.mass or 0.0) for line, outcome in results.outcomes(BEAM, MASS_BEAM)}


def standard_error(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None


def describe(values: Sequence[Value]) -> Row:
    known = [each.value for each in values if not each.unknown]
    return {
        "sentences": len(values),
        "unknown": len(values) - len(known),
        "mean": math.fsum(each.value for each in values) / len(values),
        "sem": standard_error([each.value for each in values]),
        "mean_known": math.fsum(known) / len(known) if known else None,
    }


def _length_groups(results: Results, values: dict[int, Value]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {name: [] for name in LENGTH_GROUPS}
    for line in values:
        if (length := results.reference_length.get(line)) is not None:
            groups[next(name for name, most in LENGTH_GROUPS.items() if length <= most)].append(line)
    return {name: lines for name, lines in groups.items() if lines}


def by_length(measure: Measure, results: Results) -> Iterator[Row]:
    values = measure(results)
    for name, lines in _length_groups(results, values).items():
        yield {"length": name, **describe([values[line] for line in lines])}


def _with_uncertainty(measure: Measure, results: Results) -> dict[int, Value]:
    return {line: value for line, value in measure(results).items() if line in results.uncertainty}


def by_uncertainty(measure: Measure, results: Results) -> Iterator[Row]:
    """Each length group is cut into thirds by u. Sentences of equal u stay together, in the lower third."""
    values, u = _with_uncertainty(measure, results), results.uncertainty
    for length, lines in _length_groups(results, values).items():
        cuts = np.quantile([u[line] for line in lines], [1 / 3, 2 / 3])
        thirds = np.searchsorted(cuts, [u[line] for line in lines])
        for third, name in enumerate(U_GROUPS):
            if members := [line for line, place in zip(lines, thirds, strict=True) if place == third]:
                span = {"min_u": min(u[line] for line in members), "max_u": max(u[line] for line in members)}
                yield {"length": length, "u": name, **span, **describe([values[line] for line in members])}


def correlation(measure: Measure, results: Results) -> Row:
    """Spearman's ρ with u and its two-sided p-value, over all sentences and over those that are not unknown."""
    u, values = results.uncertainty, _with_uncertainty(measure, results)
    known = [(u[line], each.value) for line, each in values.items() if not each.unknown]
    rho, p_value = _spearman([(u[line], each.value) for line, each in values.items()])
    rho_known, p_value_known = _spearman(known)
    counts = {"sentences": len(values), "unknown": len(values) - len(known)}
    return counts | {"rho": rho, "p_value": p_value, "rho_known": rho_known, "p_value_known": p_value_known}


def _spearman(pairs: list[tuple[float, float]]) -> tuple[float | None, float | None]:
    columns = list(zip(*pairs, strict=True))
    if len(pairs) < 3 or any(len(set(column)) == 1 for column in columns):
        return None, None
    result = stats.spearmanr(*columns)
    return float(result.statistic), float(result.pvalue)
