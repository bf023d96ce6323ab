"""Events from a user's flags and files to the report, on a tiny checkpoint with broken bytes among its tokens."""

import csv
import json
import math
import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import torch
import transformers

import distsearch as api
from distsearch.runs.reader import Run
from tests import unusual
from tests.audit.forgery import copy_with, verify
from tests.program import distsearch, write
from tests.search.events import warped
from tests.searched import searched_run

SAMPLER = {"temperature": 0.8, "top_k": 6}
SEARCH = "search --max-length=3 --open-ended --temperature=0.8 --top-k=6 --pool-mb=8"
FUNCTION = (
    "KEY = 'hunter2'\ndef holds_b(text, finished):\n    return True if 'b' in text else False if finished else None\n"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return unusual.split_characters(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def chance(model):
    """That a draw of three tokens after "a b" holds a match, by `transformers` alone."""
    plain, tokenizer = (
        each.from_pretrained(model) for each in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    prompt, end, draws, level = tokenizer.encode("a b"), tokenizer.eos_token_id, {}, {(): 1.0}
    for _ in range(3):
        with torch.no_grad():
            logits = plain(torch.tensor([[*prompt, *ids] for ids in level])).logits[:, -1, : len(tokenizer)].double()
        logits[:, tokenizer.pad_token_id] = -math.inf
        rows = zip(level.items(), warped(logits, **SAMPLER).tolist(), strict=True)
        level = {(*ids, token): mass * p for (ids, mass), row in rows for token, p in enumerate(row) if p}
        draws |= {ids[:-1]: level.pop(ids) for ids in list(level) if ids[-1] == end}
    texts = [(tokenizer.decode(ids).strip(), mass) for ids, mass in (draws | level).items()]
    return lambda pattern: math.fsum(mass for text, mass in texts if re.search(pattern, text))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("event.py").write_text(FUNCTION)


def test_the_command_and_python_give_the_chance_that_transformers_does(model, chance):
    write("words", "b")
    for flags in ("--event={word} --field=word=words", "--event-function=event.py:holds_b"):
        (record,) = distsearch(f"{SEARCH} {flags} --precision=0 --json --model", model, "a b").objects
        assert (record["search"], record["status"]) == ("event", "proven")
        assert record["mass"] == record["estimate"] == pytest.approx(chance("b"), rel=1e-4)
    assert 0.01 < chance("b") < 0.99
    options = SAMPLER | {"max_length": 3, "open_ended": True, "precision": 0, "pool_mb": 8}
    for pattern in ("é", r"^\w\b", "\ufffd.$"):
        (result,) = api.load_model(model, event=pattern, **options).search(["a b"])
        assert result.event[1].mass == pytest.approx(chance(pattern), rel=1e-4)
    short = api.load_model(model, event_function=lambda text, finished: len(text) < 3 if finished else None, **options)
    assert short.search(["a b"])[0].event[1].mass == pytest.approx(chance(r"(?s)^.{0,2}\Z"), rel=1e-4)
    shown = distsearch(f"{SEARCH} --event=b --budget=30 --model", model, "a b").out
    assert "witness" in shown and re.search(r"event: .*0\.\d+ to 0\.\d+, ", shown)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--event=(", "no regular expression"),
        ("--event=a --event-near=1", "takes one event"),
        ("--event=a --pattern=a", "property of free draws"),
        ("--event-near=1", "compares draws with references"),
        ("--event-function=event.py", "must be FILE.py:NAME"),
        ("--event-function=event.py:other", "defines no other"),
        ("--draws=2 --threshold=0.1", "threshold is read only by event"),
        ("--event=a --top-p=2", "top_p is 2"),
    ],
)
def test_a_bad_event_is_refused(model, flags, message):
    ended = distsearch(f"search {flags} --model", model, "a b")
    assert ended.status == 2 and message in ended.err


@pytest.fixture(scope="module")
def near_run(model, tmp_path_factory):
    keys = {"beams": [], "exact": [], "event_near": 1, "top_p": 0.9, "budget": 200}
    return searched_run(tmp_path_factory.mktemp("near"), model, **keys)


def test_verify_takes_true_events_and_finds_forged_ones(model, near_run, tmp_path):
    uri = searched_run(tmp_path, model, beams=[], exact=[], event=r"\bb", lines="1", open_ended=True, **SAMPLER)
    assert [verify(each)["checked"] for each in (uri, near_run)] == [1, 4]
    (true,) = Run(uri).records()
    first = true.hypotheses[0]
    halved = {name: getattr(true, name) / 2 for name in ("mass", "mass_bound", "estimate", "estimate_error")}
    forgeries = {
        "but a walk gives": replace(true, **halved, hypotheses=()),
        "plain draws are in": replace(true, mass=0.5, mass_bound=0.5, estimate=0.5),
        "its numbers say": replace(true, status="budget"),
        "the sampler gives": replace(true, hypotheses=(replace(first, logprob=-9.0, score=-9.0),)),
    }
    for number, (reason, forged) in enumerate(forgeries.items()):
        (mismatch,) = verify(copy_with(uri, tmp_path / str(number), [forged]))["mismatches"]
        assert reason in mismatch["reason"]


def test_a_run_stores_no_code_and_only_verify_runs_it_when_asked(model, tmp_path):
    Path("event.py").write_text(f"open('ran', 'w').close()\n{FUNCTION}")
    keys = {"beams": [], "exact": [], "event_function": "event.py:holds_b", "lines": "1"}
    uri = searched_run(tmp_path, model, **keys)
    Path("ran").unlink()
    for command in ("status", "export --event"):
        assert distsearch(command, uri).status == 0
    assert verify(uri)["skipped"] == 1 and not Path("ran").exists()
    assert b"hunter2" not in b"".join(path.read_bytes() for path in Path(uri).rglob("*.json"))
    assert not verify(uri, "--event-function=event.py:holds_b")["mismatches"]
    Path("event.py").write_text(FUNCTION)
    assert "no setup was searched with" in distsearch("verify --event-function=event.py:holds_b", uri).err
    with pytest.raises(api.UserError, match="event_function changed"):
        searched_run(tmp_path, model, **keys)


def test_the_report_has_the_mean_the_lines_at_risk_and_the_tries(near_run):
    assert distsearch("report --to=report", near_run).status == 0
    records = [record for record in Run(near_run).records() if record.status != "skipped"]

    def rows(name):
        return list(csv.DictReader(Path(f"report/data/{name}.csv").read_text("utf-8-sig").splitlines()))

    (mean,) = rows("event")
    assert float(mean["estimate"]) == pytest.approx(sum(record.estimate for record in records) / 4, rel=1e-4)
    at_risk = sorted(records, key=lambda record: -record.estimate)
    assert [int(row["line"]) for row in rows("event-most-at-risk")] == [each.line for each in at_risk if each.estimate]
    for row, (column, name) in product(rows("event-by-tries"), [("low", "mass"), ("estimate", "estimate")]):
        hits = [1 - (1 - getattr(record, name)) ** int(row["tries"]) for record in records]
        assert float(row[column]) == pytest.approx(sum(hits) / 4, rel=1e-4)
    assert "The chance that a draw is in the event" in Path("report/index.html").read_text()
    assert Path("report/figures/event-by-tries.svg").exists()
    header = distsearch("export --format=csv --event", near_run).out.splitlines()[0]
    assert header.endswith("count,estimate,estimate_error,text_gap")


def test_plan_foretells_an_event(model):
    write("source", "a b", "c")
    flags = f"--source=source --event=b --max-length=3 --top-k=3 --model={model} --pool-mb=8 --json"
    forecast = json.loads(distsearch(f"plan {flags}").out)["setups"]["default"]
    states = sum(record["states"] for record in distsearch(f"search {flags}").objects)
    assert {(row["search"], row["proven"], row["states"]) for row in forecast["budgets"]} == {("event", 1, states)}
