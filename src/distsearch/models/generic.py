"""Any `transformers` model through its own forward pass."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from distsearch.models.prefixes import Prefix
from distsearch.records import Context

TOKENS_PER_CALL = 1024
CACHED_SOURCES = 256


def model_inputs(model: Any, contexts: Sequence[Context], prefixes: Sequence[Prefix]) -> dict[str, Tensor]:
    """For rows of equal lengths. Given no mask, some models make one from the padding id, which may be a word."""
    sequences = [context.decoder_ids + prefix for context, prefix in zip(contexts, prefixes, strict=True)]
    ids = torch.tensor(sequences, device=model.device)
    if not model.config.is_encoder_decoder:
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    sources = torch.tensor([context.encoder_ids for context in contexts], device=model.device)
    return {"input_ids": sources, "attention_mask": torch.ones_like(sources), "decoder_input_ids": ids}


def teacher_forced_logits(model: Any, context: Context, prefix: Prefix) -> Tensor:
    """The logits after the context and after each token of `prefix`: the definition that every path must match."""
    output = model(**model_inputs(model, [context], [prefix]), use_cache=False)
    logits: Tensor = output.logits[0, len(context.decoder_ids) - 1 :]
    return logits.float()


class GenericLogits:
    """Batches only rows of equal lengths, so nothing rests on how an unknown model treats padding."""

    def __init__(self, model: Any, reuse_encoder: bool) -> None:
        self._model = model
        self._encode = lru_cache(CACHED_SOURCES)(self._run_encoder) if reuse_encoder else None
        last_only = "logits_to_keep" in inspect.signature(model.forward).parameters
        self._options = {"use_cache": False} | ({"logits_to_keep": 1} if last_only else {})

    def __call__(self, contexts: Sequence[Context], prefixes: Sequence[Prefix]) -> Tensor:
        alike = defaultdict(list)
        for row, (context, prefix) in enumerate(zip(contexts, prefixes, strict=True)):
            alike[len(context.encoder_ids), len(context.decoder_ids) + len(prefix)].append(row)
        logits: dict[int, Tensor] = {}
        for (source_length, length), rows in alike.items():
            count = max(1, TOKENS_PER_CALL // (length if self._encode else length + source_length))
            for part in (rows[start : start + count] for start in range(0, len(rows), count)):
                last = self._last_logits([contexts[row] for row in part], [prefixes[row] for row in part])
                logits.update(zip(part, last, strict=True))
        return torch.stack([logits[row] for row in range(len(prefixes))])

    def _last_logits(self, contexts: Sequence[Context], prefixes: Sequence[Prefix]) -> Tensor:
        inputs: dict[str, Any] = model_inputs(self._model, contexts, prefixes)
        if self._encode:
            encoded = [self._encode(context.encoder_ids) for context in contexts]
            states = torch.cat([one.last_hidden_state for one in encoded])
            inputs["encoder_outputs"] = type(encoded[0])(last_hidden_state=states)
        logits: Tensor = self._model(**inputs, **self._options).logits[:, -1]
        return logits.to(torch.float32, copy=True)

    def _run_encoder(self, ids: Prefix) -> Any:
        source = torch.tensor([ids], device=self._model.device)
        return self._model.get_encoder()(input_ids=source, attention_mask=torch.ones_like(source))


def generic_logits(model: Any, sample: Context) -> GenericLogits:
    """Encodes each source only once if that changes no bit. A wrapper may do more than the encoder alone does."""
    whole, reusing = GenericLogits(model, False), GenericLogits(model, True)
    try:
        same = model.config.is_encoder_decoder and torch.equal(reusing([sample], [()]), whole([sample], [()]))
    except (AttributeError, IndexError, TypeError, ValueError, RuntimeError):  # the model needs more of its encoder
        same = False
    return reusing if same else whole
