"""A loaded model, on the fastest path that agrees with `transformers`."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from distsearch.models import attention
from distsearch.models.codec import TextCodec
from distsearch.models.families import decoder_of, has_fast_path
from distsearch.models.generic import GenericLogits
from distsearch.models.model import BoundModel, Slots
from distsearch.models.pooled import Network, Pool
from distsearch.models.prefixes import PrefixPool
from distsearch.models.probe import STEPS, TOLERANCE, Probe
from distsearch.records import Decoding, UserError

log = logging.getLogger(__name__)


class Checkpoint:
    """Weights and a tokenizer. `model` must be in evaluation mode; it is neither changed nor moved."""

    @torch.inference_mode()
    def __init__(self, model: Any, tokenizer: Any, dtype: str) -> None:
        self.device: torch.device = model.device
        self._text = (tokenizer, model.config, model.generation_config)
        probe = Probe(model, tokenizer)
        if probe.overflows:
            # Nothing can be compared, so only the model's own pass is trusted. Its searches will say if they overflow.
            log.warning("the model's scores overflow on a short probe, so it takes the generic path")
            self._path: Network | GenericLogits = GenericLogits(model)
            return
        tolerance = TOLERANCE.get(dtype, TOLERANCE["float32"])
        fast = _checked_network(model, probe, tolerance) if has_fast_path(model.config) else None
        self._path = fast or GenericLogits(model)
        if not fast and not probe.error(partial(self._make_slots, STEPS)) <= tolerance:
            raise UserError(
                f"this {model.config.model_type} model scores a token by those after it, so no search over it can be "
                "exact: use a sequence-to-sequence or causal language model"
            )

    @property
    def is_fast(self) -> bool:
        return isinstance(self._path, Network)

    def bind(self, decoding: Decoding) -> BoundModel[TextCodec]:
        codec = TextCodec(*self._text, decoding)
        if isinstance(self._path, Network):
            slot_bytes = Pool.slot_bytes(self._path.decoder, codec.max_length)
        else:
            slot_bytes = PrefixPool.slot_bytes(codec.max_length)
        return BoundModel(codec, self.device, slot_bytes, partial(self._make_slots, codec.max_length), codec.banned_ids)

    def _make_slots(self, max_length: int, slots: int, seats: int) -> Slots:
        if isinstance(self._path, Network):
            return Pool(self._path, max_length, slots, seats)
        return PrefixPool(self._path, slots)


def _checked_network(model: Any, probe: Probe, tolerance: float) -> Network | None:
    encoder = model.get_encoder() if model.config.is_encoder_decoder else None
    decoder = None
    for name, backend, use_graphs in _ways(model.device):
        try:
            decoder = decoder or decoder_of(model)
            network = Network(encoder, decoder, backend, use_graphs)
            error = probe.error(partial(Pool, network, STEPS))
        except torch.OutOfMemoryError:
            raise
        except Exception as failure:  # a replaced layer, a missing compiler, a kernel that this build lacks
            problem = f"failed ({type(failure).__name__}: {str(failure).partition(chr(10))[0]})"
        else:
            if error <= tolerance:
                return network
            problem = f"differs from transformers by {error:.2g} in logprob"
        log.warning("%s %s; falling back to a slower path that is just as exact", name, problem)
    return None


def _ways(device: torch.device) -> Iterator[tuple[str, attention.Backend, bool]]:
    """How our decoder can run on a device, fastest first: a name, the attention, and whether as CUDA graphs."""
    if device.type == "cuda":
        yield "the decoder step as a CUDA graph", _triton, True
        yield "the Triton attention kernel", _triton, False
    elif device.type == "cpu":
        yield "the decoder step with in-place attention", attention.in_place, False
    yield "the decoder step", attention.gathered, False


def _triton(spans: attention.Spans) -> attention.Attention:
    from distsearch.models.triton_attention import fused  # CPU installs have no Triton

    return fused(spans)
