"""The official scorer's rule for insertions at one position, by which one gold insertion rewards only one arc."""

from array import array
from collections.abc import Iterator, Sequence

from distsearch.corpus import Edit
from distsearch.scoring.m2.lattice import Arc, Lattice


def examine_insertions(lattice: Lattice, golds: Sequence[Edit]) -> Iterator[tuple[Arc, bool]]:
    """Each insertion arc as it is examined, and whether it is rewarded or penalised. An arc may come again."""
    for position in sorted({gold.start for gold in golds if gold.start == gold.end}):
        wanted = [set(lattice.spanning(gold)) for gold in golds if gold.start == gold.end == position]
        if any(wanted):  # otherwise every entry is penalised once, like any other arc
            yield from _examine(_entries(lattice, position), lattice.last + 1, wanted)


def _entries(lattice: Lattice, position: int) -> Sequence[int]:
    """The position's sorted arcs, as start * vertices + end: a repetitive output has millions."""
    entries, vertices, run_end = array("q"), lattice.last + 1, 0
    for start in range(position * lattice.width, (position + 1) * lattice.width - 1):
        run_end = max(run_end, start)
        while (run_end + 1) % lattice.width and (run_end, run_end + 1) in lattice.listings:
            run_end += 1
        if run_end > start:
            entries.extend([start * vertices + start + 1] * lattice.listings[start, start + 1])
            entries.extend(range(start * vertices + start + 2, start * vertices + run_end + 1))
    return entries


def _examine(entries: Sequence[int], vertices: int, wanted: list[set[Arc]]) -> Iterator[tuple[Arc, bool]]:
    candidates = set[Arc]().union(*wanted)
    front, back, at_front = 0, len(entries) - 1, True
    while front <= back:
        at_front = at_front or front == back
        arc = divmod(entries[front if at_front else back], vertices)
        found = [number for number, arcs in enumerate(wanted) if arc in arcs] if arc in candidates else None
        yield arc, bool(found)
        if at_front:
            front += 1
        else:
            back -= 1
        if not found:
            at_front = not at_front
        elif at_front:
            wanted = wanted[found[0] + 1 :]
            while front < len(entries) and entries[front] // vertices != arc[1]:
                yield divmod(entries[front], vertices), False
                front += 1
        else:
            wanted = wanted[: found[-1]]
            while back >= 0 and entries[back] % vertices != arc[0]:
                yield divmod(entries[back], vertices), False
                back -= 1
