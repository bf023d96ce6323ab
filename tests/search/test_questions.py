"""Constraints, probabilities and open-ended outputs on made-up models, against enumeration."""

import math
import re
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.records import Decoding, Searches, Task
from distsearch.search.walk import walks
from tests.search.cases import cases, sitting, truth_of
from tests.search.synthetic import (
    EPSILON,
    SlotReader,
    World,
    assert_bounds_hold,
    assert_claims_hold,
    continuations,
    engine_for,
    enumerate_all,
    narrowed,
    plain_beam,
    run,
    tasks_for,
)

PATTERNS = [r".*2 3.*", r"(\d+ ?){2}", r"2|2 2|3 2 2", r"[^3]*", r"( 2)*", "x"]


def matcher(world, pattern):
    return lambda tokens: re.fullmatch(rf"\s*(?:{pattern or '.*'})\s*", world.decode(tokens))


@settings(max_examples=100)
@given(
    cases(),
    st.sampled_from([None, None, *PATTERNS]),
    st.booleans(),
    st.sampled_from([1, 3, 20, 10_000, 10_000]),
    st.sampled_from([0.0, 0.001, 0.2]),
)
def test_lists_floors_and_bounds_are_true(case, pattern, open_ended, budget, tolerance):
    world, decoding, machine = case
    decoding = replace(decoding, pattern=pattern, open_ended=open_ended, tolerance=tolerance)
    if pattern:  # the floor counts what could become a match by its text, even if the model then allows no way there
        world = replace(world, style=world.style.replace("holes", "smooth"))
    tasks = tasks_for(["1", "2"], exact=[1, 6], beams=[2], probability=True, budget=budget)
    records = run(engine_for(world, decoding, **machine), [replace(task, references=((1, "1 1"),)) for task in tasks])
    for line in (1, 2):
        children = partial(continuations, world, str(line))
        truth = enumerate_all(children, world.stop_ids, decoding.min_length, world.max_length, open_ended)
        truth = narrowed(truth, matcher(world, pattern), children) if pattern else truth
        for size in (1, 6):
            record = records[line, "exact", size]
            record = replace(record, capped=False) if pattern and not open_ended else record
            assert_claims_hold(record, truth, size, world.max_length, decoding.length_penalty)
            assert record.status == "proven" or budget < len(truth.prefixes)
        assert_bounds_hold(records[line, "probability", 1], truth, world.decode, tolerance)
        assert records[line, "probability", 1].status == "proven" or budget < len(truth.prefixes)


@settings(max_examples=50)
@given(cases(styles=("smooth",)), st.sampled_from([None, *PATTERNS[2:]]), st.booleans())
def test_a_beam_ranks_only_what_can_become_a_match(case, pattern, open_ended):
    world, decoding, machine = case
    decoding = replace(decoding, pattern=pattern, open_ended=open_ended)
    children = partial(continuations, world, "1")
    outputs = enumerate_all(children, world.stop_ids, decoding.min_length, world.max_length, open_ended).outputs
    allowed = {tokens[:end] for tokens in filter(matcher(world, pattern), outputs) for end in range(len(tokens) + 1)}

    def allowed_children(prefix, logprob):
        """The last token of an open-ended output is marked as a stop by its sign."""
        return [
            ((*prefix, ~tokens[-1]) if len(tokens) == world.max_length else tokens, value)
            for tokens, value in children(prefix, logprob)
            if tokens in allowed
        ]

    records = run(engine_for(world, decoding, **machine), tasks_for(["1"], beams=[1, 3]))
    for size in (1, 3):
        stops = range(-world.vocabulary, world.stops)
        expected, _ = plain_beam(allowed_children, stops, size, 1, world.max_length, decoding.length_penalty)
        found = [hypothesis.token_ids for hypothesis in records[1, "beam", size].hypotheses]
        assert found == [tuple(max(token, ~token) for token in tokens) for _, tokens in expected]
        assert bool(found) == bool(allowed)


