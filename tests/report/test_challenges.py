"""Outside systems from a job file to the report, and the sections that compare setups. Nothing here starts Ray."""

import csv
import html
import json
import re

import pytest
import sacrebleu
from pytest import approx

from distsearch import read_run, run_job
from distsearch.corpus import Corpus
from distsearch.records import Decoding, Searches, UserError
from distsearch.report import write_report
from distsearch.report.exhibit import fill
from distsearch.report.labels import domain_labels, system_labels
from distsearch.report.plotting import Series
from distsearch.report.sections import beam_size, comparisons, domains, errors
from distsearch.runs.annotations import Annotations, write_annotations
from distsearch.runs.export import export
from distsearch.runs.reader import Run
from tests.analysis.made import record
from tests.report.loaded import load_setups
from tests.stored import store_run

LONG = " ".join("abcdefghijk")
FILES = {
    "news.src": ["the cat sat down", "the =dog", "", LONG],
    "news.ref": ["die Katze saß da", "der Hund", "", LONG],
    "news.hyp": ["die die Katze saß da", "die Katze", "", LONG[:-4]],
    "news.links": ["0-0 1-2 2-3 2-1", "0-0 1-1", "", ""],
    "train.src": ["the the the cat", "the sat sat", "the sat"],
    "law.src": ["one two three four five"],
    "law.ref": ["a b c d e"],
    "law.hyp": ["a b c d x"],
}
JOB = """\
output: run
test_sets:
  news: {source: news.src, references: news.ref}
  law: {source: law.src, references: law.ref}
setups:
  rules@news: {hypotheses: news.hyp, alignment: news.links, train_source: train.src, kind: rules, train_size: 1e3}
  rules@law: {hypotheses: law.hyp}
  oracle@news: {hypotheses: news.ref, kind: rules, train_size: 5000}
"""


def write_job(folder):
    for name, lines in FILES.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    (folder / "job.yaml").write_text(JOB)
    return folder / "job.yaml"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    run_job(write_job(folder))
    for name in FILES:
        (folder / name).unlink()  # the run holds all that the report needs
    return write_report([str(folder / "run")], folder / "report").parent


def read(report, name, columns):
    def parsed(text):
        return approx(float(text)) if text[:1].isdigit() else text or None

    with (report / "data" / f"{name}.csv").open(newline="") as file:
        return [tuple(parsed(row[column]) for column in columns.split()) for row in csv.DictReader(file)]


def bleu(outputs, references):
    return sacrebleu.corpus_bleu(outputs, [references]).score


NEWS = bleu(FILES["news.hyp"], FILES["news.ref"])


def test_rare_words(report):
    assert read(report, "rare-words", "setup min_frequency max_frequency words precision deleted") == [
        ("rules@news", 0, 0, 13, 0, 12 / 13),  # down, =dog (linked to a wrong word) and the long line
        ("rules@news", 1, 1, 1, 1, 0),  # cat
        ("rules@news", 2, 3, 1, (1 + 1 / 2) / 2, 0),  # sat: saß, and one of two "die" for the reference's one
        ("rules@news", 4, 7, 2, (1 / 2 + 0) / 2, 0),  # the
    ]


def test_the_matrix_and_the_learning_curve(report):
    law = bleu(FILES["law.hyp"], FILES["law.ref"])
    cells = [("rules", "news", NEWS), ("rules", "law", law), ("oracle", "news", 100)]
    assert read(report, "domains", "system test_set score") == cells
    assert read(report, "training-size", "kind train_size score mass") == [
        ("rules", 1000, NEWS, None),
        ("rules", 5000, 100, None),
    ]
    assert read(report, "quality", "setup search size score")[0] == ("rules@news", "given", 1, NEWS)


