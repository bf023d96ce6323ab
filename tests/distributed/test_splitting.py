"""Real engines behind the driver's books, with random cuts, deaths, stops and late news, against brute force."""

import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.corpus import Corpus
from distsearch.records import Decoding, Searches
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.plan import SetupPlan, stream_tasks
from distsearch.runs.saved_walks import list_walks
from distsearch.runs.storage import Storage
from tests.distributed.simulation import Simulation, share_and_store_tiny_searches  # noqa: F401
from tests.search.synthetic import SlotReader, World, assert_bounds_hold, assert_claims_hold
from tests.search.test_against_brute_force import cases, truth_of


class MemoryStorage(Storage):
    """Each of a property test's examples has its own."""

    def __init__(self):
        super().__init__("unused")
        self.files = {}

    def names(self, folder, prefix=""):
        return {name.rpartition("/")[2] for name in list(self.files) if name.startswith(f"{folder}/{prefix}")}

    def read(self, name):
        return self.files[name]

    def read_line(self, name, start):
        return self.files[name][start:].partition(b"\n")[0]

    def write(self, name, data):
        self.files[name] = data

    def delete(self, name):
        self.files.pop(name, None)


class OneJob(Simulation):
    """It is started again after each stop, until it is finished."""

    def __init__(self, case, searches, lines, seed, stops=0.002, terms=(), **more):
        super().__init__(case, MemoryStorage(), seed, **more)
        self.lines, self.stop_chance, self.terms = lines, stops, terms
        self.setup = StoredSetup(model="m", decoding=case[1], searches=searches, lines="1", test_set="")

    def run(self, budget=None):
        self.setup.searches = replace(self.setup.searches, budget=budget or self.setup.searches.budget)
        self.resume()
        while self.backlog.unfinished:
            calm = self.events["death"] + self.events["stop"] >= 12
            if not calm and self.chance.random() < self.stop_chance:
                self.stop()
                self.resume()
            else:
                self.move(calm)
        return self.records

    def resume(self):
        def lacks(record):
            return record is None or (record.status == "budget" and record.budget < self.setup.searches.budget)

        wants = self.setup.searches.wanted()
        missing = {n: tuple(want for want in wants if lacks(self.records.get((n, *want)))) for n in self.lines}
        corpus = Corpus(sources=[str(line) for line in range(1, max(self.lines) + 1)], terms=self.terms)
        plan = SetupPlan("a", self.setup, corpus, {n: wants for n, wants in missing.items() if wants}, frozenset())
        self.start_driver(
            plan, stream_tasks(None, plan), {question.line: None for question in list_walks(self.storage)}
        )


def assert_true(simulation):
    (world, decoding, _), searches = simulation.case, simulation.setup.searches
    assert simulation.records.keys() == {(line, *want) for line in simulation.lines for want in searches.wanted()}
    for (line, search, size), record in simulation.records.items():
        if search == "exact":
            truth = truth_of(world, str(line), decoding.min_length, world.max_length)
            assert_claims_hold(record, truth, size, world.max_length, decoding.length_penalty)
        elif search == "length" and decoding.min_length <= size <= world.max_length:
            assert_claims_hold(record, truth_of(world, str(line), size, size), 1, size, decoding.length_penalty)
        elif search == "probability":
            truth = truth_of(world, str(line), decoding.min_length, world.max_length)
            assert_bounds_hold(record, truth, world.decode, decoding.tolerance)
        assert (record.floor_estimate is not None) == (record.status == "budget" and search != "probability")
        assert record.status != "budget" or record.budget == max(record.states, searches.budget)


@settings(max_examples=30)
@given(
    cases(),
    st.sets(st.sampled_from([1, 5, 40, 2000]), min_size=1, max_size=2),
    st.sampled_from([(), (), (2, 4, 5)]),
    st.sampled_from([(1,), (1,), (1, 2, 3, 4, 5, 6)]),
    st.sampled_from([[10_000], [60, 10_000], [7, 90, 91]]),
    st.integers(0, 999),
)
def test_whatever_happens_the_records_are_true(case, sizes, lengths, lines, budgets, seed):
    simulation = OneJob(case, Searches(beams=(2,) * (seed % 2), exact=sizes, lengths=lengths), lines, seed)
    for budget in budgets:
        simulation.run(budget)
        assert_true(simulation)


