"""A network over a pool with one key/value slot for each token of a source or prompt, and for each tree node."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distsearch.models.fast.attention import Backend, Store
from distsearch.models.fast.encoder import encode
from distsearch.models.fast.graphs import Graphs, padded_rows
from distsearch.models.fast.network import Network
from distsearch.models.fast.passes import Pass, Side
from distsearch.models.fast.seats import Division, Ints, SeatTable
from distsearch.models.fast.states import STATES_PER_ROW, States, slots_per_state
from distsearch.models.model import zeros
from distsearch.models.sizes import MAX_POSITIONS
from distsearch.models.weights.devices import upload
from distsearch.models.weights.products import kernel_rows
from distsearch.records import Context
from distsearch.records.memory import SlotCost

CPU_PROMPT_ROWS, GPU_PROMPT_ROWS = 1024, 4096  # in one pass

PromptRow = tuple[int, int, int, int]  # a token's seat, slot, id and position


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

    def slots_per_state(self, max_length: int) -> int:
        stored = sum(sample.nbytes for sample in chain.from_iterable(self.network.stores))
        return slots_per_state(sum(sample.nbytes for sample in self.network.states), stored + 4 * max_length)

    def make_slots(self, max_length: int, lazy_memory: bool, slots: int, seats: int) -> "Pool":
        return Pool(self, max_length, lazy_memory, slots, seats)


class _NewSources(NamedTuple):
    """Encoded, but yet to be stored. The next forward pass does that, since it computes their keys in any case."""

    encoded: Any
    seat: int  # one of theirs
    slots: Tensor  # on the host


class _Layout(NamedTuple):
    """What the host works out for a pass, so that it need not wait for the device."""

    own: Division
    source: Division | None
    path_width: int  # 0 for tokens of prompts


class Pool:
    def __init__(self, path: PooledPath, max_length: int, lazy_memory: bool, slots: int, seats: int) -> None:
        self._backend = path.attention
        self._network = network = path.network
        self._device = device = network.device
        self._stores = [
            Store(*(zeros((len(x), slots, x.shape[2]), _stored_type(x), x.device, lazy_memory) for x in samples))
            for samples in network.stores
        ]
        entries = slots // path.slots_per_state(max_length)
        self._states = States(network.states, entries, slots, seats) if network.states else None
        self._paths = torch.zeros(slots, max_length, dtype=torch.int32, device=device)  # root first, the node last
        self._sources = SeatTable(seats, device)
        self._prompts = SeatTable(seats, device)  # the decoder's tokens before the root
        self._new_sources: _NewSources | None = None
        self._graphs = Graphs(device) if path.use_graphs else None

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        self._store_sources()
        widths, sentences = (self._sources.width, self._prompts.width), list(zip(seats, contexts, slots, strict=True))
        self._sources.set(seats, [own[: context.encoder_length] for _, context, own in sentences])
        self._prompts.set(seats, [own[context.encoder_length :] for _, context, own in sentences])
        if self._graphs and widths != (self._sources.width, self._prompts.width):
            self._graphs = Graphs(self._device)  # the old ones read the narrower tables
        if unread := [(context, own) for _, context, own in sentences if context.stored < context.encoder_length]:
            places = torch.tensor([slot for context, own in unread for slot in own[: context.encoder_length]])
            self._new_sources = _NewSources(encode(self._network.model, [each for each, _ in unread]), seats[0], places)
        if self._states:
            for sentence in sentences:
                self._read_with_states(self._states, *sentence)
        else:
            self._read([row for seat, each, own in sentences for row in _prompt_rows(seat, each, own, each.stored)])

    def step(self, rows: Tensor) -> Tensor:
        # A sentence may have been dropped before its first row, and its slots given to these.
        if self._new_sources and (self._graphs or torch.isin(rows[1], self._new_sources.slots).any()):
            self._store_sources()
        if self._states:
            while (lacking := self._states.lacking(rows.numpy())).size:
                self._step_with_states(self._states, lacking)
            return self._step_with_states(self._states, rows.numpy())
        padded = padded_rows(rows, kernel_rows(rows.shape[1]))  # once, and not for the input of each product
        layout = self._step_layout(padded.numpy())
        if self._graphs and not layout.own.groups and not (layout.source and layout.source.groups):
            return self._graphs.replay(self._widest_step, rows)
        return self._step(upload(padded, self._device), layout)[: rows.shape[1]]

    def _widest_step(self, rows: Tensor) -> Tensor:
        """Shapes that depend on the number of rows alone, as a CUDA graph needs."""
        max_length = self._paths.shape[1]
        source = Division((), 0, self._sources.width) if self._network.has_encoder else None
        return self._step(rows, _Layout(Division((), 0, self._prompts.width + max_length), source, max_length))

    def _store_sources(self) -> None:
        """By a pass of their own, for one row that writes to slot 0."""
        if self._new_sources:
            self._read([(self._new_sources.seat, 0, 0, 0)])

    def _read_with_states(self, table: States, seat: int, context: Context, slots: Sequence[int]) -> None:
        """Go on from the last state kept along the prompt, and keep the one where it leaves those before it."""
        stored = min(context.stored, len(slots)) if self._network.resumes_prompts else 0
        known, states = table.along_prompt(slots, stored)
        if known < stored:
            self._read(_prompt_rows(seat, context, slots[:stored], known), states)
            table.keep_for_prompts(slots[stored - 1], states)
        self._read(_prompt_rows(seat, context, slots, stored), states)
        table.set(np.array([seat]), states)

    def _read(self, prompt_rows: Sequence[PromptRow], states: Sequence[Tensor] = ()) -> None:
        """Recurrent layers need the tokens of one prompt as a sequence. To attention, each is a row like any other."""
        count = CPU_PROMPT_ROWS if self._device.type == "cpu" else GPU_PROMPT_ROWS
        count = count if self._network.resumes_prompts else MAX_POSITIONS
        for start in range(0, len(prompt_rows), count):
            rows = np.array(prompt_rows[start : start + count]).T.copy()
            seats, slots, tokens, positions = upload(torch.from_numpy(rows), self._device)
            layout = self._layout(rows[0], rows[3], 0)
            self._forward(seats, slots, tokens[None] if states else tokens[:, None], positions, None, layout, states)

    def _step_with_states(self, table: States, rows: Ints) -> Tensor:
        states = table.get(table.parents(rows))
        logits = self._step(upload(torch.from_numpy(rows.copy()), self._device), self._step_layout(rows), states)
        table.set(table.claim(rows), states)
        return logits

    def _step_layout(self, rows: Ints) -> _Layout:
        return self._layout(rows[0], self._prompts.host_lengths[rows[0]] + rows[4], int(rows[4].max()) + 1)

    def _layout(self, seats: Ints, positions: Ints, path_width: int) -> _Layout:
        sources = self._sources
        source = sources.divide(seats, sources.host_lengths[seats] - 1) if self._network.has_encoder else None
        if source:  # its decoder's prompts are a few forced tokens, and dense attention has no bias by distance
            return _Layout(Division((), 0, int(positions.max()) + 1), source, path_width)
        return _Layout(self._prompts.divide(seats, positions), None, path_width)

    def _step(self, rows: Tensor, layout: _Layout, states: Sequence[Tensor] = ()) -> Tensor:
        seats, slots, parents, tokens, depths = rows
        paths = self._paths[parents, : layout.path_width].scatter_(1, depths[:, None], slots[:, None].int())
        self._paths[slots, : layout.path_width] = paths
        positions = self._prompts.lengths[seats] + depths
        logits = self._forward(seats, slots, tokens[:, None], positions, paths, layout, states)
        assert logits is not None
        return logits

    def _forward(
        self,
        seats: Tensor,
        slots: Tensor,
        tokens: Tensor,
        positions: Tensor,
        paths: Tensor | None,
        layout: _Layout,
        states: Sequence[Tensor],
    ) -> Tensor | None:
        """Rows without `paths` are tokens of prompts, and get no logits."""
        network, prompt_lengths = self._network, self._prompts.lengths[seats]
        places, spans = self._prompts.rest(seats, layout.own)
        if paths is not None:
            in_path = places - prompt_lengths[:, None]
            spans = torch.where(in_path < 0, spans, paths.gather(1, in_path.clamp(0, layout.path_width - 1)))
        own, source = Side(layout.own.groups, spans, positions + 1 - layout.own.skipped, slots), None
        new, self._new_sources = self._new_sources, None
        if layout.source:
            lengths = self._sources.lengths[seats] - layout.source.skipped
            new_slots = upload(new.slots, self._device) if new else None
            source = Side(layout.source.groups, self._sources.rest(seats, layout.source)[1], lengths, new_slots)
        attend = Pass(network, self._backend, self._stores, positions, own, source)
        inputs = tokens, positions.view_as(tokens), (prompt_lengths >= network.positions.long_from).view_as(tokens)
        logits = network.forward(*inputs, attend, states, new and new.encoded, for_logits=paths is not None)
        if attend.calls != len(network.layers):
            raise RuntimeError("the model's layers have changed since it was checked")
        return logits


def _prompt_rows(seat: int, context: Context, slots: Sequence[int], first: int) -> list[PromptRow]:
    """For the decoder's tokens among `slots`, from the context's slot `first` on."""
    before = context.encoder_length
    places = range(max(first, before), len(slots))
    return [(seat, slots[place], context.decoder_ids[place - before], place - before) for place in places]
