"""Real engines behind the driver's books, with random cuts, deaths, stops and late news, against brute force."""

import random
from collections import Counter, deque
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.corpus import Corpus
from distsearch.distributed import shift as shifts
from distsearch.distributed import split
from distsearch.distributed.backlog import Backlog
from distsearch.distributed.sharing import available, requests
from distsearch.distributed.shift import Shift
from distsearch.distributed.units import Hand
from distsearch.records import Decoding, Searches
from distsearch.records.frontier import merge
from distsearch.runs.frontiers import FrontierStore, delete_frontiers, list_frontiers, write_frontiers
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.plan import SetupPlan, stream_tasks
from distsearch.runs.storage import Storage
from distsearch.search import transplant
from tests.search.synthetic import SlotReader, World, assert_bounds_hold, assert_claims_hold, engine_for
from tests.search.test_against_brute_force import cases, truth_of


class MemoryStorage(Storage):
    """Spares thousands of small files their flush to disk."""

    def __init__(self):
        super().__init__("unused")
        self.files = {}

    def list(self, folder=""):
        return {name.rpartition("/")[2]: {} for name in self.files}

    def read(self, name):
        if name not in self.files:
            raise FileNotFoundError(name)
        return self.files[name]

    def write(self, name, data):
        self.files[name] = data

    def delete(self, name):
        self.files.pop(name, None)


class Worker:
    def __init__(self, shift):
        self.shift, self.hand = shift, Hand()
        self.commands, self.news, self.delivered = deque(), deque(), []


class Simulation:
    """Each event is one move of one worker or of the driver, chosen by chance."""

    def __init__(self, case, searches, lines, seed, deaths=0.01, stops=0.002, reader=SlotReader):
        self.case, self.lines, self.reader = case, lines, reader
        self.chance, self.death_chance, self.stop_chance = random.Random(seed), deaths, stops
        self.setup = StoredSetup(model="m", searches=searches, lines="1", test_set="")
        self.storage, self.now = MemoryStorage(), 0.0
        self.store = FrontierStore(self.storage, "a", self.setup)
        self.records, self.events, self.dead = {}, Counter(), []

    def run(self, budget=None):
        self.setup.searches = replace(self.setup.searches, budget=budget or self.setup.searches.budget)
        self.start_driver()
        while self.backlog.unfinished:
            self.now += 0.5
            assert self.now < 200_000, "no progress"
            calm = self.events["death"] + self.events["stop"] >= 12
            worker, draw = self.chance.choice(self.workers), 1 if calm else self.chance.random()
            if draw < self.stop_chance:
                self.stop()
            elif draw < self.stop_chance + self.death_chance:
                self.kill(worker)
            else:
                self.chance.choice([self.work, self.work, self.report, self.drive])(worker)
        return self.records

    def start_driver(self):
        def lacks(record):
            return record is None or (record.status == "budget" and record.budget < self.setup.searches.budget)

        wants = self.setup.searches.wanted()
        missing = {n: tuple(want for want in wants if lacks(self.records.get((n, *want)))) for n in self.lines}
        corpus = Corpus(sources=[str(line) for line in range(1, max(self.lines) + 1)])
        plan = SetupPlan("a", self.setup, corpus, {n: wants for n, wants in missing.items() if wants}, frozenset())
        continued = dict.fromkeys(self.store.key_of(file)[0] for file in list_frontiers(self.storage))
        self.backlog = Backlog([(plan, stream_tasks(None, plan), continued)], lambda: self.now)
        self.workers = [self.new_worker() for _ in range(4)]

    def new_worker(self):
        world, decoding, machine = self.case
        return Worker(Shift(engine_for(world, decoding, reader=self.reader, **machine), self.store, lambda: self.now))

    def work(self, worker):
        while worker.commands and self.chance.random() < 0.7:
            name, *arguments = worker.commands.popleft()
            getattr(worker.shift, name)(*arguments)
        worker.shift.step()
        if self.chance.random() < 0.1:
            worker.shift.outlooks()
        if self.chance.random() < 0.6:
            self.flush(worker)

    def flush(self, worker):
        outbox = worker.shift.take_outbox()
        if outbox.frontiers:
            write_frontiers(self.storage, {file: kept for file, kept in outbox.frontiers.items() if kept})
            delete_frontiers(self.storage, [file for file, kept in outbox.frontiers.items() if not kept])
        self.records |= {record.key[1:]: record for record in outbox.news.stored}
        self.events["cut"] += sum(bool(each.cut and each.cut.kept and each.cut.given) for each in outbox.news.returned)
        self.events["release"] += sum(each.cut is None for each in outbox.news.returned)
        if outbox.news.stored or outbox.news.awaited:
            worker.news.append(outbox.news)

    def report(self, worker):
        while worker.news:
            worker.delivered.append(news := worker.news.popleft())
            self.backlog.settle(worker.hand, news)
        ghost = self.chance.choice([worker, *self.dead[-3:]])
        if old := [*ghost.delivered, *ghost.news]:  # news again, or from beyond the grave
            self.backlog.settle(ghost.hand, replace(self.chance.choice(old), answers=0))

    def drive(self, worker):
        backlog, hands = self.backlog, [each.hand for each in self.workers]
        backlog.assign(worker.hand, hands, available(backlog, hands))
        worker.hand.ready = worker.hand.setup is not None
        if orders := backlog.deal(worker.hand, 3, hands):
            worker.commands.append(("submit", orders))
        by_hand = {each.hand: each for each in self.workers}
        for hand, units, ticket, keep in requests(backlog, hands):
            by_hand[hand].commands.append(("release", units, keep) if ticket is None else ("split", ticket, units))
        untold = {each: each.take_untold() for each in backlog.splits}
        for each in self.workers:
            unit = backlog.table.oldest(each.hand)
            if unit and untold.get(unit.split) and self.chance.random() < 0.5:  # the others go on with a stale γ
                each.commands.append(("offer", unit.ticket, untold[unit.split]))

    def kill(self, worker):
        self.events["death"] += 1
        self.events["death of a piece"] += any(unit.split for unit in self.backlog.table.at(worker.hand))
        assert self.backlog.requeue(worker.hand, None) == []
        self.dead.append(worker)
        self.workers[self.workers.index(worker)] = self.new_worker()

    def stop(self):
        self.events["stop"] += 1
        for worker in self.workers:
            if self.chance.random() < 0.8:  # the others miss the deadline
                worker.shift.release_all()
                self.flush(worker)
                self.report(worker)
        for _, line, parts in self.backlog.unstored_frontiers():
            write_frontiers(self.storage, {self.store.file(line, parts[0].search): merge(parts)})
        self.dead = []
        self.start_driver()


