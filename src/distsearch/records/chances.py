"""When the question of an `event` record is answered."""

from distsearch.records.results import Status
from distsearch.records.settings import Decoding

LISTED_WITNESSES = 20  # of a record


def are_close(low: float, high: float, precision: float) -> bool:
    return high - low <= precision * high


def event_status(decoding: Decoding, low: float, high: float, estimate: float | None, error: float | None) -> Status:
    """`estimated` means only that the numbers allow it. A search also wants enough paths behind them."""
    if (threshold := decoding.threshold) is not None:
        return "proven" if low > threshold or high < threshold or low == high else "budget"
    if are_close(low, high, decoding.precision):
        return "proven"
    is_precise = estimate is not None and error is not None and error <= decoding.precision * estimate
    return "estimated" if is_precise and decoding.precision else "budget"
