"""What a report with default settings says of two setups with beams, exact lists, draws and MBR."""

import html
import re

import pandas
import pytest
import sacrebleu
from matplotlib.text import Text
from pytest import approx

from distsearch.analysis import summarise
from distsearch.cli.tables import print_statistics
from distsearch.corpus import Corpus
from distsearch.report.browser import token_span
from distsearch.report.exhibit import fill
from distsearch.report.findings import findings
from distsearch.report.plotting import Series
from distsearch.report.provenance import provenance
from distsearch.report.sections import SECTIONS, uncertainty
from tests.analysis.made import record
from tests.report.loaded import load_setups
from tests.report.pair import CORPUS, FIRST, LINES, SECOND, text
from tests.stored import store_run

EXHIBITS = {exhibit.name: exhibit for section in SECTIONS for exhibit in section.exhibits}


def prose(report):
    page = (report / "index.html").read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def table(report, name):
    return pandas.read_csv(report / f"data/{name}.csv")


def bleu(setup, search):
    return sacrebleu.corpus_bleu([text(setup, search, line) for line in LINES], CORPUS.references).score


@pytest.mark.parametrize(
    ("search", "verdict"),
    [("exact 1", "cannot be told apart from"), ("MBR 4", "cannot be told apart from"), ("draws 4", "is worse than")],
)
def test_findings_test_against_the_main_beam(pair, search, verdict):
    ours, theirs = bleu(FIRST, search.split()[0]), bleu(FIRST, "beam 4")
    assert f"In BLEU, {search} {verdict} beam 4: {ours:.2f} against {theirs:.2f}." in prose(pair)


def test_every_other_search_meets_the_main_beam(pair):
    rows = table(pair, "search-comparisons").query("setup == @FIRST")
    assert rows["size"].tolist() == [1, 10, 4, 1, 5, 4] and set(rows["baseline_size"]) == {4}
    assert rows["differing"].dropna().tolist() == [23, 2, 2, 2, 2]
    assert rows["difference"].iloc[0] == approx(bleu(FIRST, "beam 1") - bleu(FIRST, "beam 4"))


def test_the_first_setup_is_the_baseline(pair):
    assert set(table(pair, "comparisons")["baseline"]) == {FIRST}
    assert f"{SECOND} is worse than {FIRST}: {bleu(SECOND, 'beam 4'):.2f} against" in prose(pair)
    assert "--baseline chooses another" in prose(pair)


def test_each_test_set_has_its_own_baseline_which_has_scores(tmp_path):
    law = Corpus(sources=["law"], references=[["Recht"]])
    corpora = {"not begun": law, "a@news": CORPUS, "a@law": law, "b@law": law, "b@news": CORPUS}
    corpora["alone"] = Corpus(sources=["chat"])
    store_run(tmp_path, corpora, [record(1, "beam", 1, ("x", -1.0), setup=name) for name in list(corpora)[1:]])
    filled = fill(EXHIBITS["comparisons"], load_setups([str(tmp_path)]))
    assert [(row["setup"], row["baseline"]) for row in filled.rows] == [("b@law", "a@law"), ("b@news", "a@news")]
    assert list(filled.notes.values()) == [["not begun"]]


def test_all_tables_count_the_same_outputs_as_unproven(pair):
    for name in ("quality", "search-comparisons", "decoders", "output-kinds"):
        assert set(table(pair, name).query("search == 'exact'")["unproven"]) == {2}


def test_a_search_has_one_name_in_text_and_figures(pair):
    setups = load_setups([str(pair.parent / "run")])
    labels = []
    for name in ("quality-by-beam", "output-kinds", "decoders-plot", "greedy-errors-by-length", "lists-solved"):
        figure = EXHIBITS[name].draw(fill(EXHIBITS[name], setups).series)
        labels += [each.get_text() for each in figure.findobj(Text)]
    assert {"beam 1", "exact 1", "MBR 4", "draws 4"} <= set(labels) and "mode" not in labels
    assert not re.findall(
        "greedy|sampl(?:es|ing)|MBR over", " ".join([prose(pair), *labels]).replace("resampl", ""), re.I
    )


