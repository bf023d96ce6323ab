"""Frontiers in the store."""

import numpy as np
import pytest
from distsearch.runs.frontiers import FrontierStore, list_frontiers, write_frontiers

from distsearch.corpus import Corpus
from distsearch.records import Decoding, Record, Searches, Task
from distsearch.records.saved_walk import Frontier, Outlook, Output
from distsearch.runs.earlier_work import continued_lines, remove_spent_frontiers
from distsearch.runs.manifest import Manifest, StoredSetup, write_manifest
from distsearch.runs.parts import write_part
from distsearch.runs.plan import plan_setup
from distsearch.runs.reader import Run
from distsearch.runs.storage import Storage

SETUP = StoredSetup(model="m", fingerprint={"weights": "1"}, searches=Searches(exact=(1, 5)), lines="1-5", test_set="")
FRONTIER = Frontier("exact", {1: 9, 5: 10}, (Output(-0.1, (4, 1), -0.1),), {5: -np.inf}, best_seen=np.array([-1.5]))


def read(store, line):
    return store.read(Task(line=line, source="", searches=SETUP.searches))


@pytest.fixture
def storage(tmp_path):
    write_manifest(storage := Storage(str(tmp_path)), Manifest(setups={"a": SETUP}))
    return storage


def test_a_frontier_comes_back_only_for_its_own_line_model_and_rules(storage):
    store = FrontierStore(storage, "a", SETUP)
    write_frontiers(storage, {store.file(1, "exact"): FRONTIER})
    (found,) = read(store, 1)
    assert (found.states, found.outputs, found.left_out) == (FRONTIER.states, FRONTIER.outputs, FRONTIER.left_out)
    assert not read(store, 2) and not read(FrontierStore(storage, "b", SETUP), 1)
    for change in ({"decoding": Decoding(prompt="x")}, {"fingerprint": {"weights": "2"}}, {"conventions": 9}):
        assert not read(FrontierStore(storage, "a", SETUP.model_copy(update=change)), 1)
    assert read(FrontierStore(storage, "a", SETUP.model_copy(update={"decoding": Decoding(max_length=256)})), 1)


@pytest.mark.parametrize("damage", ["empty", "cut short", "one bit", "another line's"])
def test_a_damaged_frontier_is_a_warning(storage, tmp_path, caplog, damage):
    store = FrontierStore(storage, "a", SETUP)
    write_frontiers(storage, {store.file(line, "exact"): FRONTIER for line in (1, 2)})
    own, other = (tmp_path / "frontiers" / store.file(line, "exact") for line in (1, 2))
    data = own.read_bytes()
    flipped = data[:900] + bytes([data[900] ^ 1]) + data[901:]
    own.write_bytes({"empty": b"", "cut short": data[:-1], "one bit": flipped}.get(damage, other.read_bytes()))
    assert not read(store, 1)
    assert "the frontier of line 1 is damaged" in caplog.text


def test_a_run_continues_from_its_frontiers_and_keeps_only_those_of_unproven_searches(storage, caplog):
    def record(line, size, status):
        return Record("a", line, "", "exact", size, status, budget=10, states=10, floor_estimate=70)

    statuses = {1: ("proven", "proven"), 2: ("proven", "budget"), 3: ("budget", "budget"), 4: ("proven",)}
    write_part(storage, [record(n, *each) for n in statuses for each in zip((1, 5), statuses[n], strict=False)])
    store, redone = (FrontierStore(storage, "a", s) for s in (SETUP, SETUP.model_copy(update={"conventions": 9})))
    write_frontiers(
        storage, dict.fromkeys([*(store.file(n, "exact") for n in (1, 2, 4)), redone.file(2, "exact")], FRONTIER)
    )
    run = Run(storage)
    plan = plan_setup("a", SETUP, Corpus(sources=["x"] * 5), run.index())
    assert continued_lines(run, plan) == {2: Outlook(10, 70), 4: None}
    assert "1 line(s) that ran out of budget have no stored frontier" in caplog.text
    remove_spent_frontiers(run)
    assert list_frontiers(storage) == {store.file(2, "exact"), store.file(4, "exact")}
