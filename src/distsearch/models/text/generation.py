"""The fate of each key of a generation config: obeyed, or ignored by definition. docs/models.md has the same lists."""

import math
from collections.abc import Iterable
from typing import Any

OBEYED = (
    *("bos_token_id", "decoder_start_token_id", "forced_bos_token_id", "eos_token_id", "pad_token_id"),
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"),
)
# These say how `generate` should search, not what the model is. Most checkpoints set some, so they get no warning.
SEARCH_SETTINGS = (
    *("max_length", "max_new_tokens", "min_length", "min_new_tokens", "max_time", "forced_eos_token_id"),
    *("length_penalty", "exponential_decay_length_penalty", "repetition_penalty", "encoder_repetition_penalty"),
    *("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "renormalize_logits", "remove_invalid_values"),
    *("do_sample", "temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"),
    *("num_beams", "num_beam_groups", "diversity_penalty", "early_stopping", "num_return_sequences", "penalty_alpha"),
)
# These change no output at all.
MECHANICS = (
    *("use_cache", "cache_implementation", "cache_config", "max_cache_len", "low_memory", "prefill_chunk_size"),
    *("compile_config", "disable_compile", "continuous_batching_config", "transformers_version"),
    *("output_attentions", "output_hidden_states", "output_scores", "output_logits", "return_dict_in_generate"),
    *("use_mtp", "speculation_type", "is_assistant", "num_assistant_tokens", "num_assistant_tokens_schedule"),
    *("assistant_confidence_threshold", "assistant_early_exit", "assistant_lookbehind", "assistant_ensemble_weight"),
    *("target_lookbehind", "prompt_lookup_num_tokens", "max_matching_ngram_size"),
)


def listed_ids(*values: int | Iterable[int] | None) -> list[int]:
    """From settings that may each be one id, several or none; in order, without repeats."""
    lists = ([value] if isinstance(value, int) else value or () for value in values)
    return list(dict.fromkeys(token for tokens in lists for token in tokens))


def keys_set(generation: Any) -> list[str]:
    return [key for key, value in vars(generation).items() if value is not None and not key.startswith("_")]


def banned_words(generation: Any) -> list[tuple[int, ...]]:
    """The token sequences that may not be completed. Most have one token."""
    biased = (word for word, bias in _biases(generation) if _is_ban(word, bias))
    suppressed = ([token] for token in listed_ids(generation.suppress_tokens))
    return list(dict.fromkeys(map(tuple, [*(generation.bad_words_ids or ()), *biased, *suppressed])))


def ignored_rules(generation: Any, has_encoder: bool, also_known: Iterable[str] = ()) -> list[str]:
    """Rules on what `generate` may write that the search does not follow. Unknown keys count as such rules."""
    known = {*OBEYED, *SEARCH_SETTINGS, *MECHANICS, *also_known}
    ignored = [key for key in keys_set(generation) if key not in known and getattr(generation, key)]
    if not has_encoder and generation.forced_bos_token_id is not None:
        ignored.append("forced_bos_token_id, as the model has no encoder")
    if not all(_is_ban(word, bias) for word, bias in _biases(generation)):
        ignored.append("each sequence_bias that is finite")
    return ignored


def _biases(generation: Any) -> list[tuple[Any, float]]:
    biases = generation.sequence_bias or ()
    return [(word, bias) for word, bias in (biases.items() if isinstance(biases, dict) else biases)]


def _is_ban(word: Any, bias: float) -> bool:
    return isinstance(word, list | tuple) and bias == -math.inf
