"""What every quality metric offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from distsearch.corpus import Corpus
from distsearch.records import UserError

Floats = NDArray[np.float64]
RESAMPLES = 1000


@dataclass(frozen=True)
class Measurement:
    """A corpus score on 0-100, with the additive statistics that a bootstrap needs."""

    score: float
    statistics: Floats  # [sentence, statistic]
    from_totals: Callable[[Floats], float]
    details: dict[str, Any] = field(default_factory=dict)

    def resample(self, seed: int = 0) -> Floats:
        """Bootstrap scores. With one seed, two measurements of the same lines draw the same ones, and so are paired."""
        count, generator = len(self.statistics), np.random.default_rng(seed)
        draws = (np.bincount(generator.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
        return np.array([self.from_totals(weights @ self.statistics) for weights in draws])


class Metric(Protocol):
    signature: str

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Any]:
        """For each of several outputs of one sentence, all that `measure` needs of it."""

    def measure(self, statistics: Sequence[Any]) -> Measurement:
        """The corpus score, from one entry for each sentence, in file order."""

    def sentence_score(self, statistics: Any) -> float:
        """The score of one output alone, from its entry of `statistics`."""
        return self.measure([statistics]).score


def count_references(corpus: Corpus) -> int | None:
    """How many references each scored line has, or None if that varies."""
    counts = {len(corpus.metric_references_of(line)) for line in range(1, len(corpus.sources) + 1)} - {0}
    return counts.pop() if len(counts) == 1 else None


def require_short(
    metric: str, line: int, given: Sequence[str], outputs: Sequence[str], tokens: int, pairs: int
) -> None:
    """Refuse a line whose alignment would take too long."""
    first, second = (max((len(text.split()) for text in texts), default=0) for texts in (given, outputs))
    if max(first, second) > tokens or first * second > pairs:
        raise UserError(
            f"line {line} compares {first:,} tokens with {second:,}, but {metric} takes at most {tokens:,} of each "
            f"and {pairs:,} pairs; shorten the output"
        )
