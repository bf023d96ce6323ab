"""What running again adds, keeps and refuses."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace

import pytest

from distsearch.audit.status import read_status
from distsearch.records import Hypothesis, UserError
from distsearch.report.cautions import cautions
from distsearch.report.provenance import provenance
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.job import load_job, require_options_read
from distsearch.runs.parts import write_part
from distsearch.runs.plan import stream_tasks
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.storage import Storage
from tests.report.loaded import load_setups
from tests.stored import record


@pytest.fixture
def revise(tmp_path, monkeypatch):
    """Commits a job, stores the given records of it, and returns its plan."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    for name in ("model/config.json", "model/model.safetensors", "model/tokenizer.json", "source", "reference"):
        (tmp_path / name).write_text("one\ntwo\nthree\nfour\n")

    def revised(*records, **keys):
        job = load_job({"output": "run", "setups": {"a": {"model": "model", "source": "source", "beams": 1, **keys}}})
        storage = Storage(job.output)
        revision = Revision(job, storage, lambda name, revision: fetch_model(name).identity())
        revision.commit()
        if records:
            write_part(storage, records)
        return revision.plans[0]

    return revised


def test_provenance_names_the_files_and_the_seed_of_the_sample(revise, tmp_path):
    revise(record(1), references=[f"file://{tmp_path}/reference"])
    revise(sample=2)  # the references stay
    facts = provenance(*load_setups(["run"]))
    assert facts["Other files"] == f"references: {tmp_path.name}/reference"
    assert facts["Chosen by"] == "sample = 2, seed = 0"
    revise(score_references=["source"])
    assert list(Run("run").setup("a").file_names) == ["score_references"]


def test_only_absent_failed_and_underfunded_records_are_planned(revise):
    revise(
        *(record(line) for line in (1, 2, 3)),
        record(1, "exact", 2, "proven", budget=10),
        record(2, "exact", 2, "budget", "pq", budget=100),
        record(3, "exact", 2, "failed", ()),
    )
    assert revise(exact=2, budget=50, first=3).missing == {3: (("exact", 2),)}
    plan = revise(exact=2, budget=101)
    assert plan.missing == {2: (("exact", 2),), 3: (("exact", 2),), 4: (("beam", 1), ("exact", 2))}
    seeds = {task.line: sorted(seed.text for seed in task.seeds) for task in stream_tasks(Run("run"), plan)}
    assert seeds == {2: ["p", "x"], 3: ["x"], 4: []}


@pytest.mark.parametrize(
    ("keys", "file", "message"),
    [
        ({"prompt": "fix: "}, None, "prompt changed from '' to 'fix: '"),
        ({"dtype": "bfloat16", "max_length": 9}, None, "max_length changed from 256 to 9 and dtype changed"),
        ({}, "source", "the source changed, first at line 3"),
        ({}, "model/model.safetensors", "the model's weights changed"),
        ({}, "model/tokenizer.json", "the model's tokenizer changed"),
        ({}, "model/config.json", "the model's config changed"),
    ],
)
def test_a_change_of_results_is_refused_by_name(revise, tmp_path, keys, file, message):
    revise(record(1))
    manifest = (tmp_path / "run/manifest.json").read_bytes()
    if file:
        (tmp_path / file).write_text("one\ntwo\n3\nfour\n")
    with pytest.raises(UserError, match=message):
        revise(**keys)
    assert (tmp_path / "run/manifest.json").read_bytes() == manifest


@pytest.mark.parametrize(
    ("key", "value", "search", "asks"),
    [
        ("tolerance", 0.1, "probability", {"probability": True}),
        ("temperature", 0.5, "draws", {"draws": 4}),
        ("epsilon", 0.02, "mbr", {"draws": 4, "mbr": True}),
        ("draw_seed", 7, "draws", {"draws": 4}),
    ],
)
def test_an_option_of_one_kind_of_search_comes_with_that_kind_and_stays(revise, key, value, search, asks):
    revise(record(1))
    with pytest.raises(UserError, match=f"setup a: {key} is read only by {next(iter(asks))}"):
        revise(**{key: value})
    revise(record(1, search, proven=1), **{key: value}, **asks)
    for without_that_kind in ({}, {key: value}):
        assert getattr(revise(**without_that_kind).setup.decoding, key) == value
    for keys in (asks, {key: 3 * value}):
        with pytest.raises(UserError, match=f"{key} changed from {value}"):
            revise(**keys)


