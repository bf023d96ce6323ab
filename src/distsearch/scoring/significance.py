"""The paired bootstrap (Koehn 2004), with the resamples and the p-value of sacreBLEU's --paired-bs."""

from typing import NamedTuple, Self

import numpy as np

from distsearch.scoring.metric import Floats, Measurement

_SACREBLEU_SEED = 12345


class Resampled(NamedTuple):
    """A corpus score and its bootstrap scores. Two of these for the same lines are paired."""

    score: float
    samples: Floats

    @classmethod
    def of(cls, measurement: Measurement) -> Self:
        return cls(measurement.score, measurement.resample(_SACREBLEU_SEED))


def interval(samples: Floats) -> list[float]:
    """The bounds of the middle 95%."""
    return [float(bound) for bound in np.percentile(samples, [2.5, 97.5])]


def p_value(system: Resampled, baseline: Resampled) -> float:
    gaps, observed = np.abs(system.samples - baseline.samples), abs(system.score - baseline.score)
    if not gaps.any():
        return 1.0  # sacreBLEU's formula would give its lowest p-value to two systems that never differ
    return (int(np.count_nonzero(gaps - gaps.mean() > observed)) + 1) / (len(gaps) + 1)
