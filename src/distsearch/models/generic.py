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


def teacher_forced_logits(model: Any, context: Context, prefix: Prefix) -> Tensor:
    """The logits after the context and after each token of `prefix`: the definition that every path must match."""
    ids = torch.tensor([context.decoder_ids + prefix], device=model.device)
    if model.config.is_encoder_decoder:
        source = torch.tensor([context.encoder_ids], device=model.device)
        output = model(input_ids=source, decoder_input_ids=ids, use_cache=False)
    else:
        output = model(input_ids=ids, use_cache=False)
    logits: Tensor = output.logits[0, len(context.decoder_ids) - 1 :]
    return logits.float()


class GenericLogits:
    """Batches only rows of equal lengths, so nothing rests on how an unknown model treats padding."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._encode = lru_cache(CACHED_SOURCES)(self._run_encoder)
        last_only = "logits_to_keep" in inspect.signature(model.forward).parameters
        self._options = {"use_cache": False} | ({"logits_to_keep": 1} if last_only else {})

    def __call__(self, contexts: Sequence[Context], prefixes: Sequence[Prefix]) -> Tensor:
        sequences = [context.decoder_ids + prefix for context, prefix in zip(contexts, prefixes, strict=True)]
        alike = defaultdict(list)
        for row, (context, sequence) in enumerate(zip(contexts, sequences, strict=True)):
            alike[len(context.encoder_ids), len(sequence)].append(row)
        logits: dict[int, Tensor] = {}
        for (_, length), rows in alike.items():
            count = max(1, TOKENS_PER_CALL // length)
            for part in (rows[start : start + count] for start in range(0, len(rows), count)):
                last = self._last_logits([contexts[row] for row in part], [sequences[row] for row in part])
                logits.update(zip(part, last, strict=True))
        return torch.stack([logits[row] for row in range(len(sequences))])

    def _last_logits(self, contexts: Sequence[Context], sequences: Sequence[Prefix]) -> Tensor:
        ids = torch.tensor(sequences, device=self._model.device)
        if self._model.config.is_encoder_decoder:
            encoded = [self._encode(context.encoder_ids) for context in contexts]
            joined = type(encoded[0])(last_hidden_state=torch.cat([one.last_hidden_state for one in encoded]))
            output = self._model(encoder_outputs=joined, decoder_input_ids=ids, **self._options)
        else:
            output = self._model(input_ids=ids, **self._options)
        logits: Tensor = output.logits[:, -1]
        return logits.to(torch.float32, copy=True)

    def _run_encoder(self, ids: Prefix) -> Any:
        return self._model.get_encoder()(input_ids=torch.tensor([ids], device=self._model.device))
