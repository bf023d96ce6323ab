"""A network over a pool with one key/value slot for each token of a source or prompt, and for each tree node."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distsearch.models.fast.attention import Backend, Store, along_one_prompt, by_source
from distsearch.models.fast.encoder import encode
from distsearch.models.fast.graphs import Graphs, padded_rows
from distsearch.models.fast.network import Network
from distsearch.models.fast.passes import Pass, Side
from distsearch.models.fast.seats import SeatTable
from distsearch.models.fast.states import STATES_PER_ROW, States, slots_per_state
from distsearch.models.model import MakeSlots, zeros
from distsearch.models.sizes import MAX_POSITIONS
from distsearch.models.weights.devices import upload
from distsearch.models.weights.products import kernel_rows
from distsearch.records import Context
from distsearch.records.memory import SlotCost

PROMPT_ROWS = 256
LONG_PROMPT = 96  # from so many tokens on, dense attention pays for reading a prompt on its own
LONG_SOURCE = 512  # likewise for the rows that attend to one source, such as a clip's 1,500 positions

PromptRow = tuple[int, int, int, int]  # a token's seat, slot, id, and place after the shared prompt


def _stored_type(sample: Tensor) -> torch.dtype:
    return torch.float32 if sample.is_cpu else sample.dtype


@dataclass(frozen=True)
class PooledPath:
    """What all setups on one checkpoint share."""

    network: Network
    attention: Backend
    use_graphs: bool = False

    def slot_cost(self, max_length: int) -> SlotCost:
        sizes, share = Counter({self.network.device: 4 * max_length}), self.slots_per_state(max_length)
        for sample in chain.from_iterable(self.network.stores):
            sizes[sample.device] += sample.numel() * _stored_type(sample).itemsize
        for sample in self.network.states:
            sizes[sample.device] += sample.nbytes // share
        return SlotCost(sizes, share * STATES_PER_ROW if self.network.states else 0)

    @property
    def shares_prompts(self) -> bool:
        return self.network.resumes_prompts

    def slots_per_state(self, max_length: int) -> int:
        stored = sum(sample.nbytes for sample in chain.from_iterable(self.network.stores))
        return slots_per_state(sum(sample.nbytes for sample in self.network.states), stored + 4 * max_length)

    def prepare(self, max_length: int, shared: tuple[int, ...], lazy_memory: bool = False) -> MakeSlots:
        return partial(Pool, self, max_length, shared=SharedPrompt(self, shared), lazy_memory=lazy_memory)


class SharedPrompt:
    """The tokens that a setup's prompts start with. They take no slot."""

    def __init__(self, path: PooledPath, ids: tuple[int, ...]) -> None:
        self.ids, self._path = ids, path
        self._states = {0: [torch.zeros_like(sample) for sample in path.network.states]}
        self.stores = self._read(len(ids)) if ids else None

    def states(self, length: int) -> list[Tensor]:
        """After so many of its tokens. That is less than all where a source merges with the last ones."""
        if length not in self._states:
            self._read(length)
        return self._states[length]

    def _read(self, length: int) -> list[Store]:
        reader = Pool(self._path, 1, length + 1, 1, SharedPrompt(self._path, ()))
        reader.start([0], [Context((), (*self.ids[:length], 0), 1, 1)], [range(1, length + 1)])
        self._states[length] = reader.states.get(np.zeros(1, np.int64)) if reader.states else []
        return [Store(*(table[:, 1:].contiguous() for table in store)) for store in reader.stores]


@dataclass
class _NewSources:
    """Encoded, but yet to be stored. The next forward pass does that, since it computes their keys in any case."""

    encoded: Any
    seat: int  # one of theirs
    slots: Tensor = field(repr=False)  # on the host


