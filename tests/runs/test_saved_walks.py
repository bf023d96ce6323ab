"""Saved walks in the store."""

from dataclasses import fields, replace

import numpy as np
import pytest

from distsearch.audit.status import read_status
from distsearch.corpus import Corpus
from distsearch.records import Decoding, Record, Searches, Task
from distsearch.records.saved_walk import Outlook, Output, SavedWalk
from distsearch.runs.earlier_work import continued_lines, remove_proven_walks
from distsearch.runs.manifest import StoredAudio, StoredSetup
from distsearch.runs.plan import plan_setup
from distsearch.runs.reader import Run
from distsearch.runs.saved_walks import delete_walks, list_walks, question_of, read_walks, write_walks
from distsearch.runs.storage import Storage
from tests.program import distsearch
from tests.stored import store_run

SETUP = StoredSetup(model="m", fingerprint={"weights": "1"}, searches=Searches(exact=(1, 5)), lines="1-5", test_set="")
TASK = Task(setup="a", line=1, source="x", searches=SETUP.searches)
QUESTION = question_of(SETUP, TASK, "exact")
WALK = SavedWalk("exact", {1: 9, 5: 10}, 10)


@pytest.fixture
def storage(tmp_path):
    return Storage(str(tmp_path))


def save(storage, walk, proven=(), question=QUESTION):
    delete_walks(storage, write_walks(storage, question, [walk] if walk else [], proven))
    return sorted(sorted(each.states.items()) for each in read_walks(storage, question))


def test_a_walk_comes_back_whole(storage):
    findings = {"left_out": [[0, -np.inf]], "state_logprobs": np.array([0, -2.5], np.float32)}
    more = dict(lacking=frozenset([5]), outputs=(Output(-0.1, (4, 1), -0.1),), dropped_mass=0.25, next_dive=30)
    save(storage, walk := replace(WALK, findings=findings, best_seen=np.array([-1.5]), **more))
    (found,) = read_walks(storage, QUESTION)
    np.testing.assert_equal(vars(found), vars(walk))


OTHER_VALUES = {
    **{"prompt": "x", "chat": True, "system": "x", "examples": [("x", "y")], "chat_option": {"x": 1}},
    **{"source_lang": "de", "target_lang": "de", "stop_at_newline": True, "min_length": 2, "max_length": 9},
    **{"min_length_ratio": 1.0, "max_length_ratio": 1.0, "length_penalty": 1.0, "dtype": "bfloat16"},
    **{"open_ended": True, "pattern": "x", "choices": ("x",), "json_schema": ("{}",)},
    **{"tolerance": 0.5, "temperature": 2.0, "epsilon": 0.1, "draw_seed": 1, "top_k": 2, "top_p": 0.5},
    **{"event": "x", "event_near": 1, "event_function": "x.py:f", "precision": 0.5, "threshold": 0.5},
}
WHEN_TO_STOP = {"tolerance", "precision", "threshold"}
OF_EVENTS = {"temperature", "epsilon", "draw_seed", "top_k", "top_p", "event", "event_near", "event_function"}


@pytest.mark.parametrize("option", [each.name for each in fields(Decoding)])
def test_every_option_that_a_search_reads_makes_another_question(option):
    other = SETUP.model_copy(update={"decoding": Decoding(**{option: OTHER_VALUES[option]})})
    unread = {"exact": OF_EVENTS, "probability": OF_EVENTS | {"length_penalty"}, "event": {"length_penalty"}}
    for search, same in unread.items():
        is_same = question_of(other, TASK, search) == question_of(SETUP, TASK, search)
        assert is_same == (option in same | WHEN_TO_STOP)


