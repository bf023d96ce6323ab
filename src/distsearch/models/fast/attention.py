"""Attention of each row over its own list of slots, in PyTorch. triton_attention.py has the GPU's kernel."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Store(NamedTuple):
    """One layer's share of some slots: [key/value heads, slots, size]. Keys and values may differ in size."""

    keys: Tensor
    values: Tensor


class AttentionKernel(Protocol):
    def __call__(self, query: Tensor, store: Store, sinks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Queries [rows, heads, size] in float32 -> [rows, heads, the values' size], and the sinks' weights.

        `sinks` [rows, heads] are scores that take weight but add no value. Without them, their weights mean nothing.
        """


@dataclass(frozen=True)
class Spans:
    """What each row attends to. Layers have that in common, so a backend prepares it once for a step."""

    slots: Tensor  # [rows, width], in order of position; anything past a row's length
    lengths: Tensor  # [rows]
    store_shape: torch.Size  # of the keys
    heads: int
    scale: float
    distance_bias: Tensor | None = None  # [heads, distances], by distance from a row's last slot
    soft_cap: float | None = None  # on the scores; no family has both this and a distance bias
    reach: Tensor | None = None  # [rows]: a row sees only its last so many tokens

    @cached_property
    def distances(self) -> Tensor:
        return self.lengths[:, None] - 1 - torch.arange(self.slots.shape[1], device=self.slots.device)

    @cached_property
    def unseen(self) -> Tensor:
        """[rows, width]: padding, and what lies out of reach."""
        padding = self.distances < 0
        return padding if self.reach is None else padding | (self.distances >= self.reach[:, None])

    def padded(self) -> tuple[Tensor, Tensor]:
        """Slots that point at slot 0 where a row sees nothing, and a bias [heads, rows, width] that hides those."""
        if self.distance_bias is None:
            bias = torch.zeros(self.heads, *self.slots.shape, device=self.slots.device)
        else:
            bias = self.distance_bias[:, self.distances.clamp(min=0)]
        return self.slots.masked_fill(self.unseen, 0).long(), bias.masked_fill_(self.unseen, -torch.inf)


Backend = Callable[[Spans], AttentionKernel]


def soft_capped(scores: Tensor, cap: float | None) -> Tensor:
    """In place."""
    return scores if cap is None else scores.div_(cap).tanh_().mul_(cap)


def _weigh(scores: Tensor, sinks: Tensor | None) -> tuple[Tensor, Tensor]:
    """The softmax of scores [heads, rows, width], and the sinks' weights."""
    weights = (scores if sinks is None else torch.cat([scores, sinks.T[..., None]], dim=2)).softmax(2)
    return weights[..., : scores.shape[2]], weights[..., -1].T


def gathered(spans: Spans) -> AttentionKernel:
    """The plain way, on any device: copy each row's keys and values out of the pool."""
    slots, bias = spans.padded()

    def attend(query: Tensor, store: Store, sinks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        (keys, values), groups = store, (len(store.keys), -1)
        scores = torch.einsum("rkgd,krwd->kgrw", query.unflatten(1, groups), keys[:, slots].float()).flatten(0, 1)
        weights, sunk = _weigh(soft_capped(scores * spans.scale, spans.soft_cap) + bias, sinks)
        return torch.einsum("kgrw,krwd->rkgd", weights.unflatten(0, groups), values[:, slots].float()).flatten(
            1, 2
        ), sunk

    return attend


def in_place(spans: Spans) -> AttentionKernel:
    """For CPUs, with no copy: scores are a sampled matrix product, and the weighted sum is an embedding bag."""
    slots, bias = spans.padded()
    heads, rows, _ = bias.shape
    key_value_heads, pool, head_size = spans.store_shape
    # Both products skip the padding. Only the softmax between them works on the padded table.
    seen = ~spans.unseen
    real = seen.expand_as(bias).flatten().nonzero()[:, 0]
    first_of_head = torch.arange(heads) // (heads // key_value_heads) * pool
    columns = (slots + first_of_head[:, None, None]).take(real)
    starts = functional.pad(seen.sum(1).repeat(heads).cumsum(0), (1, 0))
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        shape = (heads * rows, key_value_heads * pool)
        pattern = torch.sparse_csr_tensor(starts, columns, bias.take(real), shape, check_invariants=False)

    def attend(query: Tensor, store: Store, sinks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        by_head, keys = query.transpose(0, 1).reshape(-1, head_size), store.keys.view(-1, head_size)
        scores = torch.sparse.sampled_addmm(pattern, by_head, keys.T, alpha=spans.scale).values()
        weights, sunk = _weigh(bias.put_(real, soft_capped(scores, spans.soft_cap)), sinks)
        mixed = functional.embedding_bag(
            columns,
            store.values.flatten(0, 1),
            starts,
            mode="sum",
            per_sample_weights=weights.contiguous().take(real),
            include_last_offset=True,
        )
        return mixed.view(heads, rows, -1).transpose(0, 1), sunk

    return attend
