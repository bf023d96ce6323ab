"""A decoder step replayed as a CUDA graph: one launch in place of some hundred, and no wait for the device."""

from collections.abc import Callable

import torch
from torch import Tensor

SMALLEST_GRAPH = 32

Step = Callable[[Tensor], Tensor]


def graph_rows(rows: int) -> int:
    """The next of 32, 48, 64, 96, 128, ...: few graphs, and at most a third of a batch is padding."""
    power = max(SMALLEST_GRAPH, 1 << (rows - 1).bit_length())
    return power * 3 // 4 if SMALLEST_GRAPH < rows <= power * 3 // 4 else power


def padded_rows(rows: Tensor) -> Tensor:
    """Fill a batch up with roots of its first sentence. They write to slot 0, which no real row reads."""
    padded = rows.new_zeros(len(rows), graph_rows(rows.shape[1]))
    padded[0] = rows[0, 0]
    padded[:, : rows.shape[1]] = rows
    return padded


class Graphs:
    """One step function's graphs, each captured when a batch of its size first comes."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._memory = torch.cuda.graph_pool_handle()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def replay(self, step: Step, rows: Tensor) -> Tensor:
        """The logits hold until the next call."""
        padded = padded_rows(rows)
        size = padded.shape[1]
        if size not in self._graphs:
            self._graphs[size] = self._capture(step, padded.to(self._device))
        graph, graph_input, logits = self._graphs[size]
        graph_input.copy_(padded.pin_memory(), non_blocking=True)
        graph.replay()
        return logits[: rows.shape[1]]

    def _capture(self, step: Step, rows: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        step(rows)  # compiles the kernels; a step may be repeated, as it writes only its own rows' slots
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._memory, capture_error_mode="thread_local"):
            logits = step(rows)
        return graph, rows, logits