@pytest.fixture(autouse=True, scope="module")
def _share_and_store_tiny_searches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transplant, "MIN_STATES_PER_PIECE", 2)
        patch.setattr(transplant, "ROWS_PER_ENTRY", 0)
        patch.setattr(transplant, "ROWS_PER_PIECE", 0)
        patch.setattr(split, "MIN_ALLOWANCE", 2)
        patch.setattr(shifts, "MIN_STATES_TO_SAVE", 1)
        patch.setattr(shifts, "SAVE_SECONDS", 40)
        patch.setattr("distsearch.search.estimates.FIRST_OUTLOOK_STATES", 5)
        yield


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
        assert record.status != "budget" or record.budget == searches.budget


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
    simulation = Simulation(case, Searches(beams=(2,) * (seed % 2), exact=sizes, lengths=lengths), lines, seed)
    for budget in budgets:
        simulation.run(budget)
        assert_true(simulation)


@pytest.mark.parametrize("seed", range(4))
def test_a_search_that_is_cut_often_counts_each_state_once(seed):
    """The list is the whole search space, so γ saves nothing and every prefix is a state."""
    world = World(seed=seed, vocabulary=4, max_length=7)
    machine = {"batch_size": 5, "slots": 3000, "window": 2, "overlap": bool(seed % 2)}
    simulation = Simulation((world, Decoding(), machine), Searches(exact=(2000,)), [1], seed, deaths=0.02)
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
    simulation = Simulation(case, Searches(probability=True, exact=(5,) * with_lists), [1], seed)
    for budget in (7, 90, 10_000):
        simulation.run(budget)
        assert_true(simulation)
    assert simulation.records[1, "probability", 1].status == "proven"


@pytest.mark.parametrize("seed", range(3))
def test_a_probability_that_is_cut_often_adds_each_output_once(seed):
    world = World(seed=seed, vocabulary=4, max_length=7)
    machine = {"batch_size": 5, "slots": 3000, "window": 2, "overlap": bool(seed % 2)}
    case = world, Decoding(tolerance=0), machine
    simulation = Simulation(case, Searches(probability=True), [1], seed, deaths=0.02)
    assert simulation.run(500)[1, "probability", 1].states == 500
    assert_true(simulation)
    record = simulation.run(10_000)[1, "probability", 1]
    assert_true(simulation)
    assert (record.states, record.mass) == (sum(3**depth for depth in range(7)), record.mass_bound)
    assert simulation.events["cut"] >= 3 and simulation.events["death of a piece"]


def test_a_piece_whose_scores_are_not_finite_fails_the_whole_search():
    class Overflowing(SlotReader):
        def step(self, rows):
            logits = super().step(rows)
            for row, (_, slot, *_) in enumerate(rows.T.tolist()):
                if [self.content[node] for node in self.paths[slot]] == [1] * 6:
                    logits[row] = float("nan")
            return logits

    case = World(vocabulary=4, max_length=7), Decoding(), {"batch_size": 5, "slots": 3000}
    simulation = Simulation(case, Searches(exact=(2000,)), [1], seed=0, deaths=0, stops=0, reader=Overflowing)
    assert simulation.run()[1, "exact", 2000].status == "failed"
    assert simulation.events["cut"] and not simulation.backlog.splits
