"""`plan`, and the estimates that `status` prints."""

import pytest

from distsearch.analysis.budgets import Range, from_pilot
from distsearch.corpus import Corpus
from distsearch.records import Searches
from tests.checkpoints import WORDS, save_checkpoint
from tests.program import distsearch, write
from tests.stored import record, store_run

FLAGS = "--model=. --source=in --min-length=5 --max-length=6 --pool-mb=8"


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(save_checkpoint(tmp_path, "t5"))
    write("in", *(" ".join(WORDS[n % 5 : n % 5 + 1 + n // 5]) for n in range(12)), "")
    return tmp_path


def test_the_forecast_agrees_with_the_searches(workplace):
    before = set(workplace.rglob("*"))
    (answer,) = distsearch(f"plan {FLAGS} --exact=1,30 --budget=400 --json").objects
    forecast = answer["setups"]["default"]
    assert set(workplace.rglob("*")) == before
    records = [r for r in distsearch(f"search {FLAGS} --exact=1,30 --json").objects if r["status"] == "proven"]
    floors = {(r["line"], r["size"]): r["floor"] for r in records}
    ratios = [each["floor_estimate"] / floors[each["line"], each["size"]] for each in forecast["sentences"]]
    assert len(ratios) == 24 and max(floors.values()) > 400
    assert sum(0.5 <= ratio <= 2 for ratio in ratios) >= 18
    assert [row["budget"] for row in forecast["budgets"]] == [400, *(10**power for power in range(3, 9))] * 2
    for row in forecast["budgets"]:
        states = [r["states"] for r in records if r["size"] == row["size"]]
        assert row["proven_low"] <= sum(each <= row["budget"] for each in states) / 12 <= row["proven_high"]
        assert row["states_low"] <= sum(min(each, row["budget"]) for each in states) <= row["states_high"]
        assert row["worker_hours"] == pytest.approx(row["states"] / forecast["states_per_second"] / 3600, rel=0.01)


def test_the_table_is_for_all_lines_and_names_the_hardest_of_the_pilot(workplace):
    ended = distsearch(f"plan {FLAGS} --pilot=3")
    assert ended.status == 0 and "estimates for 12 line(s)" in ended.out and "searched 3 line(s)" in ended.out
    assert "100,000,000" in ended.out and "Hardest lines of the pilot for exact 1" in ended.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--beams=4", "add --exact 1"), ("--pilot=0", "must be 1 or more"), ("--lines=13", "all its lines are blank")],
)
def test_a_job_with_nothing_to_foretell_is_refused(workplace, flags, message):
    ended = distsearch(f"plan {FLAGS} {flags}")
    assert ended.status == 2 and message in ended.err


def test_ranges_widen_for_the_lines_outside_the_pilot():
    needs = [Range(states, states, states) for states in (100, 200, 300, 5000)]
    assert from_pilot(needs, 4, 1000) == ((0.75, 0.75, 0.75), (1600, 1600, 1600))
    share, states = from_pilot(needs, 4000, 1000)
    assert share == pytest.approx((0.75, 0.301, 0.954), abs=0.001)  # Wilson's interval for 3 of 4
    assert states.likely == 1_600_000 and 1600 <= states.low < 100_000 and 3_000_000 < states.high <= 4_000_000


def test_status_and_the_report_keep_estimates_apart_from_proofs(tmp_path):
    spent = {"budget": 1000, "states": 1000, "proven": 0}
    records = [
        record(line, "exact", 1, "budget", floor_estimate=n, **spent) for line, n in enumerate((500, 8000, 60_000), 1)
    ]
    records += [record(4, "exact", 1, "budget", **spent), record(5, "exact", 1, "proven", floor=9, states=9, proven=1)]
    store_run(tmp_path / "run", {"a": Corpus(sources=["x"] * 5)}, records, searches=Searches(exact=(1,), budget=1000))
    (status,) = distsearch("status --json", tmp_path / "run").objects
    rows = status["setups"]["a"]["larger_budgets"]
    assert [(r["budget"], r["sentences"], r["proven_low"], r["proven"], r["proven_high"]) for r in rows] == [
        (10_000, 3, 1, 2, 2),
        (100_000, 3, 2, 3, 3),
        (1_000_000, 3, 3, 3, 3),
    ]
    assert rows[0]["states"] == 1 + 7400 + 9000
    printed = distsearch("status", tmp_path / "run").out
    assert (
        "Modes proven: 1 of 5" in printed and "estimates for a larger --budget" in printed and "2 (1 to 2)" in printed
    )
    assert distsearch("report", tmp_path / "run", "--to", tmp_path / "report").status == 0
    assert len((tmp_path / "report/data/larger-budget.csv").read_text().splitlines()) == 1 + 3
    assert "Would prove (estimate)" in (tmp_path / "report/index.html").read_text()


def test_a_constrained_pilot_counts_only_matches_of_each_lines_references(workplace):
    write("ref", *["h g", "g", "f h a"] * 4, "")
    flags = "--model=. --source=in --max-length=6 --pool-mb=8 --pattern={reference} --exact=1 --json"
    (answer,) = distsearch(f"plan {flags} --reference=ref").objects
    floors = [record["floor"] for record in distsearch(f"search {flags} --reference=ref").objects[:12]]
    assert [each["floor_estimate"] for each in answer["setups"]["default"]["sentences"]] == floors == [3, 2, 4] * 4
    assert "has no references" in distsearch(f"plan {flags}").err
