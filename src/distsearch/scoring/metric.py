"""What every quality metric offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
RESAMPLES = 1000


@dataclass(frozen=True)
class Measurement:
    """A corpus score on 0-100, with the additive statistics that a bootstrap needs."""

    score: float
    statistics: Floats  # [sentence, statistic]
    from_totals: Callable[[Floats], float]
    details: dict[str, Any] = field(default_factory=dict)

    def resample(self) -> Floats:
        """Bootstrap scores. The seed is fixed, so two measurements of the same lines are paired."""
        count, generator = len(self.statistics), np.random.default_rng(0)
        draws = (np.bincount(generator.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
        return np.array([self.from_totals(weights @ self.statistics) for weights in draws])


class Metric(Protocol):
    name: str  # as printed
    signature: str

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Any]:
        """For each of several outputs of one sentence, all that `measure` needs of it."""

    def measure(self, statistics: Sequence[Any]) -> Measurement:
        """The corpus score, from one entry for each sentence, in file order."""
