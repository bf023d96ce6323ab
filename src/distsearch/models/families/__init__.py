"""The families that our decoder runs. Each is a function that says where a loaded model keeps its weights.

Switches come from the loaded model too, since a saved config can be out of date.
"""

from collections.abc import Callable
from typing import Any

from distsearch.models.decoder import Decoder
from distsearch.models.families import causal, seq2seq
from distsearch.models.vocabulary import output_vocabulary

WITH_ENCODER: dict[str, Callable[[Any], Decoder]] = {
    **dict.fromkeys(("t5", "mt5"), seq2seq.t5),  # ByT5 and Flan-T5 are of type t5
    **dict.fromkeys(("marian", "bart", "mbart", "m2m_100", "whisper"), seq2seq.bart),  # NLLB is of type m2m_100
}
DECODER_ONLY: dict[str, Callable[[Any], Decoder]] = {
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "phi3"), causal.llama),  # SmolLM2 is of type llama
    **dict.fromkeys(("gemma2", "gemma3", "gemma3_text"), causal.gemma),
    "gpt2": causal.gpt2,
    "gpt_neox": causal.gpt_neox,
}


def has_fast_path(config: Any) -> bool:
    if hasattr(config, "quantization_config"):
        return False
    if config.is_encoder_decoder:
        return config.model_type in WITH_ENCODER
    return config.model_type in DECODER_ONLY and causal.is_supported(config.get_text_config(decoder=True))


def decoder_of(model: Any) -> Decoder:
    return (WITH_ENCODER | DECODER_ONLY)[model.config.model_type](model)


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
