"""Where each family keeps its weights. Switches come from the loaded model, since a saved config can be out of date."""

from typing import Any

import torch

from distsearch.models.decoder import Decoder
from distsearch.models.layers import CrossAttention, FeedForward, Head, Layer, Norm, SelfAttention, linear
from distsearch.models.vocabulary import output_vocabulary
from distsearch.records.settings import MAX_OUTPUT_LENGTH, MAX_SOURCE_LENGTH

MAX_POSITIONS = MAX_SOURCE_LENGTH + MAX_OUTPUT_LENGTH
T5_TYPES = ("t5", "mt5")  # ByT5 and Flan-T5 are of type t5
BART_TYPES = ("marian", "bart", "mbart", "m2m_100")  # NLLB is of type m2m_100
LLAMA_TYPES = ("llama", "mistral", "qwen2", "qwen3")  # SmolLM and SmolLM2 are of type llama


def has_fast_path(config: Any) -> bool:
    if config.model_type in (*T5_TYPES, *BART_TYPES):
        return bool(config.is_encoder_decoder) and not hasattr(config, "quantization_config")
    if config.model_type not in LLAMA_TYPES or hasattr(config, "quantization_config"):
        return False
    # Both show only in long sequences, where the probe would miss them.
    rotation_depends_on_length = config.rope_parameters["rope_type"] not in ("default", "linear", "llama3", "yarn")
    window = getattr(config, "sliding_window", None) or MAX_POSITIONS
    return not rotation_depends_on_length and window >= min(config.max_position_embeddings, MAX_POSITIONS)


def positions_skip_a_word(config: Any, tokenizer: Any) -> str | None:
    """M2M-100 gives its padding id no position. Our decoder counts every token, so that id must never reach it."""
    if config.model_type != "m2m_100":
        return None
    padding = config.pad_token_id
    is_unused = padding != config.decoder_start_token_id and output_vocabulary(tokenizer, config).is_padding(padding)
    return None if is_unused else "its padding id is also a token in use"


def path_warnings(config: Any) -> list[str]:
    notice = f"this {config.model_type} model takes the generic path, which is just as exact but much slower"
    return [] if has_fast_path(config) else [notice]


def decoder_of(model: Any) -> Decoder:
    if model.config.model_type in T5_TYPES:
        return _t5(model)
    return _bart(model) if model.config.model_type in BART_TYPES else _llama(model)


def _t5(model: Any) -> Decoder:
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
        embedding=stack.embed_tokens.weight.detach(),
        layers=[layer(block) for block in stack.block],
        head=Head(model.lm_head.weight),
        heads=config.num_heads,
        key_value_heads=config.num_heads,
        head_size=config.d_kv,
        attention_scale=1.0,
        output_scale=config.d_model**-0.5 if scales_output else 1.0,
        final_norm=Norm(stack.final_layer_norm),
        distance_bias=attention.relative_attention_bias(buckets).T.float().contiguous(),
    )


def _bart(model: Any) -> Decoder:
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
        table = positions.weight[getattr(positions, "offset", 0) :]
    norm_first = config.model_type in ("mbart", "m2m_100")
    head_size = config.d_model // config.decoder_attention_heads
    return Decoder(
        embedding=stack.embed_tokens.weight.detach(),
        layers=[layer(block) for block in stack.layers],
        head=Head(model.lm_head.weight, model.final_logits_bias[0] if hasattr(model, "final_logits_bias") else None),
        heads=config.decoder_attention_heads,
        key_value_heads=config.decoder_attention_heads,
        head_size=head_size,
        attention_scale=head_size**-0.5,
        embedding_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        norm_first=norm_first,
        embedding_norm=Norm(stack.layernorm_embedding) if hasattr(stack, "layernorm_embedding") else None,
        final_norm=Norm(stack.layer_norm) if norm_first else None,
        absolute_positions=table.detach().float(),
    )


def _llama(model: Any) -> Decoder:
    def layer(block: Any) -> Layer:
        own, mlp = block.self_attn, block.mlp
        return Layer(
            SelfAttention(
                norm=Norm(block.input_layernorm),
                query_key_value=linear(own.q_proj, own.k_proj, own.v_proj),
                output=linear(own.o_proj),
                query_norm=Norm(own.q_norm) if hasattr(own, "q_norm") else None,
                key_norm=Norm(own.k_norm) if hasattr(own, "k_norm") else None,
            ),
            None,
            FeedForward(
                norm=Norm(block.post_attention_layernorm),
                up=linear(mlp.gate_proj, mlp.up_proj),
                down=linear(mlp.down_proj),
                activation=mlp.act_fn,
            ),
        )

    config, stack = model.config, model.model
    attention = stack.layers[0].self_attn
    positions = torch.arange(MAX_POSITIONS, device=model.device)[None]
    return Decoder(
        embedding=stack.embed_tokens.weight.detach(),
        layers=[layer(block) for block in stack.layers],
        head=Head(model.lm_head.weight),
        heads=config.num_attention_heads,
        key_value_heads=config.num_key_value_heads,
        head_size=attention.head_dim,
        attention_scale=attention.scaling,
        final_norm=Norm(stack.norm),
        rotary=torch.stack(stack.rotary_emb(positions.float(), positions), dim=2)[0],
    )
