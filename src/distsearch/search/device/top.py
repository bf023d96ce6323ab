"""The likeliest few tokens of each row."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.search.arrays import Ints

BLOCK = 64
FEW = 4
COSTS_IN_CACHE = 65_536

Costs = NDArray[np.uint32]


def top(logprobs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` along the vocabulary, padded with -inf if that is narrower than `count`.

    The best `count` entries lie in the `count` blocks with the highest maxima, so only those are sorted.
    """
    rows, width = logprobs.shape
    if width < count:
        values, tokens = _top(logprobs, width)
        padding = (0, count - width)
        return torch.nn.functional.pad(values, padding, value=-torch.inf), torch.nn.functional.pad(tokens, padding)
    blocks = width // BLOCK
    if blocks < 2 * count:
        return _top(logprobs, count)
    _, best_blocks = _top(logprobs[:, : blocks * BLOCK].unflatten(1, (blocks, BLOCK)).amax(2), count)
    in_best_blocks = (best_blocks[:, :, None] * BLOCK + torch.arange(BLOCK, device=logprobs.device)).flatten(1)
    ragged_end = torch.arange(blocks * BLOCK, width, device=logprobs.device).expand(rows, -1)
    candidates = torch.cat([in_best_blocks, ragged_end], dim=1)
    values, indices = _top(logprobs.gather(1, candidates), count)
    return values, candidates.gather(1, indices)


def _top(logprobs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    if logprobs.shape[1] == 1:
        return logprobs.clone(), torch.zeros_like(logprobs, dtype=torch.long)
    if not logprobs.is_cpu:
        best = logprobs.topk(count)
        return best.values, best.indices
    # On a CPU, NumPy's integer routines are several times as fast as `topk`. No logprob is positive, so without the
    # sign its bits are a cost: the lower, the better.
    bits, rows = logprobs.numpy().view(np.uint32), max(1, COSTS_IN_CACHE // logprobs.shape[1])
    cheapest = _one_by_one if count <= FEW else _by_sorting
    costs, indices = np.empty((len(bits), count), np.uint32), np.empty((len(bits), count), np.int64)
    for start in range(0, len(bits), rows):
        part = slice(start, start + rows)
        cheapest(bits[part] & np.uint32(0x7FFFFFFF), costs[part], indices[part])
    return torch.from_numpy(0 - costs.view(np.float32)), torch.from_numpy(indices)


def _one_by_one(all_costs: Costs, costs: Costs, indices: Ints) -> None:
    flat, starts = all_costs.reshape(-1), np.arange(0, all_costs.size, all_costs.shape[1])
    for rank in range(costs.shape[1]):
        indices[:, rank] = all_costs.argmin(axis=1)
        cells = starts + indices[:, rank]
        costs[:, rank], flat[cells] = flat[cells], 0xFFFFFFFF


def _by_sorting(all_costs: Costs, costs: Costs, indices: Ints) -> None:
    keys = all_costs.astype(np.int64)
    keys <<= 32
    keys |= np.arange(keys.shape[1])
    keys.partition(costs.shape[1] - 1, axis=1)
    best = np.sort(keys[:, : costs.shape[1]], axis=1)
    costs[:], indices[:] = best >> 32, best & 0xFFFFFFFF
