"""Answers one forward pass's calls for attention, from the slots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from distsearch.models.fast.attention import AttentionKernel, Backend, Spans, Store
from distsearch.models.fast.interface import Call
from distsearch.models.fast.network import Network


@dataclass
class Side:
    """What the rows attend to, in their own prefixes or in their sources."""

    backend: Backend
    new_slots: Tensor | None  # where the keys and values that the pass computes belong
    slots: Tensor  # these four are as in `Spans`
    lengths: Tensor
    shared_lengths: Tensor | None = None
    shared_width: int = 0


@dataclass
class Pass:
    network: Network
    stores: Sequence[Store]
    shared: Sequence[Store] | None
    positions: Tensor
    own: Side
    source: Side | None
    calls: int = 0
    _kernels: dict[tuple[Any, ...], tuple[AttentionKernel, Tensor | None]] = field(default_factory=dict)

    def __call__(self, call: Call) -> Tensor:
        layer = self.network.layers[self.calls]
        side, store = self.source if layer.is_cross and self.source else self.own, self.stores[layer.store]
        sight = None if layer.is_cross else self.network.sight(self.calls, call.mask)
        self.calls += 1
        query, device = _by_token(call.query).float(), call.query.device
        sizes = store.keys.shape, query.shape[1], call.scale
        if (key := (sight, device, id(layer.distance_bias), call.soft_cap, *sizes)) not in self._kernels:
            reach = sight.reach(self.positions.to(device)) if sight else None
            shared_lengths = None if side.shared_lengths is None else side.shared_lengths.to(device)
            slots, lengths, bias = side.slots.to(device), side.lengths.to(device), layer.distance_bias
            spans = Spans(
                slots,
                lengths,
                store.keys.shape,
                query.shape[1],
                call.scale,
                bias,
                call.soft_cap,
                reach,
                shared_lengths,
                side.shared_width,
            )
            self._kernels[key] = side.backend(spans), None if side.new_slots is None else side.new_slots.to(device)
        kernel, new_slots = self._kernels[key]
        # Keys and values are stored first, so that the tokens of a prompt can attend to each other.
        if layer.writes and new_slots is not None:
            for table, new in zip(store, (call.key, call.value), strict=True):
                table.index_copy_(1, new_slots, _by_token(new)[: len(new_slots)].transpose(0, 1).to(table.dtype))
        return kernel(query, store, self.shared[layer.store] if self.shared else None, call.sinks)


def _by_token(tensor: Tensor) -> Tensor:
    return tensor.transpose(1, 2).flatten(0, 1)
