"""Comparisons between setups and searches, against sacreBLEU and plain recomputation."""

import html
import random
import re
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas
import pytest
import sacrebleu
from pytest import approx
from sacrebleu.significance import PairedTest

from distsearch.analysis import comparisons, judges
from distsearch.corpus import Corpus, Scoring
from distsearch.records import Searches
from distsearch.report.choice import choose_setups
from distsearch.report.exhibit import fill
from distsearch.report.labels import system_labels
from distsearch.report.loading import load_setup, with_oracles
from distsearch.report.metrics import MetricChoice
from distsearch.report.sections.comparisons import SECTION
from distsearch.report.shared_lines import on_shared_lines
from tests.analysis.made import record
from tests.program import distsearch, write
from tests.report.loaded import load_setups
from tests.stored import store_run

WORDS = [f"w{number}" for number in range(50)]
REFERENCES = [" ".join(random.Random(line).choices(WORDS, k=4 + line % 7)) for line in range(60)]
CORPUS = Corpus(sources=[f"source {line}" for line in range(60)], references=[REFERENCES])
NOISE = {"base": 0.3, "good": 0.1, "pilot": 0.28}
LINES = {"base": range(1, 61), "good": range(1, 61), "pilot": range(11, 41)}
LABEL = "=A&B_<i>"
METRICS = {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF(), "ter": sacrebleu.TER()}


def entries(setup, size, line):
    draw = random.Random(f"{setup} {size} {line}")
    words = REFERENCES[line - 1].split()
    return [" ".join(draw.choice(WORDS) if draw.random() < NOISE[setup] else w for w in words) for _ in range(size)]


def best(setup, size, lines):
    return [entries(setup, size, line)[0] for line in lines]


def references(lines):
    return [[REFERENCES[line - 1] for line in lines]]


def beams(setup, lines, sizes=(1, 4), name=None):
    return [
        record(line, "beam", size, *((text, -1.0) for text in entries(setup, size, line)), setup=name or setup)
        for line in lines
        for size in sizes
    ]


def outside_score(text):
    return len(set(text)) / 20


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparisons")
    records = [each for setup, lines in LINES.items() for each in beams(setup, lines)]
    store_run(folder / "run", dict.fromkeys(LINES, CORPUS), records, searches=Searches(beams=(1, 4)), main_beam=4)
    distsearch(f"export {folder}/run --format aligned --to {folder}/aligned")
    for path in folder.glob("aligned/*/outputs/*.txt"):
        write(path.with_suffix(".mine"), *map(outside_score, path.read_text().splitlines()))
    flags = f"--baseline Old --setup good={LABEL} --setup pilot --setup base=Old --scores mine={folder}/aligned"
    with pytest.MonkeyPatch.context() as patch:  # figures of further metrics take long, and are tested elsewhere
        patch.setattr("distsearch.report.build.fill_for_each_metric", lambda *given: [fill(*given)])
        done = distsearch(f"report {folder}/run --to {folder}/out {flags} --metric bleu --metric chrf --metric ter")
    assert done.status == 0 and "pilot has 30, and Old has 60" in done.err
    return folder / "out"


def table(report, name):
    found = pandas.read_csv(report / f"data/{name}.csv")
    return found.replace({f"'{LABEL}": "good", "Old": "base"})


def paired_bs(baseline, system, lines, metric):
    test = PairedTest([("a", baseline), ("b", system)], {metric: METRICS[metric]}, references(lines), "bs", 1000)
    _, (theirs, ours) = test()[1].values()
    return ours.score - theirs.score, ours.p_value


@pytest.mark.parametrize("metric", METRICS)
def test_differences_and_p_values_are_sacrebleus_on_the_lines_that_both_have(report, metric):
    rows = table(report, "comparisons").query("metric == @metric and size == 4")
    assert rows[["setup", "baseline", "sentences"]].values.tolist() == [["good", "base", 60], ["pilot", "base", 30]]
    for row in rows.itertuples():
        lines = LINES[row.setup]
        difference, p_value = paired_bs(best("base", 4, lines), best(row.setup, 4, lines), lines, metric)
        assert (row.difference, row.sacrebleu_p_value) == (approx(difference), approx(p_value, abs=0.002))
        assert row.low < row.difference < row.high
    assert rows["verdict"].tolist() == ["better", "unclear"]
    assert (rows["difference"].iloc[0] < 0) == (metric == "ter")


def test_searches_within_a_setup_are_tested(report):
    (row,) = table(report, "search-comparisons").query("setup == 'pilot' and metric == 'bleu'").itertuples()
    lines = LINES["pilot"]
    difference, p_value = paired_bs(best("pilot", 4, lines), best("pilot", 1, lines), lines, "bleu")
    assert (row.size, row.baseline_size) == (1, 4)
    assert (row.difference, row.sacrebleu_p_value) == (approx(difference), approx(p_value, abs=0.002))


