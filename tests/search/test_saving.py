"""Continuing a saved walk, and estimating floors."""

import statistics
from dataclasses import replace

import numpy as np
import pytest

from distsearch.records import Decoding, Searches
from distsearch.records.open_tree import OpenTree
from distsearch.search.walk.saving import divide
from tests.search.cases import WORLD, sitting, truth_of
from tests.search.synthetic import SlotReader, World, assert_claims_hold, engine_for, run, tasks_for


@pytest.mark.parametrize("searches", [{"exact": [400]}, {"exact": [100, 400]}, {"lengths": [3, 5, 6]}])
def test_sittings_add_up_to_one_undisturbed_search(searches):
    whole, saved, _ = sitting(**searches)
    assert not saved
    records, budget = {}, max(record.floor for record in whole.values()) // 3
    for budget in (budget, 2 * budget, 100_000):  # noqa: B020
        unproven = {
            field: [size for (_, size) in whole if size in sizes and size not in records]
            for field, sizes in searches.items()
        }
        found, saved, _ = sitting(saved, budget=budget, **unproven)
        records |= {size: record for (_, size), record in found.items() if record.status == "proven"}
        assert len(saved) == (budget < 100_000)
    for (_, size), record in whole.items():
        assert replace(records[size], states=0, bound=0, budget=0) == replace(record, states=0, bound=0, budget=0)
        assert record.floor <= records[size].states <= 1.5 * record.states


def test_a_doubled_budget_computes_only_the_new_states_and_their_ancestors():
    _, saved, _ = sitting(exact=[3000], budget=1200)
    records, _, rows = sitting(saved, exact=[3000], budget=2400)
    assert records["exact", 3000].states == 2400
    assert 1200 <= rows <= 1200 + len(saved[0].tree.parent) + 8 * WORLD.max_length < 2000


def test_a_saved_walk_keeps_serving_a_list_that_one_sitting_does_not_ask_for():
    world = replace(WORLD, vocabulary=9, stops=6, max_length=5)  # the mode alone would fetch few stop tokens
    machine = {"decoding": Decoding(min_length=3)}
    _, saved, _ = sitting((), world, machine, exact=[1, 200], budget=1)
    records, saved, _ = sitting(saved, world, machine, exact=[1])
    assert [record.status for record in records.values()] == ["proven"]
    assert saved[0].states[200] > 1
    records, saved, _ = sitting(saved, world, machine, exact=[200])
    assert_claims_hold(records["exact", 200], truth_of(world, "1", 3, 5), 200, 5, 0)
    assert records["exact", 200].status == "proven" and not saved


def test_a_longer_list_starts_from_the_root_with_the_outputs_of_the_saved_walk():
    _, saved, _ = sitting(exact=[5], budget=4)
    (continued, later, _), fresh = sitting(saved, exact=[5, 400]), sitting(exact=[5, 400])[0]
    assert len(saved) == 1 and not later
    assert [(r.hypotheses, r.floor) for r in continued.values()] == [(r.hypotheses, r.floor) for r in fresh.values()]


@pytest.mark.parametrize("sizes", [[3000], [2500], [2500, 3000]])
def test_a_budget_below_the_saved_states_gives_records_from_the_saved_walk(sizes):
    first, (saved,), _ = sitting(exact=[3000], budget=1200)
    records, (later,), rows = sitting((saved,), exact=sizes, budget=50)
    assert rows <= len(sizes) * 8 * WORLD.max_length  # for the estimates of the floors
    assert later.expanded == 1200 and saved.is_replaced([later])
    for size in sizes:
        assert records["exact", size].hypotheses == first["exact", 3000].hypotheses[:size]
        assert (records["exact", size].states, records["exact", size].budget) == (1200, 1200)
        assert_claims_hold(records["exact", size], truth_of(WORLD, "1", 1, 6), size, 6, 0)


def test_a_shorter_list_is_proven_by_the_saved_walk_of_a_longer_one_which_is_kept():
    _, (saved,), _ = sitting(exact=[3000], budget=1200)
    records, (later,), rows = sitting((saved,), exact=[2], budget=200)
    assert (records["exact", 2].status, rows, later.states) == ("proven", 0, {3000: 1200})
    assert records["exact", 2].floor == sitting(exact=[2])[0]["exact", 2].floor


def test_each_size_takes_the_saved_walk_that_has_spent_its_budget():
    _, saved, _ = sitting(exact=[1000], budget=600)
    records, later, _ = sitting(saved, exact=[1000, 3000], budget=50)
    assert [records["exact", size].states for size in (1000, 3000)] == [600, 50]
    assert [walk.states for walk in later] == [{1000: 600}, {3000: 50}]


def test_a_walk_that_drops_what_a_longer_list_needs_does_not_replace_the_one_that_has_it():
    _, (roomy,), _ = sitting(exact=[3000], budget=300)
    _, (cramped,), _ = sitting((roomy,), machine={"slots": 40}, exact=[300])
    assert cramped.states[3000] > 300 and cramped.lacking == {3000} and not roomy.is_replaced([cramped])
    records, _, rows = sitting((cramped, roomy), exact=[3000], budget=2000)
    assert records["exact", 3000].states == 2000 and rows < 2000 - 300 + len(roomy.tree.parent) + 50


def test_rounding_that_reorders_tied_children_neither_repeats_nor_skips_one():
    class Noisy(SlotReader):
        chance = np.random.default_rng(0)

        def step(self, rows):
            logits = super().step(rows)
            return logits + logits.new_tensor(self.chance.uniform(0, 5e-7, logits.shape))

    world, saved = World(vocabulary=12, max_length=3, style="ties"), ()
    for budget in (*range(3, 130, 7), 1000):
        records, saved, _ = sitting(saved, world, {"window": 2, "reader": Noisy}, exact=[500], budget=budget)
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
    assert engine.counters.rows < 100