def test_the_matrix_leaves_out_variants_on_one_test_set(tmp_path, without_images):
    setups = [
        ("whole@news", "whole", "small"),
        ("whole@law", "whole", "small"),
        ("half@news", "half", "small"),
        ("normalised@news", "whole", None),
        ("rival@law", "rival", None),
    ]
    for name, model, kind in setups:
        test_set = name.partition("@")[2]
        corpus = Corpus(sources=FILES[f"{test_set}.src"][:1], references=[FILES[f"{test_set}.ref"][:1]])
        records = [record(1, "beam", 1, ("der Hund", -1.0), setup=name)]
        store_run(tmp_path / name, {name: corpus}, records, model=model, kind=kind, main_beam=1)
    report = write_report([str(tmp_path / name) for name, _, _ in setups], tmp_path / "report").parent
    assert read(report, "domains", "system test_set") == [("whole", "news"), ("whole", "law"), ("rival", "law")]


def test_the_matrix_names_a_test_set_without_references(tmp_path):
    references_of = {"whole@news": [["der Hund"]], "whole@law": [["das Recht"]], "other@chat": []}
    for name, references in references_of.items():
        model, test_set = name.split("@")
        corpus = Corpus(sources=[f"some {test_set}"], references=references)
        records = [record(1, "beam", 1, ("der Hund", -1.0), setup=name)]
        store_run(tmp_path / name, {name: corpus}, records, model=model, kind="small", main_beam=1)
    setups = load_setups([str(tmp_path / name) for name in references_of])
    ((note, names),) = fill(domains.SECTION.exhibits[0], setups).notes.items()
    assert "reference" in note and names == ["other@chat"]


def test_long_sentences(report):
    assert read(report, "long-sentences", "unit min_length max_length sentences score length_ratio")[:2] == [
        ("words", 1, 9, 2, bleu(FILES["news.hyp"][:2], FILES["news.ref"][:2]), 7 / 6),
        ("words", 10, 19, 1, bleu(FILES["news.hyp"][3:], [LONG]), 9 / 11),
    ]


def test_a_system_has_one_colour_on_all_its_test_sets(report):
    texts = re.findall("<!-- (.*) -->", (report / "figures" / "long-sentences.svg").read_text())
    assert [text for text in texts if text.startswith(("rules", "oracle"))] == ["rules", "oracle"]


def test_sections_without_data_are_left_out_and_say_what_they_need(report):
    page = html.unescape((report / "index.html").read_text())
    assert 'id="rare-words-section"' in page and "<b>Word alignment</b>: needs --attention" in page
    assert 'id="word-alignment-section"' not in page and 'id="search-errors-section"' not in page


def test_given_outputs_are_exported_without_scores(report):
    run = Run(str(report.parent / "run"))
    assert list(export(run, "text", "rules@news", None, None)) == FILES["news.hyp"]
    expected = [{"text": "a b c d x", "token_ids": None, "logprob": None, "score": None, "count": None}]
    (line,) = map(json.loads, export(run, "jsonl", "rules@law", None, None))
    assert (line["search"], line["size"], line["status"], line["hypotheses"]) == ("given", 1, "done", expected)
    assert read_run(run.uri, setup="rules@law")["hypotheses"].to_pylist() == [expected]


def test_changed_outputs_replace_the_stored_ones(tmp_path):
    job = write_job(tmp_path)
    run_job(job)
    (tmp_path / "law.hyp").write_text("better\n")
    job.write_text(JOB.replace("alignment: news.links, train_source: train.src, ", ""))
    run_job(job)
    assert [row[0]["text"] for row in read_run(tmp_path / "run", setup="rules@law")["hypotheses"].to_pylist()] == [
        "better"
    ]
    notes = load_setups([str(tmp_path / "run")])[0].annotations
    assert (notes.frequencies["the"], notes.links[2]) == (5, ("die Katze", "0-0 1-1"))
    job.write_text(JOB.replace("hypotheses: law.hyp", "model: org/name"))
    with pytest.raises(UserError, match="a model and an outside system's hypotheses changed places"):
        run_job(job)