def test_verdict_interval_and_p_agree(report):
    rows = pandas.concat([table(report, "comparisons"), table(report, "search-comparisons")])
    found = {(row.verdict != "unclear", row.low * row.high > 0, row.p_value < 0.05) for row in rows.itertuples()}
    assert found == {(True, True, True), (False, False, False)}


def test_p_is_near_that_of_sacrebleus_randomisation_test(report):
    (row,) = table(report, "comparisons").query("setup == 'pilot' and metric == 'bleu' and size == 4").itertuples()
    systems = [(name, best(name, 4, LINES["pilot"])) for name in ("base", "pilot")]
    test = PairedTest(systems, {"bleu": METRICS["bleu"]}, references(LINES["pilot"]), "ar", 2000)
    assert row.p_value == approx(test()[1]["BLEU"][1].p_value, abs=0.08)


def test_the_interval_of_outside_scores_is_that_of_a_mean_of_paired_differences(report):
    (row,) = table(report, "comparisons").query("setup == 'good' and metric == 'mine' and size == 1").itertuples()
    ours, theirs = (np.array([*map(outside_score, best(name, 1, LINES[name]))]) for name in ("good", "base"))
    mean, half = (ours - theirs).mean(), 1.96 * (ours - theirs).std() / 60**0.5
    assert row.difference == approx(mean) and [row.low, row.high] == approx([mean - half, mean + half], abs=half / 5)


def test_tables_and_figures_are_on_the_shared_lines_and_say_so(report):
    lines, quality = LINES["pilot"], table(report, "quality").query("size == 4").set_index(["setup", "metric"])
    assert list(dict.fromkeys(setup for setup, _ in quality.index)) == ["good", "pilot", "base"]
    assert quality["score"]["base", "bleu"] == approx(
        sacrebleu.corpus_bleu(best("base", 4, lines), references(lines)).score
    )
    assert quality["score"]["base", "mine"] == approx(fmean(map(outside_score, best("base", 4, lines))))
    assert set(quality["sentences"]) == set(table(report, "mass")["sentences"]) == {30}
    files = [*report.glob("figures/*.svg"), *report.glob("tables/*.tex")]
    assert len(files) > 5
    for path in files:
        assert ("both its setup and" if path.stem == "comparisons" else "On the 30 lines") in path.read_text()


def test_a_label_stays_text(report):
    assert (
        r"=A\&B\_\textless{}i\textgreater{} & beam 4 & Old & TER & $-$"
        in (report / "tables/comparisons.tex").read_text()
    )
    page = (report / "index.html").read_text()
    assert LABEL not in page and f"In TER, {LABEL} is better than Old" in html.unescape(page)


@pytest.mark.parametrize(("metric", "pick"), [("bleu", max), ("chrf", max), ("ter", min)])
def test_the_oracle_takes_each_lists_best_sentence(report, metric, pick):
    def merit(text, line):
        return getattr(sacrebleu, f"sentence_{metric}")(text, [REFERENCES[line - 1]]).score

    lines = LINES["pilot"]
    chosen = [pick(entries("base", 4, line), key=lambda text, line=line: merit(text, line)) for line in lines]
    greedy, wide = table(report, "quality").query("setup == 'base' and metric == @metric").itertuples()
    assert wide.oracle == approx(METRICS[metric].corpus_score(chosen, references(lines)).score)
    assert greedy.oracle == greedy.score


@pytest.mark.parametrize(("metric", "perfect"), [("m2", 100), ("gleu", 100), ("wer", 0)])
def test_the_oracle_reaches_the_end_of_a_long_list_or_is_left_out(tmp_path, monkeypatch, metric, perfect):
    source, right = "he go to the school", "he goes to the school"
    m2 = [f"S {source}", "A 1 2|||V|||goes|||REQUIRED|||-NONE-|||0"]
    outputs = [(f"he go{'o' * count} to the school", -1.0) for count in range(29)] + [(right, -2.0)]
    store_run(
        tmp_path, {"mt": Corpus(sources=[source], references=[[right]], m2=m2)}, [record(1, "beam", 30, *outputs)]
    )
    (setup,) = load_setups([str(tmp_path)], MetricChoice([metric]))
    monkeypatch.setattr(judges, "MAX_ENTRIES", 29)
    monkeypatch.setattr(judges, "MAX_ENTRIES_OF_SLOW_METRICS", {})
    limited, whole = (with_oracles(setup, unlimited).oracles[metric] for unlimited in (False, True))
    assert limited.scores == {} and "--all-oracles" in limited.lacking
    assert whole.scores == {("beam", 30): approx(perfect)} and setup.quality.rows[0]["score"] != perfect


