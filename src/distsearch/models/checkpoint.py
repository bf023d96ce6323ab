"""A loaded model, on the fastest path that agrees with `transformers`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from distsearch.models.bans import Bans
from distsearch.models.fast import attention
from distsearch.models.fast.interface import Unfit
from distsearch.models.fast.network import Network
from distsearch.models.fast.pooled import PooledPath
from distsearch.models.generic.cached import CachedModel
from distsearch.models.generic.uncached import generic_logits
from distsearch.models.model import BoundModel, DecoderPath
from distsearch.models.probe import TOLERANCE, Probe, check_greedy, heeds_neighbours
from distsearch.models.refusals import preflight_members, trying
from distsearch.models.sizes import is_speech
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.speech import ReadClip, codec_for, local_clip
from distsearch.models.weights.devices import choose_devices, configure_torch, place, running
from distsearch.models.weights.faster_layers import WeightUses, faster_layers
from distsearch.models.weights.loading import load_text_side, load_tokenizer, load_weights
from distsearch.records import Decoding, Tuning, UserError
from distsearch.records.errors import first_line
from distsearch.records.memory import is_out_of_memory

log = logging.getLogger(__name__)


def preflight(folder: str | Path, decoding: Decoding, sources: Sequence[str]) -> list[str]:
    """Refuse what cannot work, without loading weights, and return what the user should be warned of."""
    return preflight_members([load_text_side(folder)], decoding, sources)


def load_checkpoint(
    folder: str | Path, dtype: str, tuning: Tuning, tokenizer: Any = None, gpus: int = 1
) -> "Checkpoint":
    """Also configures PyTorch for this process. With several `gpus`, the model lies across them."""
    devices = choose_devices(tuning.device, gpus)
    configure_torch(devices[0], dtype, tuning.threads)
    model = place(load_weights(folder, dtype), devices).eval()
    return Checkpoint(model, load_tokenizer(folder) if tokenizer is None else tokenizer, dtype, owned=True)


class Checkpoint:
    """Weights and a tokenizer. `model` must be in evaluation mode. It is left as it is, unless it is `owned`."""

    def __init__(
        self, model: Any, tokenizer: Any, dtype: str, warn: Callable[[str], None] = log.warning, *, owned: bool = False
    ) -> None:
        if any(getattr(adapter, "is_prompt_learning", False) for adapter in getattr(model, "peft_config", {}).values()):
            raise UserError("a model with prompt or prefix tuning cannot be searched: use LoRA, or the base model")
        self.device: torch.device = model.device
        self._model = model
        self._text = (tokenizer, model.config, model.generation_config)
        self._tolerance = TOLERANCE.get(dtype, TOLERANCE["float32"])
        self._warn = warn
        with trying(model.config):
            with running(dtype), WeightUses() as uses:
                probe = Probe(model, tokenizer)
                if getattr(model, "is_quantized", False) and heeds_neighbours(model, probe.contexts):
                    raise UserError(
                        "this model is quantised so that a score depends on the rest of its batch, so no search over "
                        "it can be exact: use a checkpoint in which only the weights are quantised"
                    )
            self._width, self._comparable = probe.width, not probe.overflows
            self._weight_bytes = sum(weight.nbytes for weight in model.parameters())  # some unpack at their first use
            self.running = partial(running, dtype, faster_layers(model, uses, release=owned))
            with self.running():
                self.path: DecoderPath = self._fast_path(probe) or self._generic_path(probe)

    @property
    def is_fast(self) -> bool:
        return isinstance(self.path, PooledPath)

    def bind(
        self, decoding: Decoding, *, lazy_memory: bool = False, read_clip: ReadClip = local_clip
    ) -> BoundModel[TextCodec]:
        """With `lazy_memory` the pool's pages are taken only as they are used, which suits a single sentence."""
        with trying(self._model.config), self.running():
            codec = codec_for(*self._text, decoding, read_clip)
            make_slots = partial(self.path.make_slots, codec.max_length, lazy_memory)
            bans = Bans(codec, self._width, self.device)
            cost, size = self.path.slot_cost(codec.max_length), self._weight_bytes
            bound = BoundModel(codec, self.device, cost, make_slots, bans=bans, weight_bytes=size, running=self.running)
            if self._comparable and not is_speech(self._model.config):  # Whisper's `generate` is a pipeline of its own
                check_greedy(self._model, bound, self._width, self._tolerance)
        return bound

    def _fast_path(self, probe: Probe) -> PooledPath | None:
        try:
            if probe.overflows:  # only the model's own pass is trusted then, and its searches will say if they overflow
                raise Unfit("its scores overflow on a short text")
            network = Network(self._model, probe.contexts[0])
            backend = attention.in_place if self.device.type == "cpu" else attention.gathered
            plain = self._check(PooledPath(network, backend), probe)
        except Exception as failure:  # each architecture fails in its own way
            if is_out_of_memory(failure):
                raise
            self._warn(
                f"this {self._model.config.model_type} model takes the generic path, which is just as exact but much "
                f"slower: {_cause(failure)}"
            )
            return None
        for name, path in _faster_ways(network):
            try:
                return self._check(path, probe)
            except Exception as failure:  # a missing compiler, or a model whose step waits for the device
                if is_out_of_memory(failure):
                    raise
                self._warn(f"{name} cannot be used, so a slower way is, which is just as exact: {_cause(failure)}")
        return plain

    def _check(self, path: PooledPath, probe: Probe) -> PooledPath:
        if not (error := probe.error(path)) <= self._tolerance:
            raise Unfit(f"with our attention, its logprobs are off by {error:.2g}")
        return path

    def _generic_path(self, probe: Probe) -> DecoderPath:
        """With the model's own cache, if that gives the scores of teacher forcing."""
        plain = generic_logits(self._model, probe.contexts[0])
        if not self._comparable:
            return plain
        if not probe.error(plain) <= self._tolerance:
            raise UserError(
                f"this {self._model.config.model_type} model scores a token by those after it, or by the rest of its "
                "batch, so no search over it can be exact: use a sequence-to-sequence or causal language model"
            )
        if plain.reuses_encoder or not self._model.config.is_encoder_decoder:
            with suppress(Exception):  # each kind of cache that is not ours fails in its own way
                if probe.error(cached := CachedModel(self._model, probe.contexts[0])) <= self._tolerance:
                    return cached
        return plain


def _cause(failure: Exception) -> str:
    return str(failure) if isinstance(failure, Unfit) else f"{type(failure).__name__}: {first_line(failure)}"


def _faster_ways(network: Network) -> Iterator[tuple[str, PooledPath]]:
    """Than PyTorch's own operations, the fastest first."""
    if network.device.type == "cuda":
        # A graph is for one device, and for a step that is the same each time.
        if len({weight.device for weight in network.model.parameters()}) == 1 and not network.states:
            yield "a CUDA graph", PooledPath(network, _triton, use_graphs=True)
        yield "the Triton attention kernel", PooledPath(network, _triton)


def _triton(spans: attention.Spans) -> attention.AttentionKernel:
    from distsearch.models.fast.triton_attention import fused  # CPU installs have no Triton

    return fused(spans)
