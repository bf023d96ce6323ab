"""When the question of an `event` record is answered."""

from distsearch.records.results import Status
from distsearch.records.settings import Decoding

LISTED_WITNESSES = 20  # of a record
# A search gives up after so many states or this share of its budget, if that is more: on a passage, where more
# hardly adds to what the usual tokens prove, and on another event if no path has met it.
PASSAGE_PATIENCE, UNMET_PATIENCE = (3000, 0.003), (20_000, 0.02)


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


def says_more_than_bounds(low: float, high: float, estimate: float, error: float) -> bool:
    """Not if no path has met the event, if the paths say nothing of its size, or if it is only the bounds' middle."""
    return error < 2 * estimate and 2 * error < 0.999 * (high - low)


def patience(decoding: Decoding, budget: int, is_passage: bool, is_met: bool) -> int:
    """The states after which a search ends, even without an answer."""
    if decoding.threshold is not None or not decoding.precision or (is_met and not is_passage):
        return budget
    states, share = PASSAGE_PATIENCE if is_passage else UNMET_PATIENCE
    return min(budget, max(states, int(share * budget)))
