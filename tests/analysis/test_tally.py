import math
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distsearch.analysis import ModeSummary, SearchErrors, Tally, summarise
from tests.analysis.made import record

GREEDY = record(1, "beam", 1, ("a", -2.0))


@pytest.mark.parametrize(
    ("others", "verdict"),
    [
        ([record(1, "exact", 1, ("b", -1.0))], True),
        ([record(1, "exact", 1, ("a", -1.9))], False),  # the same tokens, whatever rounding did
        ([record(1, "exact", 1, ("b", -1.99995))], False),  # a tie
        ([record(1, "exact", 1, ("b", -1.9998))], True),
        ([record(1, "exact", 9, ("a", -2.0), ("b", -3.0), status="budget", proven=1)], False),
        ([record(1, "exact", 1, ("a", -2.0), status="budget")], None),
        ([record(1, "exact", 1, status="budget")], None),
        ([record(1, "exact", 1, ("b", -1.0), status="budget")], True),
        ([record(1, "exact", 1, status="failed")], None),
        ([record(1, "beam", 4, ("b", -1.0))], True),
        ([record(1, "length", 1, ("", -1.0))], True),
        ([record(1, "length", 2, ("a", -2.0))], None),  # the best of one length is not the mode
        ([record(1, "reference", 1, ("b", -1.0))], None),
        ([], None),
    ],
)
def test_search_errors(others, verdict):
    assert Tally([GREEDY, *others]).sentences["mt"][1].search_errors()[1] is verdict


RECORDS = [
    record(1, "beam", 1, ("a", math.log(0.1))),
    record(1, "exact", 1, ("", math.log(0.3)), states=12, floor=10),
    record(2, "beam", 1, ("a", math.log(0.5)), capped=True),
    record(2, "exact", 1, status="failed", budget=9000),
    record(2, "exact", 1, ("a", math.log(0.5)), status="budget"),
    record(2, "exact", 1, ("a", math.log(0.5)), budget=1000, states=318, floor=290),
    record(3, "beam", 1, ("a", math.log(0.3))),
    record(3, "exact", 1, ("z", math.log(0.35)), status="budget", budget=50),
    record(3, "exact", 1, ("a", math.log(0.3)), status="budget"),
    record(4, "beam", 1, status="skipped"),
    record(4, "exact", 1, status="skipped"),
    record(5, "beam", 1, status="failed"),
    record(1, "beam", 1, ("a", -1.0), setup="gec"),
]


def test_a_summary_worked_out_on_paper():
    summary = summarise(RECORDS)["mt"]
    assert (summary.lines, summary.skipped_lines, summary.failed_lines) == (5, 1, 1)
    assert summary.statuses == {"done": 3, "proven": 2, "budget": 1, "skipped": 2, "failed": 1}
    assert summary.search_errors == (SearchErrors(beam=1, sentences=3, errors=1, unknown=1),)
    assert (summary.search_errors[0].low, summary.search_errors[0].high) == (1 / 3, 2 / 3)
    assert summary.modes == ModeSummary(sentences=3, proven=2, empty=1)
    assert (summary.modes.proven_share, summary.modes.empty_share) == (2 / 3, 1 / 2)
    beam, exact = summary.lists
    assert (beam.mean_mass, exact.mean_mass) == pytest.approx((0.9 / 3, 1.1 / 3))
    assert (beam.capped, exact.states, exact.states_per_floor, summary.states) == (1, 430, 330 / 300, 460)
    assert pickle.loads(pickle.dumps(summary)) == summary


@given(st.permutations(RECORDS + RECORDS[:5]), st.sets(st.integers(0, len(RECORDS))))
def test_order_repeats_and_snapshots_change_no_digit(records, moments):
    tally = Tally()
    for moment, each in enumerate(records):
        tally.add(each)
        if moment in moments:
            assert tally.snapshot() == summarise(records[: moment + 1])
    assert tally.snapshot() == summarise(RECORDS)


def test_tiny_masses_survive():
    assert summarise([record(1, "beam", 1, ("a", -700.0))])["mt"].lists[0].mean_mass == math.exp(-700)


def test_a_setup_with_only_skipped_lines_has_no_rates():
    summary = summarise([record(1, "beam", 1, status="skipped")])["mt"]
    assert (summary.search_errors, summary.modes.proven_share, summary.lists[0].mean_mass) == ((), None, None)
