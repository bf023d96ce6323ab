"""What the report says of draws, MBR, probabilities, empty search spaces and open-ended outputs."""

import html
import math
import random
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pandas
import pytest
import sacrebleu
from pytest import approx

from distsearch.analysis import Tally, decoders, probability
from distsearch.analysis.live import Statistics
from distsearch.analysis.results import Results
from distsearch.analysis.rough import outer_range
from distsearch.analysis.samples import MAX_TEXTS, Sample
from distsearch.corpus import Corpus
from distsearch.records import Searches
from distsearch.report import write_report
from distsearch.report.exhibit import fill
from distsearch.report.sections import decoders as decoders_section
from distsearch.runs.reader import Run
from tests.analysis.made import output, record
from tests.report.distribution import BOUNDS, CORPUS, DRAWS
from tests.report.loaded import load_setups
from tests.stored import store_run


def rows(folder, name, setup):
    table = pandas.read_csv(folder / f"data/{name}.csv")
    return table[table["setup"] == setup].to_dict("records")


def drawn(line, size, outputs):
    hypotheses = tuple(replace(output(text, logprob), count=count) for text, logprob, count in outputs)
    return replace(record(line, "draws", size), hypotheses=hypotheses)


def test_decoders_stand_side_by_side_and_draws_count_by_their_mean(distribution):
    found = {(row["search"], row["size"]): row for row in rows(distribution, "decoders", "all")}
    assert list(found) == [("beam", 1), ("beam", 4), ("exact", 1), ("mbr", 16), ("draws", 16)]
    assert [(row["sentences"], row["unproven"]) for row in found.values()] == [(2, 0), (2, 0), (2, 1), (2, 0), (2, 0)]
    every = [(text, logprob) for outputs in DRAWS.values() for text, logprob, count in outputs for _ in range(count)]
    words = fmean(len(text.split()) for text, _ in every)
    assert [row["logprob"] for row in found.values()] == approx([-4, -3, -0.5, -10.5, fmean(p for _, p in every)])
    assert [row["length"] for row in found.values()] == approx([4, 5, 1, 6.5, words + 1])
    assert found["draws", 16]["length_ratio"] == approx(words / 5.5)
    references = CORPUS.references[0][:2]
    assert found["beam", 4]["score"] == approx(sacrebleu.corpus_chrf(["a b c d"] * 2, [references]).score)
    assert found["mbr", 16]["score"] == approx(100)
    (alone,) = rows(distribution, "decoders", "drawn")
    assert alone == found["draws", 16] | {"setup": "drawn"}
    (quality,) = rows(distribution, "quality", "drawn")
    assert (quality["sentences"], quality["empty"]) == (3, 1 / 32)


@pytest.mark.parametrize(("size", "doubt"), [(20, 1e-9), (1000, 100 / MAX_TEXTS)])
def test_the_quality_of_draws_is_that_of_a_random_draw(tmp_path, size, doubt):
    """Line 2 never varies, so the expectation is a sum over line 1's outputs."""
    shares = {"": 0.1, "a b c x e f": 0.65, "a b c d e f": 0.25}
    records = [drawn(1, size, [(text, -1.0, round(size * share)) for text, share in shares.items()])]
    store_run(tmp_path, {"mt": CORPUS}, [*records, drawn(2, size, [("g h i j", -1.0, size)])], lines=[1, 2])
    (setup,) = load_setups([str(tmp_path)])
    (row,) = setup.quality.rows
    references = [CORPUS.references[0][:2]]
    expected = sum(share * sacrebleu.corpus_bleu([text, "g h i j"], references).score for text, share in shares.items())
    assert row["score"] == approx(expected, abs=doubt)
    assert row["low"] < row["score"] < row["high"]


def test_each_draw_has_its_fair_chance_to_be_scored():
    outputs = [("common", -1.0, 90), ("rare", -2.0, 9), ("once", -3.0, 1)]
    samples = [Sample.of(drawn(line, 100, outputs)) for line in range(1, 2001)]
    for texts in ([text for sample in samples for text in sample.texts], [sample.texts[0] for sample in samples]):
        shares = {text: count / len(texts) for text, count in Counter(texts).items()}
        assert shares == approx({"common": 0.9, "rare": 0.09, "once": 0.01}, abs=1 / math.sqrt(len(texts)))


