"""Exports for other tools, their scores on the way back, and reports with several metrics."""

import csv
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pandas
import pytest
import sacrebleu

from distsearch.corpus import Corpus
from distsearch.records import Searches
from distsearch.report.cautions import cautions
from distsearch.report.findings import findings
from distsearch.report.metrics import MetricChoice
from distsearch.runs.plan import plan_setup
from distsearch.runs.reader import Run
from tests.program import distsearch, write
from tests.report.loaded import load_setups
from tests.stored import record, store_run

SETUP, FOLDER = "../a", "aligned/%2E.%2Fa"
CORPUS = Corpus(
    sources=["one", "not searched", "three\u2028lines", "four", "no reference"],
    references=[
        ["the cat sat on the mat", "x", "a dog ran in the park", "it rains", None],
        [None, "y", "one dog ran through a park", None, None],
    ],
)
LINES = [1, 3, 4]
OUTPUTS = {1: ["the cat is on the mat", "a dog\nran", ""], 4: ["the cat sat on the mat", "a dog ran in a park", ""]}
REFERENCES = [[texts[line - 1] for line in LINES] for texts in CORPUS.references]


def store(uri, outputs=OUTPUTS):
    records = [record(4, size=size, status="skipped", texts=(), setup=SETUP) for size in outputs]
    for size, texts in outputs.items():
        records += [record(n, size=size, texts=[t], setup=SETUP) for n, t in [(1, texts[0]), (3, texts[1]), (5, "z")]]
    store_run(uri, {SETUP: CORPUS}, records, searches=Searches(beams=(1, 4)), lines=[*LINES, 5])


@pytest.fixture(autouse=True)
def _exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store("run")
    assert distsearch("export run --format aligned --to aligned").out == f"{FOLDER}\n"


def test_the_export_has_just_the_searched_lines_that_can_be_scored():
    files = {str(path.relative_to(FOLDER)): path.read_text().splitlines() for path in Path(FOLDER).rglob("*.txt")}
    assert files == {
        "lines.txt": ["1", "3", "4"],
        "source.txt": ["one", "three lines", "four"],
        "reference-1.txt": REFERENCES[0],
        "reference-2.txt": ["the cat sat on the mat", "one dog ran through a park", "it rains"],
        "outputs/beam-1.txt": ["the cat is on the mat", "a dog ran", ""],
        "outputs/beam-4.txt": OUTPUTS[4],
    }


def test_sentence_scores_of_an_outside_command_join_the_report(without_images):
    for size in OUTPUTS:
        command = f"-m sacrebleu reference-1.txt reference-2.txt -i outputs/beam-{size}.txt -m chrf -sl -b -w 6"
        scores = subprocess.check_output([sys.executable, *command.split()], cwd=FOLDER)
        Path(FOLDER, f"outputs/beam-{size}.outside").write_bytes(scores)
    Path("report/data").mkdir(parents=True)
    write("report/data/beam-size.chrf.csv", "from an earlier report")
    done = distsearch(
        "report run --to report --metric ter --metric bleu --scores outside=aligned --higher-is-better outside"
    )
    assert done.status == 0 and "1 of 4 lines have no reference" in done.err

    def mean_chrf(outputs, references):
        pairs = zip(outputs, zip(*references, strict=True), strict=True)
        return fmean(sacrebleu.sentence_chrf(text, list(filter(None, texts))).score for text, texts in pairs)

    expected = {}
    for size, outputs in OUTPUTS.items():
        expected["ter", size] = sacrebleu.corpus_ter(outputs, REFERENCES).score
        expected["bleu", size] = sacrebleu.corpus_bleu(outputs, REFERENCES).score
        expected["outside", size] = mean_chrf(outputs, REFERENCES)
    table = pandas.read_csv("report/data/quality.csv").set_index(["metric", "size"])
    assert table["score"].to_dict() == pytest.approx(expected, abs=1e-5)
    assert (table["sentences"] == 3).all() and (table["low"] < table["high"]).all()
    assert table["change"]["outside", 4] == pytest.approx(expected["outside", 4] / expected["outside", 1] - 1)
    for name, metric in [("beam-size", "ter"), ("beam-size.bleu", "bleu"), ("beam-size.outside", "outside")]:
        best = pandas.read_csv(f"report/data/{name}.csv").query("best == 1")
        assert best[["metric", "size"]].values.tolist() == [[metric, 4]]
        assert Path(f"report/figures/{name}.pdf").is_file()
    assert not Path("report/data/beam-size.chrf.csv").exists()