class Pool:
    def __init__(
        self, path: PooledPath, max_length: int, slots: int, seats: int, shared: SharedPrompt, lazy_memory: bool = False
    ) -> None:
        self._path, self._shared = path, shared
        self._network = network = path.network
        self._device = device = network.device
        self.stores = [
            Store(*(zeros((len(x), slots, x.shape[2]), _stored_type(x), x.device, lazy_memory) for x in samples))
            for samples in network.stores
        ]
        entries = slots // path.slots_per_state(max_length)
        self.states = States(network.states, entries, slots, seats) if network.states else None
        self._paths = torch.zeros(slots, max_length, dtype=torch.int32, device=device)  # root first, the node last
        self._sources = SeatTable(seats, device)
        self._prompts = SeatTable(seats, device)  # the decoder's tokens between the shared prompt and the root
        self._shared_lengths = torch.zeros(seats, dtype=torch.long, device=device)
        self._new_sources: _NewSources | None = None
        self._graphs = Graphs(device) if path.use_graphs else None

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        self._store_sources()
        widths = self._sources.width, self._prompts.width
        source_slots, prompt_slots, prompts = [], [], []
        for seat, context, own in zip(seats, contexts, slots, strict=True):
            source_slots.append(own[: context.encoder_length])
            prompt_slots.append(own[context.encoder_length :])
            tokens = context.decoder_ids[context.shared :]
            prompts.append([(seat, slot, tokens[place], place) for place, slot in enumerate(prompt_slots[-1])])
        self._sources.set(torch.tensor(seats), source_slots)
        self._prompts.set(torch.tensor(seats), prompt_slots)
        places, shared = upload(torch.tensor([list(seats), [context.shared for context in contexts]]), self._device)
        self._shared_lengths[places] = shared
        if self._graphs and widths != (self._sources.width, self._prompts.width):
            self._graphs = Graphs(self._device)  # the old ones read the narrower tables
        if contexts[0].encoder_length:
            encoded = encode(self._network.model, contexts)
            self._new_sources = _NewSources(encoded, seats[0], torch.tensor(list(chain.from_iterable(source_slots))))
        if self.states:
            for seat, context, rows in zip(seats, contexts, prompts, strict=True):
                states = [state.clone() for state in self._shared.states(context.shared)]
                self._read_prompts(rows, along_one_prompt, states)
                self.states.set(np.array([seat]), states)
            return
        self._read_prompts([row for rows in prompts if len(rows) < LONG_PROMPT for row in rows], self._path.attention)
        for rows in prompts:
            if len(rows) >= LONG_PROMPT:
                self._read_prompts(rows, along_one_prompt)

    def step(self, rows: Tensor) -> Tensor:
        # A sentence may have been dropped before its first row, and its slots given to these.
        if self._new_sources and (self._graphs or torch.isin(rows[1], self._new_sources.slots).any()):
            self._store_sources()
        if self._graphs:
            return self._graphs.replay(self.widest_step, rows)
        if not self.states:  # padding the rows once saves padding the input of each product
            return self._fitted_step(padded_rows(rows, kernel_rows(rows.shape[1])))[: rows.shape[1]]
        while (lacking := self.states.lacking(rows.numpy())).size:
            self._fitted_step(torch.from_numpy(lacking))
        return self._fitted_step(rows)

    def widest_step(self, rows: Tensor) -> Tensor:
        """Shapes that depend on the number of rows alone, as a CUDA graph needs."""
        max_length = self._paths.shape[1]
        return self._step(rows, max_length, self._prompts.width + max_length, self._sources.width)

    def _store_sources(self) -> None:
        """By a pass of their own, for one row that writes to slot 0."""
        if self._new_sources:
            seats, slots, tokens, places = upload(torch.tensor([[self._new_sources.seat], [0], [0], [0]]), self._device)
            self._forward(seats, slots, tokens[:, None], places, slots[:, None].int(), self._sources.width)

    def _read_prompts(self, prompt_rows: Sequence[PromptRow], backend: Backend, states: Sequence[Tensor] = ()) -> None:
        """Recurrent layers need the tokens of one prompt as a sequence. To attention, each is a row like any other."""
        count = PROMPT_ROWS if self._network.resumes_prompts else MAX_POSITIONS
        for start in range(0, len(prompt_rows), count):
            rows = torch.tensor(prompt_rows[start : start + count]).T
            width, source_width = int(rows[3].max()) + 1, int(self._sources.host_lengths[rows[0]].max())
            seats, slots, tokens, places = upload(rows.contiguous(), self._device)
            tokens, spans = tokens[None] if states else tokens[:, None], self._prompts.slots[seats, :width]
            self._forward(seats, slots, tokens, places, spans, source_width, backend, states)

    def _fitted_step(self, rows: Tensor) -> Tensor:
        seats, depths = rows[0], rows[4]
        width = int((self._prompts.host_lengths[seats] + depths).max()) + 1
        source_width = int(self._sources.host_lengths[seats].max())
        states = self.states.get(self.states.parents(rows.numpy())) if self.states else []
        logits = self._step(upload(rows.contiguous(), self._device), int(depths.max()) + 1, width, source_width, states)
        if self.states:
            self.states.set(self.states.claim(rows.numpy()), states)
        return logits

    def _step(
        self, rows: Tensor, path_width: int, width: int, source_width: int, states: Sequence[Tensor] = ()
    ) -> Tensor:
        seats, slots, parents, tokens, depths = rows
        paths = self._paths[parents, :path_width].scatter_(1, depths[:, None], slots[:, None].int())
        self._paths[slots, :path_width] = paths
        prompt_lengths = self._prompts.lengths[seats]
        columns = torch.arange(width, device=self._device)
        in_path = columns - prompt_lengths[:, None]
        prompts = self._prompts.slots[seats[:, None], columns.clamp(max=self._prompts.width - 1)]
        spans = torch.where(in_path < 0, prompts, paths.gather(1, in_path.clamp(0, path_width - 1)))
        places = prompt_lengths + depths
        logits = self._forward(seats, slots, tokens[:, None], places, spans, source_width, None, states, True)
        assert logits is not None
        return logits

    def _forward(
        self,
        seats: Tensor,
        slots: Tensor,
        tokens: Tensor,
        places: Tensor,
        spans: Tensor,
        source_width: int,
        backend: Backend | None = None,
        states: Sequence[Tensor] = (),
        for_logits: bool = False,
    ) -> Tensor | None:
        """`places` are the rows' own columns in `spans`."""
        network, usual, shared_lengths = self._network, self._path.attention, self._shared_lengths[seats]
        shared = (shared_lengths, len(self._shared.ids)) if self._shared.ids else ()
        own, source = Side(backend or usual, slots, spans, places + 1, *shared), None
        new, self._new_sources = self._new_sources, None
        if source_width:
            sources = self._sources.slots[seats, :source_width], self._sources.lengths[seats]
            is_long = seats.is_cpu and source_width >= LONG_SOURCE
            dense = partial(by_source, seats=seats, backend=usual)
            source = Side(dense if is_long else usual, upload(new.slots, self._device) if new else None, *sources)
        positions = shared_lengths + places
        is_long_prompt = shared_lengths + self._prompts.lengths[seats] >= network.positions.long_from
        attend = Pass(network, self.stores, self._shared.stores, positions, own, source)
        inputs = tokens, positions.view_as(tokens), is_long_prompt.view_as(tokens)
        logits = network.forward(*inputs, attend, states, new and new.encoded, for_logits=for_logits)
        if attend.calls != len(network.layers):
            raise RuntimeError("the model's layers have changed since it was checked")
        return logits
