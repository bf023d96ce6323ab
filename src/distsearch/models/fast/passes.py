"""Answers one forward pass's calls for attention, from the slots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from distsearch.models.fast.attention import AttentionKernel, Backend, Spans, Store
from distsearch.models.fast.dense import DenseAttention, Group
from distsearch.models.fast.interface import Call, Sight
from distsearch.models.fast.network import Layer, Network


class Side(NamedTuple):
    """What the rows attend to, in their own prefixes or in their sources."""

    groups: Sequence[Group]
    slots: Tensor  # with `lengths`, the rest of each row, as in `Spans`
    lengths: Tensor
    new_slots: Tensor | None  # where the keys and values that the pass computes belong


class _Prepared(NamedTuple):
    dense: DenseAttention | None
    kernel: AttentionKernel | None  # None if the groups leave no row a rest
    new_slots: Tensor | None


@dataclass
class Pass:
    network: Network
    backend: Backend
    stores: Sequence[Store]
    positions: Tensor
    own: Side
    source: Side | None
    calls: int = 0
    _prepared: dict[tuple[Any, ...], _Prepared] = field(default_factory=dict)

    def __call__(self, call: Call) -> Tensor:
        layer = self.network.layers[self.calls]
        sight = Sight() if layer.is_cross else self.network.sight(self.calls, call.mask)
        self.calls += 1
        query, store = _by_token(call.query).float(), self.stores[layer.store]
        sizes = store.keys.shape, query.shape, query.device
        if (
            key := (layer.is_cross, id(layer.distance_bias), sight, call.scale, call.soft_cap, sizes)
        ) not in self._prepared:
            self._prepared[key] = self._prepare(layer, sight, call, store)
        dense, kernel, new_slots = self._prepared[key]
        # Keys and values are stored first, so that the tokens of a prompt can attend to each other.
        if layer.writes and new_slots is not None:
            for table, new in zip(store, (call.key, call.value), strict=True):
                table.index_copy_(1, new_slots, _by_token(new)[: len(new_slots)].transpose(0, 1).to(table.dtype))
        sinks = None if call.sinks is None else call.sinks.float().expand(len(query), -1)
        if dense is None:
            assert kernel
            return kernel(query, store, sinks)[0]
        # To the kernel, the whole stretch is one more sink. The weight that it leaves for that goes to the stretch.
        from_stretch, totals = dense(query, store)
        sinks = totals if sinks is None else torch.logaddexp(totals, sinks)
        mixed, left = kernel(query, store, sinks) if kernel else (0, 1)
        share = left if call.sinks is None else left * (totals - sinks).exp_()
        return from_stretch if isinstance(share, int) else from_stretch.mul_(share[..., None]).add_(mixed)

    def _prepare(self, layer: Layer, sight: Sight, call: Call, store: Store) -> _Prepared:
        side, device, heads = self.source if layer.is_cross else self.own, call.query.device, call.query.shape[1]
        assert side
        dense = kernel = None
        if side.groups:
            dense = DenseAttention(side.groups, sight, heads // len(store.keys), call.scale, call.soft_cap, device)
        if side.slots.shape[1]:
            slots, lengths, reach = (
                side.slots.to(device),
                side.lengths.to(device),
                sight.reach(self.positions.to(device)),
            )
            kernel = self.backend(
                Spans(slots, lengths, store.keys.shape, heads, call.scale, layer.distance_bias, call.soft_cap, reach)
            )
        return _Prepared(dense, kernel, None if side.new_slots is None else side.new_slots.to(device))


def _by_token(tensor: Tensor) -> Tensor:
    return tensor.transpose(1, 2).flatten(0, 1)
