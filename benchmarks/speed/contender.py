"""A real checkpoint on whichever release this process imports, so it may use only what the last release has too."""

import gc
import resource
import sys
import time
from functools import lru_cache

import numpy as np
import psutil

from distsearch.models import load_checkpoint
from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.search.engine import Engine

_running = {}


@lru_cache(1)
def _checkpoint(folder, threads):
    return load_checkpoint(folder, "float32", Tuning(device="cpu", threads=threads))


def rows_of(engine):
    return engine.counters.rows if hasattr(engine.counters, "rows") else engine.counters.states


def start(folder, prompt, threads, sources, searches, pool_mb=None, max_length=None, min_length=1):
    """Queue a job for `turn`."""
    _running.clear()
    decoding = Decoding(prompt=prompt, max_length=max_length, min_length=min_length)
    model = _checkpoint(folder, threads).bind(decoding)
    engine = Engine(model, decoding, Tuning(device="cpu", threads=threads, pool_mb=pool_mb))
    _running.update(model=model, engine=engine, records=[])
    for line, source in enumerate(sources, 1):
        _running["engine"].add(Task(line=line, source=source, searches=Searches(**searches)))


def turn(seconds=np.inf, clock=time.perf_counter):
    """The rows and seconds of searching on for about this long."""
    engine = _running["engine"]
    began, rows = clock(), rows_of(engine)
    while engine.busy and clock() < began + seconds:
        _running["records"] += engine.step()
    return rows_of(engine) - rows, clock() - began


def search(*job):
    """The records by key, and the seconds."""
    start(*job)
    _, seconds = turn()
    return {record.key: record for record in _running["records"]}, seconds


def pace(first, last, *job):
    """Rows a second, from so many rows on until so many, or until the end."""
    start(*job)
    engine, marks = _running["engine"], []
    for mark in first, last or np.inf:
        while engine.busy and rows_of(engine) < mark:
            engine.step()
        marks.append((rows_of(engine), time.perf_counter()))
    rows, seconds = np.diff(marks, axis=0)[0]
    return rows / seconds


def peaks(marks, *job):
    """The process's peak memory in bytes, once it has computed each of these numbers of rows."""
    start(*job)
    engine, found = _running["engine"], []
    for mark in marks:
        while engine.busy and (rows_of(engine) < mark or mark == marks[-1]):
            engine.step()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        found.append((rows_of(engine), peak))
    return found


def memory_of_loading(folder):
    """The bytes that this process holds after it has loaded a checkpoint, mapped files included, over those before."""
    process = psutil.Process()
    before = process.memory_info().rss
    _checkpoint(folder, 1)
    gc.collect()
    return process.memory_info().rss - before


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
