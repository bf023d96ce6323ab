import csv
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import duckdb
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.corpus import Corpus
from distsearch.records import Attention, Hypothesis, Record, UserError
from distsearch.runs import compaction, index, parts
from distsearch.runs.annotations import read_annotations
from distsearch.runs.compaction import compact, merge_fresh_parts
from distsearch.runs.export import export
from distsearch.runs.parts import list_parts, write_part
from distsearch.runs.reader import Run
from distsearch.runs.storage import Storage, StorageError
from tests.stored import record, store_run

CORPORA = {"a": Corpus(sources=["s"] * 50), "é": Corpus(sources=["s"] * 50)}
OUTCOMES = [("failed", None), ("budget", 10), ("budget", 20), ("proven", 10), ("proven", 20), ("skipped", None)]
RECORDS = st.builds(
    lambda setup, line, search, outcome: record(line, search, 1, outcome[0], setup=setup, budget=outcome[1]),
    *(st.sampled_from(choices) for choices in (list(CORPORA), [1, 2, 10], ["beam", "exact"], OUTCOMES)),
)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(parts, "ROW_GROUP_BYTES", 500)
    monkeypatch.setattr(index, "_WINDOW_BYTES", 1000)
    monkeypatch.setattr(compaction, "MERGED_PART_BYTES", 5000)


@settings(max_examples=40)
@given(st.lists(st.lists(RECORDS, min_size=1, unique_by=lambda found: found.key), max_size=5))
def test_the_best_record_of_each_key_stands_before_and_after_compaction(tmp_path_factory, small_pieces, written):
    written = [[replace(found, states=number) for found in part] for number, part in enumerate(written)]
    storage = store_run(tmp_path_factory.mktemp("run"), CORPORA, *written)
    ranked = sorted(
        (found for part in written for found in part),
        key=lambda found: ({"failed": 0, "budget": 1}.get(found.status, 2), found.budget or 0, found.states),
    )
    best = sorted({found.key: found for found in ranked}.values(), key=lambda found: found.key)
    assert list(Run(storage).records()) == best
    compact(storage)
    assert list(Run(storage).records()) == best


def scattered_run(folder):
    records = [record(line, size=size, texts="xyz"[:size]) for line in range(1, 51) for size in (1, 3)]
    shuffled = random.Random(0).sample(records, len(records))
    return store_run(folder, CORPORA, *(shuffled[n::7] for n in range(7)), shuffled[:9]), records


def test_other_tools_read_each_record_of_a_compacted_run_once(tmp_path, small_pieces):
    storage, _ = scattered_run(tmp_path)
    compact(storage)
    merged = list_parts(storage)
    assert len(merged) > 1
    assert len(pandas.read_parquet(tmp_path / "records")) == 100
    query = f"select count(*), sum(len(hypotheses)), min(hypotheses[1].text) from '{tmp_path}/records/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(100, 200, "x")]
    compact(storage)
    assert list_parts(storage) == merged


def test_a_reader_carries_on_when_its_parts_are_compacted_away(tmp_path, small_pieces):
    storage, records = scattered_run(tmp_path)
    reader = Run(storage).records()
    start = [next(reader) for _ in range(10)]
    compact(storage)
    assert [*start, *reader] == records


@pytest.mark.parametrize("operation", ["write", "delete"])
def test_a_compaction_that_dies_halfway_loses_nothing(tmp_path, small_pieces, monkeypatch, operation):
    storage, records = scattered_run(tmp_path)
    real, allowed = getattr(storage, operation), iter(range(1))

    def once_then_fail(*arguments):
        if next(allowed, None) is None:
            raise StorageError("gone")
        real(*arguments)

    monkeypatch.setattr(storage, operation, once_then_fail)
    with pytest.raises(StorageError):
        compact(storage)
    assert list(Run(storage).records()) == records
    compact(Storage(str(tmp_path)))
    assert len(pandas.read_parquet(tmp_path / "records")) == len(records)


def test_a_merge_in_mid_run_leaves_earlier_merges_alone(tmp_path):
    storage, records = scattered_run(tmp_path)
    merge_fresh_parts(storage)
    (first,) = list_parts(storage)
    late = [record(line, setup="é") for line in (1, 2)]
    for found in late:
        write_part(storage, [found])
    merge_fresh_parts(storage)
    assert first in list_parts(storage) and len(list_parts(storage)) == 2
    assert list(Run(storage).records()) == records + late


