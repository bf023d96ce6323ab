"""The test behind every verdict, against scipy's exact randomisation test."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from distsearch.report.formats import difference_and_interval, p_value
from distsearch.scoring import Measurement
from distsearch.scoring.significance import Resampled, paired_test


def mean_of(scores):
    table = np.column_stack([scores, np.ones(len(scores))])
    return Resampled(Measurement(np.mean(scores), table, lambda totals: totals[0] / totals[1]))


ZEROS = mean_of([0.0] * 30)


@pytest.mark.parametrize(
    "differences", [[1, 2, 3, 4], [5, 1, 1, 2, 1, 3, 1, 1], [9, -1, 2, -2, 4, 1, 3, -1, 2, 5], [-3, 1, -2, -2, 1, -4]]
)
def test_p_is_that_of_the_exact_test_however_few_lines_differ(differences):
    """On the first case, the usual bootstrap gives p = 0.03 where the truth is 0.125."""
    exact = stats.permutation_test([differences], np.mean, permutation_type="samples").pvalue
    found = paired_test(mean_of(np.pad(differences, (0, 30 - len(differences)))), ZEROS).p_value
    assert found == approx(exact, abs=3 * (2 * exact / 1000) ** 0.5 + 0.002)


def test_the_interval_holds_the_shifts_that_p_does_not_reject_also_as_printed():
    scores = np.random.default_rng(0).normal(5, size=30)
    low, high, _ = paired_test(mean_of(scores), ZEROS)
    assert [low, high] == approx(stats.ttest_1samp(scores, 0).confidence_interval(), abs=0.05)
    for shift, rejected in [(low - 1e-6, True), (low + 1e-6, False), (high - 1e-6, False), (high + 1e-6, True)]:
        test = paired_test(mean_of(scores - shift), ZEROS)
        _, interval = difference_and_interval(test._asdict() | {"metric": "bleu", "difference": 0}, 2)
        first, last = map(float, interval.replace("−", "-").split(" to "))
        assert (test.p_value < 0.05, float(p_value(test.p_value)) < 0.05, first * last > 0) == (rejected,) * 3


def test_a_relative_interval_has_the_same_p_and_stays_above_a_total_loss():
    ours, theirs = mean_of([0.1] * 30), mean_of([9.0] * 2 + [0.01] * 28)
    relative = paired_test(ours, theirs, relative=True)
    assert relative.p_value == paired_test(ours, theirs).p_value and -1 < relative.low < 0 < relative.high


def test_a_difference_in_the_last_digit_is_none():
    assert paired_test(mean_of([0.1 + 0.2] * 30), mean_of([0.3] * 30)) == (0, 0, 1)
