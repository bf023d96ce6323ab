"""Whole histories of one output: jobs with other sizes, budgets, lines, references and workers, stopped and killed."""

import random
import re
import shutil
from dataclasses import replace
from functools import partial

import pytest

from distsearch.records import Decoding, UserError
from distsearch.runs.compaction import compact
from distsearch.runs.earlier_work import continued_lines, remove_proven_walks
from distsearch.runs.job import load_job
from distsearch.runs.plan import stream_tasks
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.saved_walks import list_walks, read_walks
from distsearch.runs.storage import Storage
from tests.distributed.simulation import Simulation, share_and_store_tiny_searches  # noqa: F401
from tests.search.synthetic import World, assert_bounds_hold, assert_claims_hold, continuations, enumerate_all, narrowed
from tests.synthetic import Sleepers

LINES = 3
REFERENCES = [["1", "2 1", "3"], ["2", "2 1", "1 1"]]
PATTERN = "[1-3 ]*{reference}"


class Crash(Exception):
    """The whole run dies between two of a worker's writes."""


class History(Simulation):
    def __init__(self, folder, seed, pattern):
        world = World(seed=seed, vocabulary=5, max_length=5, spread=1.0)
        machine = {"batch_size": 8, "slots": 3000 if seed % 3 else 40, "window": 2, "overlap": bool(seed % 2)}
        super().__init__((world, Decoding(), machine), Storage(str(folder / "run")), seed, deaths=0.004)
        self.folder, self.pattern = folder, pattern
        self.most_saved = {}  # by question, size, and whether a walk that cannot prove it counts
        self.proven = set()
        (folder / "source").write_text("".join(f"{line}\n" for line in range(1, LINES + 1)))

    def run_job(self, references, moves, workers, **keys):
        """It is stopped or killed after so many moves."""
        (self.folder / "reference").write_text("".join(f"{text}\n" for text in references))
        files = {"model": "m", "source": str(self.folder / "source"), "references": [str(self.folder / "reference")]}
        job = load_job({"output": self.storage.uri, "setups": {"a": files}}, pattern=self.pattern, **keys)
        revision = Revision(job, self.storage, Sleepers().identify)
        revision.commit()
        run, (plan,) = Run(self.storage), revision.plans
        self.start_driver(plan, stream_tasks(run, plan), continued_lines(run, plan), workers)
        try:
            while self.backlog.unfinished and (moves := moves - 1):
                self.move()
            if not self.backlog.unfinished:
                compact(self.storage)
                remove_proven_walks(Run(self.storage), plan)
            elif self.chance.random() < 0.7:
                self.stop()
        except Crash:
            self.events["crash"] += 1
        self.assert_no_work_is_lost()

    def store(self, outbox):
        if self.events["crash"] < 2 and self.chance.random() < 0.03:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("distsearch.distributed.assignment.write_part", self.crash)
                outbox.store(self.storage)
        else:
            outbox.store(self.storage)
        proofs = (record for record in outbox.news.stored if record.status == "proven")
        questions = {question[:2]: question for question in outbox.walks}
        self.proven |= {(questions.get((record.line, record.search)), record.size) for record in proofs}
        self.assert_no_work_is_lost()

    @staticmethod
    def crash(*arguments):
        raise Crash

    def assert_no_work_is_lost(self):
        saved = {}
        for question in list_walks(self.storage):
            for walk in read_walks(self.storage, question):
                for size, states in walk.states.items():
                    for key in {(question, size, True), (question, size, size in walk.lacking)}:
                        saved[key] = max(states, saved.get(key, 0))
        for key, states in self.most_saved.items():
            assert saved.get(key, 0) >= states or key[:2] in self.proven, key
        self.most_saved |= saved

    def assert_records_are_true(self):
        """Returns how many are proven."""
        run, world = Run(self.storage), self.case[0]
        records = [record for record in run.records() if record.search != "beam"]
        for record in records:
            shortest, longest = (record.size, record.size) if record.search == "length" else (1, world.max_length)
            children = partial(continuations, world, str(record.line))
            truth = enumerate_all(children, world.stop_ids, shortest, longest)
            if self.pattern:
                regex = re.compile(
                    self.pattern.replace("{reference}", run.test_set("a").references[0][record.line - 1])
                )
                truth = narrowed(truth, lambda tokens, regex=regex: regex.fullmatch(world.decode(tokens)), children)
                record = replace(record, capped=False)
            if record.search == "probability":
                assert_bounds_hold(record, truth, world.decode, 0.001)
            else:
                assert_claims_hold(record, truth, 1 if record.search == "length" else record.size, longest, 0)
        return sum(record.status == "proven" for record in records)


def random_searches(chance, with_lengths):
    searches = {
        "exact": chance.sample([1, 5, 40, 200], chance.randint(0, 2)),
        "lengths": chance.sample([3, 4, 5], chance.choice([0, 0, 1, 2]) * with_lengths),
        "probability": chance.random() < 0.5,
        "beams": [2] * (chance.random() < 0.2),
    }
    return searches if any(searches.values()) else {"exact": [40]}


@pytest.mark.parametrize("seed", range(12))
def test_each_proof_is_true_and_no_saved_state_is_lost(seed, tmp_path):
    history = History(tmp_path, seed, PATTERN if seed % 2 else None)
    chance, references = random.Random(seed), REFERENCES[0]
    for _ in range(10):
        if history.pattern and chance.random() < 0.3:
            references = chance.choice(REFERENCES)
            if chance.random() < 0.7:  # as if every job so far had been stopped before its first record
                shutil.rmtree(tmp_path / "run/records", ignore_errors=True)
        keys = random_searches(chance, with_lengths=not history.pattern) | {"budget": chance.choice([5, 30, 80, 9999])}
        keys["lines"] = ",".join(map(str, chance.sample(range(1, LINES + 1), chance.choice([1, 1, 2]))))
        try:
            history.run_job(references, chance.choice([40, 120, 300, 9999]), chance.randint(1, 4), **keys)
        except UserError as refusal:
            assert "the field {reference} changed" in str(refusal)
            references = Run(history.storage).test_set("a").references[0]
        history.assert_records_are_true()
    assert history.most_saved

    history.events["crash"] = 2
    history.run_job(references, -1, 2, exact=[1, 5, 40, 200], probability=True)
    assert history.assert_records_are_true() >= 5 * LINES
