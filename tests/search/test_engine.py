import math
from dataclasses import replace
from functools import partial

import pytest
import torch

from distsearch.records import Context, Decoding, Searches, Task, Unsearchable, UserError
from distsearch.search.lengths import Lengths
from tests.search.synthetic import SlotReader, World, continuations, engine_for, enumerate_all, run, tasks_for

WORLD = World(vocabulary=5, max_length=7, spread=1.0)


def lists(records):
    return {key: record.hypotheses for key, record in records.items()}


def test_batches_span_sentences():
    engine = engine_for(WORLD, batch_size=32)
    run(engine, tasks_for(map(str, range(1, 41)), beams=[1]))
    assert engine.counters.rows / engine.counters.steps > 5


def test_a_sweep_of_beams_costs_less_than_its_beams_apart():
    engine = engine_for(WORLD)
    records = run(engine, tasks_for(["1"], beams=[1, 2, 4, 10, 20]))
    assert records[1, "beam", 20].states <= engine.counters.rows < 1.2 * records[1, "beam", 20].states


def test_a_beam_recomputes_what_a_small_pool_cannot_hold():
    roomy, tight = engine_for(WORLD, slots=5000), engine_for(WORLD, slots=20)
    tasks = tasks_for(["1", "2"], beams=[100])
    assert run(tight, tasks) == run(roomy, tasks)
    assert tight.counters.rows > roomy.counters.rows


def test_a_pool_too_small_for_one_sentence_is_refused_with_the_size_it_needs():
    with pytest.raises(UserError, match=r"holds 7 tokens and a sentence needs 8: set --pool-mb to 1 or more"):
        engine_for(WORLD, slots=7)


def test_the_mode_is_reported_before_a_longer_list_is_searched():
    engine = engine_for(WORLD)
    assert [record.size for record in engine.run(tasks_for(["1"], exact=[50, 1, 5]))] == [1, 5, 50]


def test_blank_lines_are_skipped_with_a_reason():
    task = Task(line=4, source=" \t", searches=Searches(beams=(1,), exact=(2,)))
    records = run(engine_for(WORLD), [task])
    assert {(record.status, record.reason) for record in records.values()} == {("skipped", "the line is blank")}


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_scores_that_are_not_finite_fail_their_sentence_alone(value, overlap):
    class Overflowing(SlotReader):
        def step(self, rows):
            logits = super().step(rows)
            for row, (seat, *_, depth) in enumerate(rows.T.tolist()):
                if self.content[self.source_slots[seat]] == "2" and depth == 2:
                    logits[row, 3] = value
            return logits

    tasks = tasks_for(["1", "2", "3"], beams=[30], exact=[30])
    records = run(engine_for(WORLD, reader=Overflowing, overlap=overlap), tasks)
    for key, expected in run(engine_for(WORLD), tasks).items():
        if key[0] == 2:
            assert (records[key].status, records[key].hypotheses) == ("failed", ())
            assert "not finite" in records[key].reason
        else:
            assert records[key].hypotheses == expected.hypotheses


@pytest.mark.parametrize("overlap", [False, True])
def test_running_out_of_memory_shrinks_the_batch(overlap):
    class Small(SlotReader):
        def step(self, rows):
            if rows.shape[1] > 5:
                raise torch.OutOfMemoryError
            return super().step(rows)

    tasks = tasks_for(["1", "2", "3"], beams=[1, 30], exact=[1, 30])
    engine = engine_for(WORLD, batch_size=32, reader=Small, overlap=overlap)
    assert lists(run(engine, tasks)) == lists(run(engine_for(WORLD), tasks))
    assert engine.batch_size == 4


def test_references_get_their_logprob_and_seed_nothing():
    truth = enumerate_all(partial(continuations, WORLD, "1"), [0], 1, 4).outputs
    (task,) = tasks_for(["1"], exact=[1])
    task = replace(task, references=((1, "3 1 4"), (2, ""), (3, "1 " * 7)))
    records = run(engine_for(WORLD, Decoding(min_length=2, length_penalty=1)), [task])
    (first,), (second,) = records[1, "reference", 1].hypotheses, records[1, "reference", 2].hypotheses
    assert (first.logprob, first.score) == pytest.approx((truth[3, 1, 4, 0], truth[3, 1, 4, 0] / 4), abs=1e-5)
    assert second.logprob == pytest.approx(truth[0,], abs=1e-5)
    assert records[1, "reference", 3].reason == "the reference has 8 tokens, and max_length is 7"
    assert len(records[1, "exact", 1].hypotheses[0].token_ids) >= 2


def test_length_ratios_round_up_and_stay_inside_the_absolute_limits():
    def lengths(**rules):
        found = Lengths.of_sentence(Decoding(**rules), Context((), (0,), source_length=50, max_length=60))
        return found.shortest, found.longest

    assert lengths(min_length_ratio=0.25, max_length_ratio=1.1) == (13, 55)
    assert lengths(min_length=20, min_length_ratio=0.25, max_length_ratio=2) == (20, 60)
    with pytest.raises(Unsearchable, match="at least 75 and at most 60"):
        lengths(min_length_ratio=1.5)
