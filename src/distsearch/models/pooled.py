"""The fast path: our decoder over a pool with one key/value slot for each source token and each tree node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from distsearch.models.attention import Attention, Backend, Spans
from distsearch.models.decoder import Decoder
from distsearch.models.graphs import Graphs
from distsearch.records import Context
from distsearch.records.settings import MAX_SOURCE_LENGTH

ENCODER_TOKENS = 1024  # in one call, padding included
PROMPT_ROWS = 256


@dataclass(frozen=True)
class Network:
    """What all setups on one checkpoint share."""

    encoder: Any  # a `transformers` module, or None
    decoder: Decoder
    attention: Backend
    use_graphs: bool = False


class _SeatTable:
    """A list of slots for each seat."""

    def __init__(self, seats: int, device: torch.device) -> None:
        self.slots = torch.zeros(seats, MAX_SOURCE_LENGTH, dtype=torch.int32, device=device)
        self.lengths = torch.zeros(seats, dtype=torch.long, device=device)
        self.host_lengths = torch.zeros(seats, dtype=torch.long)  # to size a step without waiting for the device

    def set(self, seat: int, slots: Sequence[int]) -> None:
        self.slots[seat, : len(slots)] = torch.tensor(slots, dtype=torch.int32)
        self.lengths[seat] = self.host_lengths[seat] = len(slots)


class Pool:
    def __init__(self, network: Network, max_length: int, slots: int, seats: int, lazy_memory: bool = False) -> None:
        self._network = network
        self._decoder = decoder = network.decoder
        self._device = device = decoder.embedding.device
        if lazy_memory and device.type == "cpu":  # NumPy leaves it to the system to zero each page at its first use
            self._cache = torch.from_numpy(np.zeros(decoder.cache_shape(slots), np.float32))
        else:
            self._cache = torch.zeros(decoder.cache_shape(slots), dtype=self._cache_dtype(decoder), device=device)
        self._paths = torch.zeros(slots, max_length, dtype=torch.int32, device=device)  # root first, the node last
        self._sources = _SeatTable(seats, device)
        self._prompts = _SeatTable(seats, device)  # the decoder's tokens before the root
        self._graphs = Graphs(device) if network.use_graphs else None

    @classmethod
    def slot_bytes(cls, decoder: Decoder, max_length: int) -> int:
        return math.prod(decoder.cache_shape(1)) * cls._cache_dtype(decoder).itemsize + 4 * max_length

    @staticmethod
    def _cache_dtype(decoder: Decoder) -> torch.dtype:
        return torch.float32 if decoder.embedding.is_cpu else decoder.embedding.dtype

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        sources, prompt_rows = [], []
        for seat, context, own in zip(seats, contexts, slots, strict=True):
            source_slots, prompt_slots = own[: len(context.encoder_ids)], own[len(context.encoder_ids) :]
            self._sources.set(seat, source_slots)
            self._prompts.set(seat, prompt_slots)
            sources.append((context.encoder_ids, source_slots))
            prompt_rows += [(seat, slot, context.decoder_ids[place], place) for place, slot in enumerate(prompt_slots)]
        if self._network.encoder is not None:
            sources.sort(key=lambda source: len(source[0]))
            while sources:
                count = max(1, ENCODER_TOKENS // len(sources[-1][0]))
                self._encode(sources[-count:])
                del sources[-count:]
        for start in range(0, len(prompt_rows), PROMPT_ROWS):
            self._read_prompts(torch.tensor(prompt_rows[start : start + PROMPT_ROWS]).T)

    def step(self, rows: Tensor) -> Tensor:
        return self._graphs.replay(self._widest_step, rows) if self._graphs else self._fitted_step(rows)

    def _encode(self, sources: Sequence[tuple[Sequence[int], Sequence[int]]]) -> None:
        ids = pad_sequence([torch.tensor(ids) for ids, _ in sources], batch_first=True, padding_value=-1)
        ids = ids.to(self._device)
        real = ids >= 0
        encoded = self._network.encoder(input_ids=ids.clamp(min=0), attention_mask=real.long()).last_hidden_state
        slots = torch.tensor([slot for _, slots in sources for slot in slots], device=self._device)
        self._decoder.remember_source(self._cache, slots, encoded[real])

    def _read_prompts(self, rows: Tensor) -> None:
        width, source_width = int(rows[3].max()) + 1, int(self._sources.host_lengths[rows[0]].max())
        seats, slots, tokens, positions = rows.contiguous().to(self._device)
        self._hidden(seats, slots, tokens, positions, self._prompts.slots[seats, :width], source_width)

    def _fitted_step(self, rows: Tensor) -> Tensor:
        seats, depths = rows[0], rows[4]
        width = int((self._prompts.host_lengths[seats] + depths).max()) + 1
        source_width = int(self._sources.host_lengths[seats].max())
        return self._step(rows.to(self._device), int(depths.max()) + 1, width, source_width)

    def _widest_step(self, rows: Tensor) -> Tensor:
        """Shapes that depend on the number of rows alone, as a CUDA graph needs."""
        max_length = self._paths.shape[1]
        prompt_width = MAX_SOURCE_LENGTH if self._network.encoder is None else 1
        return self._step(rows, max_length, prompt_width + max_length, MAX_SOURCE_LENGTH)

    def _step(self, rows: Tensor, path_width: int, width: int, source_width: int) -> Tensor:
        seats, slots, parents, tokens, depths = rows
        paths = self._paths[parents, :path_width].scatter_(1, depths[:, None], slots[:, None].int())
        self._paths[slots, :path_width] = paths
        prompt_lengths = self._prompts.lengths[seats]
        columns = torch.arange(width, device=self._device)
        in_path = columns - prompt_lengths[:, None]
        prompts = self._prompts.slots[seats[:, None], columns.clamp(max=MAX_SOURCE_LENGTH - 1)]
        spans = torch.where(in_path < 0, prompts, paths.gather(1, in_path.clamp(0, path_width - 1)))
        return self._decoder.logits(self._hidden(seats, slots, tokens, prompt_lengths + depths, spans, source_width))

    def _hidden(
        self, seats: Tensor, slots: Tensor, tokens: Tensor, positions: Tensor, spans: Tensor, source_width: int
    ) -> Tensor:
        own = self._attention(spans, positions + 1, self._decoder.distance_bias)
        source = None
        if self._network.encoder is not None:
            source = self._attention(self._sources.slots[seats, :source_width], self._sources.lengths[seats], None)
        return self._decoder.hidden(self._cache, slots, tokens, positions, own, source)

    def _attention(self, slots: Tensor, lengths: Tensor, distance_bias: Tensor | None) -> Attention:
        decoder = self._decoder
        spans = Spans(slots, lengths, self._cache.shape[2:], decoder.heads, decoder.attention_scale, distance_bias)
        return self._network.attention(spans)
