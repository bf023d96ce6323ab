"""A plain exhaustive search, short enough to check by eye.

A prefix's logprob can only fall as it grows. So every output above a cutoff has all its prefixes above it too, and
visiting those prefixes finds them all. The cutoff is fixed from the start, so the order of visits does not matter.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from distsearch.audit.plain import Ids, Plain

BATCH = 48
SPEECH_BATCH = 8  # each row's cache holds a whole clip


class Visit(NamedTuple):
    prefixes: list[float]  # the logprob of each prefix visited
    outputs: list[tuple[float, Ids]]  # those that end right after them, above the cutoff


class _Children(NamedTuple):
    """Up to a batch of prefixes that wait for their visit. Each is a parent's row and one more token."""

    parents: list[Ids]
    cache: Any  # the model's, for the parents
    rows: Tensor
    tokens: Tensor
    logprobs: Tensor


def walk(model: Plain, cutoff: float, shortest: int, longest: int) -> Iterator[Visit]:
    """Visits each prefix whose logprob is above `cutoff`, a batch at a time. Lengths count the stop token."""
    prefixes: list[Ids] = [()]
    logprobs = torch.zeros(1, dtype=torch.float64)
    following, cache = model.next_logprobs(prefixes)
    allowed, stops = model.codec.proposable(following.shape[1]), torch.tensor(model.codec.stop_ids)
    batch = SPEECH_BATCH if model.context.speech else BATCH
    waiting: list[_Children] = []
    while True:
        totals = logprobs[:, None] + following
        rows, tokens = ((totals > cutoff) & allowed).nonzero().T
        ends, length = torch.isin(tokens, stops), len(prefixes[0]) + 1

        ended = zip(rows[ends].tolist(), tokens[ends].tolist(), strict=True) if length >= shortest else ()
        yield Visit(logprobs.tolist(), [(float(totals[row, token]), (*prefixes[row], token)) for row, token in ended])

        rows, tokens = rows[~ends], tokens[~ends]
        if length < longest and len(rows):
            scores = totals[rows, tokens]
            for part in reversed(scores.argsort(descending=True).split(batch)):  # the likeliest are visited first
                waiting.append(_Children(prefixes, cache, rows[part], tokens[part], scores[part]))
        if not waiting:
            return
        parents, cache, rows, tokens, logprobs = waiting.pop()
        prefixes = [(*parents[row], token) for row, token in zip(rows.tolist(), tokens.tolist(), strict=True)]
        following, cache = model.next_logprobs(prefixes, cache, rows.tolist())
