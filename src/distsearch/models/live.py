"""A model that its owner still uses, and may train or alter between searches."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules import module as torch_module

from distsearch.models.checkpoint import Checkpoint
from distsearch.models.model import BoundModel
from distsearch.models.swaps import configs_of, is_intercepted
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.speech import ReadClip
from distsearch.models.weights.devices import configure_torch
from distsearch.models.weights.threads import THREADS
from distsearch.records import Decoding

log = logging.getLogger(__name__)

_LIBRARIES = ("torch.", "transformers.", "peft.")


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
    """We hold packed weights and the keys of earlier prompts, so the model is bound again after any change.

    What a hook or a foreign layer does can change unseen, so with those nothing is kept from one use to the next.
    """

    def __init__(
        self, model: Any, tokenizer: Any, decoding: Decoding, threads: int | None, read_clip: ReadClip
    ) -> None:
        self._model = getattr(model, "_orig_mod", model)  # from inside `torch.compile`
        self._tokenizer = tokenizer
        self._decoding = decoding
        self._threads = threads
        self._read_clip = read_clip
        self._bound: BoundModel[TextCodec] | None = None
        self._bound_for: list[Any] | None = None
        self._warn_once = cache(log.warning)

    @contextmanager
    def use(self) -> Iterator[BoundModel[TextCodec]]:
        dtype = str(self._model.dtype).removeprefix("torch.")
        with THREADS.borrowed(), evaluating(self._model):
            configure_torch(self._model.device, dtype, self._threads)
            if self._bound is None or self._bound_for is None or self._state() != self._bound_for:
                if self._bound is not None:
                    self._bound.release()
                self._bound = None
                checkpoint = Checkpoint(self._model, self._tokenizer, dtype, self._warn_once)
                self._bound = checkpoint.bind(self._decoding, read_clip=self._read_clip)
                self._bound_for = self._state()
                for notice in self._bound.codec.notices:
                    self._warn_once(notice)
            yield self._bound

    def _state(self) -> list[Any] | None:
        model, tokenizer = self._model, getattr(self._tokenizer, "tokenizer", self._tokenizer)
        if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
            return None
        if any(
            is_intercepted(part) or not type(part).forward.__module__.startswith(_LIBRARIES) for part in model.modules()
        ):
            return None
        return [
            *map(_checksum, (*model.parameters(), *model.buffers())),
            *map(_switches, model.modules()),
            *(repr(vars(config)) for config in (*configs_of(model), model.generation_config)),
            *(repr(getattr(tokenizer, key, None)) for key in ("special_tokens_map", "chat_template")),
            *(repr(getattr(tokenizer, key, None)) for key in ("src_lang", "tgt_lang", "legacy_behaviour")),
            len(tokenizer),
            tokenizer("a", verbose=False)["input_ids"],
        ]


def _switches(module: Any) -> tuple[Any, ...]:
    """Such as a scale, or which adapters are on. Those can change while no weight does."""
    simple = (int, float, str, list, tuple, dict)
    tables = ("_modules", "_parameters", "_buffers")
    return module, repr([x for name, x in vars(module).items() if isinstance(x, simple) and name not in tables])


def _checksum(weight: Tensor) -> tuple[Any, ...]:
    """Sums see what version counters miss: fused optimisers and writes through `.data`."""
    table = torch.atleast_2d(weight.detach())
    sums = (table.sum(side, dtype=torch.float32).cpu().numpy().tobytes() for side in (0, -1))
    return weight.data_ptr(), weight.dtype, *map(hash, sums)
