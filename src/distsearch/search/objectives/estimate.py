"""An event's estimate and its standard error, from rounds of paths."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from distsearch.search.arrays import Floats

FEW_PATHS = 32  # the spread of fewer says little
HEAVY = 0.3  # of an estimate


class Round(NamedTuple):
    """Paths from one set of open prefixes. Each round is an unbiased estimate by itself."""

    paths: int
    states: int
    mass: float  # as the walk had proven it then
    gap: float
    mean: float  # of what the paths found in the gap
    error: float  # of that mean
    heaviest: float  # what one path adds to the mean, at most

    @classmethod
    def of(cls, gains: Floats, states: int, mass: float, gap: float) -> "Round":
        count, heaviest = len(gains), float(gains.max())
        spread = heaviest * float((gains / heaviest).std(ddof=1)) if heaviest and count > 1 else 0.0
        return cls(count, states, mass, gap, float(gains.mean()), spread / math.sqrt(count), heaviest / count)


def pooled(rounds: Sequence[Round], low: float, high: float, is_passage: bool = False) -> tuple[float, float]:
    """Within these bounds. A round counts by its paths and by how much the walk had left open, never by what it found.

    Rare heavy paths make the usual standard error too small. So it allows for one more path like the heaviest or, where
    none has met the event or all are few, for one that meets it whole. So too if one path makes much of a passage's
    estimate, since those paths differ by many powers of ten.
    """
    narrowest = min(each.gap for each in rounds)
    weights = [each.paths * (narrowest / each.gap) ** 2 for each in rounds]
    pairs = [(weight / sum(weights), each) for weight, each in zip(weights, rounds, strict=True)]
    estimate = math.fsum(weight * (each.mass + each.mean) for weight, each in pairs)
    one_more = max(weight * each.heaviest for weight, each in pairs)
    is_unmet = sum(weight * each.paths for weight, each in pairs if each.mean) < 1
    if is_unmet or sum(weights) < FEW_PATHS or (is_passage and one_more > HEAVY * estimate):
        one_more = max(one_more, *(weight * each.gap / each.paths for weight, each in pairs))
    within = min(max(estimate, low), high)
    error = math.hypot(*(weight * each.error for weight, each in pairs), one_more, within - estimate)
    return within, min(error, high - low)