def test_a_reference_keeps_its_logprob_outside_the_constraint():
    tasks = [replace(task, references=((1, "3 1 3"),)) for task in tasks_for(["1"], beams=[2])]
    free, narrow = (run(engine_for(World(), Decoding(pattern=pattern)), tasks) for pattern in (None, "2"))
    assert free[1, "reference", 1] == narrow[1, "reference", 1] and free[1, "reference", 1].status == "done"


@pytest.mark.parametrize(("pattern", "capped"), [("1( 1){9}", True), ("1 1", False)])
def test_a_match_that_only_the_length_limit_hides_is_capped(pattern, capped):
    records = run(engine_for(World(), Decoding(pattern=pattern)), tasks_for(["1"], beams=[1], exact=[1]))
    assert [(record.capped, not record.hypotheses) for record in records.values()] == [(capped, capped)] * 2
    assert records[1, "exact", 1].status == "proven"


def test_each_line_has_the_pattern_of_its_own_references():
    world, searches = World(), Searches(probability=True)
    texts = {1: ("1 2", "3"), 2: ("2 2 ",), 3: (), 4: ("1.2",)}
    tasks = [Task(line=line, source="1", searches=searches, fields={"reference": own}) for line, own in texts.items()]
    records = run(engine_for(world, Decoding(pattern="{reference}", tolerance=0)), tasks)
    outputs = truth_of(world, "1", 1, world.max_length).outputs
    chances = [math.exp(outputs[1, 2, 0]) + math.exp(outputs[3, 0]), math.exp(outputs[2, 2, 0]), 0]
    assert [records[line, "probability", 1].mass_bound for line in (1, 2, 4)] == pytest.approx(chances, rel=EPSILON)
    assert "no reference" in records[3, "probability", 1].reason


def test_scores_that_are_not_finite_fail_even_where_a_mask_hides_them():
    class Overflowing(SlotReader):
        def step(self, rows):
            return super().step(rows) * math.nan

    engine = engine_for(World(), Decoding(pattern="1 1"), reader=Overflowing)
    records = run(engine, tasks_for(["1"], exact=[1], probability=True))
    assert [record.status for record in records.values()] == ["failed"] * 2


def test_an_output_that_decodes_to_no_match_fails_its_record():
    class Misspelling(World):
        def decode(self, token_ids):
            return super().decode(token_ids).replace("1 2", "12")

    records = run(engine_for(Misspelling(), Decoding(pattern="1 2")), tasks_for(["1"], exact=[1], probability=True))
    assert [record.status for record in records.values()] == ["failed"] * 2


def test_dropped_prefixes_stay_in_the_upper_bound(monkeypatch):
    monkeypatch.setattr(walks, "MAX_OPEN", 8)
    world = World(vocabulary=6, max_length=5, spread=1.0)
    record = run(engine_for(world), tasks_for(["1"], probability=True))[1, "probability", 1]
    assert_bounds_hold(record, truth_of(world, "1", 1, 5), world.decode, 0.001)
    assert record.status == "budget" and record.states < record.budget


def test_a_larger_budget_goes_on_from_the_sums_so_far():
    machine = {"decoding": Decoding(tolerance=0, pattern=".*2.*")}
    whole, saved, _ = sitting(machine=machine, probability=True)
    whole, gaps = whole["probability", 1], []
    for budget in (50, 900, 100_000):
        records, saved, rows = sitting(saved, machine=machine, probability=True, budget=budget)
        gaps.append((record := records["probability", 1]).mass_bound - record.mass)
    assert gaps[0] > gaps[1] > gaps[2] == 0 and not saved
    assert (record.states, record.mass) == (whole.states, pytest.approx(whole.mass))
    assert rows < whole.states
    assert [each.text for each in record.hypotheses] == [each.text for each in whole.hypotheses]
