"""A plain exhaustive search, short enough to check by eye.

A prefix's logprob can only fall as it grows. So every output above a cutoff has all its prefixes above it too, and
visiting those prefixes finds them all. The cutoff is fixed from the start, so the order of visits does not matter.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from distsearch.audit.plain import Ids, Plain
from distsearch.audit.sieve import sift
from distsearch.audit.space import SearchSpace

BATCH = 48
SPEECH_BATCH = 8  # each row's cache holds a whole clip
SIFTED_BELOW = 3.0  # how far below the cutoff a group of tokens is still held against the constraint


class Visit(NamedTuple):
    prefixes: list[float]  # the logprob of each prefix visited
    outputs: list[tuple[float, Ids]]  # those that end right after them, above the cutoff
    passed_over: float  # the probability of their continuations that are allowed, but not above the cutoff
    doubtful: float  # the probability of outputs above the cutoff that may or may not match
    texts: int  # how many continuations were held against the constraint


class _Children(NamedTuple):
    """Up to a batch of prefixes that wait for their visit. Each is a parent's row and one more token."""

    parents: list[Ids]
    cache: Any  # the model's, for the parents
    rows: Tensor
    tokens: Tensor
    logprobs: Tensor


def walk(model: Plain, cutoff: float, space: SearchSpace, sifted: bool = False) -> Iterator[Visit]:
    """Visits each prefix whose logprob is above `cutoff`, a batch at a time, unless it can never match.

    If `sifted`, it takes the time to leave most of what cannot match out of `passed_over`.
    """
    prefixes: list[Ids] = [()]
    logprobs = torch.zeros(1, dtype=torch.float64)
    following, cache = model.next_logprobs(prefixes)
    proposable = model.codec.proposable(following.shape[1])
    is_stop = torch.isin(torch.arange(following.shape[1]), torch.tensor(model.codec.stop_ids))
    batch = SPEECH_BATCH if model.context.speech else BATCH
    least = math.exp(cutoff - SIFTED_BELOW)
    waiting: list[_Children] = []
    while True:
        length = len(prefixes[0]) + 1
        ending = is_stop | (space.open_ended and length == space.longest)
        allowed = proposable & torch.where(ending, length >= space.shortest, length < space.longest)
        totals = (logprobs[:, None] + following).masked_fill(~allowed, -torch.inf)
        trials = sum(sift(space, *row, least) for row in zip(prefixes, totals, strict=True)) if sifted else 0
        rows, tokens = (totals > cutoff).nonzero().T
        ends = ending[tokens]

        ended = [(*prefixes[row], token) for row, token in zip(rows[ends].tolist(), tokens[ends].tolist(), strict=True)]
        scored = zip(totals[rows[ends], tokens[ends]].tolist(), ended, strict=True)
        outputs = [(logprob, ids) for logprob, ids in scored if space.matches(ids)]
        yield Visit(
            logprobs.tolist(),
            [(logprob, ids) for logprob, ids in outputs if not space.is_doubtful(ids)],
            float(totals.masked_fill(totals > cutoff, -torch.inf).exp().sum()),
            sum(math.exp(logprob) for logprob, ids in outputs if space.is_doubtful(ids)),
            trials + len(rows) if space.prospects else 0,
        )

        rows, tokens = rows[~ends], tokens[~ends]
        if space.prospects:
            pairs = zip(rows.tolist(), tokens.tolist(), strict=True)
            alive = torch.tensor([space.may_match((*prefixes[row], token)) for row, token in pairs], dtype=torch.bool)
            rows, tokens = rows[alive], tokens[alive]
        if len(rows):
            scores = totals[rows, tokens]
            for part in reversed(scores.argsort(descending=True).split(batch)):  # the likeliest are visited first
                waiting.append(_Children(prefixes, cache, rows[part], tokens[part], scores[part]))
        if not waiting:
            return
        parents, cache, rows, tokens, logprobs = waiting.pop()
        prefixes = [(*parents[row], token) for row, token in zip(rows.tolist(), tokens.tolist(), strict=True)]
        following, cache = model.next_logprobs(prefixes, cache, rows.tolist())
