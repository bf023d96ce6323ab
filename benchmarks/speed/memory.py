"""Peak memory of one search that uses up its budget, each in a process of its own."""

import multiprocessing
import resource
import sys

from benchmarks.speed.timing import show
from distsearch.corpus import read_lines
from distsearch.models import load_checkpoint
from distsearch.records import Searches, Task
from distsearch.search.engine import Engine

LIST_SIZE = 1000  # a shorter list is proven before the larger budget is spent


def _search(name, source, decoding, tuning, budget):
    from distsearch.runs.checkpoints import fetch_model

    checkpoint = load_checkpoint(fetch_model(name).folder, decoding.dtype, tuning)
    task = Task(line=1, source=source, searches=Searches(exact=(LIST_SIZE,), budget=budget))
    (record,) = Engine(checkpoint.bind(decoding), decoding, tuning).run([task])
    return record.states, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def compare(name, source, decoding, tuning, budgets):
    print(f"{name}: peak memory of exact {LIST_SIZE:,} on the longest of the first 200 sentences")
    longest, peaks = max(read_lines(source)[:200], key=len), []
    for budget in budgets:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            states, peak = pool.apply(_search, (name, longest, decoding, tuning, budget))
        peaks.append(peak)
        show(f"after {states:,} states", f"{peak / 1e9:.2f} GB")
    show("larger budget over smaller", f"{peaks[-1] / peaks[0]:.3f}")
