"""Families with an encoder."""

from dataclasses import replace
from typing import Any

import torch

from distsearch.models.decoder import Decoder
from distsearch.models.families.weights import MAX_POSITIONS, embedding, linear, weights_of
from distsearch.models.layers import CrossAttention, FeedForward, Head, Layer, Norm, SelfAttention


def t5(model: Any) -> Decoder:
    def layer(block: Any) -> Layer:
        first, second, third = block.layer
        own, cross, dense = first.SelfAttention, second.EncDecAttention, third.DenseReluDense
        return Layer(
            SelfAttention(
                norm=Norm(first.layer_norm), query_key_value=linear(own.q, own.k, own.v), output=linear(own.o)
            ),
            CrossAttention(
                norm=Norm(second.layer_norm),
                query=linear(cross.q),
                key_value=linear(cross.k, cross.v),
                output=linear(cross.o),
            ),
            FeedForward(
                norm=Norm(third.layer_norm),
                up=linear(dense.wi) if hasattr(dense, "wi") else linear(dense.wi_0, dense.wi_1),
                down=linear(dense.wo),
                activation=dense.act,
            ),
        )

    config, stack = model.config, model.decoder
    attention = stack.block[0].layer[0].SelfAttention
    buckets = attention._relative_position_bucket(
        -torch.arange(MAX_POSITIONS, device=model.device),
        bidirectional=False,
        num_buckets=attention.relative_attention_num_buckets,
        max_distance=attention.relative_attention_max_distance,
    )
    scales_output = config.model_type == "t5" and config.scale_decoder_outputs
    return Decoder(
        embedding=embedding(stack.embed_tokens),
        layers=[layer(block) for block in stack.block],
        head=Head(weights_of(model.lm_head)),
        heads=config.num_heads,
        key_value_heads=config.num_heads,
        head_size=config.d_kv,
        attention_scale=1.0,
        output_scale=config.d_model**-0.5 if scales_output else 1.0,
        final_norm=Norm(stack.final_layer_norm),
        distance_bias=embedding(attention.relative_attention_bias)[buckets].T.float().contiguous(),
    )


def bart(model: Any) -> Decoder:
    """Whisper's decoder is of this kind too."""

    def layer(block: Any) -> Layer:
        own, cross = block.self_attn, block.encoder_attn
        return Layer(
            SelfAttention(
                norm=Norm(block.self_attn_layer_norm),
                query_key_value=linear(own.q_proj, own.k_proj, own.v_proj),
                output=linear(own.out_proj),
            ),
            CrossAttention(
                norm=Norm(block.encoder_attn_layer_norm),
                query=linear(cross.q_proj),
                key_value=linear(cross.k_proj, cross.v_proj),
                output=linear(cross.out_proj),
            ),
            FeedForward(
                norm=Norm(block.final_layer_norm),
                up=linear(block.fc1),
                down=linear(block.fc2),
                activation=block.activation_fn,
            ),
        )

    config, stack = model.config, model.model.decoder
    positions = stack.embed_positions
    if config.model_type == "m2m_100":
        table = positions.weights[positions.padding_idx + 1 :]
    else:
        table = embedding(positions)[getattr(positions, "offset", 0) :]
    norm_first = config.model_type in ("mbart", "m2m_100", "whisper")
    head = weights_of(model.get_output_embeddings())
    if hasattr(model, "final_logits_bias"):
        head = replace(head, bias=model.final_logits_bias[0])
    head_size = config.d_model // config.decoder_attention_heads
    return Decoder(
        embedding=embedding(stack.embed_tokens),
        layers=[layer(block) for block in stack.layers],
        head=Head(head),
        heads=config.decoder_attention_heads,
        key_value_heads=config.decoder_attention_heads,
        head_size=head_size,
        attention_scale=head_size**-0.5,
        embedding_scale=config.d_model**0.5 if config.scale_embedding and config.model_type != "whisper" else 1.0,
        norm_first=norm_first,
        embedding_norm=Norm(stack.layernorm_embedding) if hasattr(stack, "layernorm_embedding") else None,
        final_norm=Norm(stack.layer_norm) if norm_first else None,
        absolute_positions=table.detach().float(),
    )