def test_setups_may_share_an_option_that_only_some_of_them_read():
    def check(search, overrides=(), **setups):
        setups = {name: {"model": "m", "source": "s"} | keys for name, keys in setups.items()}
        require_options_read(
            load_job({"output": "o", "setups": setups, "search": search}, **dict(overrides)).setups, {}
        )

    check({"temperature": 0.7, "seed": 3}, a={"draws": 4, "sample": 9}, b={"probability": True})
    check({"sample": 9, "seed": 3}, {"first": 2}, a={})
    with pytest.raises(UserError, match="setup b: temperature is read only by draws and mbr"):
        check({}, a={"draws": 4}, b={"probability": True, "temperature": 0.7})
    with pytest.raises(UserError, match="length_penalty is read only by beams"):
        check({"length_penalty": 1}, a={"probability": True})
    with pytest.raises(UserError, match="for draws give draw_seed"):
        check({"seed": 3}, a={"draws": 4})


def test_changed_choices_are_refused_by_their_first_difference(revise, tmp_path):
    labels = [f"label {number}" for number in range(500)]
    revise(record(1), choices=labels)
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + " \r\n\r\n".join(labels).encode())
    assert list(revise(choices="saved").missing) == [2, 3, 4]
    for choices, message in [
        ([*labels[:7], "other", *labels[8:]], "choices changed, first from 'label 7' to 'other';"),
        (labels[:-1], "choices changed, first from 'label 499' to nothing;"),
        (None, "choices was left out;"),
    ]:
        with pytest.raises(UserError, match=message) as refusal:
            revise(choices=choices)
        assert "label 3" not in str(refusal.value)


def test_a_pattern_that_names_the_references_gets_them_all_and_holds_them_fixed(revise, tmp_path):
    (tmp_path / "second").write_text("1\n2\n3\n4\n")
    with pytest.raises(UserError, match=r"holds \{reference\}, but it has no references"):
        revise(pattern="{reference}")
    revise(record(1), pattern="{reference}", references=["reference", "second"])
    tasks = stream_tasks(Run("run"), revise(pattern="{reference}"))
    assert [task.fields["reference"] for task in tasks] == [("2", "two"), ("3", "three"), ("4", "four")]
    (tmp_path / "second").write_text("1\n2\nIII\n4\n")
    revise(record(3), pattern="{reference}", references=["reference", "second"])  # line 3 had no record yet
    (tmp_path / "second").write_text("1\n2\n3\n4\n")
    for references, line in [(["reference", "second"], 3), (["reference"], 1)]:
        with pytest.raises(UserError, match=f"the field {{reference}} changed, first at line {line}"):
            revise(pattern="{reference}", references=references)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        (dict(terms="own.jsonl#x"), "the terms"),
        (dict(choices="own.jsonl#x"), "the choices"),
        (dict(pattern="{x}", field={"x": "own.jsonl#x"}), "the field {x}"),
    ],
)
def test_a_lines_own_values_are_fixed_by_its_first_result(revise, tmp_path, keys, named):
    def with_cells(*cells, records=()):
        (tmp_path / "own.jsonl").write_text("".join(json.dumps({"x": list(cell)}) + "\n" for cell in cells))
        return list(revise(*records, **keys).missing)

    with_cells("ab", "c", "", "d", records=[record(1), replace(record(3), status="skipped", hypotheses=())])
    assert with_cells("ba", "e", "", "d") == [2, 4]  # their order is no change
    assert with_cells("ab", "e", "f", "d") == [2, 3, 4]
    with pytest.raises(UserError, match=f"{named} changed, first at line 1"):
        with_cells("a", "e", "f", "d")
    with pytest.raises(UserError, match="changed"):
        revise()


