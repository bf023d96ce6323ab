"""Attention of each row over its own list of slots, in PyTorch. triton_attention.py has the GPU's kernel."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

# Queries [rows, heads, head size], keys and values [key/value heads, slots, head size] -> [rows, heads * head size]
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Spans:
    """What each row attends to. It is the same in every layer, so a backend prepares it once for a step."""

    slots: Tensor  # [rows, width], in order of position; anything past a row's length
    lengths: Tensor  # [rows]
    cache_shape: torch.Size  # [key/value heads, slots, head size]
    heads: int
    scale: float
    distance_bias: Tensor | None = None  # [heads, distances], by distance from a row's last slot

    def padded(self) -> tuple[Tensor, Tensor]:
        """Slots that point at slot 0 past a row's length, and a bias [heads, rows, width] that hides those."""
        distance = self.lengths[:, None] - 1 - torch.arange(self.slots.shape[1], device=self.slots.device)
        padding = distance < 0
        if self.distance_bias is None:
            bias = torch.zeros(self.heads, *distance.shape, device=self.slots.device)
        else:
            bias = self.distance_bias[:, distance.clamp(min=0)]
        return self.slots.masked_fill(padding, 0).long(), bias.masked_fill_(padding, -torch.inf)


Backend = Callable[[Spans], Attention]


def gathered(spans: Spans) -> Attention:
    """The plain way, on any device: copy each row's keys and values out of the pool."""
    slots, bias = spans.padded()
    rows, width = slots.shape
    bias = bias.view(spans.cache_shape[0], -1, rows, width)

    def attend(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        grouped = query.unflatten(1, (len(keys), -1))
        scores = torch.einsum("rkgd,krwd->kgrw", grouped, keys[:, slots].float()) * spans.scale + bias
        return torch.einsum("kgrw,krwd->rkgd", scores.softmax(-1), values[:, slots].float()).flatten(1)

    return attend


def in_place(spans: Spans) -> Attention:
    """For CPUs, with no copy: scores are a sampled matrix product, and the weighted sum is an embedding bag."""
    slots, bias = spans.padded()
    heads, rows, width = bias.shape
    key_value_heads, pool, head_size = spans.cache_shape
    # Both products skip the padding. Only the softmax between them works on the padded table.
    real = (torch.arange(width) < spans.lengths[:, None]).expand_as(bias).flatten().nonzero()[:, 0]
    first_of_head = torch.arange(heads) // (heads // key_value_heads) * pool
    columns = (slots + first_of_head[:, None, None]).take(real)
    starts = functional.pad(spans.lengths.repeat(heads).cumsum(0), (1, 0))
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        shape = (heads * rows, key_value_heads * pool)
        pattern = torch.sparse_csr_tensor(starts, columns, bias.take(real), shape, check_invariants=False)

    def attend(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        by_head = query.transpose(0, 1).reshape(-1, head_size)
        scores = torch.sparse.sampled_addmm(pattern, by_head, keys.view(-1, head_size).T, alpha=spans.scale).values()
        weights = bias.put_(real, scores).softmax(-1).take(real)
        mixed = functional.embedding_bag(
            columns,
            values.view(-1, head_size),
            starts,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
        return mixed.view(heads, rows, head_size).transpose(0, 1).flatten(1)

    return attend