def test_without_references_length_and_logprob_remain(tmp_path):
    store_run(tmp_path, {"mt": Corpus(sources=["x"])}, [drawn(1, 16, DRAWS[2])], searches=Searches(draws=16))
    setups = load_setups([str(tmp_path)])
    plot, table = (fill(exhibit, setups) for exhibit in decoders_section.SECTION.exhibits)
    assert [(row["Score"], row["Logprob"]) for row in table.printed] == [("–", "−1.50")]
    assert len(plot.exhibit.draw(plot.series).axes) == 2 and "needs a reference" in next(iter(plot.notes))
    assert list(decoders.side_by_side(setups[0], None)) == table.series[0].rows


def test_mbr_and_summed_probabilities_are_no_rivals_of_a_beam():
    beam = record(1, "beam", 1, ("a", -3.0))
    for search, verdict in (("mbr", None), ("probability", None), ("draws", True)):
        assert Tally([beam, record(1, search, 1, ("b", -1.0))]).sentences["mt"][1].search_errors() == {1: verdict}


def test_probability_bounds_by_line_and_on_average(distribution):
    by_line = rows(distribution, "probability-by-line", "bounds")
    assert {row["line"]: (row["mass"], row["mass_bound"]) for row in by_line} == BOUNDS
    assert [row["proven"] for row in by_line] == [1, 0, 1]
    assert (by_line[1]["text"], by_line[1]["text_mass"]) == ("'=yes", approx(0.4))
    (mean,) = rows(distribution, "probability", "labels")
    low, high = map(fmean, zip(*BOUNDS.values(), strict=True))
    assert [mean[name] for name in ("mass", "mass_bound", "unproven", "widest_gap")] == approx([low, high, 1, 0.49991])
    (live,) = Statistics(Run(str(distribution.parent / "bounds"))).snapshot().setups["bounds"].lists
    assert (live.mean_mass, live.mean_mass_bound, live.proven) == (approx(low), approx(high), 2)


def test_a_thinned_curve_still_bounds_every_line():
    draw = random.Random(0)
    pairs = [sorted((draw.random(), draw.random())) for _ in range(777)]
    tally = Tally(record(n, "probability", 1, mass=low, mass_bound=high) for n, (low, high) in enumerate(pairs, 1))
    points = list(probability.ranked(Results("mt", CORPUS, tally.snapshot()["mt"], tally.sentences["mt"], {})))
    covered = [point for point in points for _ in range(point["first_rank"], point["last_rank"] + 1)]
    assert len(points) == probability.MAX_POINTS
    for point, (low, high) in zip(covered, sorted(pairs, reverse=True), strict=True):
        assert point["mass"] <= low <= high <= point["mass_bound"]


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (0.99996, 1.0, "0.9999 to 1"),
        (0.1, 0.1, "0.1 to 0.1"),
        (0.0, 1.23412e-30, "0 to 1.235e-30"),
        (0.0, 0.0, "0 to 0"),
    ],
)
def test_bounds_are_rounded_outward(low, high, text):
    assert outer_range(low, high) == text


def test_an_empty_search_space_is_proven_and_no_search_error(distribution):
    (errors,) = rows(distribution, "search-errors", "labels")
    assert (errors["sentences"], errors["errors"], errors["unknown"]) == (3, 0, 0)
    modes = Statistics(Run(str(distribution.parent / "labels"))).snapshot().setups["labels"].modes
    assert (modes.proven, modes.empty, modes.without_output) == (3, 0, 1)


def test_an_open_ended_token_is_not_the_empty_output(distribution):
    (modes,) = rows(distribution, "modes", "open")
    assert (modes["sentences"], modes["empty"]) == (3, 1)
    assert Statistics(Run(str(distribution.parent / "open"))).snapshot().setups["open"].modes.empty == 1
    (loss,) = rows(distribution, "beam-losses-by-line", "open")
    assert (loss["token"], loss["at_end"]) == ("x", 0)


@pytest.mark.parametrize(
    "statement",
    [
        "The probability that an output satisfies the constraint is 0.2078 to 0.3747, on average.",
        "In chrF, MBR 16 is not tested against beam 4",
        "In chrF, exact 1 is not tested against beam 4",
        "Draws 16 scores",
        "No output exists on 1 of the proven.",
        "a draw reached the maximum length, and had to end there: 1.",
        "'label 9', and 490 more",
    ],
)
def test_the_page_says(distribution, statement):
    assert statement in html.unescape((distribution / "index.html").read_text())


@pytest.mark.parametrize(("name", "figure"), [("drawn", "decoders-plot"), ("bounds", "probability-bounds")])
def test_a_run_of_one_new_kind_has_a_report(distribution, tmp_path, name, figure):
    write_report([str(distribution.parent / name)], tmp_path)
    assert figure in {path.stem for path in tmp_path.glob("figures/*.svg")}
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert page.index(f"figures/{figure}.svg") < page.index("<h2>Search errors</h2>")  # which it has no data for
