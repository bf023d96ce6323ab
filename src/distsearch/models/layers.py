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


@dataclass(frozen=True)
class Weights:
    """Of one linear map. A LoRA adapter adds `up @ down` to the matrix."""

    matrix: Tensor  # [outputs, inputs]
    bias: Tensor | None = None
    up: Tensor | None = None  # [outputs, rank]
    down: Tensor | None = None  # [rank, inputs]

    def outputs(self, which: slice | Tensor) -> "Weights":
        bias, up = (None if part is None else part[which] for part in (self.bias, self.up))
        return Weights(self.matrix[which], bias, up, self.down)

    def merged(self) -> Tensor:
        return self.matrix if self.up is None or self.down is None else self.matrix.addmm(self.up, self.down)


def kernel_rows(rows: int) -> int:
    """The next of 4, 8, ... 64, 72, ... 128, 144, ...

    oneDNN compiles and keeps half a megabyte for each shape of product, so memory would grow with each new batch size.
    """
    step = max(4, 1 << (rows - 1).bit_length() >> 4)
    return -(-rows // step) * step


class Linear:
    """For inputs [rows, features]."""

    def __init__(self, weights: Weights) -> None:
        weight = weights.matrix
        self.shape = weight.shape
        self.dtype: torch.dtype = weight.dtype
        self._bias = None if weights.bias is None else weights.bias.to(weight.dtype)
        self._low_rank = None
        if weight.dtype == torch.float32:
            weight = weights.merged()
        elif weights.up is not None and weights.down is not None:  # merged, a small adapter would be rounded away
            self._low_rank = weights.down.T.contiguous(), weights.up.T.contiguous()
        # oneDNN with weights packed once is up to twice as fast as the default BLAS, which repacks at every call.
        self._packed = weight.is_cpu and _onednn_has(weight.dtype)
        self._weight = (
            torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TILE_ROWS) if self._packed else weight
        )

    def __call__(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        if self._packed:
            fused = "relu" if isinstance(activation, torch.nn.ReLU) and not self._low_rank else "none"
            padded = x.to(self.dtype)
            if spare := kernel_rows(len(x)) - len(x):
                padded = functional.pad(padded, (0, 0, 0, spare))
            y: Tensor = torch.ops.mkldnn._linear_pointwise(padded, self._weight, self._bias, fused, [], "")
            y = y[: len(x)]
            activation = activation if fused == "none" else None
        else:
            y = functional.linear(x.to(self.dtype), self._weight, self._bias)
        y = y.float()
        if self._low_rank:
            y.addmm_(x.float() @ self._low_rank[0], self._low_rank[1])
        return activation(y) if activation else y


def soft_capped(scores: Tensor, cap: float | None) -> Tensor:
    """In place."""
    return scores if cap is None else scores.div_(cap).tanh_().mul_(cap)


class Head:
    """The output layer. Its logits hold until the next call.

    On a CPU, malloc maps a block past 32 MB afresh each time, and those page faults can cost as much as the product.
    So a large table of logits is made in tiles, and kept.
    """

    def __init__(self, weights: Weights, soft_cap: float | None = None) -> None:
        self._width = len(weights.matrix)
        self._soft_cap = soft_cap
        step = TILE_WIDTH if weights.matrix.is_cpu else self._width
        self.tiles = [Linear(weights.outputs(slice(start, start + step))) for start in range(0, self._width, step)]
        self._logits = torch.empty(0, self._width)

    def __call__(self, x: Tensor) -> Tensor:
        if not x.is_cpu or (len(self.tiles) == 1 and len(x) <= TILE_ROWS):
            return soft_capped(self.tiles[0](x), self._soft_cap)
        if len(self._logits) < len(x):
            self._logits = torch.empty(len(x), self._width)
        logits = self._logits[: len(x)]
        for rows, table in zip(x.split(TILE_ROWS), logits.split(TILE_ROWS), strict=True):
            for tile, part in zip(self.tiles, table.split(TILE_WIDTH, dim=1), strict=True):
                part.copy_(soft_capped(tile(rows), self._soft_cap))
        return logits


def _onednn_has(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


class Norm:
    """A LayerNorm or an RMSNorm. Gemma stores its weights less one, hence `offset`."""

    def __init__(self, module: Any, offset: float = 0.0) -> None:
        self._centred = isinstance(module, torch.nn.LayerNorm)
        self._weight = module.weight.detach().float() + offset
        self._bias = module.bias.detach().float() if self._centred else None
        self._epsilon = module.eps if hasattr(module, "eps") else module.variance_epsilon

    def __call__(self, x: Tensor) -> Tensor:
        if self._centred:
            return functional.layer_norm(x, self._weight.shape, self._weight, self._bias, self._epsilon)
        if x.is_cpu:  # where rms_norm makes twice as many passes
            mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1])
            return torch.mul(x, mean_square.add_(self._epsilon).rsqrt_()).mul_(self._weight)
        return functional.rms_norm(x, self._weight.shape, self._weight, self._epsilon)


def residual(x: Tensor, norm: Norm, block: Callable[[Tensor], Tensor], norm_first: bool) -> Tensor:
    return block(norm(x)).add_(x) if norm_first else norm(block(x).add_(x))


@dataclass(frozen=True, kw_only=True)
class SelfAttention:
    norm: Norm
    query_key_value: Linear
    output: Linear
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    output_norm: Norm | None = None
    query_scale: float = 1.0  # on top of the decoder's attention scale
    window: int | None = None  # a token sees only the last so many, itself included
    rotary_table: int = 0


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
    output_norm: Norm | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if self.up.shape[0] == self.down.shape[1]:
            y = self.down(self.up(x, self.activation))
        else:
            gate, value = self.up(x).chunk(2, dim=1)
            y = self.down(self.activation(gate) * value)
        return self.output_norm(y) if self.output_norm else y


@dataclass(frozen=True)
class Layer:
    self_attention: SelfAttention
    cross_attention: CrossAttention | None
    feed_forward: FeedForward
