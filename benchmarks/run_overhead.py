"""`distsearch run` against the bare engine, once both have started, and one wide worker against several narrow ones.

    python -m benchmarks.run_overhead SOURCE [--first 64] [--budget 500] [--cores 2] [--rounds 1]

Each contender finds the same modes with t5-small. A run's time goes from its first sentence handed out to its last
record stored and counted.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict

from distsearch.corpus import read_lines
from distsearch.distributed.driver import run_job
from distsearch.models import load_checkpoint
from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.job import load_job
from distsearch.search.engine import Engine

MODEL, PROMPT = "google-t5/t5-small", "translate English to German: "


def bare_engine(arguments):
    decoding, tuning = Decoding(prompt=PROMPT), Tuning(device="cpu", threads=arguments.cores)
    searches = Searches(exact=(1,), budget=arguments.budget)
    sources = read_lines(arguments.source)[: arguments.first]
    engine = Engine(load_checkpoint(fetch_model(MODEL).folder, "float32", tuning).bind(decoding), decoding, tuning)
    began = time.perf_counter()
    list(engine.run(Task(line=line, source=source, searches=searches) for line, source in enumerate(sources, 1)))
    return time.perf_counter() - began, engine.counters.rows


def whole_run(arguments, workers):
    setup = {"model": MODEL, "prompt": PROMPT, "source": arguments.source, "first": arguments.first}
    search = {"exact": 1, "budget": arguments.budget, "device": "cpu", "threads": arguments.cores // workers}
    with tempfile.TemporaryDirectory() as output:
        job = load_job({"output": output, "setups": {"default": setup}, "search": search, "workers": workers})
        progress = run_job(job).progress
    return progress.seconds, progress.work.rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    for flag, default in (("--first", 64), ("--budget", 500), ("--cores", 2), ("--rounds", 1)):
        parser.add_argument(flag, type=int, default=default)
    arguments = parser.parse_args()
    contenders = {
        f"bare engine, {arguments.cores} threads": lambda: bare_engine(arguments),
        f"run, 1 worker x {arguments.cores} threads": lambda: whole_run(arguments, 1),
        f"run, {arguments.cores} workers x 1 thread": lambda: whole_run(arguments, arguments.cores),
    }
    ratios = defaultdict(list)
    for _ in range(arguments.rounds):
        bare_seconds = None
        for name, contender in contenders.items():
            seconds, states = contender()
            bare_seconds = bare_seconds or seconds
            ratios[name].append(bare_seconds / seconds)
            print(f"{name:30}{seconds:7.1f} s{states:10,} states{states / seconds:8,.0f} a second", flush=True)
    for name, found in list(ratios.items())[1:]:
        print(
            f"{name}: {statistics.median(found):.0%} of the bare engine's speed ({min(found):.0%} to {max(found):.0%})"
        )


if __name__ == "__main__":
    main()
