"""Every CSV file of the small study, against values worked out from its records by other means."""

import csv
import math
import statistics

import pytest
import sacrebleu
from pytest import approx
from scipy.stats import binomtest

from distsearch.analysis import summarise
from distsearch.runs.reader import Run
from tests.report.study import LONG, MARKUP, NAME, SHORT


def read(study, name, columns):
    def parsed(text):
        try:
            return approx(float(text))
        except ValueError:
            return text or None

    with (study / "data" / f"{name}.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["setup"] == f"'{NAME}"]
    return [tuple(parsed(row[column]) for column in columns.split()) for row in rows]


def sem(*values):
    return statistics.stdev(values) / len(values) ** 0.5


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        (
            "search-errors",
            "beam sentences errors unknown low high",
            [(1, 4, 2, 1, 0.5, 0.75), (100, 4, 1, 1, 0.25, 0.5)],
        ),
        ("modes", "proven sentences empty other", [(1, 3, 1, 2), (0, 1, 0, 1)]),
        (
            "output-kinds",
            "search size sentences unproven empty copy short",
            [("beam", 1, 4, 0, 0, 1, 0), ("beam", 100, 4, 0, 0, 0, 1), ("exact", 1, 4, 1, 1, 0, 0)],
        ),
        ("quality", "size copies", [(1, 0.25), (100, 0), (1, 0)]),
        ("beam-losses", "beam errors sentences step margin at_end", [(1, 2, 1, 3, round(-math.log(0.8), 5), 0)]),
        ("mass", "search size mean unproven", [("beam", 1, 0.235, 0), ("beam", 100, 0.281, 0), ("exact", 1, 0.305, 1)]),
        ("mass-gap", "size unknown mean sem mean_known", [(1, 1, 0.07, sem(0, 0.15, 0.13, 0), 0.28 / 3)]),
        ("unproven", "size sentences unproven sem budget states_per_floor", [(1, 4, 1, 0.25, 100, 120 / 96)]),
        (
            "model-errors",
            "beam reference_over_beam beam_over_reference empty_over_beam beam_over_empty empty_over_reference",
            [(1, 2, 2, 1, 3, 1), (100, 1, 3, 1, 3, 1)],
        ),
        (
            "uncertainty-by-length",
            "length sentences mean sem",
            [("0-10", 3, 0.8 / 3, sem(0, 0.2, 0.6)), ("11-20", 1, 1 / 12, None)],
        ),
        ("greedy-errors-by-length", "length unknown mean", [("0-10", 0, 2 / 3), ("11-20", 1, 0)]),
        ("states-by-length", "length unknown mean mean_known", [("0-10", 0, 32, 32), ("11-20", 1, 100, None)]),
        ("mass-by-length", "length mean", [("0-10", 1.003 / 3), ("11-20", 0.121)]),
        (
            "states-by-uncertainty",
            "length u max_u mean",
            [
                ("0-10", "low", 0, 6),
                ("0-10", "middle", 0.2, 20),
                ("0-10", "high", 0.6, 70),
                ("11-20", "low", 1 / 12, 100),
            ],
        ),
    ],
)
def test_rows(study, name, columns, expected):
    assert read(study, name, columns) == expected


def test_the_sampling_interval_lies_outside_the_range_that_unproven_sentences_leave(study):
    def wilson(errors):
        return binomtest(errors, 4).proportion_ci(method="wilson")

    expected = [(wilson(2).low, wilson(3).high), (wilson(1).low, wilson(2).high)]
    assert read(study, "search-errors", "interval_low interval_high") == expected


def test_rank_correlations(study):
    # u ranks the lines 1, 3, 4, 2. States rank them 1, 2, 3, 4, and mass 4, 3, 1, 2. With four pairs, p = 1 - |ρ|.
    errors = statistics.correlation([1, 3, 4, 2], [0, 1, 1, 0])
    assert read(study, "correlations", "measure unknown rho p_value rho_known") == [
        ("greedy-errors", 1, errors, 1 - errors, 3**0.5 / 2),
        ("states", 1, 1 - 6 * 6 / 60, 0.6, 1),
        ("mass", 0, 1 - 6 * 18 / 60, 0.2, -0.8),
    ]


def test_an_unproven_sentence_stays_in_the_denominator(study):
    rows = read(study, "modes-solved", "states share censored")
    assert all(point in rows for point in [(5, 0, 0), (6, 0.25, 0), (18, 0.25, 0), (20, 0.5, 0), (71, 0.75, 0)])
    assert rows[-1] == (100, 0.75, 1)


def test_the_distribution_of_mass(study):
    rows = [row for row in read(study, "mass-distribution", "beam min_mass share") if row[0] == 100 and row[2] != 0]
    assert rows == [(100, 0, 0.25), (100, 0.1, 0.25), (100, 0.3, 0.25), (100, 0.6, 0.25)]


def test_quality_takes_a_skipped_line_as_empty_and_leaves_out_an_unfinished_one(study):
    references = [texts[:5] for texts in Run(study.parent / "full").test_set(NAME).references]
    greedy, wide, mode = (
        sacrebleu.corpus_bleu([SHORT, second, third, LONG, ""], references).score
        for second, third in [("a b x y", MARKUP), (SHORT, "a b"), (SHORT, "")]
    )
    assert read(study, "quality", "search size metric score sentences change length_ratio empty") == [
        ("beam", 1, "bleu", greedy, 5, 0, 25 / 29, 0),
        ("beam", 100, "bleu", wide, 5, wide / greedy - 1, 24 / 29, 0),
        ("exact", 1, "bleu", mode, 5, mode / greedy - 1, 22 / 29, 0.25),
    ]
    intervals = read(study, "quality", "low score high")
    assert intervals and all(low.expected < mid.expected < high.expected for low, mid, high in intervals)


def test_the_live_summary_is_the_reported_one(study):
    live = summarise(Run(study.parent / "full").records())[NAME]
    assert read(study, "search-errors", "beam errors unknown") == [
        (e.beam, e.errors, e.unknown) for e in live.search_errors
    ]
    assert read(study, "mass", "mean") == [(each.mean_mass,) for each in live.lists[:3]]
