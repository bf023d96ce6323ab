"""When the rank of a text in a `probability` record is certain."""

import math
from collections.abc import Sequence

from distsearch.records.results import SEARCH_ERROR_TOLERANCE

LISTED_TEXTS = 100  # of a record


def lead(logprobs: Sequence[float], rank: int = 0) -> float:
    """How much probability the next text could gain without passing this one by more than a tie."""
    rival = math.exp(logprobs[rank + 1]) if rank + 1 < len(logprobs) else 0.0
    return math.exp(logprobs[rank] + SEARCH_ERROR_TOLERANCE) - rival


def certain_ranks(logprobs: Sequence[float], text_gap: float, *, is_complete: bool) -> int:
    """How many leading texts keep their rank, though any text may be likelier by `text_gap` than was found.

    `logprobs` are the lower bounds, best first. If they are complete, no other text can match.
    """
    contested = len(logprobs) - is_complete
    return next((rank for rank in range(contested) if lead(logprobs, rank) < text_gap), len(logprobs))
