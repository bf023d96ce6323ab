"""An engine that only sleeps, for testing and measuring everything around the real one.

A source is a number of seconds, perhaps followed by words: "exit" ends the process that searches it, "raise"
raises an exception, "warn" logs a warning, "hang" blocks the first worker that meets it for good, and "spin" computes
for all its seconds in one step. Results depend on the line and the search alone. With "split", the seconds are a tree
that can be stored and cut, and the floor of an exact record is the number of its states that were done exactly once.
"""

import logging
import os
import random
import shlex
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from distsearch.records import Counters, Hypothesis, Record
from distsearch.records.saved_walk import Cut, Outlook
from distsearch.runs.checkpoints import ModelIdentity
from distsearch.runs.parts import to_table
from tests.sleeping_tree import SleepingTree

STEP_SECONDS = 0.1
STATES_A_STEP = 10
SECONDS_A_STATE = STEP_SECONDS / STATES_A_STEP


def result(task, search, size):
    """Every third line's beam 1 is a search error, and line N needs 10 N states."""
    missed = (search, size) == ("beam", 1) and task.line % 3 == 0
    hypotheses = tuple(
        Hypothesis(f"output {rank} of {task.line}", (task.line, rank + 2, 1), -1.0 - rank, -1.0 - rank)
        for rank in range(missed, missed + size)
    )
    fields = {"status": "done", "states": 10 * task.line, "capped": False, "mass": 0.25, "hypotheses": hypotheses}
    if search == "exact":
        budget = task.searches.budget
        proof = {"status": "proven", "floor": 10 * task.line, "proven": size}
        fields |= {"budget": budget} | (proof if 10 * task.line <= budget else {"status": "budget", "proven": 0})
    return Record(task.setup, task.line, task.source, search, size, **fields)


class SleepingEngine:
    """Sleeps through its sentences one after another, oldest first."""

    def __init__(self, seats, log, journal):
        self.counters = Counters(slots=100)
        self._seats, self._log, self._journal = seats, log, journal
        self._tasks = deque()
        self._slept = 0.0
        self._trees, self._ended = {}, []  # by line
        self.handover = self

    @property
    def room(self):
        return max(0, self._seats - len(self._tasks))

    @property
    def busy(self):
        return bool(self._tasks)

    def add(self, task):
        self._log("add", task.setup, task.line, len(task.seeds), *(f"{kind}-{size}" for kind, size in task.wanted))
        if not self._tasks:
            self._log("busy")
        self._tasks.append(task)
        if "split" in task.source.split():
            self._trees[task.line] = SleepingTree(task, round(float(task.source.split()[0]) / SECONDS_A_STATE))

    def take_ended(self):
        ended, self._ended = self._ended, []
        return ended

    def expanded(self, line):
        return len(self._trees[line].states) if line in self._trees else 0

    def save(self, line):
        return self._trees[line].saved() if line in self._trees else None

    def cut(self, line, pieces):
        return self._trees[line].cut(pieces) if line in self._trees else None

    def movable(self, line):
        return line != self._tasks[0].line or line in self._trees

    def drop(self, line):
        self._slept *= line != self._tasks[0].line
        self._tasks = deque(task for task in self._tasks if task.line != line)
        self._trees.pop(line, None)
        if not self._tasks:
            self._log("idle")

    def outputs(self, line):
        return ()

    def outlooks(self):
        return {line: Outlook(len(tree.states), tree.size) for line, tree in self._trees.items()}

    def _climb(self, task, tree):
        hurry = self._journal and Path(f"{self._journal}.hurry").exists()
        states = tree.expand(tree.size if hurry else STATES_A_STEP)
        time.sleep(0 if hurry else states * SECONDS_A_STATE)
        self.counters.rows += states
        if not tree.ended:
            return []
        self.drop(task.line)
        if tree.is_piece:
            done, given = tree.saved(with_open=False), (tree.piece(tree.open),) if tree.open else ()
            self._ended.append((task.line, Cut(done, len(tree.states), given)))
            return []
        self._ended += [(task.line, tree.saved())] * bool(tree.open)
        self._log("done", task.setup, task.line)
        records = [result(task, search, size) for search, size in task.wanted]
        return [replace(record, **tree.outcome()) if record.search == "exact" else record for record in records]

    def step(self):
        if not self._tasks:
            return []
        task = self._tasks[0]
        if task.line in self._trees:
            return self._climb(task, self._trees[task.line])
        seconds, *words = task.source.split()
        seconds = 0 if self._journal and Path(f"{self._journal}.hurry").exists() else float(seconds)
        if "exit" in words:
            os._exit(1)
        if "warn" in words:
            logging.getLogger("distsearch.search.engine").warning("a slower path")
        if "raise" in words:
            raise RuntimeError("this sentence breaks the engine")
        if "hang" in words and not read_journal(Path(self._journal), "hang"):
            self._log("hang", task.setup, task.line)
            threading.Event().wait()
        if "spin" in words:
            end, seconds = time.monotonic() + seconds, 0
            while time.monotonic() < end:
                time.sleep(0.01)  # other tests need the cores too
                sum(range(100_000))
        if (pause := min(STEP_SECONDS, seconds - self._slept)) > 0:
            time.sleep(pause)
        self._slept += STEP_SECONDS
        self.counters.rows += STATES_A_STEP
        self.counters.steps += 1
        self.counters.offered_rows += 2 * STATES_A_STEP
        self.counters.slots_used = len(self._tasks)
        if self._slept < seconds:
            return []
        self.drop(task.line)
        self._log("done", task.setup, task.line)
        return [result(task, search, size) for search, size in task.wanted]


