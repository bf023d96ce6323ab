"""Where a decoder looks in the source as it writes a given output, by `transformers`' own teacher-forced pass."""

from collections.abc import Callable, Sequence, Set
from difflib import SequenceMatcher
from os.path import commonprefix
from pathlib import Path
from typing import Any

import torch

from distsearch.models.inputs import model_inputs
from distsearch.models.sizes import is_speech
from distsearch.models.text.codec import TextCodec
from distsearch.models.weights.devices import place, precision
from distsearch.models.weights.loading import load_weights
from distsearch.records import Attention, Hypothesis, UserError
from distsearch.records.fields import Fields

Span = tuple[int, int]
NOWHERE = (0, 0)
DIGITS = 5


def require_cross_attention(config: Any, members: int = 1) -> None:
    if members > 1 or is_speech(config):
        raise UserError("attention is stored only for a single model that reads text; leave out attention")
    if not config.is_encoder_decoder:
        raise UserError("a decoder-only model has no cross-attention; leave out attention")


class AttentionReader:
    """A second copy of the model, since the search's fused attention never forms the weights."""

    def __init__(self, folder: Path, dtype: str, devices: Sequence[torch.device]) -> None:
        self._model = place(load_weights(folder, dtype, attn_implementation="eager"), devices).eval()
        self._dtype = dtype

    @torch.inference_mode()
    def __call__(
        self, codec: TextCodec, source: str, output: Hypothesis, fields: Fields | None = None
    ) -> Attention | None:
        """None if a weight is not finite."""
        codec = codec.with_fields(fields) if fields else codec
        context = codec.encode_source(source)
        inputs = model_inputs(self._model, [context], [context.decoder_ids + output.token_ids[:-1]])
        with precision(self._dtype):
            layers = self._model(**inputs, output_attentions=True, use_cache=False).cross_attentions
        layers = [layer.cpu() for layer in layers]
        # [layer, output token, source token], each row from the step that wrote its token
        weights = torch.cat(layers).double().mean(1)[:, len(context.decoder_ids) - 1 :].round(decimals=DIGITS)
        if not weights.isfinite().all():
            return None
        start, prompted = codec.source_offset(), codec.prompted(source)
        tokenizer, vocabulary = codec.vocabulary.tokenizer, codec.vocabulary
        hidden = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        source_spans = _spans(context.encoder_ids, hidden, vocabulary.decode_source, prompted)
        in_source = [(max(0, low - start), min(len(source), high - start)) for low, high in source_spans]
        return Attention(
            source_spans=[span if span[0] < span[1] else NOWHERE for span in in_source],
            output_spans=_spans(output.token_ids, set(map(vocabulary.own_id, hidden)), vocabulary.decode, output.text),
            weights=weights.tolist(),
        )


def _spans(
    ids: Sequence[int], hidden: Set[int | None], decode: Callable[[Sequence[int]], str], text: str
) -> list[Span]:
    spans = iter(token_spans([token for token in ids if token not in hidden], decode, text))
    return [NOWHERE if token in hidden else next(spans) for token in ids]


def token_spans(ids: Sequence[int], decode: Callable[[Sequence[int]], str], text: str) -> list[Span]:
    """The characters of `text` that each token stands for. Many tokenizers keep no offsets, but all can decode.

    A token that is a bare space, or part of a character, belongs to the character that follows.
    """
    decoded = decode(ids)
    places: list[Span | None] = []  # of each decoded character, which normalisation or <unk> may have changed
    for kind, low, high, start, end in SequenceMatcher(None, decoded, text, autojunk=False).get_opcodes():
        changed = [(start, end) if start < end else None] * (high - low)
        places += [(at, at + 1) for at in range(start, end)] if kind == "equal" else changed
    spans, low = [], 0
    for count in range(1, len(ids) + 1):
        high = max(low, len(commonprefix([decode(ids[:count]), decoded])))  # noqa: RUF071 (not paths)
        own = [at for at in range(low, high) if not decoded[at].isspace()] or range(high, min(high + 1, len(decoded)))
        found = [place for at in own if (place := places[at])]
        spans.append((found[0][0], found[-1][1]) if found else NOWHERE)
        low = high
    return spans
