"""A loaded model, on the fastest path that agrees with `transformers`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from distsearch.models import attention
from distsearch.models.adapters import plain_view
from distsearch.models.alterations import first_alteration
from distsearch.models.codec import TextCodec
from distsearch.models.ensemble_codec import joint_codec
from distsearch.models.families import decoder_of, has_fast_path, path_warnings, positions_skip_a_word
from distsearch.models.generic import generic_logits
from distsearch.models.generic_cache import CachedModel
from distsearch.models.loading import (
    choose_device,
    configure_torch,
    load_text_side,
    load_tokenizer,
    load_weights,
    quietly,
)
from distsearch.models.model import BoundModel, DecoderPath
from distsearch.models.pooled import Network
from distsearch.models.probe import TOLERANCE, Probe, check_greedy
from distsearch.models.sizes import is_speech
from distsearch.models.speech import ReadClip, codec_for, local_clip
from distsearch.records import Decoding, Tuning, UserError
from distsearch.records.errors import first_line

log = logging.getLogger(__name__)


def preflight(folder: str | Path, decoding: Decoding, sources: Sequence[str]) -> list[str]:
    """Refuse what cannot work, without loading weights, and return what the user should be warned of."""
    return preflight_members([load_text_side(folder)], decoding, sources)


def preflight_members(
    text_sides: Sequence[tuple[Any, Any, Any]], decoding: Decoding, sources: Sequence[str]
) -> list[str]:
    """The same for one model or an ensemble, given what `load_text_side` returns for each."""
    codecs, warnings = [], []
    for number, (tokenizer, config, generation) in enumerate(text_sides, 1):
        try:
            with _trying(config):
                codecs.append(codec_for(tokenizer, config, generation, decoding))
        except UserError as error:
            if len(text_sides) == 1:
                raise
            raise UserError(f"model {number} of the ensemble: {error}") from error
        warnings += path_warnings(config)
    codec = joint_codec(codecs)
    return [*dict.fromkeys(warnings), *codec.notices, *codec.warnings(sources)]


def load_checkpoint(folder: str | Path, dtype: str, tuning: Tuning, tokenizer: Any = None) -> "Checkpoint":
    """Also configures PyTorch for this process."""
    device = choose_device(tuning.device)
    configure_torch(device, dtype, tuning.threads)
    model = load_weights(folder, dtype).to(device).eval()
    return Checkpoint(model, load_tokenizer(folder) if tokenizer is None else tokenizer, dtype)


class Checkpoint:
    """Weights and a tokenizer. `model` must be in evaluation mode; it is neither changed nor moved."""

    def __init__(self, model: Any, tokenizer: Any, dtype: str, warn: Callable[[str], None] = log.warning) -> None:
        if any(getattr(adapter, "is_prompt_learning", False) for adapter in getattr(model, "peft_config", {}).values()):
            raise UserError("a model with prompt or prefix tuning cannot be searched: use LoRA, or the base model")
        self.device: torch.device = model.device
        self._model = model
        self._text = (tokenizer, model.config, model.generation_config)
        self._tolerance = TOLERANCE.get(dtype, TOLERANCE["float32"])
        self._warn = warn
        with _trying(model.config):
            probe = Probe(model, tokenizer)
            self._width, self._comparable = probe.width, not probe.overflows
            self.path: DecoderPath = self._fast_path(probe) or self._generic_path(probe)

    @property
    def is_fast(self) -> bool:
        return isinstance(self.path, Network)

    def bind(
        self, decoding: Decoding, *, lazy_memory: bool = False, read_clip: ReadClip = local_clip
    ) -> BoundModel[TextCodec]:
        """With `lazy_memory` the pool's pages are taken only as they are used, which suits a single sentence."""
        with _trying(self._model.config):
            codec = codec_for(*self._text, decoding, read_clip)
            make_slots = self.path.prepare(codec.max_length, codec.shared_prompt, lazy_memory)
        bans = ([i for i in ids if 0 <= i < self._width] for ids in (codec.banned_ids, codec.banned_first_ids))
        slot_bytes = self.path.slot_bytes(codec.max_length)
        weight_bytes = sum(weight.nbytes for weight in self._model.parameters())
        bound = BoundModel(codec, self.device, slot_bytes, make_slots, *bans, weight_bytes=weight_bytes)
        if self._comparable and not is_speech(self._model.config):  # Whisper's `generate` is a pipeline of its own
            with _trying(self._model.config):
                check_greedy(self._model, bound, self._width, self._tolerance)
        return bound

    def _fast_path(self, probe: Probe) -> Network | None:
        model = self._model
        if probe.overflows:
            # Nothing can be compared, so only the model's own pass is trusted. Its searches will say if they overflow.
            self._warn("the model's scores overflow on a short probe, so it takes the generic path")
            return None
        if not has_fast_path(model.config):
            return None
        view = plain_view(model)
        if change := first_alteration(view) or positions_skip_a_word(model.config, self._text[0]):
            self._warn(
                f"this model differs from transformers' usual {model.config.model_type} ({change}), "
                "so it takes the generic path, which is just as exact but much slower"
            )
            return None
        decoder = None
        for name, backend, use_graphs in _ways(model.device):
            try:
                decoder = decoder or decoder_of(view)
                network = Network(decoder, backend, use_graphs)
                error = probe.error(network)
            except torch.OutOfMemoryError:
                raise
            except Exception as failure:  # a missing compiler, a kernel that this build lacks
                problem = f"failed ({type(failure).__name__}: {first_line(failure)})"
            else:
                if error <= self._tolerance:
                    return network
                problem = f"differs from transformers by {error:.2g} in logprob"
            self._warn(f"{name} {problem}; falling back to a slower path that is just as exact")
        return None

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


@contextmanager
def _trying(config: Any) -> Iterator[None]:
    """A model or tokenizer that cannot handle a few tokens is refused in one line."""
    try:
        with quietly(), torch.inference_mode():
            yield
    except (UserError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # each architecture fails in its own way
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise UserError(f"this {config.model_type} model fails on a short text ({cause})") from error


def _ways(device: torch.device) -> Iterator[tuple[str, attention.Backend, bool]]:
    """How our decoder can run on a device, fastest first: a name, the attention, and whether as CUDA graphs."""
    if device.type == "cuda":
        yield "the decoder step as a CUDA graph", _triton, True
        yield "the Triton attention kernel", _triton, False
    elif device.type == "cpu":
        yield "the decoder step with in-place attention", attention.in_place, False
    yield "the decoder step", attention.gathered, False


def _triton(spans: attention.Spans) -> attention.AttentionKernel:
    from distsearch.models.triton_attention import fused  # CPU installs have no Triton

    return fused(spans)
