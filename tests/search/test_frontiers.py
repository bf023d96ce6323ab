"""Continuing a search from its frontier, and estimating floors."""

import statistics
from dataclasses import replace

import numpy as np
import pytest

from distsearch.records import Decoding, Searches
from distsearch.records.frontier import Frontier, ResumableTask
from distsearch.records.open_tree import OpenTree
from distsearch.search.transplant import divide
from tests.search.synthetic import SlotReader, World, assert_claims_hold, engine_for, run, tasks_for
from tests.search.test_against_brute_force import truth_of

WORLD = World(vocabulary=6, max_length=6, spread=1.0)


def sitting(frontiers=(), world=WORLD, machine=None, **searches):
    """The records, the frontiers as they come back from a file, and the rows."""
    engine = engine_for(world, **{"slots": 5000, "batch_size": 32} | (machine or {}))
    records = run(engine, [ResumableTask(line=1, source="1", searches=Searches(**searches), frontiers=frontiers)])
    ended = tuple(Frontier.from_arrays(frontier.to_arrays()) for _, frontier in engine.handover.take_ended())
    return {key[1:]: record for key, record in records.items()}, ended, engine.counters.states


@pytest.mark.parametrize("searches", [{"exact": [400]}, {"exact": [100, 400]}, {"lengths": [3, 5, 6]}])
def test_sittings_add_up_to_one_undisturbed_search(searches):
    whole, frontiers, _ = sitting(**searches)
    assert not frontiers
    records, budget = {}, max(record.floor for record in whole.values()) // 3
    for budget in (budget, 2 * budget, 100_000):  # noqa: B020
        unproven = {
            field: [size for (_, size) in whole if size in sizes and size not in records]
            for field, sizes in searches.items()
        }
        found, frontiers, _ = sitting(frontiers, budget=budget, **unproven)
        records |= {size: record for (_, size), record in found.items() if record.status == "proven"}
        assert len(frontiers) == (budget < 100_000)
    for (_, size), record in whole.items():
        assert replace(records[size], states=0, bound=0, budget=0) == replace(record, states=0, bound=0, budget=0)
        assert record.floor <= records[size].states <= 1.5 * record.states


def test_a_doubled_budget_computes_only_the_new_states_and_their_ancestors():
    _, frontiers, _ = sitting(exact=[3000], budget=1200)
    records, _, rows = sitting(frontiers, exact=[3000], budget=2400)
    assert records["exact", 3000].states == 2400
    assert 1200 <= rows <= 1200 + len(frontiers[0].tree.parent) + 8 * WORLD.max_length < 2000


def test_a_frontier_keeps_serving_a_list_that_one_sitting_does_not_ask_for():
    world = replace(WORLD, vocabulary=9, stops=6, max_length=5)  # the mode alone would fetch few stop tokens
    machine = {"decoding": Decoding(min_length=3)}
    _, frontiers, _ = sitting((), world, machine, exact=[1, 200], budget=1)
    records, frontiers, _ = sitting(frontiers, world, machine, exact=[1])
    assert [record.status for record in records.values()] == ["proven"]
    assert frontiers[0].states[200] > 1
    records, frontiers, _ = sitting(frontiers, world, machine, exact=[200])
    assert_claims_hold(records["exact", 200], truth_of(world, "1", 3, 5), 200, 5, 0)
    assert records["exact", 200].status == "proven" and not frontiers


@pytest.mark.parametrize("searches", [{"exact": [5, 400]}, {"exact": [5], "budget": 3}])
def test_a_frontier_that_lacks_a_list_or_is_past_the_budget_is_not_used(searches):
    _, frontiers, _ = sitting(exact=[5], budget=4)
    assert len(frontiers) == 1
    assert sitting(frontiers, **searches)[0] == sitting(**searches)[0]


def test_rounding_that_reorders_tied_children_neither_repeats_nor_skips_one():
    class Noisy(SlotReader):
        chance = np.random.default_rng(0)

        def step(self, rows):
            logits = super().step(rows)
            return logits + logits.new_tensor(self.chance.uniform(0, 5e-7, logits.shape))

    world, frontiers = World(vocabulary=12, max_length=3, style="ties"), ()
    for budget in (*range(3, 130, 7), 1000):
        records, frontiers, _ = sitting(frontiers, world, {"window": 2, "reader": Noisy}, exact=[500], budget=budget)
    assert records["exact", 500].floor == records["exact", 500].states == 1 + 11 + 11**2
    assert_claims_hold(records["exact", 500], truth_of(world, "1", 1, 3), 500, 3, 0)


def pieces_of(margins, pieces):
    """For children of the empty prefix whose own best children are so far above the cutoff."""
    count, cutoff = len(margins), -50.0
    nodes, zeros = np.arange(count + 1, dtype=np.int32), np.zeros(count + 1, np.int32)
    prefixes = zeros, nodes, np.minimum(nodes, 1), np.append(0, cutoff + margins)
    entries = nodes[1:], zeros[1:], zeros[1:] + 1, np.zeros(count)
    return divide(OpenTree(*prefixes, *entries, zeros[1:], np.zeros(count, np.float32)), np.full(count, cutoff), pieces)


@pytest.mark.parametrize("pieces", [2, 8])
def test_a_cut_gives_away_the_entries_that_promise_most_in_even_shares(pieces):
    margins = 8 + np.log(np.random.default_rng(0).uniform(1e-3, 1, 2000))
    piece_of = pieces_of(margins, pieces)
    assert margins[piece_of == 0].max() <= margins[piece_of > 0].min()
    promised = np.bincount(piece_of, np.exp(0.7 * margins))
    assert promised == pytest.approx(np.full(pieces, promised.mean()), rel=0.1)


def test_a_search_is_not_cut_if_its_pieces_would_cost_more_than_they_hold():
    assert not pieces_of(np.full(200, 0.5), 2).any()
    assert pieces_of(np.full(200, 5.0), 2).any()


@pytest.mark.parametrize(("vocabulary", "longest", "window"), [(6, 6, 16), (40, 3, 1)])
def test_floor_estimates_are_unbiased(vocabulary, longest, window):
    world = World(vocabulary=vocabulary, max_length=longest, spread=1.0)
    (task,) = tasks_for(["1"], exact=[500])
    proven = run(engine_for(world), [task])[1, "exact", 500]
    seeded = replace(task, seeds=proven.hypotheses, searches=Searches(exact=(500,), budget=1))
    records = run(
        engine_for(world, batch_size=256, slots=9000, window=window), [replace(seeded, line=n) for n in range(150)]
    )
    estimates = [record.floor_estimate for record in records.values()]
    error = statistics.stdev(estimates) / len(estimates) ** 0.5
    assert 0 < error < 0.03 * proven.floor and proven.floor > 300 and proven.floor_estimate is None
    assert statistics.fmean(estimates) == pytest.approx(proven.floor, abs=3.5 * error)


def test_an_estimate_ends_soon_when_every_prefix_beats_a_short_list():
    engine = engine_for(World(vocabulary=200, max_length=200), slots=2000)
    assert run(engine, tasks_for(["1"], exact=[50], budget=2))[1, "exact", 50].floor_estimate == 10**15
    assert engine.counters.states < 100
