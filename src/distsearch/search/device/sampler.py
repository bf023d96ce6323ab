"""Drawing tokens on the device, so that only the drawn ones reach the host.

A draw is a Gumbel-max in two levels: a block of the vocabulary by its total weight, then a token within the block. The
noise is a hash of the draw's key, so no generator has a state. Rounding differs a little between batch shapes, and it
changes such a draw only if two candidates are all but tied. With a cumulative sum, each token's boundary would move.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distsearch.records import Decoding
from distsearch.search.arrays import NO_INTS, Ints
from distsearch.search.device.top import top
from distsearch.search.protocol import Codec

ANY_TOKEN, NO_STOP, ONLY_STOP = range(3)  # what the length rules allow after a prefix
BLOCK = 128  # with another value, a seed would give other draws
LEAST_LOG_WEIGHT = -60  # `exp` is slow where it underflows, and no noise can lift a block of such weights to a win
CELLS_ON_CPU = 1 << 18  # of a temporary table; this many stay in the cache
CELLS_ON_GPU = 1 << 24
# The constants of SplitMix64 (Steele, Lea and Flood, 2014), as signed numbers.
_INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR = -0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15


class DrawQuestions(NamedTuple):
    rows: Ints = NO_INTS  # the batch's rows that are drawn from
    allowed: Ints = NO_INTS  # for each of those rows
    indices: Ints = NO_INTS  # for each draw, its row's index in `rows`
    keys: Ints = NO_INTS  # for each draw, the seed of its noise


class RaceQuestions(NamedTuple):
    """Rows that want their first few tokens in an order drawn without replacement."""

    rows: Ints = NO_INTS
    keys: Ints = NO_INTS  # for each row, the seed of its noise
    tokens: int = 0


class Sampler:
    def __init__(self, codec: Codec, decoding: Decoding) -> None:
        self._codec, self._temperature, self._epsilon = codec, decoding.temperature, decoding.epsilon
        self._top_k, self._top_p = decoding.top_k, decoding.top_p
        self._truncates = bool(self._top_k or self._top_p < 1 or self._epsilon)
        self._masks: Tensor | None = None

    def renormalised(self, logprobs: Tensor, allowed: Tensor) -> Tensor:
        """The sampler's own logprobs, from a copy of the model's, which it overwrites."""
        logprobs += self._masks_like(logprobs).index_select(0, allowed)[:, : logprobs.shape[1]]
        if self._truncates:
            logprobs.masked_fill_(logprobs < self._cutoffs(logprobs), -torch.inf)
        logprobs /= self._temperature
        return logprobs.sub_(log_total(logprobs).nan_to_num(neginf=0.0))

    def draw(
        self, logprobs: Tensor, rows: Tensor, allowed: Tensor, indices: Tensor, keys: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The model's logprob of each drawn token, and the token. The logprob is -inf if no token was allowed."""
        masks = self._masks_like(logprobs)
        cells, blocks = CELLS_ON_CPU if logprobs.is_cpu else CELLS_ON_GPU, masks.shape[1] // BLOCK
        count = max(1, cells // masks.shape[1])
        weighed = [
            self._weigh(logprobs.index_select(0, some_rows), masks.index_select(0, their_rules))
            for some_rows, their_rules in zip(rows.split(count), allowed.split(count), strict=True)
        ]
        block_weights, cutoffs = map(torch.cat, zip(*weighed, strict=True))
        drawn, count = [], max(1, cells // (blocks + BLOCK))
        for index, key in zip(indices.split(count), keys.split(count), strict=True):
            noise = gumbel_noise(key, blocks + BLOCK)
            block = (block_weights[index] + noise[:, :blocks]).argmax(1, keepdim=True)
            tokens = block * BLOCK + torch.arange(BLOCK, device=block.device)
            values = logprobs[rows[index, None], tokens.clamp(max=logprobs.shape[1] - 1)]
            values += masks[allowed[index, None], tokens]
            values.masked_fill_(values < cutoffs[index], -torch.inf)
            best = (values / self._temperature + noise[:, blocks:]).argmax(1, keepdim=True)
            drawn.append((values.gather(1, best)[:, 0], tokens.gather(1, best)[:, 0]))
        logprob, token = map(torch.cat, zip(*drawn, strict=True))
        return logprob, token

    def scale(self, logprobs: Tensor, rows: Tensor) -> Tensor:
        """[rows, 2], before any mask: the log of the total weight, and of the least that the sampler keeps."""
        if self._temperature == 1 and not self._truncates:
            return logprobs.new_full((len(rows), 2), -torch.inf).index_fill_(1, rows.new_zeros(1), 0)
        scales = []
        for some in rows.split(rows_at_once(logprobs)):
            values = logprobs.index_select(0, some)
            cutoff = self._cutoffs(values)
            total = log_total(values.masked_fill_(values < cutoff, -torch.inf).div_(self._temperature))
            scales.append(torch.cat([total, cutoff / self._temperature], 1))
        return torch.cat(scales)

    def race(self, logprobs: Tensor, rows: Tensor, keys: Tensor, scale: Tensor, count: int) -> list[Tensor]:
        """Each allowed token arrives after an exponential time, at the rate of its probability under the sampler.

        Returns, for the first `count` of each row: [rows, 3, count] with the log of the time, the sampler's logprob
        and the model's; and the tokens. Last comes the sampler's logprob of all allowed tokens together.
        """
        blocks, found = math.ceil(logprobs.shape[1] / BLOCK), []
        columns = (each.split(rows_at_once(logprobs)) for each in (rows, keys, scale))
        for some, key, own_scale in zip(*columns, strict=True):
            values = logprobs.index_select(0, some).div_(self._temperature)
            if self._truncates:
                values.masked_fill_(values < own_scale[:, 1:], -torch.inf)
            values = torch.nn.functional.pad(values, (0, blocks * BLOCK - values.shape[1]), value=-torch.inf)
            values = values.sub_(own_scale[:, :1]).unflatten(1, (blocks, BLOCK))
            weights = log_total(values)[..., 0]
            # The first tokens lie in the first blocks. A block's time is its first token's, and its others start then.
            block_time, block = (-weights - gumbel_noise(key, blocks)).topk(min(count, blocks), largest=False)
            values = values.gather(1, block[..., None].expand(-1, -1, BLOCK))
            block_keys = key[:, None] + (blocks + block * BLOCK) * _INCREMENT
            own = -values - gumbel_noise(block_keys.flatten(), BLOCK).view_as(values)
            later = own + (own.amin(2, keepdim=True) - own).expm1_().neg_().log_()
            times = torch.logaddexp(block_time[..., None], later).masked_fill_(values == -torch.inf, torch.inf)
            time, index = times.flatten(1).topk(min(count, times[0].numel()), largest=False)
            token = (block.gather(1, index // BLOCK) * BLOCK + index % BLOCK).clamp_(max=logprobs.shape[1] - 1)
            numbers = [time, values.flatten(1).gather(1, index), logprobs[some[:, None], token]]
            found.append((torch.stack(numbers, 1), token, weights.logsumexp(1)))
        return list(map(torch.cat, zip(*found, strict=True)))

    def _weigh(self, logprobs: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The log of each block's total weight, and each row's cutoff."""
        masked = masks
        masked[:, : logprobs.shape[1]] += logprobs
        weights, cutoff = self._weights(masked, masked.amax(1, keepdim=True)), self._cutoffs(masked)
        if self._truncates:
            weights.masked_fill_(masked < cutoff, 0)
        return weights.unflatten(1, (-1, BLOCK)).sum(2).log_(), cutoff

    def _weights(self, logprobs: Tensor, best: Tensor) -> Tensor:
        """The best token's is 1."""
        return (logprobs - best).div_(self._temperature).clamp_(min=LEAST_LOG_WEIGHT).exp_()

    def _cutoffs(self, logprobs: Tensor) -> Tensor:
        """[rows, 1]: top-k, top-p and epsilon drop the tokens below this. Each sees what the one before has left."""
        cutoff = torch.full_like(logprobs[:, :1], -torch.inf)
        if not self._truncates:
            return cutoff
        best = logprobs.amax(1, keepdim=True)
        if self._top_k and self._top_k < logprobs.shape[1]:
            cutoff = top(logprobs, self._top_k)[0][:, -1:]
        if self._top_p < 1:
            # On a CPU, NumPy sorts many times as fast.
            rising = torch.from_numpy(np.sort(logprobs.numpy())) if logprobs.is_cpu else logprobs.sort().values
            sums = self._weights(rising, best).masked_fill_(rising < cutoff, 0).cumsum(1)
            dropped = torch.searchsorted(sums, sums[:, -1:] * (1 - self._top_p), right=True)
            cutoff = rising.gather(1, dropped.clamp_(max=logprobs.shape[1] - 1))
        if self._epsilon:
            total = self._weights(logprobs, best).masked_fill_(logprobs < cutoff, 0).sum(1, keepdim=True)
            cutoff = cutoff.maximum(best + (total * self._epsilon).clamp_(max=1).log_() * self._temperature)
        return cutoff

    def _masks_like(self, logprobs: Tensor) -> Tensor:
        self._masks = self._make_masks(logprobs) if self._masks is None else self._masks
        return self._masks

    def _make_masks(self, logprobs: Tensor) -> Tensor:
        """A row for each rule, padded to whole blocks: 0 for an allowed token, and -inf for any other."""
        width, stop_ids = logprobs.shape[1], torch.tensor(self._codec.stop_ids)
        masks = torch.full((3, math.ceil(width / BLOCK) * BLOCK), -torch.inf, dtype=logprobs.dtype)
        masks[:ONLY_STOP, :width].masked_fill_(self._codec.proposable(width), 0)
        masks[:, stop_ids] = 0
        masks[NO_STOP, stop_ids] = -torch.inf
        return masks.to(logprobs.device)


def rows_at_once(logprobs: Tensor) -> int:
    return max(1, (CELLS_ON_CPU if logprobs.is_cpu else CELLS_ON_GPU) // logprobs.shape[1])


def log_total(values: Tensor) -> Tensor:
    """As `logsumexp` over the last dimension, which it keeps, but fast also where most values are -inf."""
    best = values.amax(-1, keepdim=True)
    weights = (values - best.nan_to_num(neginf=0.0)).clamp_(min=LEAST_LOG_WEIGHT).exp_()
    return weights.sum(-1, keepdim=True).log_().add_(best)


def gumbel_noise(keys: Tensor, count: int) -> Tensor:
    """[keys, count], from the first outputs of a SplitMix64 generator that each key seeds."""
    bits = keys[:, None] + torch.arange(1, count + 1, device=keys.device) * _INCREMENT
    bits.bitwise_xor_(_shifted(bits, 30)).mul_(_FIRST_FACTOR)
    bits.bitwise_xor_(_shifted(bits, 27)).mul_(_SECOND_FACTOR)
    # An unlikely token wins when its uniform number is tiny, and that is where floats are finest.
    uniform = _shifted(bits, 11).float().mul_(2.0**-53).clamp_(2.0**-54, 1 - 2.0**-24)
    return uniform.neg_().log1p_().neg_().log_().neg_()


def _shifted(bits: Tensor, indices: int) -> Tensor:
    """Shifted right as unsigned numbers are."""
    return (bits >> indices).bitwise_and_((1 << 64 - indices) - 1)
