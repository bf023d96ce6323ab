"""A tiny random model of any architecture that `transformers` has, made by shrinking its default config."""

import re
from contextlib import suppress

import torch
import transformers
from transformers.models.auto import modeling_auto

from tests.checkpoints import BOS, EOS, PAD, TOKENS

TEXT_TO_TEXT = list(modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES)
ARCHITECTURES = sorted({*TEXT_TO_TEXT, *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES})
MAX_PARAMETERS = 3_000_000

_IDS = dict(pad_token_id=PAD, eos_token_id=EOS, bos_token_id=BOS, decoder_start_token_id=EOS)
# The first pattern that matches a whole key gives its value.
_SMALL = {
    r"(src_|tgt_|decoder_)?vocab_size(_per_layer_input)?": len(TOKENS),
    r"(num_|n_)?((en|de)coder_)?(hidden_)?layers?": 2,
    r".*(key_value|kv)_heads?|(num_|n_)?((en|de)coder_)?(attention_)?heads?": 2,
    r"(linear_)?((key|value|v|global|attention)_)?head_(dim|size)|d_kv|d_head|kv_channels|.*lora_rank": 16,
    r"qk_(n|r)ope_head_dim|rotary_dim": 8,
    r"(attention_)?hidden_size(_per_layer_input)?|d_model|n_embd|emb_dim|(word_)?embed(ding)?(_proj)?_(dim|size)": 32,
    r".*(intermediate_size.*|ffn_dim|ffn_hidden_size)|d_ff|dff|d_inner|n_inner": 32,
    r"(num_|n_|moe_num_)(local_|routed_)?experts": 4,
    r"num_experts_per_tok|moe_top_?k|moe_k|top_k_experts": 2,
    r"n_group|topk_group|n_groups|mamba_n_groups|first_k_dense_replace": 1,
    r"(mamba_)?(d_state|state_size|chunk_size)|ssm_state_size": 8,
    r"sliding_window|attention_chunk_size": 4,
    r"num_kv_shared_layers": 0,
    r"max_position_embeddings|n_positions": 64,
}
_LATENT = dict(head_dim=8, qk_head_dim=16, v_head_dim=12, num_experts_per_tok=2, n_group=1, topk_group=1)
_MAMBA = dict(mamba_n_heads=4, mamba_d_head=16)
# What the patterns cannot work out: sizes that depend on each other, and a layer of each kind.
_BY_HAND = {
    **dict.fromkeys(("deepseek_v2", "deepseek_v3", "youtu"), _LATENT),
    **{name: dict(head_dim=16) for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    "bamba": _MAMBA | dict(attn_layer_indices=[1]),
    "gemma3n_text": dict(altup_num_inputs=2, laurel_rank=4, intermediate_size=[32, 32]),
    "granitemoehybrid": _MAMBA | dict(layer_types=["linear_attention", "full_attention"]),
    "jamba": dict(attn_layer_period=2, attn_layer_offset=1),
    "lfm2": dict(layer_types=["conv", "full_attention"]),
    "lfm2_moe": dict(layer_types=["conv", "full_attention"], num_dense_layers=1),
    "mamba2": dict(num_heads=4),
    "nemotron": dict(num_key_value_heads=2),
    "nemotron_h": dict(layers_block_type=["linear_attention", "moe", "full_attention"]),
}


def _shrunk(config):
    settings, layers = {}, getattr(config, "num_hidden_layers", None)
    for key, value in config.to_dict().items():
        inner = getattr(config, key, None) if isinstance(value, dict) else None
        small = next((size for pattern, size in _SMALL.items() if re.fullmatch(pattern, key)), None)
        if isinstance(inner, transformers.PreTrainedConfig):
            settings[key] = {"model_type": inner.model_type} | _shrunk(inner)
        elif key in _IDS:
            settings[key] = _IDS[key]
        elif small is not None and type(value) is int:
            settings[key] = small
        elif isinstance(value, list) and len(value) == layers and layers > 2:
            settings[key] = [value[0], next((other for other in value if other != value[0]), value[0])]
    return settings


def _config(model_type):
    if model_type == "encoder-decoder":
        sides = dict(encoder=_config("bert").to_dict(), decoder=_config("bert").to_dict())
        sides["encoder"]["is_decoder"], sides["decoder"]["add_cross_attention"] = False, True
        return transformers.EncoderDecoderConfig(**sides, **_IDS)
    default = transformers.AutoConfig.for_model(model_type)
    settings = _shrunk(default) | _BY_HAND.get(model_type, {})
    if model_type in TEXT_TO_TEXT:
        settings |= _IDS
    elif hasattr(default, "is_decoder"):
        settings["is_decoder"] = True
    return transformers.AutoConfig.for_model(model_type, **settings)


def tiny_model(model_type):
    """None if this architecture does not shrink so simply, or does not run once it has."""
    loader = transformers.AutoModelForSeq2SeqLM if model_type in TEXT_TO_TEXT else transformers.AutoModelForCausalLM
    with suppress(Exception):
        with torch.device("meta"):
            if loader.from_config(_config(model_type)).num_parameters() > MAX_PARAMETERS:
                return None
        torch.manual_seed(0)
        model = loader.from_config(_config(model_type), dtype=torch.float32).eval()
        with torch.no_grad():
            for weight in model.parameters():
                weight.add_(torch.randn_like(weight) * 0.1)
            ids = torch.tensor([[4, 5, 6]])
            model(
                input_ids=ids, use_cache=False, **{"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
            )
        return model
    return None