@pytest.mark.parametrize(
    ("keys", "difference"),
    [
        (dict(json_schema={"type": "integer"}), "JSON of a fixed form"),
        (dict(pattern=r"\w"), "as Python's re does"),
        (dict(pattern=".*a.*"), "put off a match"),
        (dict(open_ended=True, reference_logprobs=True, references="reference"), "with a stop token"),
        (dict(prompt="{source} is "), "spaces at the end"),
        (dict(config={"bad_words_ids": [[4], [5, 6]]}), "bad words of several tokens"),
        (dict(config={"bad_words_ids": [[4]]}), None),
        (dict(pattern="a|b{2}"), None),
        (dict(choices=["a"], prompt="say "), None),
    ],
)
def test_a_setup_that_0_2_0_read_in_another_way_takes_no_more_records(revise, tmp_path, keys, difference):
    (tmp_path / "model/config.json").write_text(json.dumps(keys.pop("config", {})))
    revise(record(1), **keys)
    manifest = json.loads((path := tmp_path / "run/manifest.json").read_text())
    manifest["setups"]["a"]["conventions"] = 2
    path.write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=f"{difference}.*takes no more") if difference else nullcontext():
        assert revise(**keys).missing


def test_moved_and_resaved_inputs_are_the_same_job(revise, tmp_path):
    revise(record(1))
    shutil.copytree("model", "copy")
    (tmp_path / "copy/trainer_state.json").write_text("{}")
    (tmp_path / "windows").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\nfour")
    assert list(revise(model="copy", source="windows", max_length=256).missing) == [2, 3, 4]


@pytest.mark.parametrize(("lines", "warned"), [("1-3", False), ("1-4", False), ("3-4", True)])
def test_lines_of_an_earlier_job_are_not_counted_silently(revise, caplog, lines, warned):
    revise(*(record(line) for line in (1, 2, 3)), lines="1-3")
    revise(lines=lines)
    (setup,) = load_setups(["run"])
    said = [caplog.text, read_status(Run("run")).setups["a"].warning or "", " ".join(cautions(setup))]
    assert ["include 2 line(s) that an earlier job chose" in text for text in said] == [warned] * 3
    assert list(setup.sentences) == [1, 2, 3]


def test_a_setup_without_records_may_change(revise):
    revise(prompt="tpyo")
    assert revise(prompt="typo").setup.decoding.prompt == Run("run").setup("a").decoding.prompt == "typo"


def test_references_can_be_added_kept_and_changed(revise, tmp_path):
    revise(*(record(line) for line in range(1, 5)))
    assert not revise(references="reference", metric="chrf").missing
    assert revise().corpus.metric == Run("run").test_set("a").metric == "chrf"

    scored = {"references": "reference", "reference_logprobs": True}
    revise(*(record(line, search) for line in range(1, 5) for search in ("reference", "length")), **scored)
    (tmp_path / "reference").write_text("one\nTWO\nthree\nfour\n")
    (task,) = stream_tasks(Run("run"), revise(**scored))
    assert (task.line, task.wanted, task.references) == (2, [("reference", 1)], ((1, "TWO"),))
    assert [found.line for found in Run("run").records(search="reference")] == [1, 3, 4]


@pytest.mark.download
def test_a_hub_model_has_the_fingerprint_of_its_copy(tmp_path):
    local = fetch_model("google-t5/t5-small")
    assert fetch_model("google-t5/t5-small", local.revision) == local
    copy = fetch_model(str(shutil.copytree(local.folder, tmp_path / "copy")))
    assert copy.identity().fingerprint == local.identity().fingerprint
    assert local.identity().bytes == (local.folder / "model.safetensors").stat().st_size


def test_a_manifest_that_was_cut_short_is_called_damaged(revise, tmp_path):
    revise(record(1))
    manifest = tmp_path / "run/manifest.json"
    for size in (200, 0):
        manifest.write_bytes(manifest.read_bytes()[:size])
        with pytest.raises(UserError, match=r"manifest.json is damaged.*records are safe"):
            Run("run")


def test_the_report_says_when_a_mode_without_text_is_not_counted_as_empty(revise):
    start_alone = Hypothesis("", (0, 2), -1.0, -1.0)
    revise(replace(record(1, "exact", 1, "proven"), hypotheses=(start_alone,)), record(2, "exact", 1, "proven", [""]))
    assert any(
        "has tokens but no text, such as a start token alone: 1." in each for each in cautions(*load_setups(["run"]))
    )
