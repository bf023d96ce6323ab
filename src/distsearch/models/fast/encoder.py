"""The model's own encoder, on several sources at once."""

from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any

import torch
import transformers
from torch import Tensor

from distsearch.models.swaps import configs_of, swapped
from distsearch.models.weights.devices import upload
from distsearch.models.weights.products import skipping_padding
from distsearch.records import Context

# The usual mask is left out if there is no padding, and finding that out would wait for the device.
_ALWAYS_MASKED = "distsearch_sdpa"
transformers.AttentionInterface.register(_ALWAYS_MASKED, transformers.AttentionInterface()["sdpa"])
transformers.AttentionMaskInterface.register(
    _ALWAYS_MASKED,
    lambda **options: transformers.AttentionMaskInterface()["sdpa"](**options | {"allow_is_bidirectional_skip": False}),
)


def encode(model: Any, contexts: Sequence[Context]) -> Any:
    """The encoder's output as one sequence [1, tokens, width], source after source."""
    encoder = model.get_encoder()
    if clips := [context.speech.features for context in contexts if context.speech]:
        output = encoder(input_features=upload(torch.stack(clips), model.device).to(model.dtype))
        return type(output)(last_hidden_state=output.last_hidden_state.flatten(0, 1)[None])
    # An encoder that attends in blocks or through global tokens may heed padding. It has neither of these marks.
    takes_padding = any(getattr(encoder, name, False) for name in ("_supports_sdpa", "_supports_attention_backend"))
    groups = [contexts] if takes_padding else [list(each) for _, each in groupby(contexts, lambda c: c.encoder_length)]
    kinds, parts = zip(*(_encode_padded(encoder, group, model.device) for group in groups), strict=True)
    return kinds[0](last_hidden_state=torch.cat(parts)[None])


def _encode_padded(encoder: Any, contexts: Sequence[Context], device: torch.device) -> tuple[Any, Tensor]:
    usual = (config for config in configs_of(encoder) if getattr(config, "_attn_implementation", None) == "sdpa")
    waitless = [(config, "_attn_implementation_internal", _ALWAYS_MASKED) for config in usual if device.type != "cpu"]
    lengths = torch.tensor([context.encoder_length for context in contexts])
    real = torch.arange(int(lengths.max())) < lengths[:, None]
    ids = torch.zeros(real.shape, dtype=torch.long)
    ids[real] = torch.tensor(list(chain.from_iterable(context.encoder_ids for context in contexts)))
    with swapped(waitless), skipping_padding(real):
        output = encoder(input_ids=upload(ids, device), attention_mask=upload(real.long(), device))
    return type(output), output.last_hidden_state.flatten(0, 1)[upload(real.flatten().nonzero()[:, 0], device)]
