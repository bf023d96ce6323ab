"""Rows are counted at the model, so that a prefix that is computed twice shows."""

from collections import Counter
from dataclasses import replace

import pytest

from distsearch.records import Decoding
from tests.search.synthetic import SlotReader, World, engine_for, run, tasks_for

WORLD = World(vocabulary=12, max_length=9, spread=2.5)
LONG_OUTPUTS = Decoding(min_length=7)


def counted(tasks, decoding=None, world=WORLD, **machine):
    """The records, and how often each prefix went through the model."""
    rows = Counter()

    class Counting(SlotReader):
        def step(self, batch):
            logits = super().step(batch)
            for seat, slot in batch[:2].T.tolist():
                rows[self.content[self.source_slots[seat]], *(self.content[node] for node in self.paths[slot])] += 1
            return logits

    return run(engine_for(world, decoding, reader=Counting, **machine), tasks), rows


@pytest.mark.parametrize("overlap", [False, True])
def test_a_sentences_searches_compute_no_prefix_twice(overlap):
    tasks = tasks_for("123", beams=[1, 4, 30], exact=[1, 10, 100], lengths=range(3, 9), budget=400)
    tasks = [replace(task, references=((1, "3 1 4"), (2, "3 1 5 9"))) for task in tasks]
    records, rows = counted(tasks, batch_size=32, slots=20_000, overlap=overlap)
    assert set(rows.values()) == {1}
    assert sum(record.states for record in records.values()) > 2 * len(rows)


@pytest.mark.parametrize("searches", [{"exact": [1, 10, 100]}, {"lengths": [7, 8, 9]}])
def test_one_pass_serves_several_records_though_the_pool_cannot_hold_it(searches, monkeypatch):
    monkeypatch.setattr("distsearch.search.walk.probe.MAX_ESTIMATE", 1)  # an estimate's rows are no record's states
    flat = replace(WORLD, spread=1.0)
    records, rows = counted(tasks_for("1", budget=700, **searches), LONG_OUTPUTS, flat, batch_size=8, slots=150)
    assert sum(record.states for record in records.values()) > 1.3 * rows.total()
    assert rows.total() < 1.1 * len(rows) and len(rows) > 4 * 150


def test_longer_lists_cost_the_mode_no_states():
    alone = counted(tasks_for("123", exact=[1]), LONG_OUTPUTS, batch_size=64, slots=20_000)[0]
    together = counted(tasks_for("123", exact=[1, 30]), LONG_OUTPUTS, batch_size=64, slots=20_000)[0]
    assert len(alone) == 3
    for key, record in alone.items():
        assert (together[key].hypotheses, together[key].floor) == (record.hypotheses, record.floor)
    assert sum(together[key].states for key in alone) <= 1.05 * sum(record.states for record in alone.values())


def test_the_mode_is_out_long_before_the_longest_list():
    engine = engine_for(WORLD, LONG_OUTPUTS, batch_size=32, slots=300)
    rows_by_then = {record.size: engine.counters.rows for record in engine.run(tasks_for("1", exact=[1, 100]))}
    assert rows_by_then[1] < rows_by_then[100] / 4


def test_the_tree_does_not_grow_with_the_budget():
    def nodes_after(budget):
        engine = engine_for(WORLD, Decoding(length_penalty=1), batch_size=16, slots=300)
        records = run(engine, tasks_for("1", beams=[4], exact=[2000, 3000], lengths=[2], budget=budget))
        assert records[1, "exact", 3000].states == budget
        return engine._fetcher.tree.capacity

    assert nodes_after(6000) == nodes_after(1000)
