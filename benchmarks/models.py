"""What a shared prompt, the generic path's cache and an ensemble gain or cost.

python -m benchmarks.models shared --source newstest2019.en --target newstest2019.de --baseline RELEASE_1_CHECKOUT
python -m benchmarks.models generic ensemble

All figures are CPU time on one thread, so other work on the machine changes them less. `generic` takes ten minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import transformers

from benchmarks.speed.subjects import GENERIC_SHAPES, RANDOM, load_subject
from benchmarks.speed.timing import ratios, show, spread
from distsearch.corpus import read_lines
from distsearch.models.ensemble import joined
from distsearch.models.generic.uncached import GenericLogits
from distsearch.records import Decoding, Tuning
from distsearch.search.engine import Engine

ONE_THREAD = Tuning(device="cpu", threads=1)
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHARED_TOKENS = 500
# It uses only what release 1 has too.
SEARCH = """
import json, sys, time, distsearch, distsearch.models.checkpoint
model, prompt, sources = json.load(sys.stdin)
start = time.process_time()
searcher = distsearch.load_model(model, prompt=prompt, stop_at_newline=True, max_length=32, device="cpu", threads=1)
loaded = time.process_time()
best = [result.beam[4].hypotheses[0].text for result in searcher.search(sources, beams=[4], exact=[])]
print(json.dumps([time.process_time() - start, loaded - start, best]))
"""


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def random_subject(shape):
    return load_subject(RANDOM + shape, None, Decoding(), ONE_THREAD)


def shared(options):
    tokenizer, prompt = transformers.AutoTokenizer.from_pretrained(CHAT_MODEL), ""
    sources, targets = read_lines(options.source), read_lines(options.target)
    while len(tokenizer(prompt).input_ids) < SHARED_TOKENS:
        prompt += f"English: {sources.pop()}\nGerman: {targets.pop()}\n"
    prompt = tokenizer.decode(tokenizer(prompt).input_ids[-SHARED_TOKENS:]) + "English: {source}\nGerman:"
    print(f"{CHAT_MODEL}: beam 4 on {options.sentences} sentences after {SHARED_TOKENS} shared tokens")

    def run(checkout):
        child = subprocess.run(
            [sys.executable, "-c", SEARCH],
            input=json.dumps([CHAT_MODEL, prompt, sources[: options.sentences]]),
            env=os.environ | {"PYTHONPATH": str(checkout / "src"), "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        return json.loads(child.stdout)

    ours, our_load, found = run(Path(__file__).parents[1])
    theirs, their_load, expected = run(options.baseline)
    show("times as fast as the baseline", f"{theirs / ours:.1f} ({ours:.0f} s against {theirs:.0f} s)")
    # Loading includes our one reading of the shared prompt, so this is what a long job tends to.
    ours, theirs = ours - our_load, theirs - their_load
    show("the same without loading", f"{theirs / ours:.1f} ({ours:.0f} s against {theirs:.0f} s)")
    show("equal outputs", f"{sum(a == b for a, b in zip(found, expected, strict=True))} of {len(found)}")


def started(engine, tasks):
    for task in tasks:
        engine.add(task)
    return engine


def generic(options):
    print("the generic path on 4 sentences with outputs of 24 tokens: times as fast with the model's cache")
    for shape in GENERIC_SHAPES:
        subject = random_subject(shape)
        paths = subject.checkpoint.path, GenericLogits(subject.model, subject.model.config.is_encoder_decoder)
        for label, searches in ("beam 4", dict(beams=[4])), ("exact, budget 150", dict(exact=[1], budget=150)):
            seconds = []
            for subject.checkpoint.path in paths:
                engine = started(subject.engine(max_length=24), subject.tasks(4, **searches))
                seconds.append(cpu_seconds(lambda engine=engine: list(engine.run([]))))
            show(f"{shape}, {label}", f"{seconds[1] / seconds[0]:.1f} ({seconds[0]:.1f} s against {seconds[1]:.1f} s)")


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
    parts = {part.__name__: part for part in (shared, generic, ensemble)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--source", help="English sentences, one a line")
    parser.add_argument("--target", help="their German translations; the last ones become the shared examples")
    parser.add_argument("--baseline", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--sentences", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if "shared" in options.parts and not (options.source and options.target and options.baseline):
        parser.error("the part shared needs --source, --target and --baseline")
    transformers.utils.logging.set_verbosity_error()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
