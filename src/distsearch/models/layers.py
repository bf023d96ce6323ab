"""The parts that every family's decoder is made of. Activations between them are float32, whatever the weights are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

PACKED_FOR_ROWS = 192


class Linear:
    """One matrix product for several `nn.Linear`s that read the same input."""

    def __init__(self, *modules: Any, bias: Tensor | None = None) -> None:
        weights = [module.weight.detach() for module in modules]
        weight = weights[0] if len(weights) == 1 else torch.cat(weights)
        if bias is None and any(module.bias is not None for module in modules):
            bias = torch.cat([m.weight.new_zeros(len(m.weight)) if m.bias is None else m.bias for m in modules])
        self.shape = weight.shape
        self.dtype: torch.dtype = weight.dtype
        self._bias = None if bias is None else bias.detach().to(weight.dtype)
        # oneDNN with weights packed once is up to twice as fast as the default BLAS, which repacks at every call.
        self._packed = weight.is_cpu and _onednn_has(weight.dtype)
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, PACKED_FOR_ROWS) if self._packed else weight

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self._packed:
            y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
            return y.float()
        return functional.linear(x, self._weight, self._bias).float()


def _onednn_has(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


class Norm:
    """A LayerNorm or an RMSNorm."""

    def __init__(self, module: Any) -> None:
        self._centred = isinstance(module, torch.nn.LayerNorm)
        self._weight = module.weight.detach().float()
        self._bias = module.bias.detach().float() if self._centred else None
        self._epsilon = module.eps if self._centred else module.variance_epsilon

    def __call__(self, x: Tensor) -> Tensor:
        if self._centred:
            return functional.layer_norm(x, self._weight.shape, self._weight, self._bias, self._epsilon)
        return functional.rms_norm(x, self._weight.shape, self._weight, self._epsilon)


@dataclass(frozen=True, kw_only=True)
class SelfAttention:
    norm: Norm
    query_key_value: Linear
    output: Linear
    query_norm: Norm | None = None
    key_norm: Norm | None = None


@dataclass(frozen=True, kw_only=True)
class CrossAttention:
    norm: Norm
    query: Linear
    key_value: Linear
    output: Linear


@dataclass(frozen=True, kw_only=True)
class FeedForward:
    norm: Norm
    up: Linear  # if gated, the gate and then the value
    down: Linear
    activation: Callable[[Tensor], Tensor]

    def __call__(self, x: Tensor) -> Tensor:
        hidden = self.up(x)
        if self.up.shape[0] == self.down.shape[1]:
            return self.down(self.activation(hidden))
        gate, value = hidden.chunk(2, dim=1)
        return self.down(self.activation(gate) * value)


@dataclass(frozen=True)
class Layer:
    self_attention: SelfAttention
    cross_attention: CrossAttention | None
    feed_forward: FeedForward
