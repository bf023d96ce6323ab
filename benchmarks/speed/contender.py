"""A real checkpoint on whichever release this process imports, so only names that release 1 has may be used here."""

import time
from functools import cache

import numpy as np

from distsearch.models import load_checkpoint
from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.search.engine import Engine

_running = {}


@cache
def _checkpoint(folder, threads):
    return load_checkpoint(folder, "float32", Tuning(device="cpu", threads=threads))


def start(folder, prompt, threads, sources, searches):
    """Queue a job for `turn`."""
    _running.clear()
    decoding = Decoding(prompt=prompt)
    model = _checkpoint(folder, threads).bind(decoding)
    _running.update(model=model, engine=Engine(model, decoding, Tuning(device="cpu", threads=threads)))
    for line, source in enumerate(sources, 1):
        _running["engine"].add(Task(line=line, source=source, searches=Searches(**searches)))


def turn(seconds=np.inf):
    """The rows and seconds of searching on for about this long."""
    engine = _running["engine"]
    began, rows = time.perf_counter(), engine.counters.rows
    while engine.busy and time.perf_counter() < began + seconds:
        engine.step()
    return engine.counters.rows - rows, time.perf_counter() - began


def count_prefixes(*job):
    """Rows and distinct prefixes, as the model sees them, and the seconds."""
    start(*job)
    model, sources, prefixes, distinct = _running["model"], {}, {}, set()
    read, step = model.start, model.step

    def note_sources(seats, contexts, slots):
        sources.update(zip(seats, contexts, strict=True))
        read(seats, contexts, slots)

    def note_prefixes(rows):
        for seat, slot, parent, token, depth in rows.T.tolist():
            prefixes[slot] = hash((prefixes[parent], token) if depth else sources[seat])
            distinct.add(prefixes[slot])
        return step(rows)

    model.start, model.step = note_sources, note_prefixes
    rows, seconds = turn()
    return rows, len(distinct), seconds
