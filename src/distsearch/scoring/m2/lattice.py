"""Every cheapest alignment of a source and an output, as a graph whose arcs are candidate edits."""

from collections import defaultdict

import numpy as np

from distsearch.corpus import Edit

MAX_KEPT = 2  # unchanged tokens inside one edit
Arc = tuple[int, int]


class Lattice:
    """Vertex i * width + j stands for i source and j output tokens consumed, so every step leads to a higher one."""

    def __init__(self, source: list[str], output: list[str]) -> None:
        self.output = output
        self.width = len(output) + 1
        self.last = len(source) * self.width + len(output)
        self.listings: defaultdict[Arc, int] = defaultdict(int)  # how many of the two alignments take each step
        self.keeps: set[Arc] = set()
        ids = {token: number for number, token in enumerate(output)}
        differ = np.not_equal.outer([ids.get(token, -1) for token in source], [ids[token] for token in output])
        for substitution in (1, 2):
            self._add_cheapest_steps(differ * substitution)
        self.steps: dict[int, list[tuple[int, bool]]] = {}  # start: (end, keeps a token), both rising
        for step in sorted(self.listings):
            self.steps.setdefault(step[0], []).append((step[1], step in self.keeps))

    def _add_cheapest_steps(self, diagonal: np.ndarray) -> None:
        width = self.width
        # Holding cost[i, j] - j turns the insertions along a row into a running minimum.
        table = np.zeros((len(diagonal) + 1, width), dtype=np.int64)
        for i, costs in enumerate(diagonal - 1):
            above, row = table[i], table[i + 1]
            row[0] = i + 1
            np.minimum(above[1:] + 1, above[:-1] + costs, out=row[1:])
            np.minimum.accumulate(row, out=row)
        cost = (table + np.arange(width)).ravel().data
        pending, seen = [self.last], {self.last}
        while pending:
            end = pending.pop()
            i, j = divmod(end, width)
            options = [(end - width, 1)] if i else []
            if j:
                options.append((end - 1, 1))
            if i and j:
                options.append((end - width - 1, diagonal.item(i - 1, j - 1)))
            for start, price in options:
                if cost[start] + price == cost[end]:
                    self.listings[start, end] += 1
                    if not price:
                        self.keeps.add((start, end))
                    if start not in seen:
                        seen.add(start)
                        pending.append(start)

    def spanning(self, gold: Edit) -> list[Arc]:
        """The pairs of vertices whose edit equals `gold`, whether or not an arc joins them."""
        pairs = []
        for correction in dict.fromkeys(gold.corrections):
            tokens = correction.split(" ") if correction else []
            for j in range(self.width - len(tokens)):
                if gold.start * self.width + j in self.steps and self.output[j : j + len(tokens)] == tokens:
                    pairs.append((gold.start * self.width + j, gold.end * self.width + j + len(tokens)))
        return pairs

    def matches(self, arc: Arc, gold: Edit) -> bool:
        (start, first), (end, last) = divmod(arc[0], self.width), divmod(arc[1], self.width)
        return (start, end) == (gold.start, gold.end) and " ".join(self.output[first:last]) in gold.corrections
