"""The n best complete outputs found so far."""

import math
from bisect import insort
from typing import NamedTuple

from distsearch.search.arrays import Floats, Ints
from distsearch.search.tree import Tree

TRACE_DECIMALS = 5

Tokens = tuple[int, ...]
Paths = dict[Tokens, Floats]  # by an output's token ids: its logprob up to and including each token


class Output(NamedTuple):
    score: float
    token_ids: Tokens
    logprob: float


def spell(tree: Tree, nodes: Ints, stop_tokens: Ints, logprobs: Floats) -> list[tuple[Tokens, float, Floats]]:
    """The token ids, logprob and path of each output that ends one of these prefixes."""
    lineages = tree.lineages(nodes, spare_columns=1)
    tokens, paths = tree.token[lineages], tree.logprob[lineages]
    tokens[:, -1], paths[:, -1] = stop_tokens, logprobs
    starts = (-1 - tree.depth[nodes]).tolist()
    return [
        (tuple(ids[start:]), logprob, path[start:])
        for ids, logprob, path, start in zip(tokens.tolist(), logprobs.tolist(), paths, starts, strict=True)
    ]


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
                self._best_left_out = max(self._best_left_out, score)
                return
            self._listed.add(token_ids)
            insort(entries, (-score, token_ids, logprob))
            if len(entries) > self.size:
                negated, evicted, _ = entries.pop()
                self._listed.remove(evicted)
                self._best_left_out = -negated
        if path is not None and entries[0][1] == token_ids:
            self.paths[token_ids] = path.copy()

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
