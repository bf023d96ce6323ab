"""Events on the device: the probability of a row's tokens by their verdict, and the next tokens of its paths."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import threshold

from distsearch.search.arrays import Ints
from distsearch.search.device.sampler import BLOCK, Sampler, gumbel_noise, log_total, rows_at_once
from distsearch.search.device.top import top
from distsearch.search.judges.base import INSIDE, NO_NEARER


class EventIndices(NamedTuple):
    """An *index* is a place in `rows`. Both lists of indices rise."""

    rows: Ints  # the batch's rows that belong to an event
    allowed: Ints  # for each of them, as in `DrawQuestions`
    of_rows: Ints  # and its row of the table
    exception_indices: Ints
    exception_tokens: Ints
    exception_codes: Ints
    path_indices: Ints
    path_keys: Ints  # the seed of each path's noise
    deciding: Ints  # the tokens that may be in the event after some row; most often they are few


class EventQuestions(NamedTuple):
    table: NDArray[np.int8]  # [distinct tables, vocabulary] of codes, as in `Verdicts`
    indices: EventIndices


def renormalise(sampler: Sampler, logprobs: Tensor, rows: Tensor, allowed: Tensor) -> None:
    """Give these rows the sampler's logprobs in place of the model's."""
    for some, rules in zip(*(each.split(rows_at_once(logprobs)) for each in (rows, allowed)), strict=True):
        logprobs.index_copy_(0, some, sampler.renormalised(logprobs.index_select(0, some), rules))


def read_verdicts(logprobs: Tensor, questions: EventQuestions, uploaded: list[Tensor], count: int) -> list[Tensor]:
    """Leaves only the undecided tokens in the event's rows. A token's *tilted* probability is times exp(its code).

    Returns five tables. For each row, the log of three sums: of the deciding tokens in the event, of the undecided, and
    of those tilted. For each path, a plain draw and a tilted one: [paths, 2, 2] with the logprob and the code, and
    [paths, 2] with the token. Last come each row's best `count` tokens in the event, as from `top`.
    """
    rows, _, of_rows, exceptions, tokens, their_codes, paths, keys, deciding = uploaded
    table, host = torch.from_numpy(questions.table).to(logprobs.device, non_blocking=True), questions.indices
    starts = np.arange(0, len(rows) + (step := rows_at_once(logprobs)), step)
    exception_at, path_at = (each.searchsorted(starts) for each in (host.exception_indices, host.path_indices))
    found, width = [], logprobs.shape[1]
    for number, start in enumerate(starts[:-1].tolist()):
        own, codes = (
            slice(*exception_at[number : number + 2]),
            table.index_select(0, of_rows[start : start + step]).float(),
        )
        codes[exceptions[own] - start, tokens[own]] = their_codes[own].float()
        values = logprobs.index_select(0, rows[start : start + step])
        inside = values.index_select(1, deciding).where(codes.index_select(1, deciding) == INSIDE, -torch.inf)
        best, places = top(inside, count)
        # Plain and tilted, in whole blocks. Sums are several times as fast as masks on a CPU.
        both = values.new_empty(2, len(values), math.ceil(width / BLOCK) * BLOCK)
        both[..., width:] = -torch.inf
        torch.add(values, threshold(codes, INSIDE, -torch.inf).clamp_(max=0), out=both[0, :, :width])
        torch.add(values, threshold(codes, NO_NEARER, -torch.inf), out=both[1, :, :width])
        logprobs.index_copy_(0, rows[start : start + step], both[0, :, :width])
        own = slice(*path_at[number : number + 2])
        sums, token = _draw(both.unflatten(2, (-1, BLOCK)), indices := paths[own] - start, keys[own])
        token = token.clamp_(max=width - 1)  # a row with nothing to draw gives any token
        numbers = torch.stack([each[indices[:, None], token] for each in (values, codes)], 2)
        found.append((torch.cat([log_total(inside), sums], 1), numbers, token, best, deciding[places]))
    return list(map(torch.cat, zip(*found, strict=True)))


def _draw(both: Tensor, indices: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """A block and then a token, as `Sampler` draws. Returns the log totals [rows, 2] and the tokens [paths, 2]."""
    weights, blocks = log_total(both)[..., 0], both.shape[2]
    noise = gumbel_noise(keys, 2 * (blocks + BLOCK)).view(len(keys), 2, blocks + BLOCK).transpose(0, 1)
    block = (weights[:, indices] + noise[..., :blocks]).argmax(2)
    within = both[torch.arange(2, device=both.device)[:, None], indices, block] + noise[..., blocks:]
    return weights.logsumexp(2).T, (block * BLOCK + within.argmax(2)).T
