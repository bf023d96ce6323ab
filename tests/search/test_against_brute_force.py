from dataclasses import replace
from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from distsearch.records import Decoding
from tests.search.cases import cases, truth_of
from tests.search.synthetic import (
    EPSILON,
    World,
    assert_claims_hold,
    continuations,
    engine_for,
    plain_beam,
    run,
    tasks_for,
)

SOURCES = ["1", "2", "3"]


@settings(max_examples=250)
@given(
    cases(),
    st.sets(st.sampled_from([1, 2, 5, 40, 2000]), min_size=1, max_size=3),
    st.sampled_from([1, 2, 7, 30, 10_000, 10_000]),
    st.sampled_from([(), (3,)]),
)
def test_exact_records_are_true(case, sizes, budget, beams):
    world, decoding, machine = case
    records = run(engine_for(world, decoding, **machine), tasks_for(SOURCES, exact=sizes, beams=beams, budget=budget))
    for source in SOURCES:
        truth = truth_of(world, source, decoding.min_length, world.max_length)
        for size in sizes:
            record = records[int(source), "exact", size]
            assert_claims_hold(record, truth, size, world.max_length, decoding.length_penalty)
            assert record.status == "proven" or budget < len(truth.prefixes)


@settings(max_examples=40)
@given(cases(), st.sampled_from([3, 10_000]))
def test_best_output_of_each_length(case, budget):
    world, decoding, machine = case
    records = run(
        engine_for(world, decoding, **machine), tasks_for(["1"], lengths=range(1, 7), beams=[2], budget=budget)
    )
    for length in range(1, 7):
        record = records[1, "length", length]
        if decoding.min_length <= length <= world.max_length:
            assert_claims_hold(record, truth_of(world, "1", length, length), 1, length, decoding.length_penalty)
        else:
            assert (record.status, record.hypotheses) == ("skipped", ())


@settings(max_examples=60)
@given(cases(styles=("smooth", "holes")), st.sets(st.sampled_from([1, 2, 3, 7, 30, 90]), min_size=1))
@example((World(vocabulary=60, max_length=4), Decoding(), {"batch_size": 64, "slots": 900}), {10, 1200})
def test_beams_that_share_a_tree_equal_plain_beams(case, sizes):
    world, decoding, machine = case
    records = run(engine_for(world, decoding, **machine), tasks_for(SOURCES, beams=sizes))
    for (line, _, size), record in records.items():
        rules = (decoding.min_length, world.max_length, decoding.length_penalty)
        expected, capped = plain_beam(partial(continuations, world, str(line)), world.stop_ids, size, *rules)
        assert [hypothesis.token_ids for hypothesis in record.hypotheses] == [tokens for _, tokens in expected]
        assert [h.score for h in record.hypotheses] == pytest.approx([score for score, _ in expected], abs=EPSILON)
        assert (record.status, record.capped) == ("done", capped)


@settings(max_examples=30)
@given(cases(styles=("smooth",)))
def test_reproducible_fields_ignore_batching_pool_and_order(case):
    def reproducible(records):
        return {key: replace(record, states=None, bound=None) for key, record in records.items()}

    world, decoding, machine = case
    searches = {"beams": [1, 4], "exact": [1, 6]}
    usual = run(engine_for(world, decoding), tasks_for(SOURCES, **searches))
    other = run(engine_for(world, decoding, **machine), tasks_for(SOURCES[::-1], **searches))
    assert reproducible(other) == reproducible(usual)


@settings(max_examples=30)
@given(cases(), st.sampled_from([1, 5]))
def test_a_stored_list_seeds_a_larger_budget(case, first_budget):
    world, decoding, machine = case
    first = run(engine_for(world, decoding), tasks_for(["1"], exact=[4], budget=first_budget))[1, "exact", 4]
    (task,) = tasks_for(["1"], exact=[4])
    record = run(engine_for(world, decoding, **machine), [replace(task, seeds=first.hypotheses)])[1, "exact", 4]
    assert record.status == "proven"
    truth = truth_of(world, "1", decoding.min_length, world.max_length)
    assert_claims_hold(record, truth, 4, world.max_length, decoding.length_penalty)


def test_bound_is_null_when_the_list_is_the_whole_search_space():
    world = World(vocabulary=3, max_length=3)
    records = run(engine_for(world), tasks_for(["1"], beams=[7], exact=[6, 7]))
    assert records[1, "exact", 7].bound is None
    *_, sixth, seventh = records[1, "exact", 7].hypotheses
    assert seventh.score <= records[1, "exact", 6].bound <= sixth.score
