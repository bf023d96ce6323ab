"""The report's time, memory and page size on synthetic runs with 1,000-best lists, and the tally's time.

    python -m benchmarks.report_scale FOLDER [--sentences 2000,20000]

Runs are written to FOLDER once (150 MB for each 2,000 sentences) and used again.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distsearch.analysis import Tally
from distsearch.corpus import Corpus
from distsearch.records import Searches
from distsearch.runs.parts import HYPOTHESIS, SCHEMA, encode, to_records
from tests.stored import store_run

SEARCHES = Searches(beams=(1, 2, 4, 10, 100, 1000), exact=(1, 10, 100, 1000))
KEYS = [("beam", size) for size in SEARCHES.beams] + [("exact", size) for size in SEARCHES.exact]
WORDS = pa.array([f"w{number}" for number in range(8000)])
LINES_A_PART = 20


def texts_of(tokens):
    offsets = pa.array(np.arange(len(tokens) + 1, dtype=np.int32) * tokens.shape[1])
    words = pa.ListArray.from_arrays(offsets, WORDS.take(tokens.ravel()))
    return pc.binary_join(words, " "), pa.ListArray.from_arrays(offsets, pa.array(tokens.ravel(), pa.int32()))


def variants(line, count):
    """Outputs of 5 to 45 tokens that differ from each other in about a tenth of them."""
    random = np.random.default_rng(line)
    tokens = np.tile(random.integers(2, len(WORDS), random.integers(5, 46)), (count, 1))
    tokens = np.where(random.random(tokens.shape) < 0.1, random.integers(2, len(WORDS), tokens.shape), tokens)
    return texts_of(tokens)


def line_table(line):
    random = np.random.default_rng(line)
    scores = -np.log(np.arange(2, 1010)) * 1.5 - random.exponential(2)
    counts = pa.nulls(len(scores), HYPOTHESIS.field("count").type)
    pool = pa.StructArray.from_arrays([*variants(line, len(scores)), scores, scores, counts], fields=list(HYPOTHESIS))
    rows, lists, ease = [], [], random.lognormal(6, 2.5)
    for search, size in KEYS:
        missed = int(search == "beam" and ease > 200 * size)
        lists.append(pool[missed : missed + size])
        row = {"setup": "synthetic", "line": line, "source": pool[0]["text"].as_py(), "search": search, "size": size}
        row |= {"status": "done", "states": 25 * size, "capped": False, "mass": np.exp(scores[missed:][:size]).sum()}
        if search == "exact":
            floor, budget = int(ease * size**0.7) + 1, SEARCHES.budget
            row |= {"status": "proven", "states": floor, "floor": floor, "proven": size, "budget": budget}
            if floor > budget:
                row |= {"status": "budget", "states": budget, "floor": None, "proven": 0, "bound": 0.0}
        rows.append(row)
    offsets = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    table, place = pa.Table.from_pylist(rows, SCHEMA), SCHEMA.get_field_index("hypotheses")
    return table.set_column(place, "hypotheses", pa.ListArray.from_arrays(offsets, pa.concat_arrays(lists)))


def write_run(folder, count):
    sources, *references = map(list, zip(*(variants(n, 3)[0].to_pylist() for n in range(1, count + 1)), strict=True))
    storage = store_run(folder, {"synthetic": Corpus(sources=sources, references=references)}, searches=SEARCHES)
    for first in range(1, count + 1, LINES_A_PART):
        table = pa.concat_tables(map(line_table, range(first, min(first + LINES_A_PART, count + 1))))
        storage.write(f"records/{first:020d}.parquet", next(encode([table])))


def time_report(run, to):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "distsearch", "report", run, "--to", to], stdout=subprocess.PIPE)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the report failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, (to / "index.html").stat().st_size / 1e6


def time_tally(count):
    """Ten records a sentence, with a snapshot after every hundred sentences."""
    records = [replace(record, hypotheses=record.hypotheses[:1]) for record in to_records(line_table(1))]
    tally, start = Tally(), time.perf_counter()
    for line in range(count):
        for record in records:
            tally.add(replace(record, line=line))
        if line % 100 == 99:
            tally.snapshot()
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sentences", default="2000,20000")
    arguments = parser.parse_args()
    times = []
    for count in map(int, arguments.sentences.split(",")):
        run = arguments.folder / f"run-{count}"
        if not run.exists():
            write_run(run.with_suffix(".partial"), count)
            run.with_suffix(".partial").rename(run)
        seconds, memory, page = time_report(run, arguments.folder / f"report-{count}")
        times.append(seconds)
        print(f"{count:,} sentences: {seconds:.1f} s (x{seconds / times[0]:.1f}), {memory:.2f} GiB, page {page:.1f} MB")
    small, large = time_tally(10_000), time_tally(100_000)
    print(f"tally: 10,000 sentences {small:.1f} s, 100,000 sentences {large:.1f} s (x{large / small:.1f})")
