"""A plain exhaustive search, short enough to check by eye.

A prefix's logprob can only fall as it grows. So every output above a cutoff has all its prefixes above it too, and
visiting those prefixes finds them all. The cutoff is fixed from the start, so the order of visits does not matter.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from distsearch.audit.plain import Ids, PlainModel

BATCH = 48


class Visit(NamedTuple):
    prefixes: list[float]  # the logprob of each prefix visited
    outputs: list[tuple[float, Ids]]  # those that end right after them, above the cutoff


def walk(model: PlainModel, cutoff: float, shortest: int, longest: int) -> Iterator[Visit]:
    """Visits each prefix whose logprob is above `cutoff`, a batch at a time. Lengths count the stop token."""
    stops = set(model.codec.stop_ids)
    # An entry holds prefixes of one length, their logprobs, and their parents' cache and rows in it.
    stack: list[tuple[Any, ...]] = [([()], torch.zeros(1, dtype=torch.float64), None, [])]
    allowed = None
    while stack:
        prefixes, logprobs, cache, parents = stack.pop()
        following, cache = model.next_logprobs(prefixes, cache, parents)
        allowed = model.codec.proposable(following.shape[1]) if allowed is None else allowed
        totals = logprobs[:, None] + following
        rows, tokens = ((totals > cutoff) & allowed).nonzero().T
        ends = torch.isin(tokens, torch.tensor(list(stops)))
        length = len(prefixes[0]) + 1

        ended = zip(rows[ends].tolist(), tokens[ends].tolist(), strict=True) if length >= shortest else ()
        yield Visit(logprobs.tolist(), [(float(totals[row, token]), (*prefixes[row], token)) for row, token in ended])

        if length < longest:
            rows, tokens = rows[~ends], tokens[~ends]
            best = totals[rows, tokens].argsort(descending=True)
            for part in reversed(best.split(BATCH) if len(best) else ()):  # so that the likeliest come first
                children = [
                    (*prefixes[row], token) for row, token in torch.stack([rows[part], tokens[part]]).T.tolist()
                ]
                stack.append((children, totals[rows[part], tokens[part]], cache, rows[part].tolist()))
