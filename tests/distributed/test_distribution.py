"""Constraints, open-ended outputs, probabilities, draws and MBR through whole runs on real Ray."""

import csv
import math

import pytest
import yaml

import distsearch as api
from distsearch.runs.reader import Run
from distsearch.runs.saved_walks import list_walks
from tests import unusual
from tests.audit.forgery import verify, with_results
from tests.distributed.checks import finish
from tests.program import distsearch, write

SOURCES, REFERENCES = ["a b", "c", "", "ab é"], ["é", "ab", "c", "a a"]
HINTS, TERMS = ["a", "b", "c", "a b"], [["c", "a"], ["é"], [], ["b"]]
DECODINGS = {
    "labels": dict(choices=["aé", "ab", "c a"], tolerance=1e-6),
    "answer": dict(pattern="(?!cc){reference}", tolerance=1e-6),  # a lookahead takes the checker
    "terms": dict(prompt="{hint} "),
    "open": dict(open_ended=True, temperature=0.7, draw_seed=5),
}
SEARCHES = {
    "labels": dict(probability=True, exact=[4], beams=[2]),
    "answer": dict(probability=True),
    "terms": dict(exact=[2], draws=[3]),
    "open": dict(exact=[4], draws=[8, 32], mbr=True),
}


def test_a_run_that_is_extended_and_continued_equals_one_search(cluster, start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unusual.split_characters(tmp_path / "model")
    write("source", *SOURCES), write("reference", *REFERENCES), write("labels", *DECODINGS["labels"]["choices"])
    write("hints", *HINTS), write("terms", *map("\t".join, TERMS))

    def run(changes, *flags):
        files = dict(model="model", source="source", references="reference")
        setups = {name: files | DECODINGS[name] | SEARCHES[name] | changes.get(name, {}) for name in DECODINGS}
        setups["labels"]["choices"] = "labels"
        setups["terms"] |= dict(terms="terms", field={"hint": "hints"})
        job = {"output": "run", "workers": 1, "setups": setups, "search": {"max_length": 5, "pool_mb": 8}}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
        return finish(start(cluster.driver_environment, tmp_path / "job.yaml", *flags, module="distsearch"))

    run({"open": dict(draws=[8], mbr=False)}, "--first=2", "--budget=3")
    early = {record.key: record for record in Run("run").records(search="probability")}
    assert [record.status for record in early.values()] == ["budget"] * 4
    assert sum(question.search == "probability" for question in list_walks(Run("run").storage)) == 4
    output = run({})
    assert "start again" not in output and not list_walks(Run("run").storage)
    assert "Nothing to search" in run({})

    stored = {record.key: record for record in Run("run").records()}
    for key, record in early.items():
        assert record.mass <= stored[key].mass <= stored[key].mass_bound <= record.mass_bound + 1e-6
    compared = 0
    for name, decoding in DECODINGS.items():
        searcher = api.load_model("model", max_length=5, pool_mb=8, **decoding)
        own = {
            "answer": dict(references=[[text] for text in REFERENCES]),
            "terms": dict(terms=TERMS, fields={"hint": HINTS}),
        }
        results = searcher.search(SOURCES, **own.get(name, {}), **SEARCHES[name])
        for (_, line, search, size), record in ((key, record) for key, record in stored.items() if key[0] == name):
            alone, compared = getattr(results[line - 1], search)[size], compared + 1
            assert (record.status, record.floor) == (alone.status, alone.floor)
            assert (record.mass or 0) == pytest.approx(alone.mass or 0, rel=1e-3, abs=2e-6 * (search == "probability"))
            if search != "probability":
                assert [(h.token_ids, h.count) for h in record.hypotheses] == [
                    (h.token_ids, h.count) for h in alone.hypotheses
                ]
    assert compared == len(SOURCES) * 11

    assert verify("run") == {"checked": with_results("run"), "skipped": 0, "mismatches": [], "skip_reasons": {}}
    assert_shown_and_exported(stored)


def assert_shown_and_exported(stored):
    chances = [stored["labels", line, "probability", 1] for line in (1, 2, 4)]
    rows = [row.split() for row in distsearch("status run").out.splitlines() if row.startswith("probability")]
    assert len(rows) == 2 and float(rows[1][3]) <= math.fsum(each.mass for each in chances) / 3 <= float(rows[1][5])

    for setup, search, size in (("labels", "probability", 1), ("open", "draws", 8), ("open", "mbr", 32)):
        flags = f"--setup {setup} --{search}" + f" {size}" * (search != "probability")
        lists = [stored[setup, line, search, size].hypotheses for line in (1, 2, 3, 4)]
        outputs, best = [each for found in lists for each in found], [found[0].text if found else "" for found in lists]
        assert distsearch(f"export run --format text {flags}").out.split("\n")[:-1] == best
        moses = distsearch(f"export run --format moses {flags}").out.splitlines()
        assert [(" count= " in row, float(row.split(" ||| ")[3])) for row in moses] == [
            (search != "probability", pytest.approx(each.score, abs=1e-6)) for each in outputs
        ]
        table = list(csv.DictReader(distsearch(f"export run --format csv {flags}").out.splitlines()))
        assert [row["count"] for row in table] == [str(each.count or "") for each in outputs]
        assert {bool(row["mass_bound"]) for row in table} == {search == "probability"}
        assert distsearch(f"export run --format aligned --to {search} {flags}").status == 0
        with open(f"{search}/{setup}/outputs/{search}-{size}.txt", encoding="utf-8") as file:  # noqa: PTH123
            assert file.read().split("\n")[:-1] == best
    assert "has --beam 2, --exact 4, --probability" in distsearch("export run --format text --setup labels").err


def test_an_event_function_reaches_the_workers_and_its_search_is_continued(cluster, start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unusual.split_characters(tmp_path / "model")
    (
        write("source", *SOURCES),
        write("event.py", "def ends_in_b(text, finished):", "    return text[-1:] == 'b' if finished else None"),
    )
    options = dict(max_length=4, top_k=5, open_ended=True, pool_mb=8)
    setup = options | dict(model="model", source="source", event_function="event.py:ends_in_b")
    job = {"output": "run", "workers": 1, "search": {"pool_mb": setup.pop("pool_mb")}, "setups": {"default": setup}}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    finish(start(cluster.driver_environment, tmp_path / "job.yaml", "--budget=20", module="distsearch"))
    assert len(list_walks(Run("run").storage)) == 3
    assert "start again" not in finish(start(cluster.driver_environment, tmp_path / "job.yaml", module="distsearch"))
    assert not list_walks(Run("run").storage)
    exact = api.load_model("model", event="b$", precision=0, **options).search(SOURCES)
    for record, alone in zip(Run("run").records(), exact, strict=True):
        assert record.status in (("proven", "estimated") if record.source else ("skipped",))
        assert not record.source or record.mass - 1e-5 <= alone.event[1].mass <= record.mass_bound + 1e-5
