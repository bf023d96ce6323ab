"""The fast path: our decoder over a cache with one key/value slot for each source token and each tree node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from distsearch.models.attention import AttentionKernel, Backend, Spans, along_one_prompt, by_source
from distsearch.models.decoder import Decoder
from distsearch.models.encoder import Encoder
from distsearch.models.graphs import Graphs
from distsearch.models.model import MakeSlots, zeros
from distsearch.models.transfer import upload
from distsearch.records import Context

CPU_ENCODER_TOKENS, GPU_ENCODER_TOKENS = 768, 16_384  # in one call, padding included
PROMPT_ROWS = 256
LONG_PROMPT = 96  # from so many tokens on, dense attention pays for reading a prompt on its own
LONG_SOURCE = 512  # likewise for the rows that attend to one source, such as a clip's 1,500 positions


@dataclass(frozen=True)
class Network:
    """What all setups on one checkpoint share."""

    decoder: Decoder
    attention: Backend
    use_graphs: bool = False

    @property
    def cache_dtype(self) -> torch.dtype:
        return torch.float32 if self.decoder.embedding.is_cpu else self.decoder.embedding.dtype

    def slot_bytes(self, max_length: int) -> int:
        return math.prod(self.decoder.cache_shape(1)) * self.cache_dtype.itemsize + 4 * max_length

    def prepare(self, max_length: int, shared: tuple[int, ...], lazy_memory: bool = False) -> MakeSlots:
        stored = KVCache.of_prompt(self, shared) if shared else None
        return partial(KVCache, self, max_length, shared=stored, lazy_memory=lazy_memory)


class _SeatTable:
    """A list of slots for each seat. It is only as wide as the longest list so far needs."""

    def __init__(self, seats: int, device: torch.device) -> None:
        self.slots = torch.zeros(seats, 1, dtype=torch.int32, device=device)
        self.lengths = torch.zeros(seats, dtype=torch.long, device=device)
        self.host_lengths = torch.zeros(seats, dtype=torch.long)  # to size a step without waiting for the device

    @property
    def width(self) -> int:
        return self.slots.shape[1]

    def set(self, seats: Tensor, slots: Sequence[Sequence[int]]) -> None:
        lengths = torch.tensor(list(map(len, slots)))
        longest, device = int(lengths.max()), self.slots.device
        if longest > self.width:
            wider = max(128, 1 << (longest - 1).bit_length())
            self.slots = torch.nn.functional.pad(self.slots, (0, wider - self.width))
        table = np.zeros((len(slots), longest), np.int32)
        table[np.arange(longest) < lengths.numpy()[:, None]] = list(chain.from_iterable(slots))
        self.host_lengths[seats] = lengths
        seats = upload(seats, device)
        self.slots[seats, :longest], self.lengths[seats] = (
            upload(torch.from_numpy(table), device),
            upload(lengths, device),
        )


class KVCache:
    """`shared` holds the keys and values of the setup's shared prompt, which takes no slot."""

    def __init__(
        self,
        network: Network,
        max_length: int,
        slots: int,
        seats: int,
        shared: Tensor | None = None,
        lazy_memory: bool = False,
    ) -> None:
        self._network = network
        self._decoder = decoder = network.decoder
        self._device = device = decoder.embedding.device
        self._cache = zeros(decoder.cache_shape(slots), network.cache_dtype, device, lazy_memory)
        self._shared = shared
        self._paths = torch.zeros(slots, max_length, dtype=torch.int32, device=device)  # root first, the node last
        self._sources = _SeatTable(seats, device)
        self._prompts = _SeatTable(seats, device)  # the decoder's tokens between the shared prompt and the root
        self._shared_lengths = torch.zeros(seats, dtype=torch.long, device=device)
        self._first_positions = torch.zeros(seats, dtype=torch.long, device=device)  # after the shared prompt
        self._graphs = Graphs(device) if network.use_graphs else None

    @classmethod
    def of_prompt(cls, network: Network, ids: tuple[int, ...]) -> Tensor:
        """The keys and values of a decoder-only model's first tokens."""
        reader = cls(network, 1, len(ids) + 1, 1)
        reader.start([0], [Context((), (*ids, 0), 1, 1)], [range(1, len(ids) + 1)])
        return reader._cache[:, :, :, 1:].contiguous()

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        widths = self._sources.width, self._prompts.width
        sources, prompt_slots, prompts = [], [], []
        for seat, context, own in zip(seats, contexts, slots, strict=True):
            sources.append((context, own[: context.encoder_length]))
            prompt_slots.append(own[context.encoder_length :])
            tokens = context.decoder_ids[context.shared :]
            prompts.append([(seat, slot, tokens[place], place) for place, slot in enumerate(prompt_slots[-1])])
        self._sources.set(torch.tensor(seats), [own for _, own in sources])
        self._prompts.set(torch.tensor(seats), prompt_slots)
        firsts = [self._decoder.first_position(len(context.decoder_ids)) for context in contexts]
        table = torch.tensor([list(seats), [context.shared for context in contexts], firsts])
        places, shared, first = upload(table, self._device)
        self._shared_lengths[places], self._first_positions[places] = shared, first + shared
        if self._graphs and widths != (self._sources.width, self._prompts.width):
            self._graphs = Graphs(self._device)  # the old ones read the narrower tables
        if self._decoder.encoder:
            self._encode(self._decoder.encoder, sources)
        self._read_prompts(
            [row for rows in prompts if len(rows) < LONG_PROMPT for row in rows], self._network.attention
        )
        for rows in prompts:
            if len(rows) >= LONG_PROMPT:
                self._read_prompts(rows, along_one_prompt)

    def step(self, rows: Tensor) -> Tensor:
        return self._graphs.replay(self._widest_step, rows) if self._graphs else self._fitted_step(rows)

    def _encode(self, encoder: Encoder, sources: list[tuple[Context, Sequence[int]]]) -> None:
        """Sources of like lengths go together, so that attention has little padding."""
        sources.sort(key=lambda source: source[0].encoder_length)
        tokens = CPU_ENCODER_TOKENS if self._cache.is_cpu else GPU_ENCODER_TOKENS
        while sources:
            count = max(1, tokens // sources[-1][0].encoder_length)
            contexts, slots = zip(*sources[-count:], strict=True)
            del sources[-count:]
            places = upload(torch.tensor(list(chain.from_iterable(slots))), self._device)
            self._decoder.remember_source(self._cache, places, encoder(contexts, self._device))

    def _read_prompts(self, prompt_rows: Sequence[tuple[int, int, int, int]], backend: Backend) -> None:
        for start in range(0, len(prompt_rows), PROMPT_ROWS):
            rows = torch.tensor(prompt_rows[start : start + PROMPT_ROWS]).T
            width, source_width = int(rows[3].max()) + 1, int(self._sources.host_lengths[rows[0]].max())
            seats, slots, tokens, places = upload(rows.contiguous(), self._device)
            self._hidden(seats, slots, tokens, places, self._prompts.slots[seats, :width], source_width, backend)

    def _fitted_step(self, rows: Tensor) -> Tensor:
        seats, depths = rows[0], rows[4]
        width = int((self._prompts.host_lengths[seats] + depths).max()) + 1
        source_width = int(self._sources.host_lengths[seats].max())
        return self._step(upload(rows, self._device), int(depths.max()) + 1, width, source_width)

    def _widest_step(self, rows: Tensor) -> Tensor:
        """Shapes that depend on the number of rows alone, as a CUDA graph needs."""
        max_length = self._paths.shape[1]
        return self._step(rows, max_length, self._prompts.width + max_length, self._sources.width)

    def _step(self, rows: Tensor, path_width: int, width: int, source_width: int) -> Tensor:
        seats, slots, parents, tokens, depths = rows
        paths = self._paths[parents, :path_width].scatter_(1, depths[:, None], slots[:, None].int())
        self._paths[slots, :path_width] = paths
        prompt_lengths = self._prompts.lengths[seats]
        columns = torch.arange(width, device=self._device)
        in_path = columns - prompt_lengths[:, None]
        prompts = self._prompts.slots[seats[:, None], columns.clamp(max=self._prompts.width - 1)]
        spans = torch.where(in_path < 0, prompts, paths.gather(1, in_path.clamp(0, path_width - 1)))
        places = prompt_lengths + depths
        return self._decoder.logits(
            self._hidden(seats, slots, tokens, places, spans, source_width, self._network.attention)
        )

    def _hidden(
        self,
        seats: Tensor,
        slots: Tensor,
        tokens: Tensor,
        places: Tensor,
        spans: Tensor,
        source_width: int,
        backend: Backend,
    ) -> Tensor:
        """`places` are the rows' own columns in `spans`."""
        decoder, shared = self._decoder, self._shared
        sizes = self._cache.shape[2:], decoder.heads, decoder.attention_scale
        own = Spans(spans, places + 1, *sizes, decoder.distance_bias, decoder.attention_soft_cap)
        if shared is not None:
            own = replace(own, shared_lengths=self._shared_lengths[seats], shared_width=shared.shape[3])

        @cache
        def within(window: int | None) -> AttentionKernel:
            return backend(replace(own, window=window))

        source = None
        if decoder.encoder:
            sources = Spans(self._sources.slots[seats, :source_width], self._sources.lengths[seats], *sizes)
            is_long = self._cache.is_cpu and source_width >= LONG_SOURCE
            source = by_source(sources, seats, self._network.attention) if is_long else self._network.attention(sources)
        positions = self._first_positions[seats] + places
        return decoder.hidden(self._cache, shared, slots, tokens, positions, within, source)
