"""A beam-like pass down an exact search's frontier, to find good outputs, and so a good γ, early."""

import numpy as np

from distsearch.search.tree import Floats, Ints


class Dive:
    """Expands the best `width` open prefixes of each depth in turn. It only orders work, and proves nothing."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.left = width  # how many more prefixes it may expand at this depth
        self._depth = 0
        self._ends: Floats = np.empty(0)

    @property
    def cutoff(self) -> float:
        """As in a beam, a prefix is not worth following once `width` complete outputs have beaten it."""
        return float(self._ends[0]) if len(self._ends) == self.width else -np.inf

    def saw(self, output_logprobs: Floats) -> None:
        self._ends = np.sort(np.concatenate([self._ends, output_logprobs]))[-self.width :]

    def next_places(self, depth: Ints, best: Floats, cutoff: float) -> Ints:
        """Which of the frontier's nodes to take children from; none when the dive is over."""
        places = np.flatnonzero((depth >= self._depth + (self.left <= 0)) & (best > cutoff))
        if len(places):
            depth = depth[places]
            shallowest = depth.min()
            if shallowest > self._depth:
                self._depth, self.left = shallowest, self.width
            places = places[depth == shallowest]
        return places
