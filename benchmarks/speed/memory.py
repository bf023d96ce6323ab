"""Peak memory as one search uses up its budget, against the last release. Each has a process of its own."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks.speed.contender import peaks
from benchmarks.speed.release import VERSION, last_release
from benchmarks.speed.timing import show

LINE, LIST_SIZE = 14, 100  # in WMT19's English-German, this list needs millions of states
MARKS = (5_000, 50_000, 200_000)  # the last release stops at the last of these


def compare(subject, budget, pool_mb):
    print(f"{subject.name}: peak memory of exact {LIST_SIZE} on line {LINE}, with a pool of {pool_mb} MB")

    def job(states):
        folder, prompt, threads, sources, searches = subject.job(LINE, exact=(LIST_SIZE,), budget=states)
        return [*(mark for mark in MARKS if mark < states), states], folder, prompt, threads, sources[-1:], searches

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        ours = process.submit(peaks, *job(budget), pool_mb).result()
    with last_release() as call:
        theirs = call(peaks, *job(min(budget, MARKS[-1])), pool_mb)
    for who, found in (("", ours), (f", {VERSION}", theirs)):
        for rows, peak in found:
            show(f"after {rows:,} rows{who}", f"{peak / 2**20:,.0f} MB, {peak / found[0][1]:.2f} of the first")
