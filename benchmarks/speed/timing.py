"""Clocks, and ratios with their spread."""

import statistics
import time

import torch


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(work):
    """The result of `work()`, and its seconds."""
    start = now()
    result = work()
    return result, now() - start


def spread(values, style=".1f"):
    return (
        f"{statistics.median(values):{style}} (median of {len(values)}; {min(values):{style}} to {max(values):{style}})"
    )


def ratios(numerators, denominators):
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def show(label, value):
    print(f"  {label:<58} {value}", flush=True)
