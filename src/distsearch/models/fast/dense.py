"""Rows that have a long stretch of keys in common attend to it in dense products, and not each on its own."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from distsearch.models.fast.attention import Store, soft_capped
from distsearch.models.fast.interface import Sight
from distsearch.models.weights.devices import upload

ROWS_AT_ONCE = 256  # a prompt's earlier rows then skip the later keys, and a table of scores stays small
UNSEEN = -1e30  # finite, so that a row which sees none of the stretch gets no weight there, rather than NaN


class Group(NamedTuple):
    """All on the host."""

    rows: Tensor
    slots: Tensor  # the first of the rows' prompts or sources
    positions: Tensor  # of the rows. A token of the prompt itself sees only those up to its own


class _Block(NamedTuple):
    rows: Tensor
    slots: Tensor
    bias: Tensor | None  # [the rows, once for each head that shares a key; slots]


class DenseAttention:
    """For all layers of one pass that see equally far."""

    def __init__(
        self,
        groups: Sequence[Group],
        sight: Sight,
        heads_per_key: int,
        scale: float,
        cap: float | None,
        on: torch.device,
    ) -> None:
        self._scale, self._cap = scale, cap
        self._blocks = []
        for group in groups:
            for rows, positions in zip(
                group.rows.split(ROWS_AT_ONCE), group.positions.split(ROWS_AT_ONCE), strict=True
            ):
                reach, ends = sight.reach(positions), (positions + 1).clamp(max=len(group.slots))
                starts = torch.zeros_like(ends) if reach is None else (positions + 1 - reach).clamp(min=0)
                if (first := int(starts.min())) >= (last := int(ends.max())):
                    continue
                bias = None
                if (starts > first).any() or (ends < last).any():
                    places, edges = torch.arange(first, last, device=on), upload(torch.stack([starts, ends]), on)
                    low, high = edges.repeat(1, heads_per_key)[..., None]
                    bias = ((places < low) | (places >= high)) * UNSEEN
                self._blocks.append(_Block(upload(rows, on), upload(group.slots[first:last], on), bias))

    def __call__(self, query: Tensor, store: Store) -> tuple[Tensor, Tensor]:
        """The attention within the stretches [rows, heads, size], and the log of its total weight [rows, heads]."""
        mixed = query.new_zeros(*query.shape[:2], store.values.shape[2])
        totals = query.new_full(query.shape[:2], -torch.inf)
        for rows, slots, bias in self._blocks:
            keys, values = (table.index_select(1, slots) for table in store)
            # The heads that share a key become more rows of one product.
            folded = query.index_select(0, rows).transpose(0, 1).reshape(len(keys), -1, query.shape[2])
            for table, part in zip((mixed, totals), self._attend(folded, keys, values, bias), strict=True):
                table.index_copy_(0, rows, part.reshape(query.shape[1], len(rows), *table.shape[2:]).transpose(0, 1))
        return mixed, totals

    def _attend(self, query: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        if query.is_cpu and self._cap is None and keys.shape == values.shape:
            # This is what scaled_dot_product_attention calls, but that does not return the total weight.
            fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
            mixed, totals = fused(query[None], keys[None], values[None], attn_mask=bias, scale=self._scale)
            return mixed, totals
        scores = soft_capped(((query * self._scale).to(keys.dtype) @ keys.mT).float(), self._cap)
        scores = scores if bias is None else scores.add_(bias)
        highest = scores.amax(2, keepdim=True)
        sums = scores.sub_(highest).exp_().sum(2, keepdim=True)
        return (scores.to(values.dtype) @ values) / sums, highest + sums.log()
