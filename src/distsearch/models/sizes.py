"""What a config says of a model's vocabularies and positions. Each family has its own names for them."""

from typing import Any

from distsearch.records.settings import MAX_OUTPUT_LENGTH, MAX_PROMPT_LENGTH

MAX_POSITIONS = MAX_PROMPT_LENGTH + MAX_OUTPUT_LENGTH


def is_speech(config: Any) -> bool:
    return bool(config.model_type == "whisper")


def _stated(config: Any, *names: str) -> int | None:
    return next((value for name in names if isinstance(value := getattr(config, name, None), int) and value > 0), None)


def _reading_side(config: Any) -> Any:
    encoder = getattr(config, "encoder", None)
    if hasattr(encoder, "get_text_config"):
        return encoder.get_text_config()  # type: ignore[union-attr]
    return config if config.is_encoder_decoder else config.get_text_config(decoder=True)


def source_width(config: Any) -> int | None:
    """How many ids the model can read."""
    return _stated(_reading_side(config), "src_vocab_size", "vocab_size")


def output_width(config: Any) -> int | None:
    """How many ids the model can write."""
    if getattr(config, "share_encoder_decoder_embeddings", False):
        return source_width(config)
    own = _stated(config, "tgt_vocab_size", "decoder_vocab_size")
    return own or _stated(config.get_text_config(decoder=True), "vocab_size")


def source_positions(config: Any) -> int | None:
    return _stated(_reading_side(config), "max_position_embeddings", "max_encoder_position_embeddings", "n_positions")


def output_positions(config: Any) -> int | None:
    names = "max_target_positions", "max_position_embeddings", "max_decoder_position_embeddings"
    return _stated(config.get_text_config(decoder=True), *names)


def rotations(config: Any) -> list[dict[str, Any]]:
    """The settings of the rotary positions: none, one, or one for each type of layer."""
    rope = getattr(config.get_text_config(decoder=True), "rope_parameters", None) or {}
    return [each for each in (rope, *rope.values()) if isinstance(each, dict) and "rope_type" in each]


def rotation_switches(config: Any) -> list[int]:
    """The lengths past which `longrope` rotates the whole sequence differently, its first tokens included."""
    long_ropes = (each for each in rotations(config) if each["rope_type"] == "longrope")
    return sorted({each["original_max_position_embeddings"] for each in long_ropes})
