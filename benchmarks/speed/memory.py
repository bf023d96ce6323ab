"""Memory after loading, and as one search uses up its budget, against the last release."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks.speed.contender import memory_of_loading, peaks
from benchmarks.speed.release import VERSION, last_release
from benchmarks.speed.subjects import random_model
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


def loading():
    for each in ("phi3-mini-4-layers", "olmo2-1b-4-layers"):
        print(f"{each}: memory after loading, over the weights' size")
        with tempfile.TemporaryDirectory() as folder:
            model, tokenizer, _ = random_model(each, torch.device("cpu"))
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            size = sum(weight.nbytes for weight in model.parameters())
            del model
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process, last_release() as call:
                show("this checkout", f"{process.submit(memory_of_loading, folder).result() / size:.2f}")
                show(VERSION, f"{call(memory_of_loading, folder) / size:.2f}")