@dataclass
class Sleepers:
    """A backend for `run_job`.

    With a `journal`, workers append what they do to that file, and stop sleeping once JOURNAL.hurry exists.
    They finish loading only when JOURNAL.wait does not exist.
    """

    seats: int = 2
    journal: str | None = None

    def identify(self, model, revision):
        return ModelIdentity(None, {"weights": model}, 0)

    def preflight(self, setup, tasks):
        return []

    def subwords(self, setup, sources):
        return [len(source.split()) for source in sources]

    def engine(self, setup, tuning, gpu_share):
        if setup.model == "unloadable":
            os._exit(1)
        to_table([])  # PyArrow's lazy imports belong to start-up, as a model's loading does
        self._log("load", setup.model, os.environ.get("CUDA_VISIBLE_DEVICES") or "-")
        while self.journal and Path(f"{self.journal}.wait").exists():
            time.sleep(0.2)
        return SleepingEngine(self.seats, self._log, self.journal)

    def _log(self, *words):
        if self.journal:
            with Path(self.journal).open("a") as file:
                file.write(" ".join(map(str, (time.time(), os.getpid(), *words))) + "\n")


def read_journal(path, event):
    """The (time, process id, words) of each entry of one kind."""
    entries = (line.split() for line in path.read_text().splitlines()) if path.exists() else ()
    return [(float(when), int(pid), words) for when, pid, kind, *words in entries if kind == event]


def heavy_tailed_seconds(count, typical, longest, seed=0):
    """Pareto costs: most near `typical`, a few far above."""
    chance = random.Random(seed)
    return [round(min(longest, typical * 0.6 * chance.paretovariate(1.3)), 3) for _ in range(count)]


def write_program(folder):
    """Returns a folder for PATH, whose `distsearch` has engines that sleep."""
    program = folder / "bin" / "distsearch"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m tests.synthetic "$@"\n')
    program.chmod(0o755)
    return program.parent


def main():
    """`python -m tests.synthetic run ...` is `distsearch run ...` with engines that sleep."""
    from distsearch.cli.main import main as distsearch
    from distsearch.distributed import driver
    from tests.synthetic import Sleepers  # under this name, so that workers can import it

    backend = Sleepers(int(os.environ.get("SYNTHETIC_SEATS", 2)), os.environ.get("SYNTHETIC_JOURNAL"))
    driver.Checkpoints = lambda patience: backend
    distsearch()


if __name__ == "__main__":
    main()
