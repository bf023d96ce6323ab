"""One Transformer decoder step for all families: a token for each row, attending to slots of the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from distsearch.models.attention import AttentionKernel
from distsearch.models.encoder import Encoder
from distsearch.models.layers import CrossAttention, Head, Layer, Norm, SelfAttention, residual


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """Weights and switches. A cache is [layers, 2, key/value heads, slots, head size]."""

    encoder: Encoder | None = None  # whose outputs it attends to
    embedding: Tensor
    layers: list[Layer]
    head: Head
    heads: int
    key_value_heads: int
    head_size: int
    attention_scale: float
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    attention_soft_cap: float | None = None
    norm_first: bool = True
    parallel_blocks: bool = False  # the feed-forward block reads the layer's input, and not the attention's output
    embedding_norm: Norm | None = None
    final_norm: Norm | None = None
    # Each family has one of these three.
    absolute_positions: Tensor | None = None  # [positions, width]
    distance_bias: Tensor | None = None  # [heads, distances]
    rotary: Tensor | None = None  # [tables, positions, cosine and sine, the features of a head that rotate]
    # With longrope, a prompt of more tokens than this has other rotations. In the tables they follow the usual ones.
    long_rotary_from: int | None = None

    def cache_shape(self, slots: int) -> tuple[int, ...]:
        return len(self.layers), 2, self.key_value_heads, slots, self.head_size

    def first_position(self, prompt_length: int) -> int:
        """Where a sentence's positions start in the tables."""
        return self.long_rotary_from if self.long_rotary_from and prompt_length > self.long_rotary_from else 0

    def remember_source(self, cache: Tensor, slots: Tensor, encoded: Tensor) -> None:
        """Store the cross-attention keys and values of encoder outputs [tokens, width]."""
        for layer, layer_cache in zip(self.layers, cache, strict=True):
            assert layer.cross_attention is not None
            key_value = layer.cross_attention.key_value(encoded).view(-1, 2, self.key_value_heads, self.head_size)
            layer_cache.index_copy_(2, slots, key_value.permute(1, 2, 0, 3).to(cache.dtype))

    def hidden(
        self,
        cache: Tensor,
        shared: Tensor | None,
        slots: Tensor,
        tokens: Tensor,
        positions: Tensor,
        own: Callable[[int | None], AttentionKernel],
        source: AttentionKernel | None,
    ) -> Tensor:
        """The last layer's output. Each layer stores the rows' keys and values first, so rows may attend to others.

        `shared` is the shared prompt's cache, and `own` gives the self-attention within a window.
        """
        x = self.embedding[tokens].float() * self.embedding_scale
        if self.absolute_positions is not None:
            x += self.absolute_positions[positions]
        if self.embedding_norm:
            x = self.embedding_norm(x)
        rotation = None if self.rotary is None else self.rotary[:, positions]
        for number, (layer, layer_cache) in enumerate(zip(self.layers, cache, strict=True)):
            block = layer.self_attention
            attention = partial(own(block.window), shared=None if shared is None else shared[number])
            attend = partial(self._attend_to_prefix, block, layer_cache, slots, rotation, attention)
            if self.parallel_blocks:
                x = layer.feed_forward(layer.feed_forward.norm(x)).add_(self._residual(x, block.norm, attend))
                continue
            x = self._residual(x, block.norm, attend)
            if layer.cross_attention and source:
                attend = partial(self._attend_to_source, layer.cross_attention, layer_cache, source)
                x = self._residual(x, layer.cross_attention.norm, attend)
            x = self._residual(x, layer.feed_forward.norm, layer.feed_forward)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head((self.final_norm(hidden) if self.final_norm else hidden) * self.output_scale)

    def _residual(self, x: Tensor, norm: Norm, block: Callable[[Tensor], Tensor]) -> Tensor:
        return residual(x, norm, block, self.norm_first)

    def _attend_to_prefix(
        self,
        block: SelfAttention,
        cache: Tensor,
        slots: Tensor,
        rotation: Tensor | None,
        own: AttentionKernel,
        x: Tensor,
    ) -> Tensor:
        heads = block.query_key_value(x).view(len(x), -1, self.head_size)
        query, key, value = heads.split([self.heads, self.key_value_heads, self.key_value_heads], dim=1)
        if block.query_norm and block.key_norm:
            query, key = block.query_norm(query), block.key_norm(key)
        if rotation is not None:
            query, key = _rotate(query, rotation[block.rotary_table]), _rotate(key, rotation[block.rotary_table])
        if block.query_scale != 1:
            query = query * block.query_scale
        cache[0].index_copy_(1, slots, key.transpose(0, 1).to(cache.dtype))
        cache[1].index_copy_(1, slots, value.transpose(0, 1).to(cache.dtype))
        output = block.output(own(query, cache[0], cache[1]))
        return block.output_norm(output) if block.output_norm else output

    def _attend_to_source(self, block: CrossAttention, cache: Tensor, source: AttentionKernel, x: Tensor) -> Tensor:
        return block.output(source(block.query(x).view(len(x), self.heads, self.head_size), cache[0], cache[1]))


def _rotate(x: Tensor, rotation: Tensor) -> Tensor:
    if (size := rotation.shape[-1]) < x.shape[-1]:
        return torch.cat([_rotate(x[..., :size], rotation), x[..., size:]], dim=-1)
    first, second = x.chunk(2, dim=-1)
    return x * rotation[:, :1] + torch.cat([-second, first], dim=-1) * rotation[:, 1:]
