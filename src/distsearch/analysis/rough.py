"""Writing estimates and bounds so that they do not look like measurements."""

from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal


def rough(value: float) -> str:
    """To two significant digits, as in 0.013, 470, 12k and 3.4M."""
    value = float(f"{value:.2g}")
    for unit, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= unit:
            return f"{value / unit:g}{letter}"
    return f"{value:.10f}".rstrip("0").rstrip(".")


def percent(share: float) -> str:
    """Never rounds to 0% or 100% what is not."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{100 * share:.1f}%"


def with_range(write: Callable[[float], str], likely: float, low: float, high: float) -> str:
    return write(likely) if write(low) == write(high) else f"{write(likely)} ({write(low)} to {write(high)})"


def outer_range(low: float, high: float) -> str:
    """Rounded outward, so that what is printed still holds the truth."""
    ends = Context(4, ROUND_FLOOR).create_decimal(repr(low)), Context(4, ROUND_CEILING).create_decimal(repr(high))
    return " to ".join(f"{float(end):.4g}" for end in ends)


def with_error(value: float, error: float) -> str:
    """With no more digits than the error allows, as in 0.193 ± 0.011 and 2.5e-05 ± 1.2e-06."""
    digits = 2 + max(0, Decimal(value).adjusted() - Decimal(error).adjusted())
    return f"{value:.{min(digits, 4)}g} ± {error:.2g}"