@pytest.mark.parametrize("seed", range(4))
def test_a_search_that_is_cut_often_counts_each_state_once(seed):
    """The list is the whole search space, so γ saves nothing and every prefix is a state."""
    world = World(seed=seed, vocabulary=4, max_length=7)
    machine = {"batch_size": 5, "slots": 3000, "window": 2, "overlap": bool(seed % 2)}
    simulation = OneJob((world, Decoding(), machine), Searches(exact=(2000,)), [1], seed, deaths=0.02)
    assert simulation.run(500)[1, "exact", 2000].states == 500
    assert_true(simulation)
    record = simulation.run(10_000)[1, "exact", 2000]
    assert_true(simulation)
    assert record.states == record.floor == sum(3**depth for depth in range(7))
    assert simulation.events["cut"] >= 3 and simulation.events["death of a piece"]


@settings(max_examples=15)
@given(cases(), st.sampled_from([0.0, 0.001, 0.1]), st.booleans(), st.integers(0, 999))
def test_whatever_happens_the_bounds_hold(case, tolerance, with_lists, seed):
    case = case[0], replace(case[1], tolerance=tolerance), case[2]
    simulation = OneJob(case, Searches(probability=True, exact=(5,) * with_lists), [1], seed)
    for budget in (7, 90, 10_000):
        simulation.run(budget)
        assert_true(simulation)
    assert simulation.records[1, "probability", 1].status == "proven"


@pytest.mark.parametrize("seed", range(3))
def test_a_probability_that_is_cut_often_adds_each_output_once(seed):
    world = World(seed=seed, vocabulary=4, max_length=7)
    machine = {"batch_size": 5, "slots": 3000, "window": 2, "overlap": bool(seed % 2)}
    case = world, Decoding(tolerance=0), machine
    simulation = OneJob(case, Searches(probability=True), [1], seed, deaths=0.02)
    assert simulation.run(500)[1, "probability", 1].states == 500
    assert_true(simulation)
    record = simulation.run(10_000)[1, "probability", 1]
    assert_true(simulation)
    assert (record.states, record.mass) == (sum(3**depth for depth in range(7)), record.mass_bound)
    assert simulation.events["cut"] >= 3 and simulation.events["death of a piece"]


@pytest.mark.parametrize(("pattern", "terms"), [(None, [("2 2", "3")]), (r"(?=.*3).*(2) \1.*", ())])
def test_a_search_under_a_constraint_is_cut_and_continued_too(pattern, terms):
    world = World(vocabulary=4, max_length=6)
    case = world, Decoding(pattern=pattern, tolerance=0), {"batch_size": 5, "slots": 3000, "window": 2}
    simulation = OneJob(case, Searches(exact=(50,), probability=True), [1], seed=0, terms=terms)
    assert simulation.run(60)[1, "exact", 50].status == "budget"
    records, whole = simulation.run(10_000), truth_of(world, "1", 1, world.max_length)
    texts = {ids: world.decode(ids) for ids in whole.outputs}
    true = sorted((p for ids, p in whole.outputs.items() if "2 2" in texts[ids] and "3" in texts[ids]), reverse=True)
    assert [each.logprob for each in records[1, "exact", 50].hypotheses] == pytest.approx(true[:50], abs=1e-4)
    assert records[1, "probability", 1].mass == pytest.approx(sum(map(math.exp, true)), rel=1e-4)
    assert {record.status for record in records.values()} == {"proven"} and simulation.events["cut"]


def test_a_piece_whose_scores_are_not_finite_fails_the_whole_search():
    class Overflowing(SlotReader):
        def step(self, rows):
            logits = super().step(rows)
            for row, (_, slot, *_) in enumerate(rows.T.tolist()):
                if [self.content[node] for node in self.paths[slot]] == [1] * 6:
                    logits[row] = float("nan")
            return logits

    case = World(vocabulary=4, max_length=7), Decoding(), {"batch_size": 5, "slots": 3000}
    simulation = OneJob(case, Searches(exact=(2000,)), [1], seed=0, deaths=0, stops=0, reader=Overflowing)
    assert simulation.run()[1, "exact", 2000].status == "failed"
    assert simulation.events["cut"] and not simulation.backlog.splits
