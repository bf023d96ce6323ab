"""Draws against the enumerated distribution, and MBR against sacreBLEU."""

import math
import random
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sacrebleu import sentence_chrf
from transformers import EpsilonLogitsWarper, TemperatureLogitsWarper

from distsearch.records import Decoding, Searches, UserError
from distsearch.search.decoders.mbr import pairwise_chrf
from distsearch.search.device.sampler import ANY_TOKEN, Sampler
from tests.search.synthetic import SlotReader, World, continuations, engine_for, enumerate_all, logits, run, tasks_for

WORLD = World(vocabulary=6, stops=2, max_length=5, padding=3, spread=1.0)


def chances(world, decoding, source, prefix=()):
    """The chance of drawing each output, with the warpers of `transformers`."""
    scores, length = torch.tensor([logits(world, source, prefix)], dtype=torch.float64), len(prefix) + 1
    is_last = length == world.max_length
    for token in range(world.vocabulary):
        ruled_out = length < decoding.min_length if token in world.stop_ids else is_last and not decoding.open_ended
        if ruled_out or token == world.padding:
            scores[0, token] = -math.inf
    scores = TemperatureLogitsWarper(decoding.temperature)(None, scores)
    scores = EpsilonLogitsWarper(decoding.epsilon)(None, scores) if decoding.epsilon else scores
    found = {}
    for token, chance in enumerate(scores.softmax(1)[0].tolist()):
        if chance:
            ends = is_last or token in world.stop_ids
            rest = {(*prefix, token): 1} if ends else chances(world, decoding, source, (*prefix, token))
            found |= {output: chance * later for output, later in rest.items()}
    return found


def assert_counts_fit(counts, expected):
    """Pearson's test, at four standard deviations. Outcomes that are expected less than 10 times are pooled."""
    assert counts.keys() <= expected.keys()
    total = sum(counts.values())
    cells = [(counts.get(outcome, 0), chance * total) for outcome, chance in expected.items()]
    rare = [cell for cell in cells if cell[1] < 10]
    cells = [cell for cell in cells if cell[1] >= 10] + [tuple(map(sum, zip(*rare, strict=True)))] * bool(rare)
    freedom = len(cells) - 1
    assert freedom >= 3
    assert sum((seen - mean) ** 2 / mean for seen, mean in cells) < freedom + 4 * math.sqrt(2 * freedom)


def counts_of(record):
    return Counter({hypothesis.token_ids: hypothesis.count for hypothesis in record.hypotheses})


@pytest.mark.parametrize(
    ("world", "rules"),
    [
        (WORLD, {}),
        (WORLD, {"min_length": 3, "length_penalty": 1.0}),
        (WORLD, {"temperature": 0.5}),
        (WORLD, {"temperature": 2.0, "epsilon": 0.2, "min_length": 2}),
        (WORLD, {"open_ended": True}),
        (replace(WORLD, style="holes", seed=1), {}),
        (World(vocabulary=300, max_length=2, padding=130), {"epsilon": 0.002}),
    ],
)
def test_counts_fit_the_models_probabilities(world, rules):
    decoding = Decoding(**rules)
    engine = engine_for(world, decoding, batch_size=64, slots=5000)
    record = run(engine, tasks_for(["1"], draws=[10_000]))[1, "draws", 10_000]
    assert (record.status, counts_of(record).total()) == ("done", 10_000)
    assert_counts_fit(counts_of(record), chances(world, decoding, "1"))

    for hypothesis in record.hypotheses:
        ids, logprob = hypothesis.token_ids, 0.0
        for depth in range(len(ids)):
            logprob = dict(continuations(world, "1", ids[:depth], logprob))[ids[: depth + 1]]
        score = logprob / len(ids) ** decoding.length_penalty
        assert (hypothesis.logprob, hypothesis.score) == pytest.approx((logprob, score), abs=1e-5)
    scores = [hypothesis.score for hypothesis in record.hypotheses]
    assert scores == sorted(scores, reverse=True)
    prefixes = {ids[:depth] for ids in counts_of(record) for depth in range(len(ids))}
    assert record.states == len(prefixes) == engine.counters.rows
    assert record.capped == (not decoding.open_ended and world.max_length in map(len, counts_of(record)))
    assert record.trace.logprobs[-1] == pytest.approx(record.hypotheses[0].logprob, abs=1e-4)


def test_neighbouring_draws_and_sources_are_independent():
    world = World(vocabulary=4, max_length=2, spread=0.0)
    records = run(engine_for(world, batch_size=64), tasks_for(map(str, range(1, 601)), draws=[1, 2]))
    pairs = Counter()
    for line in range(1, 601):
        first, both = (counts_of(records[line, "draws", size]) for size in (1, 2))
        pairs[*first, *(both - first)] += 1
    each = chances(world, Decoding(), "1")
    assert_counts_fit(pairs, {(one, other): p * q for one, p in each.items() for other, q in each.items()})


def test_a_wide_vocabulary_is_drawn_in_proportion_and_rounding_changes_next_to_no_draw():
    generator, count = torch.Generator().manual_seed(0), 20_000
    logprobs = (2.5 * torch.randn(1, 32_100, generator=generator)).log_softmax(1)
    draws = torch.tensor([0]), torch.tensor([ANY_TOKEN]), torch.zeros(count, dtype=torch.long)
    keys = torch.randint(-(2**63), 2**63 - 1, (count,), generator=generator)
    sampler = Sampler(World(), Decoding())
    values, tokens = sampler.draw(logprobs, *draws, keys)
    assert torch.equal(values, logprobs[0, tokens])
    assert_counts_fit(Counter(tokens.tolist()), dict(enumerate(logprobs[0].exp().tolist())))
    _, again = sampler.draw(logprobs + 1e-5 * torch.randn(32_100, generator=generator), *draws, keys)
    assert (again != tokens).sum() <= 1


