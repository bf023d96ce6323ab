"""Whether two systems' scores on the same lines differ by more than chance.

The test is a paired bootstrap in which each line counts twice or not at all, by the toss of a coin. Its resamples vary
as much as the usual ones do, but it stays honest when only a few lines differ: if k lines differ and all favour one
system, p is about 2 / 2^k. For a mean of sentence scores it is the paired randomisation test.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distsearch.scoring.metric import RESAMPLES, Floats, Measurement

LEVEL = 0.05
_SEED = 12345  # sacreBLEU's
_ROUNDING = 1e-12  # relative: the mean of equal scores may differ from them in the last digit


class Resampled:
    """A corpus score and its resamples. Two of these for the same lines draw the same resamples, and so are paired."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement, self.score = measurement, measurement.score

    @cached_property
    def interval(self) -> list[float]:
        """For this score alone: the middle 95% of the usual bootstrap."""
        return [float(bound) for bound in np.percentile(self.measurement.resample(), [2.5, 97.5])]

    @cached_property
    def halves(self) -> Floats:
        """The scores of random halves of the lines, each line counted twice."""
        statistics, generator = self.measurement.statistics, np.random.default_rng(_SEED)
        scores: list[float] = []
        while len(scores) < RESAMPLES:
            if (weights := 2 * generator.integers(2, size=len(statistics))).any():
                scores.append(self.measurement.from_totals(weights @ statistics))
        return np.array(scores)

    @cached_property
    def as_sacrebleu(self) -> Floats:
        return self.measurement.resample(_SEED)


class PairedTest(NamedTuple):
    """The 95% interval of a difference. It excludes 0 exactly when the two-sided p-value is below LEVEL."""

    low: float
    high: float
    p_value: float


def paired_test(system: Resampled, baseline: Resampled, relative: bool = False) -> PairedTest:
    """A `relative` difference is a share of the baseline's score, which must be above 0. Its p-value is the same."""
    differences = _differences(system.halves, baseline.halves)
    if relative:
        differences /= np.where(baseline.halves > 0, baseline.halves, baseline.score)
    differences.sort()
    against = int(min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0)))
    # The most resamples that may reach 0 while p is still below the level. The interval leaves out as many at each end.
    spare = math.ceil(LEVEL * (RESAMPLES + 1) / 2) - 2
    p_value = min(1.0, 2 * (against + 1) / (RESAMPLES + 1))
    return PairedTest(float(differences[spare]), float(differences[-1 - spare]), p_value)


def sacrebleu_p_value(system: Resampled, baseline: Resampled) -> float:
    """That of --paired-bs. It has no interval, and can be low while an interval still holds 0."""
    gaps = np.abs(_differences(system.as_sacrebleu, baseline.as_sacrebleu))
    if not gaps.any():
        return 1.0  # sacreBLEU's formula would give its lowest p-value to two systems that never differ
    observed = abs(system.score - baseline.score)
    return (int(np.count_nonzero(gaps - gaps.mean() > observed)) + 1) / (len(gaps) + 1)


def _differences(ours: Floats, theirs: Floats) -> Floats:
    return np.where(np.isclose(ours, theirs, rtol=_ROUNDING, atol=0), 0.0, ours - theirs)
