"""The official M2 procedure, step by step and with no shortcut: far too slow to use, easy to check by reading."""

import math


def cheapest_steps(source, output, substitution):
    def moves(i, j):
        if i and j:
            yield (i - 1, j - 1), 0 if source[i - 1] == output[j - 1] else substitution
        if i:
            yield (i - 1, j), 1
        if j:
            yield (i, j - 1), 1

    cost = {}
    for vertex in ((i, j) for i in range(len(source) + 1) for j in range(len(output) + 1)):
        cost[vertex] = min((cost[start] + price for start, price in moves(*vertex)), default=0)
    steps, wanted = [], {(len(source), len(output))}
    for end in sorted(cost, reverse=True):
        for start, price in moves(*end):
            if end in wanted and cost[start] + price == cost[end]:
                wanted.add(start)
                steps.append(((start, end), price == 0))
    return steps


def arc_list(source, output):
    steps = sorted(cheapest_steps(source, output, 1) + cheapest_steps(source, output, 2))
    arcs = [arc for arc, _ in steps]
    length, kept = dict.fromkeys(arcs, 1), {arc: int(keeps) for arc, keeps in steps}
    vertices = sorted({vertex for arc in arcs for vertex in arc})
    for middle in vertices:
        for start in (vertex for vertex in vertices if (vertex, middle) in length):
            for end in (vertex for vertex in vertices if (middle, vertex) in length):
                total, keeps = length[start, middle] + length[middle, end], kept[start, middle] + kept[middle, end]
                if keeps <= 2 and total < length.get((start, end), math.inf):
                    length[start, end], kept[start, end] = total, keeps
                    arcs.append((start, end))
    for arc in arcs:
        if kept[arc] == length[arc] > 1:
            arcs.remove(arc)  # noqa: B909, RUF100 (skipping the next entry is the behaviour to copy)
    return vertices, arcs, length, {arc for arc in arcs if kept[arc] == length[arc]}


def weigh_insertions(entries, golds, weights, matches, reward):
    front, back, current = 0, len(entries) - 1, 0
    while front <= back:
        arc, at_front = entries[current], current == front
        found = [number for number, gold in enumerate(golds) if matches(arc, gold)]
        weights[arc] = reward if found else weights[arc] + 0.001
        front, back = (front + 1, back) if at_front else (front, back - 1)
        if found and at_front:
            golds = golds[found[0] + 1 :]
            while front < len(entries) and entries[front][0] != arc[1]:
                weights[entries[front]] += 0.001
                front += 1
        elif found:
            golds = golds[: found[-1]]
            while back >= 0 and entries[back][1] != arc[0]:
                weights[entries[back]] += 0.001
                back -= 1
        current = front if at_front == bool(found) else back


def counts(source, output, annotations):
    """(correct, proposed, gold) for each list of (start, end, corrections)."""
    vertices, arcs, length, unchanged = arc_list(source, output)

    def matches(arc, gold):
        (i, j), (k, m) = arc
        return (i, k) == tuple(gold[:2]) and " ".join(output[j:m]) in gold[2]

    results = []
    for golds in annotations:
        weights = dict(length)
        for arc in (arc for arc in arcs if arc[0][0] != arc[1][0]):
            if any(matches(arc, gold) for gold in golds):
                weights[arc] = -len(arcs)
            elif arc not in unchanged:
                weights[arc] += 0.001
        for position in range(len(source) + 1):
            entries = sorted(arc for arc in arcs if arc[0][0] == arc[1][0] == position)
            insertions = [gold for gold in golds if gold[0] == gold[1] == position]
            weigh_insertions(entries, insertions, weights, matches, -len(arcs))
        distance, previous = dict.fromkeys(vertices, math.inf) | {(0, 0): 0}, {}
        for _ in vertices:
            for start, end in arcs:
                if distance[start] + weights[start, end] < distance[end]:
                    distance[end], previous[end] = distance[start] + weights[start, end], start
        path, end = [], (len(source), len(output))
        while end in previous:
            path.insert(0, (previous[end], end))
            end = previous[end]
        proposed, correct, last = [arc for arc in path if arc not in unchanged], 0, -1
        for arc in proposed:
            found = [number for number, gold in enumerate(golds) if number > last and matches(arc, gold)]
            correct, last = correct + len(found), max(found, default=last)
        results.append((correct, len(proposed), len(golds)))
    return results