def against(base, *setups):
    return fill(SECTION.exhibits[0], setups, base)


def test_a_system_does_not_differ_from_itself(tmp_path):
    store_run(tmp_path, dict.fromkeys("ab", CORPUS), *(beams("base", range(1, 31), [1], name) for name in "ab"))
    (row,) = against(*load_setups([str(tmp_path)])).rows
    assert [row[name] for name in ("difference", "low", "high", "p_value", "verdict")] == [0, 0, 0, 1, "unclear"]


def test_a_few_lines_have_no_test(tmp_path):
    store_run(tmp_path, {"base": CORPUS}, beams("base", range(1, 6)) + beams("base", [1], [9]))
    few, one = comparisons.within(load_setups([str(tmp_path)])[0].quality, main_beam=4)
    assert [few[name] for name in ("verdict", "sentences", "low", "p_value")] == ["too few lines", 5, None, None]
    assert (one["sentences"], one["sacrebleu_p_value"]) == (1, None)


def test_what_cannot_be_compared_is_named(tmp_path):
    corpora = {
        "base": CORPUS,
        "other lines": CORPUS,
        "other references": Corpus(sources=CORPUS.sources, references=[REFERENCES[::-1]]),
        "other tokeniser": Corpus(
            sources=CORPUS.sources, references=[REFERENCES], scoring=Scoring(bleu_tokenizer="char")
        ),
        "other sources": Corpus(sources=REFERENCES, references=[REFERENCES]),
    }
    store_run(tmp_path, corpora, *(beams("base", [3 if "lines" in name else 1], [1], name) for name in corpora))
    setups = on_shared_lines(load_setups([str(tmp_path)]))
    filled = against(*setups)
    assert filled.rows == [] and list(filled.notes.values()) == [[*corpora][1:2], [*corpora][2:4], [*corpora][4:]]
    assert [bool(setup.lines_note and "Not comparable" in setup.lines_note) for setup in setups] == [True] * 4 + [False]


def test_a_search_that_one_setup_has_on_fewer_lines_is_cut_but_still_proves_errors(tmp_path):
    records = [record(line, "beam", 1, ("x", -2.0), setup=name) for name in "ab" for line in (1, 2, 3)]
    records += [
        record(line, "exact", 1, ("y", -1.0), setup=name) for name, line in zip("aaab", (1, 2, 3, 2), strict=True)
    ]
    store_run(tmp_path, dict.fromkeys(["a", "b", "not begun"], CORPUS), records)
    a, b, _ = on_shared_lines(load_setups([str(tmp_path)]))
    assert a.lines_note.endswith("; exact 1 on 1 of them.") and [row["sentences"] for row in a.quality.rows] == [3, 1]
    assert [(each.summary.modes.sentences, each.summary.search_errors[0].errors) for each in (a, b)] == [(1, 3), (1, 1)]


def test_labels_name_systems_without_breaking_up_those_on_several_test_sets(tmp_path):
    law = Corpus(sources=["law"])
    store_run(tmp_path, {"a@news": CORPUS, "a@law": law, "b=1@news": CORPUS})
    shown, base = choose_setups([str(tmp_path)], ["b=1@news=New=er", "a@news=A news", "a@law"], "a@news")
    assert base.label == "A news"
    labels = system_labels([load_setup(choice, MetricChoice()) for choice in shown])
    assert labels == {"New=er": "New=er", "A news": "a", "a@law": "a"}


def test_the_baseline_need_not_be_shown(report, tmp_path, monkeypatch):
    monkeypatch.setattr("distsearch.report.build.SECTIONS", [SECTION])
    done = distsearch(f"report {report.parent}/run --to {tmp_path} --setup good --baseline pilot")
    assert table(tmp_path, "comparisons")[["setup", "sentences"]].values.tolist() == [["good", 30]] * 2
    assert "pilot: The run is unfinished" in done.err and "both its setup and" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline none", "must be one of base, good, pilot"),
        ("--setup none=A", "with one of base, good, pilot"),
        ("--setup base=", "must be printable text"),
        ("--setup base --setup base=B", "names 'base' twice"),
        ("--setup base=A --setup good=A", "two setups would be called 'A'"),
        ("--setup good=base --baseline base", "two setups would be called 'base'"),
        ("--setup good=base --setup base=B --baseline base", "one setup's name and another's label"),
    ],
)
def test_mistakes(report, tmp_path, flags, message):
    done = distsearch(f"report {report.parent}/run --to {tmp_path}/out {flags}")
    assert (done.status, done.err.count("\n")) == (2, 1) and re.search(message, done.err)
    assert not Path(tmp_path, "out").exists()
