"""A model that its owner still uses, and may train or alter between searches."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from distsearch.models.adapters import adapter_switches, plain_view
from distsearch.models.alterations import first_alteration
from distsearch.models.checkpoint import Checkpoint
from distsearch.models.codec import TextCodec
from distsearch.models.loading import configure_torch
from distsearch.models.model import BoundModel
from distsearch.models.speech import ReadClip
from distsearch.records import Decoding

log = logging.getLogger(__name__)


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
    """Our decoder holds packed copies of the weights, so it is built again whenever anything has changed.

    What a hook or a replaced layer does can change unseen, so the generic path keeps nothing from one use to the next.
    """

    def __init__(
        self, model: Any, tokenizer: Any, decoding: Decoding, threads: int | None, read_clip: ReadClip
    ) -> None:
        self._model = getattr(model, "_orig_mod", model)  # from inside `torch.compile`
        self._tokenizer = tokenizer
        self._decoding = decoding
        self._threads = threads
        self._read_clip = read_clip
        self._fast_for: list[Any] | None = None  # the state that the fast path was built from
        self._warn_once = cache(log.warning)

    @contextmanager
    def use(self) -> Iterator[BoundModel[TextCodec]]:
        dtype = str(self._model.dtype).removeprefix("torch.")
        configure_torch(self._model.device, dtype, self._threads)
        with evaluating(self._model):
            if self._fast_for is None or first_alteration(plain_view(self._model)) or self._state() != self._fast_for:
                self._fast_for = None
                checkpoint = Checkpoint(self._model, self._tokenizer, dtype, self._warn_once)
                self._bound = checkpoint.bind(self._decoding, read_clip=self._read_clip)
                self._fast_for = self._state() if checkpoint.is_fast else None
                for notice in self._bound.codec.notices:
                    self._warn_once(notice)
            yield self._bound

    def _state(self) -> list[Any]:
        model, tokenizer = self._model, getattr(self._tokenizer, "tokenizer", self._tokenizer)
        return [
            *map(_checksum, (*model.parameters(), *model.buffers())),
            *adapter_switches(plain_view(model)),
            *(repr(vars(config)) for config in (model.config, model.generation_config)),
            *(repr(getattr(tokenizer, key, None)) for key in ("special_tokens_map", "chat_template")),
            *(repr(getattr(tokenizer, key, None)) for key in ("src_lang", "tgt_lang", "legacy_behaviour")),
            len(tokenizer),
            tokenizer("a", verbose=False)["input_ids"],
        ]


def _checksum(weight: Tensor) -> tuple[Any, ...]:
    """Sums see what version counters miss: fused optimisers and writes through `.data`."""
    table = torch.atleast_2d(weight.detach())
    sums = (table.sum(side, dtype=torch.float32).cpu().numpy().tobytes() for side in (0, -1))
    return weight.data_ptr(), weight.dtype, *map(hash, sums)
