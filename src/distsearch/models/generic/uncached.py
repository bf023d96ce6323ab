"""Any `transformers` model through its own forward pass, on whole prefixes. cached.py is faster."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from distsearch.models.generic.prefixes import Prefix, PrefixPool
from distsearch.models.inputs import encoder_inputs, last_logits_only, model_inputs
from distsearch.records import Context
from distsearch.records.memory import SlotCost

TOKENS_PER_CALL = 1024
CACHED_SOURCES = 256


def teacher_forced_logits(model: Any, context: Context, prefix: Prefix) -> Tensor:
    """The logits after the context and after each token of `prefix`: the definition that every path must match."""
    output = model(**model_inputs(model, [context], [context.decoder_ids + prefix]), use_cache=False)
    logits: Tensor = output.logits[0, len(context.decoder_ids) - 1 :]
    return logits.to(torch.float32, copy=True)


class GenericLogits:
    """Batches only rows of equal lengths, so nothing rests on how an unknown model treats padding."""

    def __init__(self, model: Any, reuses_encoder: bool) -> None:
        self.reuses_encoder = reuses_encoder
        self._model = model
        self._encode = lru_cache(CACHED_SOURCES)(self._run_encoder) if reuses_encoder else None
        self._options = {"use_cache": False, **last_logits_only(model)}

    def slot_cost(self, max_length: int) -> SlotCost:
        return PrefixPool.slot_cost(max_length)

    def make_slots(self, max_length: int, lazy_memory: bool, slots: int, seats: int) -> PrefixPool:
        if self._encode:
            self._encode.cache_clear()  # the check at loading may have narrowed a window since
        return PrefixPool(self, slots)

    def __call__(self, contexts: Sequence[Context], prefixes: Sequence[Prefix]) -> Tensor:
        alike = defaultdict(list)
        for row, (context, prefix) in enumerate(zip(contexts, prefixes, strict=True)):
            alike[context.encoder_length, len(context.decoder_ids) + len(prefix)].append(row)
        logits: dict[int, Tensor] = {}
        for (source_length, length), rows in alike.items():
            count = max(1, TOKENS_PER_CALL // (length if self._encode else length + source_length))
            for part in (rows[start : start + count] for start in range(0, len(rows), count)):
                last = self._last_logits([contexts[row] for row in part], [prefixes[row] for row in part])
                logits.update(zip(part, last, strict=True))
        return torch.stack([logits[row] for row in range(len(prefixes))])

    def _last_logits(self, contexts: Sequence[Context], prefixes: Sequence[Prefix]) -> Tensor:
        encoded = None
        if self._encode:
            each = [self._encode(context) for context in contexts]
            encoded = type(each[0])(last_hidden_state=torch.cat([one.last_hidden_state for one in each]))
        rows = [context.decoder_ids + prefix for context, prefix in zip(contexts, prefixes, strict=True)]
        inputs = model_inputs(self._model, contexts, rows, encoded=encoded)
        logits: Tensor = self._model(**inputs, **self._options).logits[:, -1]
        return logits.to(torch.float32, copy=True)

    def _run_encoder(self, context: Context) -> Any:
        return self._model.get_encoder()(**encoder_inputs(self._model, [context]))


def generic_logits(model: Any, sample: Context) -> GenericLogits:
    """Encodes each source only once if that changes no bit. A wrapper may do more than the encoder alone does."""
    whole, reusing = GenericLogits(model, False), GenericLogits(model, True)
    try:
        same = model.config.is_encoder_decoder and torch.equal(reusing([sample], [()]), whole([sample], [()]))
    except (AttributeError, IndexError, TypeError, ValueError, RuntimeError):  # the model needs more of its encoder
        same = False
    return reusing if same else whole
