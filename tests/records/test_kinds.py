from dataclasses import dataclass, fields
from typing import Annotated

import pytest

from distsearch import SentenceResult
from distsearch.analysis import summarise
from distsearch.audit.checks import CHECKS
from distsearch.corpus import Corpus
from distsearch.records import Hypothesis, Record, Searches, UserError
from distsearch.records.kinds import ATTENTION, GIVEN, SEARCH_KINDS, SearchKind, searches_where
from distsearch.records.options import Option, Written, declared
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.plan import SetupPlan, make_task


@dataclass(frozen=True, kw_only=True)
class MoreSearches(Searches):
    rolls: Annotated[tuple[int, ...], Option(written=Written.SIZES, each="a number of rolls", low=1, high=99)] = ()
    votes: Annotated[tuple[int, ...], Option(written=Written.SWITCH)] = ()
    total: Annotated[tuple[int, ...], Option(written=Written.SWITCH)] = ()
    heat: Annotated[float, Option(low=0)] = 1.0


@pytest.fixture
def more_kinds(monkeypatch):
    monkeypatch.setitem(SEARCH_KINDS, "roll", SearchKind(option="rolls"))
    monkeypatch.setitem(SEARCH_KINDS, "vote", SearchKind(option="votes", sizes_of="rolls"))
    monkeypatch.setitem(SEARCH_KINDS, "total", SearchKind(option="total"))


def plan_of(searches):
    setup = StoredSetup(model="m", searches=searches, reference_logprobs=True, lines="1", test_set="")
    return SetupPlan("a", setup, Corpus(sources=["x"], references=[["y"]]), {}, frozenset())


def test_each_kind_has_its_option_its_results_and_its_checks():
    sizes = {name for name, option in declared(Searches).items() if option.written in (Written.SIZES, Written.SWITCH)}
    assert {kind.option for kind in SEARCH_KINDS.values()} - {None} == sizes | {"events"}
    assert {field.name for field in fields(SentenceResult)} - {"source"} == SEARCH_KINDS.keys() - {GIVEN, ATTENTION}
    assert CHECKS.keys() == set(searches_where(lambda kind: kind.by_model))


def test_a_new_row_is_planned_and_keeps_its_settings(more_kinds):
    plan = plan_of(MoreSearches(beams=(2,), rolls=(9, 3), votes=True, total=True, heat=0.5, budget=7))
    wanted = [("beam", 2), ("reference", 1), ("roll", 3), ("roll", 9), ("vote", 3), ("vote", 9), ("total", 1)]
    assert plan.setup.wanted(references=1) == wanted
    for wants in (wanted, *([want] for want in wanted)):
        task = make_task(plan, 1, tuple(wants))
        assert (task.wanted, task.searches.heat, task.searches.budget) == (wants, 0.5, 7)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"votes": True}, "votes needs rolls"), ({"rolls": 100}, "rolls is 100, but must be from 1 to 99")],
)
def test_a_new_row_is_checked(more_kinds, given, message):
    with pytest.raises(UserError, match=message):
        MoreSearches(**given)


def test_a_task_never_drops_a_kind():
    with pytest.raises(ValueError, match="later"):
        make_task(plan_of(Searches(beams=(2,))), 1, (("beam", 2), ("later", 1)))


def test_a_later_releases_kind_is_counted_and_shows_no_search_error():
    records = [
        Record("a", 1, "x", search, 1, "done", hypotheses=(Hypothesis("y", (token, 1), score, score),))
        for search, token, score in (("beam", 5, -3.0), ("later", 6, 80.0))
    ]
    summary = summarise(records)["a"]
    assert [each.search for each in summary.lists] == ["beam", "later"]
    assert summary.search_errors[0].errors == 0
