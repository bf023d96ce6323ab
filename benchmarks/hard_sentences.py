"""Foretelling, continuing and splitting exact searches, with a real model.

python -m benchmarks.hard_sentences floors --source FILE [--exact 100]   the floors of `plan` against the true ones
python -m benchmarks.hard_sentences continue --source FILE --line N      the rows that it takes to double a budget
python -m benchmarks.hard_sentences split --source FILE --line N         two one-thread workers against one
"""

import argparse
import statistics
import tempfile

from benchmarks.speed.timing import show, spread
from distsearch.corpus import lot, read_lines
from distsearch.engines.assembly import LoadedModel
from distsearch.engines.pilot import floor_of, run_pilot
from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.records.saved_walk import ResumableTask
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.clips import Clips
from distsearch.runs.saved_walks import encode


def engines(arguments):
    decoding, tuning = Decoding(prompt=arguments.prompt), Tuning(threads=arguments.threads)
    loaded = LoadedModel([fetch_model(arguments.model).folder], decoding, tuning)
    return lambda: loaded.engine(decoding, tuning, Clips())


def floors(arguments, sources):
    short = [line for line, source in enumerate(sources, 1) if 0 < len(source.split()) <= arguments.max_words]
    lines = sorted(short, key=lambda line: lot(arguments.seed, line))[: arguments.sentences]
    searches = Searches(exact=(arguments.exact,), budget=arguments.budget)
    tasks = [Task(line=line, source=sources[line - 1], searches=searches) for line in lines]
    engine = engines(arguments)()
    pilot, pilot_rows = {record.line: record for record in run_pilot(engine, tasks)}, engine.counters.rows
    truth = {record.line: record for record in engine.run(tasks)}
    print("line  foretold  floor")
    for line in sorted(lines, key=lambda line: floor_of(truth[line])):
        print(
            line, floor_of(pilot[line]), truth[line].floor or f"over {arguments.budget}, about {floor_of(truth[line])}"
        )
    ratios = [floor_of(pilot[line]) / truth[line].floor for line in lines if truth[line].floor]
    close, states = sum(0.5 <= ratio <= 2 for ratio in ratios), sum(record.states for record in truth.values())
    print(f"{close} of {len(ratios)} floors within a factor of 2; median ratio {statistics.median(ratios):.2f}")
    print(f"{len(lines) - len(ratios)} line(s) stayed unproven, and count with their budget of {arguments.budget:,}")
    print(f"the pilot's {pilot_rows:,} rows are {pilot_rows / states:.1%} of the searches' {states:,} states")


def continuing(arguments, sources):
    new_engine, saved = engines(arguments), ()
    for budget in (arguments.budget, 2 * arguments.budget):
        engine, searches = new_engine(), Searches(exact=(arguments.exact,), budget=budget)
        task = ResumableTask(line=1, source=sources[arguments.line - 1], searches=searches, saved=saved)
        (record,) = engine.run([task])
        saved = tuple(walk for _, walk in engine.handover.take_ended())
        print(f"budget {budget:,}: {record.status}, {record.states:,} states, {engine.counters.rows:,} rows now")
        if not saved:
            raise SystemExit("the list is proven; for the whole measurement, choose a harder --line or --exact")
        print(
            f"  its saved walk has {len(saved[0].tree.parent):,} nodes and {len(encode(saved[0])):,} bytes", flush=True
        )


def split(arguments, sources):
    from distsearch.distributed.driver import run_job
    from distsearch.runs.job import load_job
    from distsearch.runs.reader import Run

    keys = {name: getattr(arguments, name) for name in ("model", "source", "prompt", "exact", "budget")}

    def measure(workers):
        with tempfile.TemporaryDirectory() as folder:
            job = {"output": folder, "setups": {"a": keys | {"lines": str(arguments.line)}}}
            progress = run_job(load_job(job, workers=workers, threads=1, device="cpu")).progress
            (record,) = Run(folder).records()
        outcome = f"{record.status}, floor {record.floor}, {record.states:,} states"
        print(f"{workers} worker(s): {progress.seconds:.1f} s, {progress.work.rows:,} rows; {outcome}", flush=True)
        return progress

    rounds = [(measure(1), measure(2)) for _ in range(arguments.rounds)]
    show("times as fast", spread([one.seconds / two.seconds for one, two in rounds], ".2f"))
    show("times the rows", spread([two.work.rows / one.work.rows for one, two in rounds], ".2f"))


def main():
    measures = {"floors": floors, "continue": continuing, "split": split}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--source", required=True)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prompt", default="translate English to German: ")
    parser.add_argument("--exact", type=int, default=1)
    parser.add_argument("--budget", type=int, default=100_000)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--line", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="of split")
    parser.add_argument("--sentences", type=int, default=40)
    parser.add_argument("--max-words", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="of the choice of lines")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments, read_lines(arguments.source))


if __name__ == "__main__":
    main()
