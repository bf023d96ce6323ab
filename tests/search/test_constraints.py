"""Terms, checkers, beams by distance and draws under a constraint, on made-up models against enumeration."""

import math
import re
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from distsearch.constraints import time_limit
from distsearch.records import Decoding, Searches, Task
from distsearch.search.decoders import rejection
from distsearch.search.device.sampler import Sampler
from tests.search.synthetic import (
    SlotReader,
    World,
    assert_bounds_hold,
    continuations,
    engine_for,
    enumerate_all,
    logits,
    run,
    tasks_for,
)
from tests.search.test_against_brute_force import cases

RULES = [
    ({"pattern": r"(\d) .*\1"}, {}),
    ({"pattern": r"(?!2)(?=.*3).*(?<!1)"}, {}),
    ({"pattern": r".*2 3.*"}, {}),
    ({"json_schema": ('{"not": {"const": 2}}',)}, {}),
    ({}, {"terms": ("3", "2 2")}),
    ({}, {"terms": ("2", "2 3", "3 2")}),
    ({}, {"terms": ()}),
    ({}, {"choices": ("2", "3 2 2", " ")}),
]


def matches(world, setup, own, tokens):
    text = world.decode(tokens)
    if "json_schema" in setup:
        return text.isdigit() and text != "2"
    if "pattern" in setup:
        return re.fullmatch(setup["pattern"], text)
    return text in own["choices"] if "choices" in own else all(term in text for term in own["terms"])


def truth_of(world, decoding, setup, own, children=None):
    children = children or partial(continuations, world, "1")
    whole = enumerate_all(children, world.stop_ids, decoding.min_length, world.max_length, decoding.open_ended)
    return replace(whole, outputs={ids: p for ids, p in whole.outputs.items() if matches(world, setup, own, ids)})


def task(line=1, own=(), **searches):
    return Task(line=line, source="1", searches=Searches(**searches), **dict(own))


@settings(max_examples=25)
@given(cases(styles=("smooth",)), st.sampled_from(RULES), st.booleans())
def test_lists_and_bounds_hold_just_what_the_checker_accepts(case, rules, open_ended):
    (world, decoding, machine), (setup, own) = case, rules
    world = replace(world, vocabulary=min(world.vocabulary, 5), max_length=min(world.max_length, 5))
    decoding = replace(decoding, open_ended=open_ended, tolerance=0, length_penalty=0, **setup)
    decoding = replace(decoding, min_length=min(decoding.min_length, world.max_length))
    free = [] if setup else [task(2, exact=[1])]  # beside a line that has a constraint of its own
    records = run(
        engine_for(world, decoding, **machine), [task(1, own, exact=[5], beams=[1, 3], probability=True), *free]
    )
    truth, record = truth_of(world, decoding, setup, own), records[1, "exact", 5]
    assert record.status == "proven"
    best = sorted(truth.outputs.values(), reverse=True)[:5]
    assert [each.logprob for each in record.hypotheses] == pytest.approx(best, abs=1e-4)
    assert_bounds_hold(records[1, "probability", 1], truth, world.decode, 0)
    for size in (1, 3):
        found = records[1, "beam", size].hypotheses
        assert [each.logprob for each in found] == pytest.approx(
            [truth.outputs[each.token_ids] for each in found], abs=1e-4
        )
    if free:
        mode = sorted(truth_of(world, decoding, {}, {"terms": ()}).outputs.values())[-1:]
        assert [each.logprob for each in records[2, "exact", 1].hypotheses] == pytest.approx(mode, abs=1e-4)


class Babbler(SlotReader):
    """It likes the stop and then token 1. All other tokens are far too unlikely for any row to bring them unasked."""

    def step(self, rows):
        return (
            -torch.arange(40.0)
            .mul(0.01)
            .add(10)
            .index_put((torch.tensor([0, 1]),), torch.tensor([0.0, 1]))
            .repeat(rows.shape[1], 1)
        )


@pytest.mark.parametrize(
    ("setup", "own"),
    [({}, {"terms": ("37", "35 36")}), ({"pattern": ".*37.*35 36.*"}, {}), ({"pattern": "(?=.*37)(?=.*35 36).*"}, {})],
)
def test_a_match_is_not_put_off(setup, own):
    engine = engine_for(World(vocabulary=40, max_length=60), Decoding(**setup), reader=Babbler, slots=5000)
    records = run(engine, [task(1, own, beams=[1, 4]), task(2, own, exact=[1], budget=2)])
    assert [sorted(record.hypotheses[0].token_ids) for record in records.values()] == [[0, 35, 36, 37]] * 3


def test_twenty_terms_are_all_written_and_more_are_refused():
    terms = tuple(map(str, range(19, 40)))
    engine = engine_for(World(vocabulary=40, max_length=21), reader=Babbler, slots=5000)
    records = run(engine, [task(1, {"terms": terms[1:]}, beams=[2]), task(2, {"terms": terms}, beams=[2])])
    assert sorted(records[1, "beam", 2].hypotheses[0].token_ids) == [0, *range(20, 40)]
    assert (records[2, "beam", 2].status, records[2, "beam", 2].reason) == (
        "skipped",
        "the line has 21 terms, and the limit is 20",
    )


def test_a_beam_takes_no_choice_that_is_too_short_to_end():
    for seed in range(5):
        engine = engine_for(World(seed), Decoding(choices=("1", "2 2 2"), min_length=3))
        assert [each.text for each in run(engine, tasks_for(["1"], beams=[1]))[1, "beam", 1].hypotheses] == ["2 2 2"]


