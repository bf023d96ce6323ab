"""Attention of each row over its own list of slots, in PyTorch. triton_attention.py has the GPU's kernel."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

DENSE_ROWS = 4  # from so many rows of one source on, a copy of its keys and values pays


class Store(NamedTuple):
    """One layer's share of some slots: [key/value heads, slots, size]. Keys and values may differ in size."""

    keys: Tensor
    values: Tensor


class AttentionKernel(Protocol):
    def __call__(self, query: Tensor, own: Store, shared: Store | None = None, sinks: Tensor | None = None) -> Tensor:
        """Queries [rows, heads, size] in float32 -> [rows, heads, the values' size].

        `shared` holds the shared prompt. `sinks` is a score for each head that takes weight but adds no value.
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
    shared_lengths: Tensor | None = None  # [rows]: the tokens of the shared prompt that come before a row's slots
    shared_width: int = 0  # all of its tokens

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

    def scores(self, query: Tensor, keys: Tensor) -> Tensor:
        """[heads, rows, tokens] for keys [key/value heads, tokens, head size] that all rows have in common."""
        grouped = (query * self.scale).transpose(0, 1).reshape(len(keys), -1, query.shape[2])
        return soft_capped(grouped @ keys.float().mT, self.soft_cap).view(self.heads, len(query), -1)

    def weigh(
        self, scores: Tensor, query: Tensor, shared: Store | None, sinks: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """The softmax of the slots' scores [heads, rows, width], and what the shared prompt adds to the output.

        All rows read the same shared keys, so that part is two dense products.
        """
        others = [] if shared is None else [self.scores(query, shared.keys).add_(self._shared_bias)]
        others += [] if sinks is None else [sinks.float().view(-1, 1, 1).expand(-1, len(query), 1)]
        weights = (torch.cat([*others, scores], dim=-1) if others else scores).softmax(-1)
        from_shared = None if shared is None else _mix(weights[..., : self.shared_width], shared.values)
        return weights[..., -scores.shape[-1] :], from_shared

    @cached_property
    def _shared_bias(self) -> Tensor:
        assert self.shared_lengths is not None
        before_end = self.shared_lengths[:, None] - torch.arange(self.shared_width, device=self.slots.device)
        unseen = before_end <= 0
        if self.reach is not None:
            unseen |= before_end > (self.reach - self.lengths)[:, None]
        return torch.zeros(unseen.shape, device=unseen.device).masked_fill_(unseen, -torch.inf)


Backend = Callable[[Spans], AttentionKernel]


def soft_capped(scores: Tensor, cap: float | None) -> Tensor:
    """In place."""
    return scores if cap is None else scores.div_(cap).tanh_().mul_(cap)


def _mix(weights: Tensor, values: Tensor) -> Tensor:
    """[heads, rows, head size] for values [key/value heads, tokens, head size] that all rows have in common."""
    return (weights.reshape(len(values), -1, weights.shape[2]) @ values.float()).view(*weights.shape[:2], -1)


def _output(mixed: Tensor, from_shared: Tensor | None) -> Tensor:
    return (mixed if from_shared is None else mixed.add_(from_shared)).transpose(0, 1)


def gathered(spans: Spans) -> AttentionKernel:
    """The plain way, on any device: copy each row's keys and values out of the cache."""
    slots, bias = spans.padded()

    def attend(query: Tensor, own: Store, shared: Store | None = None, sinks: Tensor | None = None) -> Tensor:
        (keys, values), groups = own, (len(own.keys), -1)
        scores = torch.einsum("rkgd,krwd->kgrw", query.unflatten(1, groups), keys[:, slots].float()).flatten(0, 1)
        scores = soft_capped(scores * spans.scale, spans.soft_cap) + bias
        weights, from_shared = spans.weigh(scores, query, shared, sinks)
        mixed = torch.einsum("kgrw,krwd->kgrd", weights.unflatten(0, groups), values[:, slots].float())
        return _output(mixed.flatten(0, 1), from_shared)

    return attend


def along_one_prompt(spans: Spans) -> AttentionKernel:
    """For successive tokens of one long prompt. The last row's slots include those of all others."""
    slots, bias = spans.slots[-1].long(), spans.padded()[1]

    def attend(query: Tensor, own: Store, shared: Store | None = None, sinks: Tensor | None = None) -> Tensor:
        weights, from_shared = spans.weigh(spans.scores(query, own.keys[:, slots]).add_(bias), query, shared, sinks)
        return _output(_mix(weights, own.values[:, slots]), from_shared)

    return attend


def by_source(spans: Spans, seats: Tensor, backend: Backend) -> AttentionKernel:
    """For long sources on a CPU. The rows of one seat read the same slots, so they can do it in two dense products."""
    _, group_of, counts = seats.unique(return_inverse=True, return_counts=True)
    groups = [rows for rows in group_of.argsort().split(counts.tolist()) if len(rows) >= DENSE_ROWS]
    few = (counts[group_of] < DENSE_ROWS).nonzero()[:, 0]
    attend_few = backend(replace(spans, slots=spans.slots[few], lengths=spans.lengths[few])) if len(few) else None

    def attend(query: Tensor, own: Store, shared: Store | None = None, sinks: Tensor | None = None) -> Tensor:
        output = query.new_empty(*query.shape[:2], own.values.shape[2])
        for rows in groups:
            slots = spans.slots[rows[0], : spans.lengths[rows[0]]]
            weights = spans.scores(query[rows], own.keys.index_select(1, slots)).softmax(-1)
            output[rows] = _output(_mix(weights, own.values.index_select(1, slots)), None)
        if attend_few:
            output[few] = attend_few(query[few], own)
        return output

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

    def attend(query: Tensor, own: Store, shared: Store | None = None, sinks: Tensor | None = None) -> Tensor:
        by_head, keys = query.transpose(0, 1).reshape(-1, head_size), own.keys.view(-1, head_size)
        scores = torch.sparse.sampled_addmm(pattern, by_head, keys.T, alpha=spans.scale).values()
        weights, from_shared = spans.weigh(bias.put_(real, soft_capped(scores, spans.soft_cap)), query, shared, sinks)
        mixed = functional.embedding_bag(
            columns,
            own.values.flatten(0, 1),
            starts,
            mode="sum",
            per_sample_weights=weights.contiguous().take(real),
            include_last_offset=True,
        )
        return _output(mixed.view(heads, rows, -1), from_shared)

    return attend
