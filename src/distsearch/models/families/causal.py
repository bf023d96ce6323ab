"""Decoder-only families."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from distsearch.models.decoder import Decoder
from distsearch.models.families.weights import MAX_POSITIONS, embedding, fused, linear, weights_of
from distsearch.models.layers import FeedForward, Head, Layer, Linear, Norm, SelfAttention
from distsearch.models.sizes import rotation_switches, rotations

_FIXED_ROTATIONS = ("default", "linear", "llama3", "yarn")


def is_supported(config: Any) -> bool:
    """Other rotations depend on the length, which shows only in long sequences, where the probe would miss it."""
    kinds = [each["rope_type"] for each in rotations(config)]
    is_causal = getattr(config, "is_causal", True) and not getattr(config, "use_bidirectional_attention", False)
    return is_causal and (kinds == ["longrope"] or all(kind in _FIXED_ROTATIONS for kind in kinds))


def llama(model: Any) -> Decoder:
    """Phi-3 differs only in having joined its projections itself."""
    config, stack = model.config, model.model
    window_of_all = config.sliding_window if config.model_type in ("mistral", "phi3") else None
    layers = [_llama_layer(block, block.post_attention_layernorm, window_of_all) for block in stack.layers]
    return _llama_stack(stack, layers, Head(weights_of(model.lm_head)))


def gemma(model: Any) -> Decoder:
    """Gemma 2 and 3 also normalise each block's output. Of a model that reads images, this is the text side."""
    stack = getattr(model.model, "language_model", model.model)
    config = stack.config
    tables = sorted(set(config.layer_types)) if config.model_type == "gemma3_text" else []

    def layer(block: Any) -> Layer:
        plain = _llama_layer(block, block.pre_feedforward_layernorm, norm_offset=1.0)
        table = tables.index(block.self_attn.layer_type) if tables else 0
        return Layer(
            replace(plain.self_attention, output_norm=Norm(block.post_attention_layernorm, 1.0), rotary_table=table),
            None,
            replace(plain.feed_forward, output_norm=Norm(block.post_feedforward_layernorm, 1.0)),
        )

    head = Head(weights_of(model.lm_head), config.final_logit_softcapping if stack is model.model else None)
    return replace(
        _llama_stack(stack, list(map(layer, stack.layers)), head, *tables, norm_offset=1.0),
        embedding_scale=float(stack.embed_tokens.embed_scale.to(stack.embed_tokens.weight.dtype)),
        # Gemma 3 has this setting too, but never applies it.
        attention_soft_cap=None if tables else stack.layers[0].self_attn.attn_logit_softcapping,
    )


def gpt2(model: Any) -> Decoder:
    def layer(block: Any) -> Layer:
        own, mlp = block.attn, block.mlp
        return Layer(
            SelfAttention(
                norm=Norm(block.ln_1),
                query_key_value=linear(own.c_attn),
                output=linear(own.c_proj),
                query_scale=own.scaling / first.scaling,
            ),
            None,
            FeedForward(norm=Norm(block.ln_2), up=linear(mlp.c_fc), down=linear(mlp.c_proj), activation=fused(mlp.act)),
        )

    stack = model.transformer
    first = stack.h[0].attn
    return Decoder(
        embedding=embedding(stack.wte),
        layers=list(map(layer, stack.h)),
        head=Head(weights_of(model.lm_head)),
        heads=first.num_heads,
        key_value_heads=first.num_heads,
        head_size=first.head_dim,
        attention_scale=first.scaling,
        final_norm=Norm(stack.ln_f),
        absolute_positions=embedding(stack.wpe).float(),
    )


def gpt_neox(model: Any) -> Decoder:
    def layer(block: Any) -> Layer:
        own, mlp = block.attention, block.mlp
        return Layer(
            SelfAttention(
                norm=Norm(block.input_layernorm),
                query_key_value=Linear(weights_of(own.query_key_value).outputs(queries_first)),
                output=linear(own.dense),
            ),
            None,
            FeedForward(
                norm=Norm(block.post_attention_layernorm),
                up=linear(mlp.dense_h_to_4h),
                down=linear(mlp.dense_4h_to_h),
                activation=fused(mlp.act),
            ),
        )

    stack, heads = model.gpt_neox, model.config.num_attention_heads
    first = stack.layers[0].attention
    # This family keeps each head's query, key and value together.
    queries_first = torch.arange(3 * heads * first.head_size).view(heads, 3, -1).transpose(0, 1).flatten()
    return Decoder(
        embedding=embedding(stack.embed_in),
        layers=list(map(layer, stack.layers)),
        head=Head(weights_of(model.get_output_embeddings())),
        heads=heads,
        key_value_heads=heads,
        head_size=first.head_size,
        attention_scale=first.scaling,
        parallel_blocks=stack.layers[0].use_parallel_residual,
        final_norm=Norm(stack.final_layer_norm),
        **_rotary(stack),
    )


def _llama_layer(block: Any, mlp_norm: Any, window: int | None = None, norm_offset: float = 0.0) -> Layer:
    own, mlp, norm = block.self_attn, block.mlp, partial(Norm, offset=norm_offset)
    joined = hasattr(own, "qkv_proj")
    return Layer(
        SelfAttention(
            norm=norm(block.input_layernorm),
            query_key_value=linear(own.qkv_proj) if joined else linear(own.q_proj, own.k_proj, own.v_proj),
            output=linear(own.o_proj),
            query_norm=norm(own.q_norm) if hasattr(own, "q_norm") else None,
            key_norm=norm(own.k_norm) if hasattr(own, "k_norm") else None,
            window=getattr(own, "sliding_window", window),
        ),
        None,
        FeedForward(
            norm=norm(mlp_norm),
            up=linear(mlp.gate_up_proj) if joined else linear(mlp.gate_proj, mlp.up_proj),
            down=linear(mlp.down_proj),
            activation=fused(mlp.activation_fn if joined else mlp.act_fn),
        ),
    )


def _llama_stack(stack: Any, layers: list[Layer], head: Head, *tables: str, norm_offset: float = 0.0) -> Decoder:
    first = stack.layers[0].self_attn
    return Decoder(
        embedding=embedding(stack.embed_tokens),
        layers=layers,
        head=head,
        heads=stack.config.num_attention_heads,
        key_value_heads=stack.config.num_key_value_heads,
        head_size=first.head_dim,
        attention_scale=first.scaling,
        final_norm=Norm(stack.norm, norm_offset),
        **_rotary(stack, *tables),
    )


def _rotary(stack: Any, *layer_types: str) -> dict[str, Any]:
    """The model's own rotations as tables: one for each of `layer_types`, or one for all layers."""

    def table(length: int, *layer_type: str) -> Tensor:
        positions = torch.arange(length, device=stack.device)[None]
        return torch.stack(stack.rotary_emb(positions.float(), positions, *layer_type), dim=2)[0]

    length = min(stack.config.max_position_embeddings, MAX_POSITIONS)
    switches = [switch for switch in rotation_switches(stack.config) if switch < length]
    kinds: list[tuple[str, ...]] = [(layer_type,) for layer_type in layer_types] or [()]
    tables = [torch.cat([table(end, *kind) for end in (*switches, length)]) for kind in kinds]
    return {"rotary": torch.stack(tables), "long_rotary_from": min(switches, default=None)}
