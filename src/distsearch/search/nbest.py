"""The n best complete outputs found so far."""

import math
from bisect import insort
from itertools import pairwise

import numpy as np

from distsearch.records.frontier import Output as Output
from distsearch.records.frontier import Paths as Paths
from distsearch.records.frontier import Tokens as Tokens
from distsearch.search.arrays import Floats, Ints
from distsearch.search.tree import Tree

TRACE_DECIMALS = 5


def spell(tree: Tree, nodes: Ints, stop_tokens: Ints, logprobs: Floats) -> tuple[list[Tokens], Floats]:
    """The token ids of the outputs that end these prefixes, and a table whose rows end with the outputs' paths."""
    lineages = tree.lineages(nodes, spare_columns=1)
    tokens, paths = tree.token[lineages], tree.logprob[lineages]
    tokens[:, -1], paths[:, -1] = stop_tokens, logprobs
    lengths = tree.depth[nodes] + 1
    flat = tuple(tokens[np.arange(tokens.shape[1], 0, -1) <= lengths[:, None]].tolist())
    return [flat[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])], paths


class NBest:
    """It also holds every shorter list: the n best are its first n."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.paths: Paths = {}
        self._entries: list[tuple[float, Tokens, float]] = []  # the negated score first, so that the best sorts first
        self._listed: set[Tokens] = set()
        self._best_left_out = -math.inf

    def offer(self, score: float, token_ids: Tokens, logprob: float, path: Floats | None = None) -> None:
        entries = self._entries
        if token_ids not in self._listed:
            if score <= self.gamma(self.size):
                self.turn_away(score)
                return
            self._listed.add(token_ids)
            insort(entries, (-score, token_ids, logprob))
            if len(entries) > self.size:
                negated, evicted, _ = entries.pop()
                self._listed.remove(evicted)
                self.turn_away(-negated)
        if path is not None and entries[0][1] == token_ids:
            self.paths[token_ids] = path[-len(token_ids) :].copy()

    def turn_away(self, score: float) -> None:
        """Note the score of an output that is not in the list."""
        self._best_left_out = max(self._best_left_out, score)

    def gamma(self, n: int) -> float:
        """The score to beat, to be among the n best."""
        return -self._entries[n - 1][0] if len(self._entries) >= n else -math.inf

    def best_left_out(self, n: int) -> float:
        """The highest score that was offered and is not among the n best."""
        return self.gamma(n + 1) if n < self.size else self._best_left_out

    def best(self, n: int) -> list[Output]:
        return [Output(-negated, token_ids, logprob) for negated, token_ids, logprob in self._entries[:n]]

    def at(self, n: int) -> Output | None:
        """The n-th best."""
        if len(self._entries) < n:
            return None
        negated, token_ids, logprob = self._entries[n - 1]
        return Output(-negated, token_ids, logprob)
