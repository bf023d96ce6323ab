"""Events on the device: the probability of a row's tokens by their verdict, and the next tokens of its paths."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.records import Decoding
from distsearch.search.arrays import Ints
from distsearch.search.device.sampler import ANY_TOKEN, Sampler, log_total, rows_at_once
from distsearch.search.device.top import top
from distsearch.search.judges.base import INSIDE, NO_NEARER, OUTSIDE
from distsearch.search.protocol import Codec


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


class EventQuestions(NamedTuple):
    table: NDArray[np.int8]  # [distinct tables, vocabulary] of codes, as in `Verdicts`
    indices: EventIndices


class VerdictReader:
    def __init__(self, codec: Codec, sampler: Sampler) -> None:
        self._sampler, self._plain = sampler, Sampler(codec, Decoding())

    def renormalise(self, logprobs: Tensor, rows: Tensor, allowed: Tensor) -> None:
        """Give these rows the sampler's logprobs in place of the model's."""
        for some, rules in zip(*(each.split(rows_at_once(logprobs)) for each in (rows, allowed)), strict=True):
            logprobs.index_copy_(0, some, self._sampler.renormalised(logprobs.index_select(0, some), rules))

    def read(self, logprobs: Tensor, questions: EventQuestions, uploaded: list[Tensor], count: int) -> list[Tensor]:
        """Leaves only the undecided tokens in the event's rows. A token's *tilted* probability is times exp(its code).

        Returns five tables. For each row, the log of three sums: of the deciding tokens in the event, of the undecided,
        and of those tilted. For each path, a plain draw and a tilted one: [paths, 2, 2] with the logprob and the code,
        and [paths, 2] with the token. Last come each row's best `count` tokens in the event, as from `top`.
        """
        rows, _, of_rows, exceptions, tokens, their_codes, paths, keys = uploaded
        table, host = torch.from_numpy(questions.table).to(logprobs.device, non_blocking=True), questions.indices
        starts = np.arange(0, len(rows) + (step := rows_at_once(logprobs)), step)
        exception_at, path_at = (each.searchsorted(starts) for each in (host.exception_indices, host.path_indices))
        found = []
        for number, start in enumerate(starts[:-1].tolist()):
            own, codes = slice(*exception_at[number : number + 2]), table[of_rows[start : start + step]]
            codes[exceptions[own] - start, tokens[own]] = their_codes[own].to(torch.int8)
            values = logprobs.index_select(0, rows[start : start + step])
            inside = values.where(codes == INSIDE, -torch.inf)
            values.masked_fill_((codes == INSIDE) | (codes == OUTSIDE), -torch.inf)
            logprobs.index_copy_(0, rows[start : start + step], values)
            own = slice(*path_at[number : number + 2])
            sums, *drawn = self._draw(values, codes, paths[own] - start, keys[own])
            found.append((torch.cat([log_total(inside), sums], 1), *drawn, *top(inside, count)))
        return list(map(torch.cat, zip(*found, strict=True)))

    def _draw(self, values: Tensor, codes: Tensor, indices: Tensor, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if not len(keys):
            return log_total(values).expand(-1, 2), values.new_zeros(0, 2, 2), keys.new_zeros(0, 2)
        both = torch.cat([values, (values + codes).masked_fill_(codes == NO_NEARER, -torch.inf)])
        rows = torch.arange(len(both), device=both.device)
        draws = torch.cat([indices, indices + len(values)]), torch.cat([keys, ~keys])
        token = self._plain.draw(both, rows, torch.full_like(rows, ANY_TOKEN), *draws)[1].view(2, -1).T
        token = token.clamp(max=values.shape[1] - 1)  # a row with nothing to draw gives any token
        numbers = torch.stack([values[indices[:, None], token], codes[indices[:, None], token].float()], 2)
        return log_total(both).view(2, -1).T, numbers, token
