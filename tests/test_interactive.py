"""Python as a person uses it: at a prompt and in a notebook, with pandas, and with Ctrl-C."""

import io
import os
import signal
from dataclasses import fields, replace
from itertools import count

import lxml.html
import nbclient
import nbformat
import pandas
import pytest
import torch

import distsearch
from distsearch.api import progress_bar
from distsearch.corpus import Corpus
from distsearch.runs.export import export
from distsearch.runs.reader import Run
from examples.custom_model import Speller
from tests.checkpoints import random_model, tokenizer_for
from tests.services import PATH, ROOT
from tests.stored import store_run

ODD = "=1 <script>alert(1)</script> $x$ &amp;"


@pytest.fixture(scope="module")
def results():
    torch.manual_seed(0)
    searcher = distsearch.wrap_model(Speller(), min_length=3, max_length=5)
    return searcher.search(["abba", "", "ab"], exact=[1, 40], beams=2, draws=5, budget=12)


def with_odd_texts(result):
    record = result.exact[1]
    odd = replace(record, source=ODD, reason=ODD, hypotheses=(replace(record.hypotheses[0], text=ODD),))
    return distsearch.SentenceResult(ODD, exact={1: odd})


def test_a_result_prints_one_short_line_for_each_record(results):
    head, *lines = repr(results[0]).splitlines()
    assert "'abba'" in head and len(lines) == 4 and max(map(len, lines)) < 200
    record = results[0].exact[40]
    assert f"exact 40: budget, {record.proven} ranks certain, bound {record.bound:.6g}" in lines[-1]
    assert lines[-1].strip(" >") in repr(record)
    assert "skipped, as the line is blank" in repr(results[1])


def test_every_kind_of_record_is_shown(results):
    kinds = [each.name for each in fields(distsearch.SentenceResult)][1:]
    records = {kind: {1: replace(results[0].exact[1], search=kind)} for kind in kinds}
    assert [record.search for record in distsearch.SentenceResult("a", **records).records] == sorted(kinds)


def test_a_table_marks_the_ranks_that_are_in_doubt(results):
    record = results[0].exact[40]
    ranks = lxml.html.fromstring(record._repr_html_()).xpath("//td[3]/text()")
    assert len(ranks) > record.proven
    assert ranks == [f"{rank}{'?' * (rank > record.proven)}" for rank in range(1, len(ranks) + 1)]
    assert "and 90 more records" in type(results)(results * 10)._repr_html_()


def test_texts_stay_text_in_a_table(results):
    table = lxml.html.fromstring(with_odd_texts(results[0])._repr_html_())
    assert {element.tag for element in table.iter()} == {"table", "tr", "th", "td"}
    assert table.text_content().count(ODD) == 3


def test_a_frame_has_the_rows_and_columns_of_the_csv_export(results, tmp_path):
    records = [record for result in results for record in result.records]
    store_run(tmp_path, {"default": Corpus(sources=[result.source for result in results])}, records)
    frame = distsearch.to_pandas(results)
    assert len(frame) == sum(len(record.hypotheses) for record in records) > 10
    pandas.testing.assert_frame_equal(frame, distsearch.to_pandas(tmp_path))

    exported = "\n".join(export(Run(str(tmp_path)), "csv", None, None, None))
    frame["token_ids"] = [" ".join(map(str, ids)) for ids in frame["token_ids"]]
    pandas.testing.assert_frame_equal(frame, pandas.read_csv(io.StringIO(exported), dtype=dict(frame.dtypes)))


def test_a_frame_keeps_texts_as_they_are_and_may_be_empty(results, caplog):
    frame, empty = distsearch.to_pandas(with_odd_texts(results[0])), distsearch.to_pandas(results[1:2])
    assert (list(frame["text"]), str(frame["count"].dtype)) == ([ODD], "Int64")
    assert empty.empty and list(empty) == list(frame) and "4 record(s) have no hypothesis" in caplog.text
    with pytest.raises(distsearch.UserError, match=r"takes what Searcher\.search returns"):
        distsearch.to_pandas(results[0].exact)


@pytest.mark.parametrize(
    ("terminal", "quiet_seconds", "shown"), [(True, 0, True), (True, 999, False), (False, 0, False)]
)
def test_only_a_long_search_in_a_terminal_shows_progress(monkeypatch, capsys, terminal, quiet_seconds, shown):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress_bar, "QUIET_SECONDS", quiet_seconds)
    distsearch.wrap_model(Speller(), min_length=3).search(["abba", "ab"])
    out, err = capsys.readouterr()
    assert (out, "0/2 sentences" in err, bool(err)) == ("", shown, shown)


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_leaves_the_searcher_and_the_model_as_they_were(family, presses, monkeypatch):
    model = random_model(family).train()
    searcher = distsearch.wrap_model(model, tokenizer_for(family, model), prompt="h g f e ", max_length=4, pool_mb=8)

    def search():
        records = [record for result in searcher.search(["a b", "a c"], exact=5, beams=2) for record in result.records]
        return [(record.status, [found.token_ids for found in record.hypotheses]) for record in records]

    def attributes():
        return [(module.training, *vars(module)) for module in model.modules()]

    before, softmax = (search(), attributes()), torch.Tensor.softmax

    for moment in range(4):
        calls, went_on = count(), []

        def pressing(*arguments, moment=moment, calls=calls, went_on=went_on, **options):
            if next(calls) == moment:
                for _ in range(presses):
                    signal.raise_signal(signal.SIGINT)
                went_on.append(True)
            return softmax(*arguments, **options)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(torch.Tensor, "softmax", pressing)
            search()
        assert bool(went_on) == (presses == 1)  # one press lets the step end
        assert (search(), attributes()) == before
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


ENDLESS = 'searcher.search(["Good night."], exact=10_000, budget=10**8)'


@pytest.mark.download
def test_the_notebook_runs_and_a_long_search_in_it_shows_progress_until_it_is_interrupted(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # not the user's settings or kernels
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/first_answer.ipynb", 4)
    endless = nbformat.v4.new_code_cell(ENDLESS, metadata={"tags": ["raises-exception"]})
    notebook.cells += [endless, nbformat.v4.new_code_cell('searcher.search(["Good night."])[0]')]
    bars = []

    class Impatient(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            page = message["content"].get("data", {}).get("text/html", "")
            if cell.source == ENDLESS and "<progress" in page and not bars:
                bars.append(page)
                os.kill(self.km.provisioner.pid, signal.SIGINT)  # as the stop button does
            return super().process_message(message, cell, index)

    Impatient(notebook, timeout=600).execute()
    lists, frame, chances, stopped, again = (cell.outputs[-1] for cell in notebook.cells if cell.cell_type == "code")
    assert lists.data["text/html"].count("proven") == 3 and "Gute Nacht." in lists.data["text/html"]
    assert "The door is open." in frame.data["text/html"]
    assert chances.data["text/html"].count("proven") == 2
    assert stopped.get("ename") == "KeyboardInterrupt" and "0/1 sentences" in bars[0], stopped
    assert "exact 1: proven" in again.data["text/plain"] and "'Gute Nacht.'" in again.data["text/plain"]
