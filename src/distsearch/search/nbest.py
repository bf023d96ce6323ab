"""The n best complete outputs found so far."""

import heapq
import math
from typing import NamedTuple


class Output(NamedTuple):
    score: float
    token_ids: tuple[int, ...]
    logprob: float


Paths = dict[tuple[int, ...], list[float]]  # by an output's token ids: its logprob up to and including each token


class NBest:
    def __init__(self, size: int) -> None:
        self.size = size
        self.gamma = -math.inf  # the score to beat
        self.best_left_out = -math.inf
        self.first: Output | None = None  # the entry that `ranked` puts first
        self._heap: list[Output] = []
        self._listed: set[tuple[int, ...]] = set()

    def offer(self, output: Output) -> None:
        if output.token_ids in self._listed:
            return
        if output.score <= self.gamma:
            self.best_left_out = max(self.best_left_out, output.score)
            return
        self._listed.add(output.token_ids)
        heapq.heappush(self._heap, output)
        if self.first is None or _rank(output) < _rank(self.first):
            self.first = output
        if len(self._heap) > self.size:
            evicted = heapq.heappop(self._heap)
            self._listed.remove(evicted.token_ids)
            self.best_left_out = evicted.score
        if len(self._heap) == self.size:
            self.gamma = self._heap[0].score

    def ranked(self) -> list[Output]:
        return sorted(self._heap, key=_rank)

    def leads(self, token_ids: tuple[int, ...]) -> bool:
        return self.first is not None and self.first.token_ids == token_ids


def _rank(output: Output) -> tuple[float, tuple[int, ...]]:
    return -output.score, output.token_ids
