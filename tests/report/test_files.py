import html
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from pyarrow import parquet

from distsearch.analysis import kinds
from distsearch.corpus import Corpus, Scoring
from distsearch.records import Trace, UserError
from distsearch.report import browser, plotting, write_report
from distsearch.report.cautions import cautions
from distsearch.report.sections import SECTIONS
from distsearch.runs.compaction import compact
from distsearch.runs.parts import to_table
from distsearch.runs.reader import Run
from tests.analysis.made import record
from tests.report.loaded import load_setups
from tests.stored import store_run

EXHIBITS = [exhibit for section in SECTIONS if not section.needs for exhibit in section.exhibits]


def page(folder):
    return html.unescape((folder / "index.html").read_text())


def test_every_figure_is_an_svg_and_a_pdf_with_embedded_truetype(study):
    names = [path.stem for path in study.glob("figures/*.svg")]
    usual = [exhibit.name for exhibit in EXHIBITS if exhibit.draw]
    assert sorted(names) == sorted([*usual, "long-sentences", "beam-size"]) and len(usual) == 17
    for name in names:
        assert ElementTree.parse(study / f"figures/{name}.svg").getroot().tag.endswith("svg")
        pdf = (study / f"figures/{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_every_link_leads_somewhere(study):
    targets = re.findall(r'<a href="([^"]+)"', page(study))
    assert len(targets) > len(EXHIBITS)
    for target in targets:
        assert f'id="{target[1:]}"' in page(study) if target.startswith("#") else (study / target).is_file()


def test_a_legend_of_twenty_wide_names_fits_its_figure():
    figure, _ = plotting.panels()
    plotting.legend(figure, [plotting.Series(f"WM@{number}", number, []) for number in range(20)], counts=False)
    (legend,) = figure.legends
    assert legend.get_window_extent().width <= figure.bbox.width


def test_a_name_stays_text_in_latex(study):
    row = r"=\_\textless{}b\textgreater{}\$\textbackslash{}x\$ \& 5\% & Mass of beam 100 & $-$0.80 & 0.200 & 4 & 0"
    assert row in (study / "tables/correlations.tex").read_text()


@pytest.mark.parametrize(
    "statement",
    [
        "Beam 1 misses the mode on 50.0% to 75.0% of 4 sentences.</a> That is 2 certain errors, and 1 unknown",
        "the 95% interval is 15.0% to 95.4%. For beam 100 the rate is 25.0% to 50.0%.",
        "The mode is proven for 3 of 4 sentences.</a> Among those, it is empty on 1.",
        "on 5 sentences, too few for a verdict",
        "the step is unknown for 2 of 3 search errors",
        "unfinished: 1 of 6 lines",
        "skipped search: 1 (blank line)",
        "nrefs:2|case:mixed|eff:no|tok:13a",
        "<dt>Budget (states)</dt><dd>100</dd>",
        "no results for beam 10,1000; run with --beams 10,1000",
        "<b>bare</b>: no exact search has results; run with --exact",
        "<b>bare</b>: needs two or more references; run again with --reference FILE",
        "--reference-logprobs",
    ],
)
def test_the_page_states(study, statement):
    assert statement in page(study)


def test_a_run_without_results_replaces_an_earlier_report(tmp_path):
    store_run(tmp_path / "run", {"mt": Corpus(sources=["a"], references=[["b"], ["c"]])})
    (tmp_path / "out/figures").mkdir(parents=True)
    for name in ("mass.svg", "mine.svg"):
        (tmp_path / "out/figures" / name).touch()
    command = [sys.executable, "-m", "distsearch", "report", "run", "--to", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "out/index.html\n") and "1 of 1 lines lack results" in done.stderr
    assert [path.name for path in (tmp_path / "out/figures").iterdir()] == ["mine.svg"]
    assert (tmp_path / "out/data/mass.csv").read_text().startswith("setup,search,size,mean,")
    assert page(tmp_path / "out").count("no results yet") == len(EXHIBITS)


def test_odd_runs_draw_without_a_warning(tmp_path, recwarn, without_pdfs):
    corpus = Corpus(sources=["a"], references=[[""], [""]])
    records = [
        record(1, "beam", 1, status="failed", reason="NaN", setup="failed"),
        record(1, "beam", 1, ("", -1.0), setup="unproven"),
        record(1, "exact", 1, status="budget", setup="unproven"),
        record(1, "exact", 5, ("a", -1.0), setup="exact"),
    ]
    store_run(tmp_path / "run", dict.fromkeys(["failed", "unproven", "exact"], corpus), records)
    text = page(write_report([str(tmp_path / "run")], tmp_path / "out").parent)
    assert "failed search: 1 (NaN)" in text and "beam 1 scores 0" in text
    assert [str(warning.message) for warning in recwarn] == []


def test_setups_of_one_name_are_told_apart(tmp_path):
    for folder in ("small", "old/big", "new/big"):
        store_run(tmp_path / folder, {"default": Corpus(sources=["a"])})
    setups = load_setups([str(tmp_path / folder) for folder in ("small", "small/", "old/big", "new/big")])
    assert [setup.name for setup in setups] == ["small/default", "big-2/default", "big-3/default"]


@pytest.mark.parametrize(("retokenize", "score"), [(False, 0), (True, 100)])
def test_m2_from_the_store_with_and_without_retokenising(tmp_path, retokenize, score):
    m2 = ["S Yes , he go , too .", "A 3 4|||V|||goes|||REQUIRED|||-NONE-|||0"]
    scoring = Scoring(metric="m2", retokenize=retokenize)
    corpus = Corpus(sources=[m2[0][2:]], references=[["Yes , he goes , too ."]], m2=m2, scoring=scoring)
    store_run(tmp_path, {"mt": corpus}, [record(1, "beam", 1, ("Yes, he goes, too.", -1.0))])
    (setup,) = load_setups([str(tmp_path)])
    assert setup.quality.rows[0]["score"] == score
    assert any("retokenize: true" in caution for caution in cautions(setup)) != retokenize


def test_an_unfinished_beam_is_compared_with_greedy_on_its_own_lines(tmp_path):
    corpus = Corpus(sources=["a", "b"], references=[["a b c d", "e f g h"]])
    records = [record(1, "beam", size, ("a b c d", -1.0)) for size in (1, 4)] + [record(2, "beam", 1, ("x", -1.0))]
    store_run(tmp_path, {"mt": corpus}, records)
    greedy, beam = load_setups([str(tmp_path)])[0].quality.rows
    assert greedy["score"] < beam["score"] and (beam["sentences"], beam["change"]) == (1, 0)


def test_the_browser_says_when_it_is_cut(study, monkeypatch):
    setups = [(setup, setup.entries) for setup in load_setups([str(study.parent / "bare")])]
    whole, note = browser.browser_json(setups)
    assert (len(json.loads(whole)), note) == (30, None)
    monkeypatch.setattr(browser, "MAX_BYTES", len(whole) * 0.4)
    cut, note = browser.browser_json(setups)
    assert [entry["line"] for entry in json.loads(cut)] == list(range(1, 31, 3)) and "one sentence in 3" in note


@pytest.mark.parametrize(
    ("run", "to", "cause"),
    [
        ("none", "out", "not a run"),
        ("bare", "bare/manifest.json", "cannot write"),
        ("bare", "s3://a/b", "local folder"),
    ],
)
def test_mistakes(study, monkeypatch, run, to, cause):
    monkeypatch.chdir(study.parent)
    with pytest.raises(UserError, match=cause):
        write_report([run], to)


def test_an_unproven_list_is_shown_under_the_proven_mode(tmp_path):
    records = [
        record(1, "exact", 1, ("a", -1.0)),
        record(1, "exact", 3, ("b", -1.0), ("a", -1.0), ("c", -2.0), status="budget"),
        record(2, "exact", 1, ("", -9.0), status="budget"),
    ]
    store_run(tmp_path, {"mt": Corpus(sources=["x", "y"])}, records)
    (setup,) = load_setups([str(tmp_path)])
    assert ([text for text, *_ in setup.entries[0]["list"]], setup.entries[0]["proven"]) == (["a", "b", "c"], 1)
    assert [(row["proven"], row["sentences"], row["empty"]) for row in kinds.modes(setup)] == [(1, 1, 0), (0, 1, 1)]


def test_a_run_of_release_1_gives_a_whole_report_and_says_what_it_lacks(tmp_path, without_pdfs):
    """Its parts lack the column of traces, and a later job has added one that has it."""
    corpus = Corpus(sources=["x", "y"], references=[["a", "b"]])
    old = [record(1, "beam", 1, ("b", -2.0)), record(1, "exact", 1, ("a", -1.0))]
    new = [
        record(2, "beam", 1, ("a", -2.0), trace=Trace(["a", ""], [-0.5, -2.0], [-0.5, -2.0], [-0.5, -2.0])),
        record(2, "exact", 1, ("b", -1.0), trace=Trace(["b", ""], [-0.75, -1.0])),
    ]
    storage = store_run(tmp_path / "run", {"mt": corpus}, new)
    parquet.write_table(to_table(old).drop_columns("trace"), tmp_path / "run/records/0.parquet")
    assert Run(storage).table(columns=["trace.logprobs"])["trace"].is_null().to_pylist() == [True, True, False, False]
    compact(storage)
    assert list(Run(storage).records()) == old + new
    out = write_report([storage.uri], tmp_path / "out").parent
    rows = (out / "data/beam-losses-by-line.csv").read_text().splitlines()[1:]
    assert rows == ["mt,1,1,1,,,,,", "mt,2,1,1,1,b,0.25,2,0"]
    assert "unknown for 1 of 2 search errors, since their records hold no trace (an earlier release" in page(out)
