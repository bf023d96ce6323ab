"""What a walk can be after. The driver merges pieces too, so nothing here imports PyTorch."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from distsearch.records.kinds import EVENT, EXACT, LENGTH, PROBABILITY
from distsearch.records.open_tree import united
from distsearch.records.saved_walk import SavedWalk
from distsearch.search.arrays import Floats
from distsearch.search.objectives.base import Objective
from distsearch.search.objectives.best import BestOutputs
from distsearch.search.objectives.event import Event
from distsearch.search.objectives.probability import Probability

OBJECTIVES: dict[str, type[Objective[Any]]] = {
    EXACT: BestOutputs,
    LENGTH: BestOutputs,
    PROBABILITY: Probability,
    EVENT: Event,
}


def merge(parts: Sequence[SavedWalk]) -> SavedWalk:
    """Parts of one walk, as one. No state or entry may be in two of them, but an output may."""
    return SavedWalk(
        parts[0].search,
        {size: sum(part.states[size] for part in parts) for size in parts[0].states},
        sum(part.expanded for part in parts),
        frozenset(size for part in parts for size in part.lacking),
        united([part.tree for part in parts]),
        *OBJECTIVES[parts[0].search].merged(parts),
        _highest([part.best_dropped for part in parts]),
        _highest([part.best_seen for part in parts]),
        sum(part.dropped_mass for part in parts),
        sum(part.allowed_gap for part in parts),
        max(part.next_dive for part in parts),
    )


def _highest(tables: Sequence[Floats]) -> Floats:
    return np.array(list(map(max, zip_longest(*tables, fillvalue=-np.inf))))
