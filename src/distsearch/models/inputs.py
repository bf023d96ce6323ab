"""Contexts as the arguments of a `transformers` model."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from distsearch.records import Context


def encoder_inputs(model: Any, contexts: Sequence[Context]) -> dict[str, Tensor]:
    """For sources of equal lengths. Given no mask, some models make one from the padding id, which may be a word."""
    if clips := [context.speech.features for context in contexts if context.speech]:
        return {"input_features": torch.stack(clips).to(model.device, model.dtype)}
    sources = torch.tensor([context.encoder_ids for context in contexts], device=model.device)
    return {"input_ids": sources, "attention_mask": torch.ones_like(sources)}


def model_inputs(
    model: Any, contexts: Sequence[Context], rows: Sequence[Sequence[int]], cached: int = 0, encoded: Any = None
) -> dict[str, Any]:
    """For equally long rows of decoder tokens that follow `cached` others. `encoded` is the encoder's output."""
    ids = torch.tensor(rows, device=model.device)
    if not model.config.is_encoder_decoder:
        return {"input_ids": ids, "attention_mask": ids.new_ones(len(ids), cached + ids.shape[1])}
    if encoded is None:
        return encoder_inputs(model, contexts) | {"decoder_input_ids": ids}
    sources = {} if contexts[0].speech else encoder_inputs(model, contexts)
    return {**sources, "decoder_input_ids": ids, "encoder_outputs": encoded}


def _parameters(model: Any) -> Any:
    base = model.get_base_model() if hasattr(model, "get_base_model") else model  # PEFT passes arguments through
    return inspect.signature(base.forward).parameters


def last_logits_only(model: Any) -> dict[str, int]:
    return {"logits_to_keep": 1} if "logits_to_keep" in _parameters(model) else {}


def cache_argument(model: Any) -> str:
    """Its name depends on the version of `transformers`."""
    return "cache" if "cache" in _parameters(model) else "past_key_values"
