"""The lightest path over a list of every possible edit, with the official scorer's order, weights and rounding.

The list can grow with the square of the lattice, so `MAX_ARCS` bounds it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from distsearch.corpus import Edit
from distsearch.scoring.m2.insertions import examine_insertions
from distsearch.scoring.m2.lattice import MAX_KEPT, Arc, Lattice

MAX_ARCS = 250_000
PENALTY = 0.001


class TooManyArcs(Exception):
    pass


class ArcList:
    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        self._arcs = [step for step in sorted(lattice.listings) for _ in range(lattice.listings[step])]
        self._into: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)  # end: start: (length, kept)
        for step in lattice.listings:
            self._into[step[1]][step[0]] = 1, int(step in lattice.keeps)
        self._merge()
        self._unchanged = set(lattice.keeps)
        self._drop_unchanged()
        self._weights = {arc: float(self._into[arc[1]][arc[0]][0]) for arc in self._arcs}
        for arc in self._arcs:
            if arc not in self._unchanged:
                self._weights[arc] += PENALTY
        self._paths: dict[frozenset[tuple[Arc, float]], list[Arc]] = {}

    def _merge(self) -> None:
        # Vertices rise along every arc, so the arcs that leave a middle vertex are still single steps.
        for middle, steps in self._lattice.steps.items():
            for start, (length, kept) in sorted(self._into[middle].items()):
                for end, keeps in steps:
                    known = self._into[end].get(start)
                    if kept + keeps <= MAX_KEPT and (known is None or length + 1 < known[0]):
                        self._into[end][start] = length + 1, kept + keeps
                        self._arcs.append((start, end))
            if len(self._arcs) > MAX_ARCS:
                raise TooManyArcs

    def _drop_unchanged(self) -> None:
        arcs, escapes = [], False
        for arc in self._arcs:
            length, kept = self._into[arc[1]][arc[0]]
            if length == kept > 1:
                self._unchanged.add(arc)
                if not escapes:
                    escapes = True  # the original deletes from the list that it walks, and so skips an entry
                    continue
            escapes = False
            arcs.append(arc)
        self._arcs = arcs

    def proposed(self, golds: Sequence[Edit]) -> list[Arc]:
        """The edits that agree best with one annotator's."""
        reward = -float(len(self._arcs))
        spans = (arc for gold in golds if gold.start < gold.end for arc in self._lattice.spanning(gold))
        changed = {arc: reward for arc in spans if arc in self._weights}
        for arc, rewarded in examine_insertions(self._lattice, golds):
            changed[arc] = reward if rewarded else changed.get(arc, arc[1] - arc[0]) + PENALTY
        key = frozenset(changed.items())
        if key not in self._paths:
            self._paths[key] = self._lightest_path(self._weights | changed)
        return self._paths[key]

    def _lightest_path(self, weights: dict[Arc, float]) -> list[Arc]:
        weighted = [(*arc, weights[arc]) for arc in self._arcs]
        distance = dict.fromkeys(self._into, math.inf) | {0: 0.0}
        previous: dict[int, int] = {}
        improved = True
        while improved:
            improved = False
            for start, end, weight in weighted:
                if distance[start] + weight < distance[end]:
                    distance[end], previous[end], improved = distance[start] + weight, start, True
        path, end = [], self._lattice.last
        while end:
            path.append((previous[end], end))
            end = previous[end]
        return [arc for arc in reversed(path) if arc not in self._unchanged]
