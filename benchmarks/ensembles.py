"""What an ensemble costs.

python -m benchmarks.ensembles

Times are CPU time on one thread, so other work on the machine changes them less.
"""

import argparse
import time

import transformers

from benchmarks.speed.subjects import RANDOM, load_subject
from benchmarks.speed.timing import ratios, show, spread
from distsearch.models.ensemble import joined
from distsearch.records import Decoding, Tuning
from distsearch.search.engine import Engine

ONE_THREAD = Tuning(device="cpu", threads=1)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def random_subject(shape):
    return load_subject(RANDOM + shape, None, Decoding(), ONE_THREAD)


def started(engine, tasks):
    for task in tasks:
        engine.add(task)
    return engine


def ensemble(options):
    print("exact search on 64 sentences: a row's cost with two members, over that with one")
    for shape in ("t5-small", "smollm2-135m"):
        subjects, decoding = [random_subject(shape) for _ in range(2)], Decoding()
        tasks = subjects[0].tasks(64, exact=[1], budget=10_000)
        models = [joined([each.checkpoint.bind(decoding) for each in subjects[:count]]) for count in (1, 2)]
        engines = [started(Engine(model, decoding, ONE_THREAD, slots=16_384), tasks) for model in models]
        # Both members have the same weights, so the two engines compute the same rows.
        seconds = [
            [cpu_seconds(lambda engine=engine: [engine.step() for _ in range(10)]) for engine in engines]
            for _ in range(options.rounds + 2)
        ]
        one, two = zip(*seconds, strict=True)
        show(shape, f"{sum(two) / sum(one):.2f}; by turn {spread(ratios(two, one), '.2f')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    transformers.utils.logging.set_verbosity_error()
    ensemble(parser.parse_args())


if __name__ == "__main__":
    main()
