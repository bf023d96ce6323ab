"""Any `transformers` model through its own forward pass and key/value cache, one token at a time.

A slot holds what the model cached for one token. Each call gets a new cache, put together from the rows' slots.
Only rows of equal lengths share a call, so nothing rests on how an unknown model treats padding.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import cache_utils

from distsearch.models.inputs import cache_argument, encoder_inputs, last_logits_only, model_inputs
from distsearch.models.model import zeros
from distsearch.records import Context
from distsearch.records.memory import SlotCost

BYTES_PER_CALL = 64 * 2**20  # of cached keys and values
_PER_TOKEN_LAYERS = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)


class _Layout:
    """All layers' keys and values of a token as one vector."""

    def __init__(self, sample: Any) -> None:
        self._shapes = [(part.shape[1], part.shape[3]) for part in self._parts(sample)]  # heads and their size
        self.width: int = sum(heads * size for heads, size in self._shapes)
        (self.dtype,) = {part.dtype for part in self._parts(sample)}

    @staticmethod
    def _parts(cache: Any) -> list[Tensor]:
        return [part for layer in cache.layers for part in (layer.keys, layer.values)]

    def pack(self, cache: Any, start: int = 0) -> Tensor:
        """[rows, tokens, width], from token `start` on."""
        return torch.cat([part[:, :, start:].transpose(1, 2).flatten(2) for part in self._parts(cache)], dim=2)

    def unpack(self, vectors: Tensor) -> Any:
        """Every layer keeps all its tokens. A sliding window is left to the model's mask, as in teacher forcing."""
        cache = cache_utils.DynamicCache()
        if vectors.shape[1]:
            flat = vectors.split([heads * size for heads, size in self._shapes], dim=2)
            parts = [part.unflatten(2, shape).transpose(1, 2) for part, shape in zip(flat, self._shapes, strict=True)]
            for number, (keys, values) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
                cache.update(keys[:, :, :0], values[:, :, :0], number)  # makes the layer without copying into it
                layer: Any = cache.layers[number]
                layer.keys, layer.values = keys, values
        return cache


class CachedModel:
    """Raises an error if the model's cache is not one of keys and values for each token, as a recurrent model's is."""

    def __init__(self, model: Any, sample: Context) -> None:
        self.model = model
        self._argument = cache_argument(model)
        self._options = {"use_cache": True, **last_logits_only(model)}
        native = model(**model_inputs(model, [sample], [sample.decoder_ids]), use_cache=True)[self._argument]
        halves = [native.self_attention_cache, native.cross_attention_cache] if sample.encoder_length else [native]
        for half in halves:
            if type(half) is not cache_utils.DynamicCache or any(type(x) not in _PER_TOKEN_LAYERS for x in half.layers):
                raise TypeError("the cache holds more than keys and values")
        self._own = _Layout(halves[0])
        self.dtype, self.width = self._own.dtype, self._own.width
        if sample.encoder_length:
            self._cross = _Layout(halves[1])
            encoded = self._encode(sample)
            self._encoded_type, self._encoded_width = type(encoded), encoded.last_hidden_state.shape[2]
            self.width = max(self.width, self._cross.width + self._encoded_width)
            (self.dtype,) = {self.dtype, self._cross.dtype, encoded.last_hidden_state.dtype}

    def slot_cost(self, max_length: int) -> SlotCost:
        return SlotCost({self.model.device: self.width * self.dtype.itemsize + 64 + 8 * max_length})

    def make_slots(self, max_length: int, lazy_memory: bool, slots: int, seats: int) -> "_TokenSlots":
        return _TokenSlots(self, zeros((slots, self.width), self.dtype, self.model.device, lazy_memory))

    def read(self, context: Context, past: Tensor) -> Tensor:
        """The vectors of the slots after `past`. The root is read too, as longrope goes by the prompt's length."""
        cache = own = self._own.unpack(past[None])
        encoded = None
        if context.encoder_length:
            encoded, cache = self._encode(context), cache_utils.EncoderDecoderCache(own, cache_utils.DynamicCache())
        self._forward([context], [context.decoder_ids[len(past) :]], cache, len(past), encoded)
        vectors = self._widened(self._own.pack(own, len(past))[0, :-1])
        if encoded is None:
            return vectors
        source = torch.cat([self._cross.pack(cache.cross_attention_cache), encoded.last_hidden_state], dim=2)
        return torch.cat([self._widened(source[0]), vectors])

    def extend(
        self, contexts: list[Context], tokens: list[int], sources: Tensor, past: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits after one more token in each row, and that token's vector. Tensors are [rows, tokens, width]."""
        cache = own = self._own.unpack(past[..., : self._own.width])
        encoded = None
        if sources.shape[1]:
            cross, rest = sources[..., : self._cross.width], sources[..., self._cross.width :]
            encoded = self._encoded_type(last_hidden_state=rest[..., : self._encoded_width])
            cache = cache_utils.EncoderDecoderCache(own, self._cross.unpack(cross))
        logits = self._forward(contexts, [[token] for token in tokens], cache, past.shape[1], encoded)
        return logits, self._widened(self._own.pack(own, past.shape[1]).squeeze(1))

    def _forward(self, contexts: list[Context], rows: Any, cache: Any, cached: int, encoded: Any) -> Tensor:
        inputs = model_inputs(self.model, contexts, rows, cached, encoded)
        logits: Tensor = self.model(**inputs, **{self._argument: cache}, **self._options).logits[:, -1]
        return logits

    def _encode(self, context: Context) -> Any:
        return self.model.get_encoder()(**encoder_inputs(self.model, [context]))

    def _widened(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.pad(vectors, (0, self.width - vectors.shape[1]))


class _TokenSlots:
    def __init__(self, model: CachedModel, vectors: Tensor) -> None:
        self._model = model
        self._vectors = vectors
        self._contexts: dict[int, Context] = {}
        self._context_slots: dict[int, list[int]] = {}
        self._paths: list[tuple[int, ...]] = [()] * len(vectors)  # each prefix's slots, root first

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        for seat, context, own in zip(seats, contexts, slots, strict=True):
            self._contexts[seat], self._context_slots[seat] = context, list(own)
            if context.stored < context.slots:
                known = 0 if context.encoder_length else context.stored
                self._vectors[list(own[known:])] = self._model.read(context, self._vectors[list(own[:known])])

    def step(self, rows: Tensor) -> Tensor:
        alike = defaultdict(list)
        for row, (seat, slot, parent, token, depth) in enumerate(rows.T.tolist()):
            ancestors, context = self._paths[parent] if depth else (), self._contexts[seat]
            self._paths[slot] = (*ancestors, slot)
            read = [*self._context_slots[seat], *ancestors]
            alike[context.encoder_length, len(read)].append((row, slot, context, token, read))
        logits = None
        for (source_length, length), group in alike.items():
            count = max(1, BYTES_PER_CALL // ((length + 1) * self._vectors[0].nbytes))
            for start in range(0, len(group), count):
                numbers, slots, contexts, tokens, reads = map(list, zip(*group[start : start + count], strict=True))
                vectors = self._vectors[torch.tensor(reads, dtype=torch.long)]
                sources, past = vectors[:, :source_length], vectors[:, source_length:]
                found, self._vectors[slots] = self._model.extend(contexts, tokens, sources, past)
                if logits is None:
                    logits = found.new_empty(rows.shape[1], found.shape[1], dtype=torch.float32)
                logits[numbers] = found.float()
        assert logits is not None
        return logits