def test_a_slow_checker_fails_its_line_alone(monkeypatch):
    monkeypatch.setattr(time_limit, "SECONDS", 0.05)
    engine = engine_for(World(vocabulary=2, max_length=50), Decoding(pattern="(?:{own} ?|{own} ){40,}(?<=x)|1"))
    records = run(engine, [task(line, {"fields": {"own": str(line)}}, exact=[2]) for line in (1, 2)])
    assert records[1, "exact", 2].status == "failed" and "took over 0.05 seconds" in records[1, "exact", 2].reason
    assert records[2, "exact", 2].status == "proven"


def sampler_children(world, temperature, epsilon, prefix, logprob):
    chances = torch.tensor(logits(world, "1", prefix), dtype=torch.float64).div(temperature).softmax(0)
    chances[chances < min(epsilon, chances.max())] = 0
    chances /= chances.sum()
    found = enumerate(chances.tolist())
    return [((*prefix, token), logprob + math.log(p)) for token, p in found if p and token != world.padding]


def assert_counts_fit(counts, logprobs):
    assert counts.keys() <= logprobs.keys()
    scale = counts.total() / math.fsum(map(math.exp, logprobs.values()))
    cells = [(counts[ids], scale * math.exp(logprob)) for ids, logprob in logprobs.items()]
    rare = [cell for cell in cells if cell[1] < 5]
    cells = [cell for cell in cells if cell[1] >= 5] + [tuple(map(sum, zip(*rare, strict=True)))] * bool(rare)
    assert len(cells) > 2 and chisquare(*zip(*cells, strict=True)).pvalue > 0.001


@pytest.mark.parametrize(
    ("setup", "own", "sampler"),
    [
        (*RULES[0], {}),
        (*RULES[2], {"temperature": 2.0, "epsilon": 0.05}),
        (*RULES[4], {"min_length": 5}),
        (*RULES[1], {"open_ended": True}),
    ],
)
def test_draws_fit_the_conditional_probabilities(setup, own, sampler, monkeypatch):
    monkeypatch.setattr(rejection, "FIRST_TOKENS", 2)
    world, decoding = World(3, vocabulary=6, padding=5, spread=1.5), Decoding(**setup, **sampler)
    record = run(engine_for(world, decoding), [task(1, own, draws=[5000])])[1, "draws", 5000]
    children = partial(sampler_children, world, decoding.temperature, decoding.epsilon)
    counts = Counter({each.token_ids: each.count for each in record.hypotheses})
    assert record.status == "done" and counts.total() == 5000
    assert_counts_fit(counts, truth_of(world, decoding, setup, own, children).outputs)
    own_logprobs = truth_of(world, decoding, setup, own).outputs
    assert all(abs(each.logprob - own_logprobs[each.token_ids]) < 1e-4 for each in record.hypotheses)


def test_the_very_first_draw_is_exact_too():
    world, (setup, own) = World(3, max_length=4, spread=1.0), RULES[0]
    counts, engine = Counter(), engine_for(world, Decoding(**setup), batch_size=64, slots=5000)
    # Zeros in front give one source many seeds.
    tasks = [replace(task(line, own, draws=[1]), source="0" * line + "1") for line in range(600)]
    for record in run(engine, tasks).values():
        counts[record.hypotheses[0].token_ids] += 1
    assert_counts_fit(counts, truth_of(world, Decoding(), setup, own).outputs)


def test_a_race_across_blocks_has_the_times_of_independent_tokens():
    chances, rows = torch.zeros(300), 4000
    chances[[5, 6, 130, 290, 299]] = torch.tensor([0.3, 0.1, 0.05, 0.25, 0.02])
    logprobs, sampler = chances.log().repeat(rows, 1), Sampler(World(), Decoding())
    indices, keys = (
        torch.arange(rows),
        torch.randint(-(2**62), 2**62, (rows,), generator=torch.Generator().manual_seed(0)),
    )
    numbers, tokens, allowed = sampler.race(logprobs, indices, keys, sampler.scale(logprobs, indices), 5)
    assert allowed.exp().tolist() == pytest.approx([0.72] * rows)
    scaled = (numbers[:, 0].exp() * chances[tokens]).gather(1, tokens.argsort(1))
    assert scaled.mean(0).tolist() == pytest.approx([1] * 5, abs=0.06)
    assert (scaled.T.cov() - torch.eye(5)).abs().max() < 0.15


def test_rare_matches_take_few_states_and_more_draws_hold_the_fewer():
    world, decoding = World(vocabulary=40), Decoding(choices=("31 32 33", "33 32 31", "34 35 36"))
    small, large = (
        run(engine_for(world, decoding, batch_size, reader=Babbler), tasks_for(["1"], draws=sizes, mbr=True))
        for batch_size, sizes in ((1, [8]), (16, [8, 500]))
    )
    assert small[1, "draws", 8] == large[1, "draws", 8] and small[1, "mbr", 8] == large[1, "mbr", 8]
    assert large[1, "draws", 500].mass < 1e-13 and large[1, "draws", 500].states == 10


def test_a_spent_budget_gives_fewer_draws_and_no_match_gives_none():
    def draws(budget, terms=("3",)):
        return run(engine_for(World()), [task(1, {"terms": terms}, draws=[200], mbr=True, budget=budget)])

    few, whole = (Counter({each.text: each.count for each in draws(n)[1, "draws", 200].hypotheses}) for n in (30, 999))
    assert 0 < few.total() < whole.total() == 200 and few <= whole
    assert {(each.status, each.states, each.budget) for each in draws(30).values()} == {("budget", 30, 30)}
    assert {(each.status, each.reason) for each in draws(999, ("x",)).values()} == {("skipped", rejection.NO_MATCH)}
