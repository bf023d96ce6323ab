"""A user's own model, which need not come from `transformers`."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Self

import torch
from torch import Tensor

from distsearch.constraints.spelling import Spelling
from distsearch.models.generic.prefixes import Prefix, PrefixPool
from distsearch.models.model import BoundModel
from distsearch.models.text.spelling import spelling_of
from distsearch.models.weights.devices import running
from distsearch.records import Context, CustomModel, Decoding, UserError
from distsearch.records.fields import Fields, filled_prompt
from distsearch.records.settings import DEFAULT_MAX_LENGTH


class CustomCodec:
    def __init__(self, model: CustomModel, decoding: Decoding) -> None:
        if decoding.chat or decoding.stop_at_newline or decoding.source_lang or decoding.target_lang:
            raise UserError("chat, stop_at_newline and language codes apply only to transformers models")
        if not model.stop_ids:
            raise UserError("the model's stop_ids is empty: name at least one token that ends an output")
        self.max_length = decoding.max_length or DEFAULT_MAX_LENGTH
        self.stop_ids = list(dict.fromkeys(model.stop_ids))
        self._model = model
        self._prompt = decoding.prompt
        self._fields: Fields = {}
        self._spelling: Spelling | None = None

    def proposable(self, width: int) -> Tensor:
        return torch.ones(width, dtype=torch.bool)

    def warnings(self, sources: Sequence[str]) -> list[str]:
        return []

    def with_fields(self, fields: Fields) -> Self:
        own = copy.copy(self)
        own._fields = fields
        return own

    def encode_source(self, source: str) -> Context:
        ids = tuple(self._model.tokenize(filled_prompt(self._prompt, source, self._fields)))
        return Context(ids, (0,), len(self._model.tokenize(source)) + 1, self.max_length)

    def encode_output(self, source: str, text: str) -> tuple[int, ...]:
        return (*self._model.tokenize(text), self.stop_ids[0])

    def decode(self, token_ids: Sequence[int]) -> str:
        return self._model.detokenize(token_ids[:-1] if token_ids[-1] in self.stop_ids else token_ids)

    def spelling(self, source: str) -> Spelling:
        if self._spelling is None:
            width = len(self._model.next_logits([self.encode_source(source).encoder_ids], [()])[0])
            names = {token: "" for token in range(width) if token not in self.stop_ids}
            self._spelling = spelling_of(self._model.detokenize, names, self.stop_ids)
        return self._spelling


def bind_custom(model: CustomModel, decoding: Decoding) -> BoundModel[CustomCodec]:
    def next_logits(contexts: Sequence[Context], prefixes: Sequence[Prefix]) -> Tensor:
        logits = torch.as_tensor(model.next_logits([context.encoder_ids for context in contexts], prefixes))
        if logits.dim() != 2 or len(logits) != len(prefixes):
            raise UserError(f"next_logits gave shape {tuple(logits.shape)}, not ({len(prefixes)}, vocabulary size)")
        return logits.to("cpu", torch.float32, copy=True).contiguous()

    codec = CustomCodec(model, decoding)
    cost, exact = PrefixPool.slot_cost(codec.max_length), partial(running, "float32")
    return BoundModel(codec, torch.device("cpu"), cost, lambda slots, _: PrefixPool(next_logits, slots), running=exact)