def test_a_reader_can_choose_rows_columns_and_list_length(tmp_path):
    run = Run(scattered_run(tmp_path)[0])
    assert list(run.records("a", "beam", 3, lines=[7], top=2)) == [record(7, size=3, texts="xy")]
    assert run.table("a", ["hypotheses.score"]).slice(0, 1).to_pylist() == [
        {"setup": "a", "line": 1, "search": "beam", "size": 1, "hypotheses": [{"score": -1.0}]}
    ]
    assert len(run.table("é")) == 0


def test_a_damaged_part_is_named(tmp_path):
    storage, _ = scattered_run(tmp_path)
    path = tmp_path / "records" / list_parts(storage)[2].name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=f"{path.name} is damaged"):
        Run(storage).table()


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="upgrade distsearch"):
        Run(str(tmp_path))


def test_a_run_stored_in_format_1_opens_whole():
    """The folder must never be written again: it stands for users' runs."""
    run = Run(str(Path(__file__).with_name("format-1")))
    assert (run.setup("a").decoding.prompt, run.setup("a").line_numbers()) == ("fix: ", [1, 2])
    assert run.test_set("a") == Corpus(sources=["Gute Nacht.", ""], references=[["Good night.", ""]])
    found = (Hypothesis("Good night.", (11, 12, 1), -0.5, -0.25),)
    attention = Attention([[0, 4], [5, 11]], [[0, 4], [5, 11], [0, 0]], [[[0.75, 0.25], [0, 1], [0.5, 0.5]]])
    notes = read_annotations(run.storage, "a")
    assert (notes.subwords, notes.frequencies, notes.links) == ({1: 3}, {"Gute": 2}, {1: ("Good night.", "0-0")})
    assert (run.setup("b").model, run.setup("b").train_size) == (None, 9)
    assert [(record.search, record.hypotheses[0].text) for record in run.records("b")] == [("given", "Night.")]
    assert list(run.records("a")) == [
        Record("a", 1, "Gute Nacht.", "attention", 4, "done", hypotheses=found, attention=attention),
        Record("a", 1, "Gute Nacht.", "exact", 1, "proven", None, 100, 31, 29, 1, -2.5, False, 0.6, found),
        Record("a", 2, "", "exact", 1, "skipped", "blank line"),
    ]


@pytest.mark.parametrize("merge", [lambda storage: None, merge_fresh_parts, compact])
def test_parts_of_release_1_mix_with_parts_that_have_later_columns(tmp_path, merge):
    storage = Storage(str(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")))
    old = list(Run(storage).records())
    drawn = (Hypothesis("x", (5, 1), -1.0, -1.0, 3), Hypothesis("y", (6, 1), -2.0, -2.0, 1))
    new = [
        Record("a", 1, "Gute Nacht.", "draws", 4, "done", hypotheses=drawn),
        Record("a", 1, "Gute Nacht.", "probability", 1, "budget", proven=0, mass=0.25, mass_bound=0.5),
    ]
    write_part(storage, new)
    merge(storage)
    run = Run(storage)
    assert len(old) == 4 and list(run.records()) == sorted(old + new, key=lambda found: found.key)
    counts = [[None], [3, 1], [None], [], [], [None]]
    assert [[each.count for each in found.hypotheses] for found in run.records(text=False)] == counts
    alone = run.table(columns=["hypotheses.count", "mass_bound"]).to_pylist()
    assert [row["hypotheses"] for row in alone] == [[{"count": count} for count in each] for each in counts]
    assert [row["mass_bound"] for row in alone] == [None, None, None, 0.5, None, None]
    exported = [json.loads(line) for line in export(run, "jsonl", None, None, None)]
    assert [[each["count"] for each in row["hypotheses"]] for row in exported] == counts
    assert list(exported[3].items())[-5:-3] == [("floor_estimate", None), ("mass_bound", 0.5)]
    header, *rows = csv.reader(export(run, "csv", None, None, None))
    assert header[-7:] == ["score", "floor_estimate", "mass_bound", "count", "estimate", "estimate_error", "text_gap"]
    assert [row[-4] for row in rows] == ["", "3", "1", "", ""]


def test_only_one_of_two_creators_wins(tmp_path):
    storage = Storage(str(tmp_path))
    storage.write("x/y", b"first", create=True)
    with pytest.raises(FileExistsError):
        storage.write("x/y", b"second", create=True)
    assert (storage.read("x/y"), list(storage.list("x"))) == (b"first", ["y"])
