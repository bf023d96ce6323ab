"""A decoder step replayed as a CUDA graph: one launch in place of some hundred, and no wait for the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from distsearch.models.weights.devices import upload

SMALLEST_GRAPH = 32

Step = Callable[[Tensor], Tensor]


def graph_rows(rows: int) -> int:
    """The next of 32, 48, 64, 96, 128, ...: few graphs, and at most a third of a batch is padding."""
    power = max(SMALLEST_GRAPH, 1 << (rows - 1).bit_length())
    return power * 3 // 4 if SMALLEST_GRAPH < rows <= power * 3 // 4 else power


def padded_rows(rows: Tensor, size: int) -> Tensor:
    """Fill a batch up with roots of its first sentence. They write to slot 0, which no real row reads."""
    padded = rows.new_zeros(len(rows), size)
    padded[0] = rows[0, 0]
    padded[:, : rows.shape[1]] = rows
    return padded


class Graphs:
    """One step function's graphs, each captured when a batch of its size first comes.

    They share one table of logits and one pool of memory. A larger batch starts both anew, since the blocks that
    smaller ones left in the pool would be of no use to it.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._logits = torch.empty(0)

    def replay(self, step: Step, rows: Tensor) -> Tensor:
        """The logits hold until the next call."""
        size = graph_rows(rows.shape[1])
        padded = padded_rows(rows, size)
        if size not in self._graphs:
            self._capture(step, upload(padded, self._device))
        graph, graph_input = self._graphs[size]
        graph_input.copy_(upload(padded, self._device))
        graph.replay()
        return self._logits[: rows.shape[1]]

    def _capture(self, step: Step, rows: Tensor) -> None:
        size = rows.shape[1]
        if size > len(self._logits):
            self._graphs, self._logits, self._memory = {}, torch.empty(0), torch.cuda.graph_pool_handle()
        logits = step(rows)  # compiles the kernels; a step may be repeated, as it writes only its own rows' slots
        self._logits = self._logits if self._graphs else logits
        del logits
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._memory, capture_error_mode="thread_local"):
            self._logits[:size] = step(rows)
        self._graphs[size] = graph, rows
