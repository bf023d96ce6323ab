"""From a batch's logits to the few logprobs that the searches asked for.

All work as wide as the vocabulary is done on the device, in the logits' own buffer. One copy brings the answers to the
host, and only `Answers.wait` waits for it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.records import Decoding
from distsearch.search.arrays import Ints
from distsearch.search.protocol import Codec
from distsearch.search.sampler import DrawQuestions, Sampler

BLOCK = 64
FEW = 4
COSTS_IN_CACHE = 65_536

Costs = NDArray[np.uint32]


class Questions(NamedTuple):
    """What is wanted of a batch's rows."""

    stops: int  # of each row, this many of the best stop tokens
    children: int  # and this many of the best other tokens that an output may hold
    more_children: Sequence[tuple[Ints, int]]  # rows that want more, and how many
    picked_rows: Ints  # rows that want the logprob of one given token
    picked_tokens: Ints
    draws: DrawQuestions = DrawQuestions()


class Best(NamedTuple):
    """Tables [rows, count], best first."""

    logprob: NDArray[np.float32]
    token: NDArray[np.int32]


class Answers(NamedTuple):
    stops: Best
    children: Best
    more_children: list[Best]
    picked: NDArray[np.float32]
    drawn_logprob: NDArray[np.float32]
    drawn_token: NDArray[np.int32]


class Download:
    """Tables on their way to the host, packed into one buffer."""

    def __init__(self, tables: Sequence[Tensor]) -> None:
        self._layout = [(table.shape, np.float32 if table.is_floating_point() else np.int32) for table in tables]
        packed = torch.cat([(t.view(torch.int32) if t.is_floating_point() else t.int()).flatten() for t in tables])
        self._buffer = packed.to("cpu", non_blocking=True)
        self._copied = torch.cuda.current_stream(packed.device).record_event() if packed.is_cuda else None

    def wait(self) -> Answers:
        if self._copied is not None:
            self._copied.synchronize()
        buffer = self._buffer.numpy()
        tables: list[NDArray[Any]] = []
        for shape, dtype in self._layout:
            tables.append(buffer[: shape.numel()].view(dtype).reshape(shape))
            buffer = buffer[shape.numel() :]
        stops, children, *more = map(Best, tables[3::2], tables[4::2])
        return Answers(stops, children, more, *tables[:3])


class Pruner:
    def __init__(self, codec: Codec, decoding: Decoding) -> None:
        self._codec = codec
        self._sampler = Sampler(codec, decoding)
        self._ids: tuple[Tensor, Tensor] | None = None

    def launch(self, logits: Tensor, questions: Questions) -> Download:
        """Overwrites the logits."""
        stop_ids, not_children = self._ids = self._ids or self._special_ids(logits)
        indices = [questions.picked_rows, questions.picked_tokens, *(rows for rows, _ in questions.more_children)]
        uploaded = _upload([*questions.draws, *indices], logits.device)
        draws, (picked_rows, picked_tokens, *wide_rows) = uploaded[: -len(indices)], uploaded[-len(indices) :]
        logprobs = torch.log_softmax(logits, 1, out=logits)
        stop_logprob, stop_place = _top(logprobs.index_select(1, stop_ids), min(questions.stops, len(stop_ids)))
        drawn = self._sampler.draw(logprobs, *draws) if len(questions.draws.rows) else (logprobs[0, :0], stop_ids[:0])
        tables = [logprobs[picked_rows, picked_tokens], *drawn, stop_logprob, stop_ids[stop_place]]
        tables += top(logprobs.index_fill_(1, not_children, -torch.inf), questions.children)
        for rows, (_, count) in zip(wide_rows, questions.more_children, strict=True):
            tables += top(logprobs.index_select(0, rows), count)
        return Download(tables)

    def _special_ids(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        stop_ids = torch.tensor(self._codec.stop_ids)
        is_child = self._codec.proposable(logits.shape[1]).index_fill(0, stop_ids, False)
        return stop_ids.to(logits.device), (~is_child).nonzero()[:, 0].to(logits.device)


def _upload(arrays: Sequence[Ints], device: torch.device) -> Sequence[Tensor]:
    packed = torch.from_numpy(np.concatenate(arrays))
    packed = packed.pin_memory() if device.type == "cuda" else packed
    parts: Sequence[Tensor] = packed.to(device, non_blocking=True).split(list(map(len, arrays)))
    return parts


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
    values, places = _top(logprobs.gather(1, candidates), count)
    return values, candidates.gather(1, places)


def _top(logprobs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    if logprobs.shape[1] == 1:
        return logprobs, torch.zeros_like(logprobs, dtype=torch.long)
    if not logprobs.is_cpu:
        best = logprobs.topk(count)
        return best.values, best.indices
    # On a CPU, NumPy's integer routines are several times as fast as `topk`. No logprob is positive, so without the
    # sign its bits are a cost: the lower, the better.
    bits, rows = logprobs.numpy().view(np.uint32), max(1, COSTS_IN_CACHE // logprobs.shape[1])
    cheapest = _one_by_one if count <= FEW else _by_sorting
    costs, places = np.empty((len(bits), count), np.uint32), np.empty((len(bits), count), np.int64)
    for start in range(0, len(bits), rows):
        part = slice(start, start + rows)
        cheapest(bits[part] & 0x7FFFFFFF, costs[part], places[part])
    return torch.from_numpy(0 - costs.view(np.float32)), torch.from_numpy(places)


def _one_by_one(all_costs: Costs, costs: Costs, places: Ints) -> None:
    flat, starts = all_costs.reshape(-1), np.arange(0, all_costs.size, all_costs.shape[1])
    for rank in range(costs.shape[1]):
        places[:, rank] = all_costs.argmin(axis=1)
        cells = starts + places[:, rank]
        costs[:, rank], flat[cells] = flat[cells], 0xFFFFFFFF


def _by_sorting(all_costs: Costs, costs: Costs, places: Ints) -> None:
    keys = all_costs.astype(np.int64)
    keys <<= 32
    keys |= np.arange(keys.shape[1])
    keys.partition(costs.shape[1] - 1, axis=1)
    best = np.sort(keys[:, : costs.shape[1]], axis=1)
    costs[:], places[:] = best >> 32, best & 0xFFFFFFFF
