"""Which of a prefix's continuations cannot match, found without decoding each of them.

Under a narrow constraint nearly all of them cannot, and a walk that counted them as open would never close its bounds.
If a token cannot match, neither can one whose text starts with that token's text. So one trial settles a whole group.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from distsearch.audit.plain import Ids
from distsearch.audit.space import REPLACEMENT, SearchSpace
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.ensemble_codec import EnsembleCodec
from distsearch.models.text.vocabulary import OutputVocabulary


def sift(space: SearchSpace, prefix: Ids, logprobs: Tensor, least: float) -> int:
    """In the `logprobs` of a prefix's continuations, put -inf for groups that cannot match. Returns the texts tried.

    A group with no more probability than `least` is not worth a trial, and stays.
    """
    tokens, ends = _groups(_ByVocabulary(space.codec, space.text_codec.vocabulary))
    sums = functional.pad(logprobs[tokens].exp().cumsum(0), (1, 0))
    places = (sums[ends] - sums[:-1] > least).nonzero()[:, 0]
    is_out, settled, trials = np.zeros(len(tokens), bool), 0, 0
    for place, end, token in zip(places.tolist(), ends[places].tolist(), tokens[places].tolist(), strict=True):
        if place >= settled:
            trials += 1
            if not (space.matches if token in space.codec.stop_ids else space.may_match)((*prefix, token)):
                is_out[place:end], settled = True, end
    logprobs[tokens[is_out]] = -torch.inf
    return trials


@dataclass(frozen=True)
class _ByVocabulary:
    """Lines with fields have codecs of their own, which all write alike."""

    codec: TextCodec | EnsembleCodec = field(compare=False)
    vocabulary: OutputVocabulary


@lru_cache(maxsize=1)
def _groups(key: _ByVocabulary) -> tuple[Tensor, Tensor]:
    """The tokens in an order in which each one's group follows it, and the place where each group ends."""
    codec, vocabulary = key.codec, key.vocabulary
    stop, special = codec.stop_ids[0], vocabulary.marker_ids.union(codec.stop_ids)
    # A text's first token may be written differently, so each token is read after another.
    ordinary = sorted(codec.output_ids - special)
    first = next((token for token in ordinary if codec.decode((token, stop)).isalnum()), ordinary[0])
    before, texts = codec.decode((first, stop)), {}
    for token in ordinary:
        whole = codec.decode((first, token, stop))
        if whole.startswith(before) and len(whole) > len(before) and REPLACEMENT not in whole:
            texts[token] = whole.removeprefix(before)
    tokens = sorted(texts, key=texts.__getitem__)
    ordered = [texts[token] for token in tokens]
    ends = [bisect_right(ordered, text, key=itemgetter(slice(len(text)))) for text in ordered]
    alone = sorted(codec.output_ids - texts.keys())  # their text does not tell what they are
    return torch.tensor(tokens + alone), torch.tensor([*ends, *range(len(tokens) + 1, len(tokens) + len(alone) + 1)])
