"""Measure distsearch against its rivals and its limits.

python -m benchmarks.speed --source newstest2019.en            the headline table, for t5-small
python -m benchmarks.speed --model random:t5-small             with no data, network or Ray
"""

import argparse
import functools
import platform
from dataclasses import replace

import torch
import transformers

from benchmarks.speed import beams, exact, families, few_shot, host, memory, precision, prompts, sharing
from benchmarks.speed.subjects import RANDOM, SHAPES, load_subject
from distsearch.corpus import read_lines
from distsearch.models.weights.devices import choose_device
from distsearch.records import Decoding, Tuning

HEADLINE = ("exact", "release", "same", "lists", "narrow", "beams", "sharing", "host", "memory")
PARTS = (
    *HEADLINE,
    "usual",
    "precision",
    "lengths",
    "families",
    "loading",
    "questions",
    "line",
    "few-shot",
    "neighbour",
)
REAL_ONLY = ("release", "same", "narrow", "sharing", "memory", "questions", "line", "few-shot", "neighbour")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default the first nine")
    parser.add_argument(
        "--model", default="google-t5/t5-small", help=f"a checkpoint, or {RANDOM}{{{','.join(SHAPES)}}}"
    )
    parser.add_argument("--source", help="sentences, one a line")
    parser.add_argument("--prompt", default="translate English to German: ")
    parser.add_argument("--sentences", type=int, help="how many; each part has its own default")
    parser.add_argument("--budget", type=int, help="each part has its own default")
    parser.add_argument("--rounds", type=int, default=3)
    on_cpu = [shape for shape in SHAPES if shape != "llama-3-8b"]
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=on_cpu, metavar="SHAPE", help="for families")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--pool-mb", type=int)
    options = parser.parse_args()
    real = not options.model.startswith(RANDOM)
    options.parts = options.parts or (HEADLINE if real else ("exact", "beams", "usual"))
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    if real and not options.source and set(options.parts) - {"host", "families", "loading"}:
        parser.error(f"give --source FILE, or --model {RANDOM}t5-small")
    if not real and (set(REAL_ONLY) & set(options.parts) or options.model.removeprefix(RANDOM) not in SHAPES):
        parser.error(f"random weights come in the shapes {', '.join(SHAPES)}, and not for {', '.join(REAL_ONLY)}")
    return options


def main():
    options = arguments()
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    decoding = Decoding(prompt=options.prompt)
    tuning = Tuning(
        device=options.device, threads=options.threads, batch_size=options.batch_size, pool_mb=options.pool_mb
    )
    on_gpu = choose_device(options.device).type == "cuda"
    threads = options.threads or torch.get_num_threads()
    hardware = torch.cuda.get_device_name() if on_gpu else f"{platform.machine()} CPU, {threads} thread(s)"
    print(f"{hardware}; torch {torch.__version__}, transformers {transformers.__version__}")

    def load(name=options.model, dtype=options.dtype):
        return load_subject(name, options.source, replace(decoding, dtype=dtype), tuning)

    def work(sentences, budget):
        return options.sentences or sentences, options.budget or budget

    def each_family():
        for shape in options.shapes:
            families.compare(shape, options.sentences or 64, options.rounds)

    def lower_precisions():
        for dtype in ("tf32", "bfloat16") if on_gpu else ("bfloat16",):
            precision.compare(subject(), load(dtype=dtype), *work(40, 2000))

    def narrow_beams():
        for size in (1, 4):
            beams.compare(subject(), (size,), options.sentences or 200, options.rounds, generate=False)

    subject = functools.cache(load)
    parts = {
        "exact": lambda: exact.compare(subject(), *work(200, 10_000), turn=3.0 if on_gpu else 30.0),
        "lists": lambda: exact.long_lists(subject(), *work(30, 10_000)),
        "release": lambda: exact.against_last_release(subject(), *work(40, 3000)),
        "same": lambda: exact.same_results(subject(), *work(40, 3000)),
        "narrow": narrow_beams,
        "usual": lambda: beams.usual(subject(), options.sentences or (2000 if on_gpu else 200)),
        "sharing": lambda: sharing.compare(subject(), *work(8, 2000)),
        "beams": lambda: beams.compare(
            subject(), beams.SIZES, options.sentences or (64 if on_gpu else 8), options.rounds
        ),
        "host": lambda: host.compare(options.rounds),
        "memory": lambda: memory.compare(subject(), options.budget or 10**6, options.pool_mb or 100),
        "precision": lower_precisions,
        "lengths": lambda: exact.length_rules(subject(), *work(20, 3000)),
        "families": each_family,
        "loading": memory.loading,
        "questions": lambda: prompts.questions(read_lines(options.source)),
        "line": lambda: prompts.one_line(read_lines(options.source), options.budget or 3000),
        "few-shot": lambda: few_shot.compare(read_lines(options.source)),
        "neighbour": lambda: prompts.beside_a_busy_process(subject()),
    }
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