def test_a_question_is_of_one_line_with_its_references_and_its_clip_whatever_the_other_lines_are():
    def key(task=TASK, **changes):
        return question_of(SETUP.model_copy(update=changes), task, "exact")

    def heard(**digests):
        audio = StoredAudio(folder=".", digests=digests)
        return key(audio=audio, fingerprint={"weights": "1", "audio": str(digests), "source": str(digests)})

    lines = ({"setup": "b"}, {"line": 2}, {"source": "y"}, {"fields": {"a": "y"}}, {"fields": {"a": "z"}})
    lines += ({"choices": ("y",)}, {"terms": ("y",)}, {"terms": ()})
    others = [key(replace(TASK, **change)) for change in lines] + [key(fingerprint={}), key(conventions=9)]
    assert len({QUESTION, heard(x="1"), heard(x="2"), *others}) == 3 + len(others)
    assert heard(x="1") == heard(x="1", y="3")
    assert key(replace(TASK, searches=Searches(budget=3), attention=4), decoding=Decoding(max_length=256)) == QUESTION


def test_a_stored_questions_key_never_changes():
    """If it did, users' saved walks would be orphaned."""
    assert QUESTION.key == "46bb4f197a127282996885519f6b8415"


def test_a_walk_goes_only_when_another_holds_all_its_work(storage):
    def walk(states, lacking=()):
        return SavedWalk("exact", states, max(states.values()), frozenset(lacking))

    assert save(storage, walk({5: 300})) == save(storage, walk({5: 20})) == [[(5, 300)]]
    assert save(storage, walk({2: 900})) == [[(2, 900)], [(5, 300)]]
    assert save(storage, walk({2: 950, 5: 950}, lacking=[5])) == [[(2, 950), (5, 950)], [(5, 300)]]
    assert save(storage, walk({5: 950})) == [[(2, 950), (5, 950)], [(5, 950)]]
    assert save(storage, walk({5: 951}), proven=[2]) == [[(5, 951)]]
    assert save(storage, None, proven=[5]) == []


@pytest.mark.parametrize("damage", ["empty", "cut short", "one bit", "another line's"])
def test_a_damaged_walk_is_a_warning_and_makes_way_for_a_new_one(storage, tmp_path, caplog, damage):
    for line in (1, 2):
        save(storage, WALK, question=QUESTION._replace(line=line))
    own, other = sorted((tmp_path / "walks").iterdir())
    data = own.read_bytes()
    flipped = data[:900] + bytes([data[900] ^ 1]) + data[901:]
    own.write_bytes({"empty": b"", "cut short": data[:-1], "one bit": flipped}.get(damage, other.read_bytes()))
    assert not read_walks(storage, QUESTION)
    assert "a saved search of line 1 is damaged" in caplog.text
    assert save(storage, SavedWalk("exact", {5: 2}, 2)) == [[(5, 2)]]


def test_a_run_shows_and_continues_its_walks_and_removes_only_the_proven(tmp_path, caplog):
    def record(line, size, status):
        return Record("a", line, "", "exact", size, status, budget=10, states=10, floor_estimate=70)

    statuses = {1: ("proven", "proven"), 2: ("proven", "budget"), 3: ("budget", "budget"), 4: ("proven",)}
    records = [record(n, *each) for n in statuses for each in zip((1, 5), statuses[n], strict=False)]
    corpus = Corpus(sources=["x"] * 5)
    run = Run(storage := store_run(tmp_path, {"a": corpus}, records, searches=SETUP.searches))
    own = [question_of(run.setup("a"), replace(TASK, line=line), "exact") for line in (1, 2, 4)]
    for question in (*own, of_another_prompt := own[0]._replace(key="0" * 32)):
        save(storage, WALK, question=question)
    plan = plan_setup("a", run.setup("a"), corpus, run.index())
    assert continued_lines(run, plan) == {2: Outlook(10, 70), 4: None}
    assert "1 unproven line(s) have no saved search" in caplog.text
    remove_proven_walks(run, plan)
    assert list_walks(storage).keys() == {*own[1:], of_another_prompt}
    status = read_status(run).setups["a"]
    assert (status.saved_searches, status.saved_states) == (2, 20)
    assert "2 unproven search(es) are saved, with 20 states" in distsearch("status", tmp_path).out
