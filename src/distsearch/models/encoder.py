"""One Transformer encoder for all families. Sources lie end to end, so no matrix product is spent on padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from distsearch.models.layers import Layer, Norm, SelfAttention, residual
from distsearch.models.transfer import upload
from distsearch.records import Context


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Weights and switches."""

    embedding: Tensor | Callable[[Tensor], Tensor]  # a table, or for speech what makes vectors of clips' features
    layers: list[Layer]
    heads: int
    attention_scale: float
    embedding_scale: float = 1.0
    norm_first: bool = True
    embedding_norm: Norm | None = None
    final_norm: Norm | None = None
    # Each family has one of these two.
    absolute_positions: Tensor | None = None  # [positions, width]
    offset_bias: Tensor | None = None  # [heads, offsets], from the furthest key before a query to the furthest after
    unplaced_token: int | None = None  # it has no position, and those after it do not count it

    def __call__(self, contexts: Sequence[Context], device: torch.device) -> Tensor:
        """[tokens, width], source after source."""
        lengths = torch.tensor([context.encoder_length for context in contexts])
        real = torch.arange(int(lengths.max())) < lengths[:, None]
        x = self._inputs(contexts, real, device)
        # Attention alone needs a table [sources, longest]. Its padding repeats some real token, and is masked.
        padded = upload(real.flatten().cumsum(0) - 1, device).view(real.shape)
        unpadded = upload(real.flatten().nonzero()[:, 0], device)
        bias = self._bias(real, device)
        for layer in self.layers:
            attend = partial(self._attend, layer.self_attention, padded, unpadded, bias)
            x = residual(x, layer.self_attention.norm, attend, self.norm_first)
            x = residual(x, layer.feed_forward.norm, layer.feed_forward, self.norm_first)
        return self.final_norm(x) if self.final_norm else x

    def _inputs(self, contexts: Sequence[Context], real: Tensor, device: torch.device) -> Tensor:
        placed = real.clone()
        if isinstance(self.embedding, Tensor):
            ids = torch.tensor(list(chain.from_iterable(context.encoder_ids for context in contexts)))
            x = self.embedding[upload(ids, device)].float() * self.embedding_scale
            if self.unplaced_token is not None:
                placed[real] = ids != self.unplaced_token
        else:
            clips = torch.stack([context.speech.features for context in contexts if context.speech])
            x = self.embedding(upload(clips, device)).float()
        if self.absolute_positions is not None:
            positions = upload((placed.cumsum(1) - 1)[real], device)
            x += self.absolute_positions[positions] * upload(placed[real], device)[:, None]
        return self.embedding_norm(x) if self.embedding_norm else x

    def _bias(self, real: Tensor, device: torch.device) -> Tensor | None:
        """What is added to the scores [sources, heads, queries, keys]."""
        if self.offset_bias is None and real.all():
            return None
        bias = upload(torch.zeros(real.shape).masked_fill_(~real, -torch.inf), device)[:, None, None]
        if self.offset_bias is None:
            return bias
        places = torch.arange(real.shape[1], device=device)
        return bias + self.offset_bias[:, places - places[:, None] + self.offset_bias.shape[1] // 2]

    def _attend(self, block: SelfAttention, padded: Tensor, unpadded: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
        heads = block.query_key_value(x).index_select(0, padded.flatten()).view(*padded.shape, 3, self.heads, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, scale=self.attention_scale)
        return block.output(mixed.transpose(1, 2).reshape(padded.numel(), -1).index_select(0, unpadded))
