"""Writing estimates so that they do not look like measurements."""

from collections.abc import Callable


def rough(value: float) -> str:
    """To two significant digits, as in 0.013, 470, 12k and 3.4M."""
    value = float(f"{value:.2g}")
    for unit, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= unit:
            return f"{value / unit:g}{letter}"
    return f"{value:.10f}".rstrip("0").rstrip(".")


def with_range(write: Callable[[float], str], likely: float, low: float, high: float) -> str:
    return write(likely) if write(low) == write(high) else f"{write(likely)} ({write(low)} to {write(high)})"