@pytest.mark.parametrize(
    ("scores", "flags", "message"),
    [
        ([1, 2], "--scores s=aligned", "beam-4.txt has 3 lines but .*beam-4.s has 2"),
        ([1, 2, 3, 2], "--scores s=aligned", "beam-4.txt has 3 lines but .*beam-4.s has 4"),
        ([1, "nan", 3], "--scores s=aligned", "line 2 is 'nan'"),
        ([1, "0,5", 3], "--scores s=aligned", "line 2 is '0,5'"),
        ([1, 2, 3], "--scores other=aligned", "no sentence scores for other"),
        ([1, 2, 3], "--scores bleu=aligned", "cannot be named bleu"),
        ([1, 2, 3], "--scores aligned", "takes NAME=DIR"),
        ([1, 2, 3], "--metric m2", "needs an M2 file"),
        ([1, 2, 3], "--metric comet", "must be one of"),
    ],
)
def test_scores_that_do_not_line_up_are_refused(scores, flags, message):
    write(f"{FOLDER}/outputs/beam-4.s", *scores)
    done = distsearch(f"report run --to report {flags}")
    assert (done.status, done.err.count("\n")) == (2, 1) and re.search(message, done.err)
    assert not Path("report").exists()


def test_scores_of_other_outputs_are_refused_though_the_counts_agree():
    write(f"{FOLDER}/outputs/beam-4.s", 1, 2, 3)
    store("later", OUTPUTS | {4: ["the cat sat on the mat", "a better output", ""]})
    assert "does not hold the run's text for line 3" in distsearch("report later --to r --scores s=aligned").err
    assert "exists with other text" in distsearch("export later --format aligned --to aligned").err
    assert distsearch("export later --format aligned --to second").status == 0
    write(f"{FOLDER}/outputs/beam-4.s".replace("aligned", "second"), -0.25, -0.5, "-7.5e-1", "")
    first, second = load_setups(["run", "later"], MetricChoice(["s"], ["s=aligned", "s=second"]))
    assert [setup.quality.of(("beam", 4))["score"] for setup in (first, second)] == [2, -0.5]
    assert [finding.claim for finding in findings(second, {})] == ["Beam 4 scores −0.500 in s."]
    assert "Scoring: s has no sentence scores for beam 1." in cautions(second)


def test_a_row_counts_only_the_lines_that_it_scores():
    records = [record(line, "exact", status="budget", texts=[text]) for line, text in [(1, "the cat"), (5, "")]]
    store_run("unproven", {"a": CORPUS}, records)
    (row,) = load_setups(["unproven"])[0].quality.rows
    assert (row["sentences"], row["unproven"], row["empty"]) == (1, 1, 0)


def test_precision_and_recall_stand_beside_m2():
    m2 = ["S he go to to school", "A 1 2|||V|||goes|||REQUIRED|||-NONE-|||0", "A 3 4|||U||||||REQUIRED|||-NONE-|||0"]
    corpus = Corpus(sources=[m2[0][2:]], references=[["he goes to school"]], m2=m2)
    store_run("gec", {"a": corpus}, [record(1, texts=["he goes to to school"])])
    (setup,) = load_setups(["gec"], MetricChoice(["m2", "wer"]))
    rows = [[quality.rows[0][name] for name in ("score", "precision", "recall")] for quality in setup.qualities]
    assert rows == [[pytest.approx(250 / 3), 100, 50], [25, None, None]]
    distsearch("export gec --format aligned --to aligned")
    assert Path("aligned/a/reference.m2").read_text() == "\n".join(m2) + "\n\n"


def test_a_missing_reference_has_no_logprob_to_wait_for():
    run = Run("run")
    stored = run.setup(SETUP).model_copy(update={"reference_logprobs": True})
    assert plan_setup(SETUP, stored, run.test_set(SETUP), run.index()).missing == {
        1: (("reference", 1),),
        3: (("reference", 1), ("reference", 2)),
        4: (("reference", 1),),
    }


def test_csv_keeps_text_as_text():
    texts = ['say "no", twice', "two\nlines\r", "=1+1", "- a dash", "'=quoted", "'tis", "NA", "", "Grüße"]
    records = [record(1, size=9, texts=texts), record(2, size=9, status="skipped", texts=())]
    store_run("odd", {"a": Corpus(sources=["a", ""])}, records)
    done = distsearch("export odd --format csv")
    assert done.out.startswith("\ufeff") and "1 record(s) have no hypothesis" in done.err
    assert not any(cell.startswith(("=", "- ")) for row in csv.reader(io.StringIO(done.out, "")) for cell in row)
    path = distsearch("export odd --format csv --to sheets").out.strip()
    assert Path(path).read_bytes() == done.out.encode()
    table = pandas.read_csv(path, keep_default_na=False)
    assert table["text"].str.replace(r"^'(?='*[=+\-@\t\r])", "", regex=True).tolist() == texts
    assert table[["setup", "line", "rank", "logprob"]].values.tolist() == [["a", 1, n, -n] for n in range(1, 10)]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_full_disk_gets_one_line():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(
            [sys.executable, "-m", "distsearch", "export", "run"], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1) and b"No space left" in done.stderr


def test_a_folder_that_cannot_be_written_gets_one_line():
    shutil.rmtree("aligned")
    write("aligned", "a file")
    done = distsearch("export run --format aligned --to aligned")
    assert done.status == 2 and "cannot write the export to aligned" in done.err