def test_links_are_made_once_and_again_when_the_outputs_change(tmp_path, caplog):
    caplog.set_level("INFO", "distsearch")
    job = write_job(tmp_path)
    job.write_text(JOB.replace("alignment: news.links, ", ""))
    run_job(job)
    run_job(job)
    assert caplog.text.count("aligning the words of 4 output(s)") == 1
    (tmp_path / "news.hyp").write_text("die Katze\nder Hund\n\n\n")
    run_job(job)
    links = load_setups([str(tmp_path / "run")])[0].annotations.links
    assert (links[2][0], links[4]) == ("der Hund", ("", ""))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("news.hyp", "one\n", "has 4 lines but .*news.hyp has 1"),
        ("news.links", "0-0\n", "has 4 lines but .*news.links has 1"),
        ("news.links", "0-0\n1p2\n\n\n", "line 2 has '1p2'"),
        ("news.links", "0-0\n1-1 2-2\n\n\n", "line 2 has the link 2-2, but that source has 2 words"),
        ("train.src", "", "train.src is empty"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_stored(tmp_path, name, text, message):
    job = write_job(tmp_path)
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        run_job(job)
    assert not (tmp_path / "run").exists()


def test_a_trifling_change_with_beam_size_looks_small():
    common = {"group": 0, "test_set": "news", "search": "beam", "length_penalty": 0, "metric": "bleu", "sentences": 9}
    points = [(1, 58.4, 1.0068, 1), (4, 57.6, 1.006, 0)]
    rows = [common | dict(zip(("size", "score", "length_ratio", "best"), point, strict=True)) for point in points]
    quality, ratio = beam_size.SECTION.exhibits[0].draw([Series("a", 0, rows)]).axes
    assert (quality.get_ylim(), ratio.get_ylim()) == (approx((55.5, 60.5)), approx((0.9564, 1.0564)))


def test_beam_sizes_with_and_without_normalisation_beside_an_outside_system(tmp_path, report, without_pdfs):
    corpus = Corpus(sources=FILES["news.src"], references=[FILES["news.ref"]])
    sweeps = {"plain": (0, [LONG[:-4], LONG[:-2], "a b"]), "normalised": (1, [LONG[:-4], LONG[:-2], LONG])}
    for name, (penalty, texts) in sweeps.items():
        records = [
            record(4, "beam", size, (text, -1.0), setup=name) for size, text in zip((1, 4, 50), texts, strict=True)
        ]
        settings = {"searches": Searches(beams=(1, 4, 50)), "decoding": Decoding(length_penalty=penalty), "lines": [4]}
        storage = store_run(tmp_path / name, {name: corpus}, records, main_beam=4, **settings)
        write_annotations(storage, name, Annotations(subwords={4: 85 if name == "plain" else 3}))
    runs = [str(tmp_path / "plain"), str(tmp_path / "normalised"), str(report.parent / "run")]
    both = write_report(runs, tmp_path / "report").parent
    rows = read(both, "beam-size", "setup length_penalty size best length_ratio")
    assert [row for row in rows if row[3] == 1][:2] == [("plain", 0, 4, 1, 10 / 11), ("normalised", 1, 50, 1, 1)]
    assert [row[0] for row in rows[6:]] == ["rules@news", "oracle@news"]
    assert read(both, "long-sentences", "setup unit min_length max_length score")[:2] == [
        (name, "subwords", 80, None, bleu([LONG[:-2]], [LONG])) for name in sweeps
    ]
    setups = load_setups(runs)
    assert list(system_labels(setups).values())[:3] == ["synthetic", "synthetic, length penalty 1", "rules"]
    assert list(domain_labels(setups).values()) == ["news", "news", "news", "law", "news"]


def test_a_setup_with_no_verdict_is_in_the_data_of_search_errors_but_not_their_figure(tmp_path, monkeypatch):
    monkeypatch.setattr("distsearch.report.build.SECTIONS", [errors.SECTION, comparisons.SECTION])
    corpus = Corpus(sources=FILES["law.src"], references=[FILES["law.ref"]])
    records = [record(1, "beam", 1, ("a", -1.0), setup=name) for name in ("judged", "unjudged")]
    records.append(record(1, "exact", 1, ("a", -1.0), setup="judged"))
    store_run(tmp_path / "run", {"judged": corpus, "unjudged": corpus}, records)
    report = write_report([str(tmp_path / "run")], tmp_path / "report").parent
    assert read(report, "search-errors", "setup unknown") == [("judged", 0), ("unjudged", 1)]
    figure = (report / "figures" / "search-errors.svg").read_text()
    assert "judged" in figure and "unjudged" not in figure
