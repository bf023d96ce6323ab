"""Real engines behind the driver's books and the store, without Ray. Each event is one move, chosen by chance."""

import random
from collections import Counter, deque
from dataclasses import replace

import pytest

from distsearch.distributed import assignment, split
from distsearch.distributed.assignment import Assignment
from distsearch.distributed.backlog import Backlog, save_split_walks
from distsearch.distributed.sharing import available, requests
from distsearch.distributed.units import Worker
from distsearch.search.walk import estimates, saving
from tests.search.synthetic import SlotReader, engine_for


@pytest.fixture(autouse=True, scope="module")
def share_and_store_tiny_searches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(saving, "MIN_STATES_PER_PIECE", 2)
        patch.setattr(saving, "ROWS_PER_ENTRY", 0)
        patch.setattr(saving, "ROWS_PER_PIECE", 0)
        patch.setattr(split, "MIN_ALLOWANCE", 2)
        patch.setattr(assignment, "MIN_STATES_TO_SAVE", 1)
        patch.setattr(assignment, "SAVE_SECONDS", 40)
        patch.setattr(estimates, "FIRST_OUTLOOK_STATES", 5)
        patch.setattr("os.fsync", lambda descriptor: None)  # thousands of small files
        yield


class Actor:
    def __init__(self, assignment):
        self.assignment, self.worker = assignment, Worker()
        self.commands, self.news, self.delivered = deque(), deque(), []


class Simulation:
    def __init__(self, case, storage, seed, deaths=0.01, reader=SlotReader):
        self.case, self.storage, self.reader = case, storage, reader
        self.chance, self.death_chance, self.now = random.Random(seed), deaths, 0.0
        self.records, self.events = {}, Counter()

    def start_driver(self, plan, tasks, continued, workers=4):
        self.setup, self.dead = plan.setup, []
        self.backlog = Backlog([(plan, tasks, continued)], lambda: self.now)
        self.actors = [self.new_actor() for _ in range(workers)]

    def move(self, calm=False):
        self.now += 0.5
        assert self.now < 200_000, "no progress"
        actor = self.chance.choice(self.actors)
        if not calm and self.chance.random() < self.death_chance:
            self.kill(actor)
        else:
            self.chance.choice([self.work, self.work, self.report, self.drive])(actor)

    def new_actor(self):
        world, _, machine = self.case
        engine = engine_for(world, self.setup.decoding, reader=self.reader, **machine)
        return Actor(Assignment(engine, self.storage, self.setup, lambda: self.now))

    def work(self, actor):
        while actor.commands and self.chance.random() < 0.7:
            name, *arguments = actor.commands.popleft()
            getattr(actor.assignment, name)(*arguments)
        actor.assignment.step()
        if self.chance.random() < 0.1:
            actor.assignment.outlooks()
        if self.chance.random() < 0.6:
            self.flush(actor)

    def flush(self, actor):
        outbox = actor.assignment.take_outbox()
        if outbox.needs_storage:
            self.store(outbox)
        self.records |= {record.key[1:]: record for record in outbox.news.stored}
        self.events["cut"] += sum(bool(each.cut and each.cut.kept and each.cut.given) for each in outbox.news.returned)
        self.events["release"] += sum(each.cut is None for each in outbox.news.returned)
        if outbox.news.stored or outbox.news.awaited:
            actor.news.append(outbox.news)

    def store(self, outbox):
        outbox.store(self.storage)

    def report(self, actor):
        while actor.news:
            actor.delivered.append(news := actor.news.popleft())
            self.backlog.settle(actor.worker, news)
        ghost = self.chance.choice([actor, *self.dead[-3:]])
        if old := [*ghost.delivered, *ghost.news]:  # news again, or from beyond the grave
            self.backlog.settle(ghost.worker, replace(self.chance.choice(old), answers=0))

    def drive(self, actor):
        backlog, workers = self.backlog, [each.worker for each in self.actors]
        backlog.assign(actor.worker, workers, available(backlog, workers))
        actor.worker.ready = actor.worker.setup is not None
        if orders := backlog.deal(actor.worker, 3, workers):
            actor.commands.append(("submit", orders))
        actor_of = {each.worker: each for each in self.actors}
        for worker, units, ticket, keep in requests(backlog, workers):
            actor_of[worker].commands.append(("release", units, keep) if ticket is None else ("split", ticket, units))
        untold = {each: each.take_untold() for each in backlog.splits}
        for each in self.actors:
            unit = backlog.table.oldest(each.worker)
            if unit and untold.get(unit.split) and self.chance.random() < 0.5:  # the others go on with a stale γ
                each.commands.append(("offer", unit.ticket, untold[unit.split]))
        if self.chance.random() < 0.02:
            save_split_walks(self.storage, backlog.split_walks())

    def kill(self, actor):
        self.events["death"] += 1
        self.events["death of a piece"] += any(unit.split for unit in self.backlog.table.at(actor.worker))
        assert self.backlog.requeue(actor.worker, None) == []
        self.dead.append(actor)
        self.actors[self.actors.index(actor)] = self.new_actor()

    def stop(self):
        self.events["stop"] += 1
        for actor in self.actors:
            if self.chance.random() < 0.8:  # the others miss the deadline
                actor.assignment.release_all()
                self.flush(actor)
                self.report(actor)
        save_split_walks(self.storage, self.backlog.split_walks())
