"""An outside metric names a winner only if it is known which of its scores are the better ones."""

import html
import shutil
from pathlib import Path

import pandas
import pytest

from distsearch.analysis.direction import outside_direction
from distsearch.corpus import Corpus
from distsearch.records import Searches
from distsearch.report.sections import beam_size, comparisons
from tests.analysis.made import record
from tests.program import distsearch, write
from tests.stored import store_run

LINES = range(1, 21)
ERRORS = {("base", 1): 9, ("base", 4): 6, ("good", 1): 5, ("good", 4): 2}  # as MetricX counts them


@pytest.mark.parametrize(
    ("name", "files", "sign"),
    [
        *((name, [[0.8, -0.1]], 1) for name in ("comet", "COMET22", "wmt22-cometkiwi-da", "XCOMET-XL", "BLEURT-20")),
        *((name, [[0.8, 0.1]], 0) for name in ("mine", "mqm", "comet-error", "neg-comet", "cometary", "neg-metricx")),
        ("MetricX-24-Hybrid-XXL-v2p6", [[0, 3.5], [0, 0]], -1),
        ("metricx23", [[-0.02, *[2] * 19]], -1),
        ("metricx", [[-0.0, -3.5]], 1),
        ("metricx_negated", [[-1, -3.5]], 1),
        ("metricx", [[1, -3.5]], 0),
        ("metricx", [[1, 2], [-1, -2]], 0),
        ("metricx-rescaled", [[0.9, 0.8]], 0),
    ],
)
def test_what_a_name_and_the_signs_tell(name, files, sign):
    found = outside_direction(name, {("beam", size): dict(enumerate(scores)) for size, scores in enumerate(files)})
    assert (found.sign, bool(found.warning)) == (sign, not sign)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("direction")
    corpus = Corpus(sources=[f"source {line}" for line in LINES])
    records = [record(line, "beam", size, ("x", -1.0), setup=setup) for setup, size in ERRORS for line in LINES]
    store_run(folder / "run", {"base": corpus, "good": corpus}, records, searches=Searches(beams=(1, 4)), main_beam=4)
    distsearch(f"export {folder}/run --format aligned --to {folder}/aligned")
    return folder


@pytest.fixture
def report(exported, tmp_path, monkeypatch, without_images):
    monkeypatch.chdir(shutil.copytree(exported, tmp_path / "copy"))
    monkeypatch.setattr("distsearch.report.build.SECTIONS", [comparisons.SECTION, beam_size.SECTION])

    def report(name, flags="", negated=()):
        for (setup, size), errors in ERRORS.items():
            scores = ((errors + line % 3) * (-1 if setup in negated else 1) for line in LINES)
            write(f"aligned/{setup}/outputs/beam-{size}.{name}", *scores)
        return distsearch(f"report run --to out --scores {name}=aligned {flags}")

    return report


@pytest.mark.parametrize(
    ("name", "flags", "negated", "verdict", "ringed", "warning"),
    [
        ("metricx", "", (), "better", [4, 4], ""),
        ("metricx", "", ("base", "good"), "better", [4, 4], ""),
        ("mine", "", (), "lower", [], "add --higher-is-better mine or --lower-is-better mine"),
        ("mine", "--lower-is-better mine", (), "better", [4, 4], ""),
        ("metricx", "--higher-is-better metricx", (), "worse", [1, 1], "but going by its name, lower is better"),
    ],
)
def test_verdicts_follow_the_direction(report, name, flags, negated, verdict, ringed, warning):
    done = report(name, flags, negated)
    assert done.status == 0 and (warning in done.err if warning else not done.err)
    assert pandas.read_csv("out/data/comparisons.csv")["verdict"].tolist() == [verdict] * 2
    assert pandas.read_csv("out/data/beam-size.csv").query("best == 1")["size"].tolist() == ringed
    page = html.unescape(Path("out/index.html").read_text(encoding="utf-8"))
    told = {"better": "is better than", "worse": "is worse than", "lower": "scores lower than"}
    assert [key for key, words in told.items() if f"good {words} base" in page] == [verdict]
    assert f"In {name}, " in Path("out/tables/comparisons.tex").read_text()


def test_negated_scores_are_not_held_against_plain_ones(report):
    assert "negate the scores of all setups or of none" in report("metricx", negated=["good"]).err
    assert pandas.read_csv("out/data/comparisons.csv").empty


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lower-is-better bleu", "--lower-is-better is 'bleu', but takes a NAME of --scores NAME=DIR (mine)"),
        ("--lower-is-better mine --higher-is-better mine", "both name mine"),
    ],
)
def test_mistakes(report, flags, message):
    done = report("mine", flags)
    assert done.status == 2 and message in done.err
