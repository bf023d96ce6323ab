"""The parts that every family's decoder is made of. Activations between them are float32, whatever the weights are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

TILE_ROWS = 240
TILE_WIDTH = 32_768

Activation = Callable[[Tensor], Tensor]


class Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.shape = weight.shape
        self.dtype: torch.dtype = weight.dtype
        self._bias = None if bias is None else bias.detach().to(weight.dtype)
        # oneDNN with weights packed once is up to twice as fast as the default BLAS, which repacks at every call.
        self._packed = weight.is_cpu and _onednn_has(weight.dtype)
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, TILE_ROWS) if self._packed else weight

    def __call__(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        x = x.to(self.dtype)
        if self._packed:
            fused = "relu" if isinstance(activation, torch.nn.ReLU) else "none"
            y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, fused, [], "")
            activation = activation if fused == "none" else None
        else:
            y = functional.linear(x, self._weight, self._bias)
        return activation(y.float()) if activation else y.float()


def linear(*modules: Any) -> Linear:
    """One matrix product for several `nn.Linear`s that read the same input."""
    weight = torch.cat([module.weight for module in modules]) if len(modules) > 1 else modules[0].weight
    biases = [module.bias for module in modules]
    return Linear(weight.detach(), None if biases[0] is None else torch.cat(biases))


class Head:
    """The output layer. Its logits hold until the next call.

    On a CPU, malloc maps a block past 32 MB afresh each time, and those page faults can cost as much as the product.
    So a large table of logits is made in tiles, and kept.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._width = len(weight)
        step = TILE_WIDTH if weight.is_cpu else self._width
        parts = [slice(start, start + step) for start in range(0, self._width, step)]
        self.tiles = [Linear(weight.detach()[part], None if bias is None else bias[part]) for part in parts]
        self._logits = torch.empty(0, self._width)

    def __call__(self, x: Tensor) -> Tensor:
        if not x.is_cpu or (len(self.tiles) == 1 and len(x) <= TILE_ROWS):
            return self.tiles[0](x)
        if len(self._logits) < len(x):
            self._logits = torch.empty(len(x), self._width)
        logits = self._logits[: len(x)]
        for rows, table in zip(x.split(TILE_ROWS), logits.split(TILE_ROWS), strict=True):
            for tile, part in zip(self.tiles, table.split(TILE_WIDTH, dim=1), strict=True):
                part.copy_(tile(rows))
        return logits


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
        if x.is_cpu:  # where rms_norm makes twice as many passes
            mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1])
            return torch.mul(x, mean_square.add_(self._epsilon).rsqrt_()).mul_(self._weight)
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
    activation: Activation

    def __call__(self, x: Tensor) -> Tensor:
        if self.up.shape[0] == self.down.shape[1]:
            return self.down(self.up(x, self.activation))
        gate, value = self.up(x).chunk(2, dim=1)
        return self.down(self.activation(gate) * value)


@dataclass(frozen=True)
class Layer:
    self_attention: SelfAttention
    cross_attention: CrossAttention | None
    feed_forward: FeedForward
