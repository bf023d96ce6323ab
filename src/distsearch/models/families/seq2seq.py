"""Families with an encoder. Its layers are the decoder's without cross-attention."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu

from distsearch.models.decoder import Decoder
from distsearch.models.encoder import Encoder
from distsearch.models.families.weights import MAX_POSITIONS, embedding, fused, linear, weights_of
from distsearch.models.layers import CrossAttention, FeedForward, Head, Layer, Norm, SelfAttention
from distsearch.records.settings import MAX_SOURCE_LENGTH


def t5(model: Any) -> Decoder:
    config = model.config
    encoder = Encoder(
        **_t5_stack(model.encoder),
        offset_bias=_t5_bias(model.encoder, torch.arange(-MAX_SOURCE_LENGTH, MAX_SOURCE_LENGTH + 1)),
    )
    scales_output = config.model_type == "t5" and config.scale_decoder_outputs
    return Decoder(
        **_t5_stack(model.decoder),
        encoder=encoder,
        head=Head(weights_of(model.lm_head)),
        key_value_heads=config.num_heads,
        head_size=config.d_kv,
        output_scale=config.d_model**-0.5 if scales_output else 1.0,
        distance_bias=_t5_bias(model.decoder, -torch.arange(MAX_POSITIONS)),
    )


def _t5_stack(stack: Any) -> dict[str, Any]:
    return dict(
        embedding=embedding(stack.embed_tokens),
        layers=[_t5_layer(*block.layer) for block in stack.block],
        heads=stack.config.num_heads,
        attention_scale=1.0,
        final_norm=Norm(stack.final_layer_norm),
    )


def _t5_layer(first: Any, *others: Any) -> Layer:
    own, dense, cross_attention = first.SelfAttention, others[-1].DenseReluDense, None
    if cross := getattr(others[0], "EncDecAttention", None):
        cross_attention = CrossAttention(
            norm=Norm(others[0].layer_norm),
            query=linear(cross.q),
            key_value=linear(cross.k, cross.v),
            output=linear(cross.o),
        )
    return Layer(
        SelfAttention(norm=Norm(first.layer_norm), query_key_value=linear(own.q, own.k, own.v), output=linear(own.o)),
        cross_attention,
        FeedForward(
            norm=Norm(others[-1].layer_norm),
            up=linear(dense.wi) if hasattr(dense, "wi") else linear(dense.wi_0, dense.wi_1),
            down=linear(dense.wo),
            activation=fused(dense.act),
        ),
    )


def _t5_bias(stack: Any, offsets: Tensor) -> Tensor:
    """[heads, offsets], for keys that lie so far after their query."""
    attention = stack.block[0].layer[0].SelfAttention
    table = embedding(attention.relative_attention_bias)
    buckets = attention._relative_position_bucket(
        offsets.to(table.device),
        bidirectional=not attention.is_decoder,
        num_buckets=attention.relative_attention_num_buckets,
        max_distance=attention.relative_attention_max_distance,
    )
    return table[buckets].T.float().contiguous()


def bart(model: Any) -> Decoder:
    """Whisper is of this kind too."""
    config = model.config
    head = weights_of(model.get_output_embeddings())
    if hasattr(model, "final_logits_bias"):
        head = replace(head, bias=model.final_logits_bias[0])
    encoder = Encoder(
        **_bart_stack(model.model.encoder, config.encoder_attention_heads),
        unplaced_token=config.pad_token_id if config.model_type == "m2m_100" else None,
    )
    return Decoder(
        **_bart_stack(model.model.decoder, config.decoder_attention_heads),
        encoder=encoder,
        head=Head(head),
        key_value_heads=config.decoder_attention_heads,
        head_size=config.d_model // config.decoder_attention_heads,
    )


def _bart_stack(stack: Any, heads: int) -> dict[str, Any]:
    config, positions = stack.config, stack.embed_positions
    if config.model_type == "m2m_100":
        table = positions.weights[positions.padding_idx + 1 :]
    else:
        table = embedding(positions)[getattr(positions, "offset", 0) :]
    norm_first = config.model_type in ("mbart", "m2m_100", "whisper")
    return dict(
        embedding=partial(_frames, stack) if hasattr(stack, "conv1") else embedding(stack.embed_tokens),
        layers=[_bart_layer(block) for block in stack.layers],
        heads=heads,
        attention_scale=(config.d_model // heads) ** -0.5,
        embedding_scale=config.d_model**0.5 if config.scale_embedding and config.model_type != "whisper" else 1.0,
        norm_first=norm_first,
        embedding_norm=Norm(stack.layernorm_embedding) if hasattr(stack, "layernorm_embedding") else None,
        final_norm=Norm(stack.layer_norm) if norm_first else None,
        absolute_positions=table.detach().float(),
    )


def _bart_layer(block: Any) -> Layer:
    own, cross_attention = block.self_attn, None
    if cross := getattr(block, "encoder_attn", None):
        cross_attention = CrossAttention(
            norm=Norm(block.encoder_attn_layer_norm),
            query=linear(cross.q_proj),
            key_value=linear(cross.k_proj, cross.v_proj),
            output=linear(cross.out_proj),
        )
    return Layer(
        SelfAttention(
            norm=Norm(block.self_attn_layer_norm),
            query_key_value=linear(own.q_proj, own.k_proj, own.v_proj),
            output=linear(own.out_proj),
        ),
        cross_attention,
        FeedForward(
            norm=Norm(block.final_layer_norm),
            up=linear(block.fc1),
            down=linear(block.fc2),
            activation=fused(block.activation_fn),
        ),
    )


def _frames(stack: Any, features: Tensor) -> Tensor:
    """Whisper's first two layers: [clips, frequency bands, time] -> [clips * positions, width]."""
    return gelu(stack.conv2(gelu(stack.conv1(features.to(stack.conv1.weight.dtype))))).mT.flatten(0, 1)
