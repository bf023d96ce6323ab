"""A run that is struck by faults at random, beside a calm one. The test and the benchmark differ in how many."""

import json
import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from distsearch.distributed import assignment
from distsearch.engines.backend import Checkpoints
from distsearch.records import SEARCH_ERROR_TOLERANCE
from distsearch.runs.export import export
from distsearch.runs.reader import Run
from tests.distributed.checks import plainly_read, stored_count
from tests.services import Child, eventually

FAULTS = ("worker", "worker", "worker", "reducer", "outage", "driver", "frozen worker", "frozen reducer")
SENTENCES_A_FAULT = 30
PAUSE_SECONDS = 0.05
SAVE_SECONDS = 3


class Paced(Checkpoints):
    """While the file `pace` exists, each step pauses and leaves a mark that this worker is searching."""

    def __init__(self, pace):
        super().__init__(patience=600)
        self.pace = Path(pace)

    def engine(self, setup, tuning, gpu_share):
        engine = super().engine(setup, tuning, gpu_share)
        step, assignment.SAVE_SECONDS = engine.step, SAVE_SECONDS

        def paced_step():
            if self.pace.exists():
                self.pace.with_name(f"searching-{os.getpid()}").touch()
                time.sleep(PAUSE_SECONDS)
            return step()

        engine.step = paced_step
        return engine


def drive(job, output, pace):
    from distsearch.distributed.driver import run_job
    from distsearch.runs.job import load_job
    from tests.distributed.faults import Paced  # under this name, so that workers can import it

    assignment.SAVE_SECONDS = SAVE_SECONDS  # before the driver's loop is imported
    sys.exit(not run_job(load_job(job, output=output), backend=Paced(pace)).finished)


def write_job(folder, sentences, chance, split):
    from tests.checkpoints import WORDS, save_checkpoint

    save_checkpoint(folder / "model", "t5")
    lines = (" ".join(chance.choices(WORDS, k=chance.randrange(8))) for _ in range(sentences))  # some are blank
    (folder / "source.txt").write_text("".join(f"{line}\n" for line in lines))
    setup = {"model": "model", "source": "source.txt"}
    search = {"beams": [1, 4], "exact": [1, 10], "max_length": 6, "batch_size": 32, "pool_mb": 8, "device": "cpu"}
    job = {"setups": {"plain": setup, "prompted": setup | {"prompt": "a "}}, "search": search, "workers": 2}
    if split:  # one sentence with a long search, which the two workers share
        (folder / "source.txt").write_text("a b c\n")
        job["setups"] = {"plain": setup}
        search |= {"beams": [], "exact": [1, 300], "min_length": 8, "max_length": 8, "batch_size": 8}
    job["worker_timeout"] = 15
    (folder / "job.yaml").write_text(json.dumps(job))
    return folder / "job.yaml"


def agree(left, right, floor_tolerance):
    """In all that is reproducible. Hypotheses may swap places only with a near-tie, and so may a prefix and γ."""
    same = ("setup", "line", "source", "search", "size", "status", "reason", "capped")
    pairs = zip(left["hypotheses"], right["hypotheses"], strict=False)
    scores = {tuple(found["token_ids"]): found["score"] for found in right["hypotheses"]}
    return (
        all(left[name] == right[name] for name in same)
        and abs((left["floor"] or 0) - (right["floor"] or 0)) <= floor_tolerance
        and len(left["hypotheses"]) == len(right["hypotheses"])
        and all(
            abs(one["score"] - score) <= SEARCH_ERROR_TOLERANCE
            for one, other in pairs
            for score in (other["score"], scores.get(tuple(one["token_ids"]), right["hypotheses"][-1]["score"]))
        )
    )


def frozen(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_STOPPED
    return False


def disturbed_run(folder, cluster, minio, faults, seed, say=print, split=False):
    """Returns how many faults of each kind struck, and how many records were lost, doubled or different.

    With `split`, each fault strikes while the workers share one search.
    """
    chance, pace, drivers = random.Random(seed), folder / "pace", []
    job = write_job(folder, SENTENCES_A_FAULT * faults // 2, chance, split)
    calm, rough = str(folder / "calm"), f"s3://runs/faults-{seed}-{split}"

    def start(output):
        command = [sys.executable, "-m", "tests.distributed.faults", job, output, pace]
        drivers.append(Child(command, cluster.driver_environment, folder / f"driver-{len(drivers)}.log"))

    def finish():
        assert drivers[-1].process.wait(600) == 0, drivers[-1].output

    def victims(title):
        assert drivers[-1].process.poll() is None, f"the run ended before the faults did\n{drivers[-1].output}"
        return [process for process in cluster.host.titled(title) if not frozen(process)]

    def searching():
        return [worker for worker in victims("ray::Worker") if (folder / f"searching-{worker.pid}").exists()]

    kinds = [FAULTS[n % len(FAULTS)] for n in range(faults)]
    chance.shuffle(kinds)
    try:
        start(calm)
        finish()
        pace.touch()
        start(rough)
        for number, kind in enumerate(kinds, 1):
            eventually(lambda: len(searching()) > split)
            time.sleep(chance.uniform(0, 2))
            say(f"fault {number}: {kind}, with {stored_count(rough):,} records stored")
            if kind == "outage":
                minio.stop()
                time.sleep(chance.uniform(1, 4))
                minio.start()
            elif kind == "driver":
                drivers[-1].process.send_signal(signal.SIGKILL)
                drivers[-1].process.wait()
                start(rough)
                for mark in folder.glob("searching-*"):
                    eventually(lambda mark=mark: not psutil.pid_exists(int(mark.name.partition("-")[2])))
            else:
                victim = chance.choice(eventually(searching if "worker" in kind else lambda: victims("ray::Reducer")))
                with suppress(psutil.NoSuchProcess):
                    victim.send_signal(signal.SIGSTOP if "frozen" in kind else signal.SIGKILL)
                eventually(lambda victim=victim: frozen(victim) or not victim.is_running())
        pace.unlink()
        finish()
    finally:
        for driver in drivers:
            driver.kill()

    wanted, got = ([json.loads(line) for line in export(Run(uri), "jsonl", None, None, None)] for uri in (calm, rough))
    keys = [record.key for record in plainly_read(rough)]
    return {
        "faults": dict(Counter(kinds)),
        "records": len(wanted),
        "lost": len({record.key for record in plainly_read(calm)} - set(keys)),
        "doubled": len(keys) - len(set(keys)),
        "different": sum(not agree(*pair, floor_tolerance=2 * split) for pair in zip(wanted, got, strict=False)),
    }


if __name__ == "__main__":
    drive(*sys.argv[1:])
