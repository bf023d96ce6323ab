"""The lightest path in time linear in the lattice, for outputs that repeat themselves.

It has the official scorer's aim (most matches, then fewest steps, then fewest edits) but builds edits step by step
instead of listing them. So where paths tie, it may choose another than the official scorer would.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from distsearch.corpus import Edit
from distsearch.scoring.m2.insertions import examine_insertions
from distsearch.scoring.m2.lattice import MAX_KEPT, Arc, Lattice

_EDIT, _STEP, _MATCH = 1, 10**6, -(10**12)
_CLOSED = MAX_KEPT + 1  # a vertex's other states are "inside an edit that has kept so many tokens"
_Way = tuple[int, int, Any]  # cost, where the open edit starts, and the finished edits as a chain (arc, earlier)
_NO_WAY: _Way = (10**18, 0, None)


class LinearSearch:
    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        self._paths: dict[frozenset[Arc], list[Arc]] = {}

    def proposed(self, golds: Sequence[Edit]) -> list[Arc]:
        spans = (arc for gold in golds if gold.start < gold.end for arc in self._lattice.spanning(gold))
        insertions = [arc for arc, rewarded in examine_insertions(self._lattice, golds) if rewarded]
        matches = frozenset([*filter(self._is_edit, spans), *insertions])
        if matches not in self._paths:
            self._paths[matches] = self._lightest_path(matches)
        return self._paths[matches]

    def _is_edit(self, arc: Arc) -> bool:
        """Whether merging steps would have made this arc, and it changes something."""
        width = self._lattice.width
        (top, left), (bottom, right) = divmod(arc[0], width), divmod(arc[1], width)
        reached = {arc[0]: (0, 0)}
        for vertex in (i * width + j for i in range(top, bottom + 1) for j in range(left, right + 1)):
            if vertex in reached:
                length, kept = reached[vertex]
                for end, keeps in self._lattice.steps.get(vertex, ()):
                    if kept + keeps <= MAX_KEPT and (end not in reached or length + 1 < reached[end][0]):
                        reached[end] = length + 1, kept + keeps
        return arc[1] in reached and reached[arc[1]][0] > reached[arc[1]][1]

    def _lightest_path(self, matches: frozenset[Arc]) -> list[Arc]:
        matched_ends = defaultdict(list)
        for start, end in sorted(matches):
            matched_ends[start].append(end)
        ways: defaultdict[int, list[_Way]] = defaultdict(lambda: [_NO_WAY] * (_CLOSED + 1))
        ways[0][_CLOSED] = 0, 0, None

        def offer(vertex: int, state: int, way: _Way) -> None:
            if way[0] < ways[vertex][state][0]:
                ways[vertex][state] = way

        for vertex, steps in self._lattice.steps.items():
            *inside, (cost, _, edits) = ways.pop(vertex)
            for end in matched_ends.get(vertex, ()):
                offer(end, _CLOSED, (cost + _MATCH, 0, ((vertex, end), edits)))
            for end, keeps in steps:
                if keeps:
                    offer(end, _CLOSED, (cost + _STEP, 0, edits))
                else:
                    alone = _STEP + _EDIT * self._lattice.listings[vertex, end]
                    offer(end, _CLOSED, (cost + alone, 0, ((vertex, end), edits)))
                offer(end, int(keeps), (cost + _STEP + _EDIT, vertex, edits))
                for kept, (so_far, start, earlier) in enumerate(inside[: _CLOSED - keeps]):
                    if so_far < _NO_WAY[0]:
                        offer(end, kept + keeps, (so_far + _STEP, start, earlier))
                        offer(end, _CLOSED, (so_far + _STEP, 0, ((start, end), earlier)))
        path, chain = [], ways[self._lattice.last][_CLOSED][2]
        while chain:
            arc, chain = chain
            path.append(arc)
        return path[::-1]