class SmallDevice(SlotReader):
    def step(self, rows):
        if rows.shape[1] > 5:
            raise torch.OutOfMemoryError
        return super().step(rows)


def listed(record):
    return [(each.token_ids, each.count, round(each.score, 4)) for each in record.hypotheses], record.states


@pytest.mark.parametrize(
    ("tuning", "searches"),
    [
        ({"batch_size": 1}, {}),
        ({"batch_size": 500, "slots": 50_000, "overlap": True}, {}),
        ({"slots": 8}, {}),
        ({"slots": 130, "overlap": True}, {"beams": [1, 7], "exact": [5], "lengths": [3]}),
        ({"batch_size": 32, "slots": 5000, "overlap": True, "reader": SmallDevice}, {}),
    ],
)
def test_draws_do_not_depend_on_batches_pool_or_neighbours(tuning, searches):
    together = run(engine_for(WORLD, **tuning), tasks_for("54321", draws=[3, 60], mbr=True, **searches))
    for task in tasks_for("135", draws=[3, 60], mbr=True):
        for want in task.wanted:  # each alone and on another line, as a later job's worker might be given it
            (alone,) = run(engine_for(WORLD), [replace(task, line=99, searches=task.searches.only([want]))]).values()
            assert listed(alone) == listed(together[task.line, *want])


def test_more_draws_contain_the_fewer_and_another_seed_gives_others():
    def drawn(size, seed=0):
        (record,) = run(engine_for(WORLD, Decoding(draw_seed=seed)), tasks_for(["1"], draws=[size])).values()
        return counts_of(record)

    assert drawn(1) < drawn(20) < drawn(21) < drawn(300) != drawn(300, seed=1)


def test_mbr_and_smaller_sizes_cost_no_rows():
    engine = engine_for(WORLD)
    records = run(engine, tasks_for(["1"], draws=[5, 50], mbr=True))
    assert engine.counters.rows == records[1, "draws", 50].states == records[1, "mbr", 50].states


def test_many_draws_in_a_small_pool_repeat_few_rows():
    engine = engine_for(World(vocabulary=20, max_length=8, spread=1.0), batch_size=32, slots=640)
    (record,) = run(engine, tasks_for(["1"], draws=[1000])).values()
    assert 5 * 640 < record.states <= engine.counters.rows < 1.05 * record.states


def test_draws_leave_the_exact_list_exact():
    truth = enumerate_all(partial(continuations, WORLD, "1"), WORLD.stop_ids, 1, WORLD.max_length).outputs
    record = run(engine_for(WORLD), tasks_for(["1"], draws=[40], mbr=True, exact=[30]))[1, "exact", 30]
    assert [each.token_ids for each in record.hypotheses] == sorted(truth, key=truth.get, reverse=True)[:30]


@pytest.mark.parametrize(("value", "status"), [(-math.inf, "skipped"), (math.nan, "failed")])
def test_a_sentence_that_cannot_be_drawn_says_so_and_spares_the_others(value, status):
    class Faulty(SlotReader):
        def step(self, rows):
            found = super().step(rows)
            faulty = torch.tensor([self.content[self.source_slots[seat]] == "2" for seat in rows[0].tolist()])
            found[faulty & (rows[4] == WORLD.max_length - 1), : WORLD.stops] = value
            return found

    tasks = tasks_for("123", draws=[200], mbr=True)
    records, sound = run(engine_for(WORLD, reader=Faulty, overlap=True), tasks), run(engine_for(WORLD), tasks)
    assert len(records) == 6
    for key, record in records.items():
        if record.line == 2:
            assert (record.status, record.hypotheses, bool(record.reason)) == (status, (), True)
        else:
            assert listed(record) == listed(sound[key])


def test_mbr_ranks_the_draws_by_sacrebleus_mean_chrf():
    records = run(engine_for(WORLD), tasks_for(["1", "2"], draws=[1, 7, 40], mbr=True))
    ranked = [record for record in records.values() if record.search == "mbr"]
    assert len(ranked) == 6
    for record in ranked:
        draws = records[record.line, "draws", record.size]
        texts = [each.text for each in draws.hypotheses for _ in range(each.count)]
        means = [np.mean([sentence_chrf(each.text, [text]).score for text in texts]) for each in record.hypotheses]
        assert [each.score for each in record.hypotheses] == pytest.approx(means) == sorted(means, reverse=True)
        assert {replace(each, score=0) for each in record.hypotheses} == {
            replace(each, score=0) for each in draws.hypotheses
        }


def test_chrf_equals_sacrebleus(monkeypatch):
    monkeypatch.setattr("distsearch.search.decoders.mbr.CHARACTERS_PER_CALL", 2000)
    draw, letters = random.Random(0), "aaabb Ää\u0308ß猫😀\t\n\x1c\x85\xa0\u200b\u3000"
    texts = ["", " ", "a", "Gute Nacht.", "Gute Nacht!", "aaaaaaaaaaaa"]
    texts += ("".join(draw.choices(letters, k=draw.randrange(30))) for _ in range(30))
    expected = [[sentence_chrf(text, [other]).score for other in texts] for text in texts]
    assert pairwise_chrf(texts) == pytest.approx(np.array(expected), abs=1e-9)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(UserError, match="mbr needs draws"):
        Searches(mbr=True)
    with pytest.raises(UserError, match="at most 1,024, not 1,025"):
        Searches(draws=(4, 1025), mbr=True)
