"""A run that 0.2.0 stored, with its tiny model. The folder must never be written again: it stands for users' runs."""

import json
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import distsearch as api
from distsearch.audit.status import read_status
from distsearch.distributed.assignment import Assignment
from distsearch.distributed.messages import Order
from distsearch.engines.backend import Checkpoints
from distsearch.records import UserError
from distsearch.records.saved_walk import ResumableTask
from distsearch.runs.compaction import compact
from distsearch.runs.earlier_work import remove_proven_walks
from distsearch.runs.job import load_job
from distsearch.runs.plan import stream_tasks
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.saved_walks import list_walks
from distsearch.runs.storage import Storage
from tests.audit.forgery import verify
from tests.program import distsearch

LABELS = ["a b c d", "b h h h", "h g f e", "c c c c", "d d"]
SETUPS = {
    "lists": (dict(min_length=2), dict(beams=[2], exact=[1, 200], lengths=[4, 5])),
    "chance": (dict(pattern="[a-e ]*", tolerance=1e-6), dict(probability=True)),
    "answer": (dict(pattern="[a-d ]*{reference}", tolerance=0), dict(probability=True)),
    "labels": (dict(choices=LABELS, tolerance=0.01), dict(probability=True)),
}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("release-0.2.0"), tmp_path / "copy"))


def run_again(name, **more):
    """What a worker does with that setup, in this process. Returns the rows that it computed."""
    decoding, searches = SETUPS[name]
    files = dict(model="model", source="source.txt", references=["reference.txt"], max_length=5)
    job = load_job({"output": "run", "setups": {name: files | decoding | searches | more}}, pool_mb=8)
    storage, backend = Storage(job.output), Checkpoints(0)
    revision = Revision(job, storage, backend.identify)
    revision.commit()
    (plan,) = revision.plans
    work = Assignment(backend.engine(plan.setup, job.tuning, 0), storage, plan.setup)
    work.submit(Order(task.line, ResumableTask.of(task), True) for task in stream_tasks(Run(storage), plan))
    while work.engine.busy:
        work.step()
    work.take_outbox().store(storage)
    remove_proven_walks(Run(storage), plan)
    return work.engine.counters.rows


def assert_equals_a_fresh_search(name):
    decoding, searches = SETUPS[name]
    references = [["b a"], ["c"]] if name == "answer" else None
    searcher = api.load_model("model", max_length=5, pool_mb=8, **decoding)
    fresh, records = (
        searcher.search(["a b c", "h g"], references=references, **searches),
        list(Run("run").records(name)),
    )
    assert len(records) == (10 if name == "lists" else 2)
    for record in records:
        alone = getattr(fresh[record.line - 1], record.search)[record.size]
        assert (record.status, record.floor, record.capped) == (alone.status, alone.floor, alone.capped)
        assert record.mass == pytest.approx(alone.mass, rel=1e-3, abs=decoding.get("tolerance", 0))
        certain = record.proven if record.search != "probability" else min(record.proven, alone.proven)
        assert [each.text for each in record.hypotheses[:certain]] == [each.text for each in alone.hypotheses[:certain]]
    assert verify("run", "--setup", name)["mismatches"] == []


@pytest.mark.parametrize("merge", [lambda storage: None, lambda storage: compact(storage, drop=pc.field("line") == 0)])
def test_its_records_open_whole_and_only_a_doubtful_winner_loses_its_proof(merge):
    stored = pq.read_table("run/records").to_pylist()
    merge(Storage("run"))
    read = api.read_run("run").to_pylist()
    assert len(read) == len(stored) == 20
    for now, then in zip(read, stored, strict=True):
        changed = {name: now[name] for name in then if now[name] != then[name]}
        if then["setup"] == "labels":  # on line 1 some labels are missing, and on line 2 the first is in doubt too
            assert changed == {"status": "budget", "budget": then["states"], "proven": 0}
        else:
            assert changed.keys() == ({"proven"} if then["search"] == "probability" else set())
    ranks = {(row["setup"], row["line"]): (row["status"], row["proven"]) for row in read}
    assert (ranks["clear", 1], ranks["only", 1], ranks["answer", 2]) == (("proven", 3), ("proven", 1), ("budget", 0))
    assert [record.status for record in Run("run").records("labels", text=False)] == ["budget"] * 2
    assert verify("run")["mismatches"] == []


def test_the_next_run_settles_those_winners():
    assert read_status(Run("run")).state == "stopped"
    assert run_again("labels") > 0 and run_again("labels") == 0
    assert [(record.status, len(record.hypotheses)) for record in Run("run").records("labels")] == [("proven", 5)] * 2
    assert_equals_a_fresh_search("labels")
    assert read_status(Run("run")).state == "finished"


@pytest.mark.parametrize("name", ["lists", "chance"])
def test_its_saved_searches_continue(name):
    before = read_status(Run("run")).setups[name]
    assert before.saved_searches == len(SETUPS[name][1].keys() - {"beams"}) * 2 and before.saved_states >= 300
    assert run_again(name, budget=151) < before.saved_states / 2  # mostly for the estimates of the floors
    assert before.saved_states < read_status(Run("run")).setups[name].saved_states <= before.saved_states + 4
    run_again(name)
    assert_equals_a_fresh_search(name)
    assert read_status(Run("run")).setups[name].saved_searches == 0


def test_a_saved_search_that_may_be_of_other_references_is_left_alone():
    assert read_status(Run("run")).setups["answer"].saved_searches == 0
    run_again("answer", budget=5)
    assert len(list(Path("run/frontiers").iterdir())) == 2 and len(list_walks(Storage("run"))) == 6
    run_again("answer")
    assert_equals_a_fresh_search("answer")


def test_a_search_that_was_saved_for_other_references_gives_no_false_proof():
    shutil.rmtree("run/records")
    Path("reference.txt").write_text("d\nd\n")
    run_again("answer", budget=10)
    shutil.rmtree("run/records")
    Path("reference.txt").write_text("b a\nc\n")
    run_again("answer")
    assert_equals_a_fresh_search("answer")


def test_a_setup_of_older_conventions_opens_whole_says_so_and_takes_no_more_records():
    manifest, records = json.loads(Path("run/manifest.json").read_text()), list(Run("run").records())
    del manifest["setups"]["lists"]["conventions"]
    Path("run/manifest.json").write_text(json.dumps(manifest))
    assert run_again("lists", budget=150) == 0
    with pytest.raises(UserError, match=r"setup lists of .*takes no more records"):
        run_again("lists")
    assert list(Run("run").records()) == records
    assert distsearch("status run").out.count("takes no more records") == 1
    assert "takes no more records" in distsearch("verify run --setup lists").err
    assert distsearch("report run --to report --setup lists").status == 0
    assert "takes no more records" in Path("report/index.html").read_text()
