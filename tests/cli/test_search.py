import json
import math
import re
import sys

import pytest

from distsearch.cli.comparison import print_comparison
from distsearch.cli.main import main
from distsearch.records import Hypothesis, Record
from tests.checkpoints import save_checkpoint

FIELDS = (
    "setup line source search size status reason budget states floor proven bound capped mass "
    "hypotheses attention trace floor_estimate mass_bound estimate estimate_error text_gap"
)


@pytest.fixture
def search(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(save_checkpoint(tmp_path))

    def call(*arguments):
        monkeypatch.setattr(
            sys, "argv", ["distsearch", "search", "--model=.", "--max-length=5", "--pool-mb=8", *arguments]
        )
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return call


def test_json_has_a_record_for_each_line_search_and_size_in_order(search, tmp_path):
    (tmp_path / "in").write_bytes("\ufeffa b c d e f\r\n\r\nzzz\u2028a".encode())
    status, out, err = search("--source=in", "--beams=4,1", "--exact=2", "--json")
    records = [json.loads(line) for line in out.split("\n")[:-1]]
    assert status == 0
    assert all(list(record) == FIELDS.split() for record in records)
    searches = [("beam", 1), ("beam", 4), ("exact", 2)]
    assert [(r["line"], r["search"], r["size"]) for r in records] == [(n, *s) for n in (1, 2, 3) for s in searches]
    assert [r["status"] for r in records[::3]] == ["done", "skipped", "done"]
    assert records[0]["source"] == "a b c d e f"
    assert err.count("\n") == 1 and "1 of 3 sources" in err


def test_a_search_of_only_skipped_lines_does_not_succeed(search, tmp_path):
    (tmp_path / "in").write_text("\n \na b\n")
    status, out, err = search("--source=in", "--first=2", "--json")
    assert (status, {json.loads(line)["status"] for line in out.splitlines()}) == (1, {"skipped"})
    assert "every line was skipped" in err


def test_draws_and_mbr_are_shown_with_their_counts(search):
    _, out, _ = search("--draws=4,30", "--mbr", "--json", "a b")
    stored = {(record["search"], record["size"]): record["hypotheses"] for record in map(json.loads, out.splitlines())}
    status, out, _ = search("--draws=4,30", "--mbr", "a b")
    rows = [line.split() for line in out.splitlines()]
    drawn, chosen = stored["draws", 30][0], stored["mbr", 30][0]
    assert status == 0 and len(stored) == 4
    assert ["1", str(drawn["count"]), f"{drawn['logprob']:.4f}"] in [row[:3] for row in rows]
    assert ["1", f"{chosen['score']:.2f}", str(chosen["count"]), f"{chosen['logprob']:.4f}"] in [r[:4] for r in rows]
    assert f"mbr 30: {len(stored['mbr', 30])} distinct" in out and "draws 4: " in out


def test_references_are_scored(search, tmp_path):
    (tmp_path / "in").write_text("a\nb\n")
    (tmp_path / "ref").write_text("c\nd e\n")
    _, out, _ = search("--source=in", "--reference=ref", "--reference-logprobs", "--lines=2", "--json")
    found = {record["search"]: record["hypotheses"][0]["text"] for record in map(json.loads, out.splitlines())}
    assert found == {"length": "", "reference": "d e"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give either one sentence"),
        (["a", "--source=config.json"], "give either one sentence"),
        (["--source=absent"], "absent"),
        (["a", "--reference-logprobs"], "go together"),
        (["a", "--beams=10001"], "from 1 to 10,000"),
        (["a", "--temperature=0.7", "--probability"], "temperature is read only by draws"),
        (["a", "--tolerance=0.1"], "tolerance is read only by probability"),
        (["a", "--draws=4", "--seed=1"], "for draws give draw_seed"),
        (["caf\udce9"], "not UTF-8"),
        (["a", "--device=cuda:63"], "use --device cpu"),
    ],
)
def test_mistakes_get_one_line(search, arguments, message):
    status, out, err = search(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_the_table_marks_what_beams_missed_and_what_is_unproven(capsys):
    best, second, third, other = (
        Hypothesis(text, (number, 1), -number, -number) for number, text in enumerate(["", "[b]x\x1b", "y", "z"], 1)
    )

    def record(search, size, status, *hypotheses, **fields):
        return Record("default", 1, "src", search, size, status, states=9, mass=0.5, hypotheses=hypotheses, **fields)

    exact = record("exact", 3, "budget", best, second, third, proven=2, bound=-2.5)
    print_comparison([record("beam", 1, "done", other), record("beam", 2, "done", best, third), exact], numbered=False)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line.strip(" ─")]
    assert lines[:6] == [
        "src",
        "exact 3 beam 1 beam 2 logprob output",
        "1 missed 1 -1.0000 (empty)",
        r"2 missed -2.0000 [b]x\x1b",
        "3? 2 -3.0000 y",
        "1 -4.0000 z",
    ]
    assert lines[6].startswith("beam 1: search error") and lines[7].startswith("beam 2: found the mode")
    assert "2 proven" in lines[8] and "above -2.5000" in lines[8]


def test_a_probability_is_shown_by_text_with_bounds_that_hold_it(search, tmp_path):
    (tmp_path / "labels").write_text("a\nb c\n")
    flags = "--choices=labels", "--probability", "--tolerance=0", "a b"
    record = json.loads(search(*flags, "--json")[1])
    status, out, _ = search(*flags)
    rows = [line.split() for line in out.splitlines()]
    assert status == 0 and sorted(found["text"] for found in record["hypotheses"]) == ["a", "b c"]
    for rank, found in enumerate(record["hypotheses"], 1):
        assert [
            str(rank),
            f"{math.exp(found['logprob']):#.4g}",
            f"{found['logprob']:.4f}",
            *found["text"].split(),
        ] in rows
    low, high = map(float, re.search(r"probability: (\S+) to (\S+), proven", out).groups())
    assert low < record["mass"] <= record["mass_bound"] < high < low * 1.01


def test_an_uncertain_likeliest_text_is_marked(search, tmp_path):
    (tmp_path / "labels").write_text("a b c\nb c d\n")
    status, out, _ = search("--choices=labels", "--probability", "--budget=1", "a b")
    assert status == 0 and "the likeliest text is uncertain" in out
    assert re.findall(r"^ *(\d\??) ", out, re.M) == ["1?", "2?"]


def test_a_constraint_that_nothing_matches_says_so(search):
    status, out, _ = search("--pattern=xyz", "--exact=2", "--beams=2", "--probability", "a b")
    assert status == 0
    assert "exact 2: proven that the search space holds no such output" in out
    assert "beam 2: found no output" in out and "probability: 0 to 0, proven" in out


def test_a_pattern_takes_each_lines_references(search, tmp_path):
    for name, text in {"in": "a\nb\n", "one": "c\nd e\n", "two": "f\ng\n"}.items():
        (tmp_path / name).write_text(text)
    flags = "--source=in", "--pattern={reference}", "--exact=5", "--json"
    _, out, _ = search(*flags, "--reference=one", "--reference=two")
    texts = [{found["text"] for found in json.loads(line)["hypotheses"]} for line in out.splitlines()]
    assert texts == [{"c", "f"}, {"d e", "g"}]
    status, _, err = search(*flags)
    assert status == 2 and "give --source FILE with --reference FILE" in err
