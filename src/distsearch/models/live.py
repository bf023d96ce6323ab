"""A model that its owner still uses, and may train between searches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from distsearch.models.checkpoint import Checkpoint
from distsearch.models.codec import TextCodec
from distsearch.models.loading import configure_torch
from distsearch.models.model import BoundModel
from distsearch.records import Decoding


@contextmanager
def evaluating(model: object) -> Iterator[None]:
    """Turn dropout off for a while."""
    training = [module for module in model.modules() if module.training] if isinstance(model, torch.nn.Module) else []
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


class LiveCheckpoint:
    """Our decoder holds packed copies of the weights, so it is built again whenever those have changed."""

    def __init__(self, model: Any, tokenizer: Any, decoding: Decoding, threads: int | None) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._decoding = decoding
        self._threads = threads
        self._built_from: list[tuple[int, float, float]] | None = None

    @contextmanager
    def use(self) -> Iterator[BoundModel[TextCodec]]:
        dtype = str(self._model.dtype).removeprefix("torch.")
        configure_torch(self._model.device, dtype, self._threads)
        with evaluating(self._model):
            # Sums see what version counters miss: fused optimisers and writes through `.data`.
            weights = [weight.detach() for weight in self._model.parameters()]
            state = [(w.data_ptr(), w.sum(dtype=torch.float32).item(), w.norm().item()) for w in weights]
            if state != self._built_from:
                self._bound = Checkpoint(self._model, self._tokenizer, dtype).bind(self._decoding)
                self._built_from = state
            yield self._bound
