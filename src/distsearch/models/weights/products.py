"""Matrix products on a CPU, with weights that are packed once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

TILE_ROWS = 240
TILE_WIDTH = 32_768

# While an encoder reads a padded batch: the places of its real tokens, and for each place the real token to copy there.
_PADDING: ContextVar[tuple[Tensor, Tensor] | None] = ContextVar("padding", default=None)


def kernel_rows(rows: int) -> int:
    """The next of 4, 8, ... 64, 72, ... 128, 144, ...

    oneDNN compiles and keeps half a megabyte for each shape of product, so memory would grow with each new batch size.
    """
    step = max(4, 1 << (rows - 1).bit_length() >> 4)
    return -(-rows // step) * step


@contextmanager
def skipping_padding(real: Tensor) -> Iterator[None]:
    """For inputs [sequences, longest, features], of which `real` marks the tokens."""
    token = _PADDING.set((real.flatten().nonzero()[:, 0], real.flatten().cumsum(0).view(real.shape) - 1))
    try:
        yield
    finally:
        _PADDING.reset(token)


class Packed:
    """oneDNN with weights packed once is up to twice as fast as the default BLAS, which repacks at every call."""

    def __init__(self, matrix: Tensor, bias: Tensor | None) -> None:
        self._matrix = torch.ops.mkldnn._reorder_linear_weight(matrix.contiguous(), TILE_ROWS)
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        if (padding := _PADDING.get()) and x.shape[:-1] == padding[1].shape:
            return functional.embedding(padding[1], self._product(rows.index_select(0, padding[0])))
        product = self._product(rows)
        return product.view(*x.shape[:-1], product.shape[1])

    def _product(self, rows: Tensor) -> Tensor:
        count = len(rows)
        spare = kernel_rows(max(count, 1)) - count
        padded = functional.pad(rows, (0, 0, 0, spare)) if spare else rows
        product: Tensor = torch.ops.mkldnn._linear_pointwise(padded, self._matrix, self._bias, "none", [], "")
        return product[:count]


class _Scratch(Tensor):
    """Logits that the model's last few operations, such as a bias or a soft cap, change in place."""

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function.__name__ in ("add", "mul", "div", "tanh") and isinstance(args[0], cls):
                return getattr(args[0], function.__name__ + "_")(*args[1:], **kwargs or {})
            return function(*args, **kwargs or {})


class Head:
    """The output layer. Its logits are float32, and hold until the next call.

    malloc maps a block past 32 MB afresh each time, and those page faults can cost as much as the product.
    So a step's table of logits is made in tiles, and kept.
    """

    def __init__(self, matrix: Tensor, bias: Tensor | None, in_place: bool = False) -> None:
        biases = [None] * len(matrix) if bias is None else bias.split(TILE_WIDTH)
        self._tiles = list(map(Packed, matrix.split(TILE_WIDTH), biases))
        self._logits = torch.empty(0, len(matrix), device="cpu")
        self._in_place = in_place

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[1:-1] != (1,) or (len(self._tiles) == 1 and len(x) <= TILE_ROWS):
            parts = [tile(x).float() for tile in self._tiles]
            return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)
        if len(self._logits) < len(x):
            self._logits = self._logits.new_empty(len(x), self._logits.shape[1])
        logits = self._logits[: len(x), None]
        for rows, table in zip(x.split(TILE_ROWS), logits.split(TILE_ROWS), strict=True):
            for tile, part in zip(self._tiles, table.split(TILE_WIDTH, dim=-1), strict=True):
                part.copy_(tile(rows))
        return logits.as_subclass(_Scratch) if self._in_place else logits


def can_pack(weight: Tensor) -> bool:
    if type(weight) is not torch.nn.Parameter or not weight.is_cpu or not torch.backends.mkldnn.is_available():
        return False
    has_bfloat16: bool = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.dtype == torch.float32 or (weight.dtype == torch.bfloat16 and has_bfloat16)