def test_a_dash_stands_only_where_the_data_has_no_value(pair):
    filled = fill(EXHIBITS["correlations"], load_setups([str(pair.parent / "run")]))
    row = {"measure": "mass", "sentences": 9, "unknown": 0, "p_value": 0.9, "p_value_known": 0.9}
    filled.series.append(Series("known", 2, [row | {"rho": 0.0097, "rho_known": 0.0097}]))
    pairs = [
        (data[column], printed[heading])
        for data, printed in zip(filled.rows, filled.printed, strict=True)
        for column, heading in (("rho", "ρ"), ("rho_known", "ρ, known only"), ("p_value_known", "p, known only"))
    ]
    assert all((value is None) == (shown == "–") for value, shown in pairs)
    assert pairs[-2] == (0.0097, "0.01") and (None, "–") in pairs


@pytest.mark.parametrize(("unknown", "solid"), [(4, 0), (0, 100)])
def test_a_bar_with_unproven_sentences_is_not_solid(unknown, solid):
    row = {"length": "0-10", "sentences": 5, "unknown": unknown, "mean": 100, "sem": 1, "mean_known": 100}
    (axes,) = uncertainty.STATES.draw_by_length([Series("a", 0, [row])]).axes
    heights = {bool(bar.get_hatch()): bar.get_height() for bar in axes.patches}
    assert heights == {False: solid} | ({True: 100} if unknown else {})


def test_a_main_beam_of_which_nothing_is_known_is_said_to_be_unknown(tmp_path):
    records = [record(1, "beam", 1, ("b", -2.0)), record(1, "beam", 4, ("a", -1.0))]
    store_run(tmp_path, {"mt": CORPUS}, [*records, record(1, "exact", 1, ("a", -1.0), status="budget")], main_beam=4)
    claim, detail, _ = next(findings(*load_setups([str(tmp_path)]), {}))
    assert claim == "Whether beam 4 misses the mode is unknown on 1 of 1 sentence."
    assert "beam 1 the rate is 100.0%" in detail


def test_the_terminal_does_not_round_a_doubt_away(capsys):
    records = [record(line, search, 1, ("a", -1.0)) for line in range(2, 2101) for search in ("beam", "exact")]
    records += [record(1, "beam", 1, ("a", -1.0)), record(1, "exact", 1, ("a", -1.0), status="budget")]
    print_statistics(summarise(records).values())
    printed = capsys.readouterr().out
    assert "0.0% to <0.1%" in printed and "2,099 of 2,100 (>99.9%)" in printed and "100.0%" not in printed


@pytest.mark.parametrize(
    "fact",
    [
        "temperature = 0.7",
        "draw_seed = 0",
        "length_penalty = 0.0",
        "max_length = 256 (or the model's limit if lower)",
        "Source data/trains.en",
        "Searches beam 1, beam 4, beam 10, draws 4, exact 1, exact 5, MBR 4 Main beam 4 Budget (states) 100",
        "BLEU (higher is better), nrefs:2",
    ],
)
def test_provenance_has_what_a_methods_section_needs(pair, fact):
    assert fact in prose(pair)


def test_provenance_names_the_lines_and_no_setting_that_nothing_read(tmp_path):
    store_run(tmp_path, {"mt": CORPUS}, [record(line, "beam", 1, ("a", -1.0)) for line in (2, 3, 4, 9)])
    facts = provenance(*load_setups([str(tmp_path)]))
    assert facts["Lines"] == "4 of 24: 2-4,9" and "prompt" in facts["Not set"]
    assert not re.search("temperature|tolerance|Budget", str(facts))


@pytest.mark.parametrize(
    ("output", "tokens", "marked"),
    [
        ("an Anna an", ["an", "An", "na", "an", ""], ["[an] Anna an", "an [An]na an", "an An[na] an", "an Anna [an]"]),
        ("a 猫 b", ["a", "", "\ufffd", " b", ""], ["[a] 猫 b", "a[ 猫 ]b", "a[ 猫 ]b", "a 猫 [b]", "a 猫 b[]"]),
    ],
)
def test_a_token_is_found_in_its_text(output, tokens, marked):
    spans = [token_span(output, tokens, step) for step in range(1, len(marked) + 1)]
    assert [f"{output[:start]}[{output[start:end]}]{output[end:]}" for start, end in spans] == marked
