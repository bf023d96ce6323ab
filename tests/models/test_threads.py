"""A search takes the cores that are free, and gives the caller's number of threads back."""

import itertools
from types import SimpleNamespace

import pytest
import torch

import distsearch
from distsearch.models.weights import threads
from tests.checkpoints import random_model, tokenizer_for


@pytest.mark.parametrize(
    ("own", "asked", "quota", "busy", "expected"),
    [
        (4, None, 4, 0.1, 4),
        (4, None, 4, 0.7, 3),
        (4, None, 4, 9, 1),
        (4, None, 2, 0, 2),
        (1, None, 4, 0, 1),
        (1, 3, 4, 2, 2),
    ],
)
def test_threads_keep_to_the_cores_that_others_leave(own, asked, quota, busy, expected, monkeypatch):
    """Of four cores, other programs keep so many `busy`. A second passes at each look at the clock."""
    threads.THREADS.limit(1)
    clock = itertools.count()
    now = [next(clock)]
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: now.append(next(clock)) or now[-1]))
    monkeypatch.setattr(threads, "_seconds_of_others", lambda: busy * now[-1])
    monkeypatch.setattr(threads, "_own_cores", lambda: range(4))
    monkeypatch.setattr(threads, "_usable_cores", lambda: quota)
    monkeypatch.setattr(threads.THREADS, "_fitted", 0)
    monkeypatch.setattr(threads.THREADS, "_looked_at", now[0])
    monkeypatch.setattr(threads.THREADS, "_others_seconds", busy * now[0])
    model, seen = random_model("llama"), []
    model.model.norm.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    torch.set_num_threads(own)
    try:
        distsearch.wrap_model(model, tokenizer_for("llama", model), max_length=2, pool_mb=1, threads=asked).search(
            ["a"]
        )
        assert seen[-1] == min(seen) == expected and torch.get_num_threads() == own
    finally:
        torch.set_num_threads(1)
