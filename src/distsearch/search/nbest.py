"""The n best complete outputs found so far."""

import heapq
import math
from typing import NamedTuple


class Output(NamedTuple):
    score: float
    token_ids: tuple[int, ...]
    logprob: float


class NBest:
    def __init__(self, size: int) -> None:
        self.size = size
        self.gamma = -math.inf  # the score to beat
        self.best_left_out = -math.inf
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
        if len(self._heap) > self.size:
            evicted = heapq.heappop(self._heap)
            self._listed.remove(evicted.token_ids)
            self.best_left_out = evicted.score
        if len(self._heap) == self.size:
            self.gamma = self._heap[0].score

    def ranked(self) -> list[Output]:
        return sorted(self._heap, key=lambda output: (-output.score, output.token_ids))
