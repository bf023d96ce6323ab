"""One line's scores, straight from `transformers`."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from distsearch.models.inputs import cache_argument, encoder_inputs
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.ensemble_codec import EnsembleCodec
from distsearch.models.weights.threads import THREADS
from distsearch.records import Context

Ids = tuple[int, ...]


@dataclass
class PlainModel:
    """A `transformers` model, given one source. `codec` says which tokens the setup starts with, stops at and bans."""

    model: Any
    codec: TextCodec
    context: Context
    use_cache: bool = False  # see `cache_works`

    def forced_logits(self, output: Ids) -> Tensor:
        """[step, token] by teacher forcing, which is the definition."""
        logits = self._forward([self.context.decoder_ids + output[:-1]], use_cache=False).logits[0, -len(output) :]
        return self._without_bans(logits, [output[:end] for end in range(len(output))])

    def next_logprobs(
        self, prefixes: Sequence[Ids], cache: Any = None, parents: Sequence[int] = ()
    ) -> tuple[Tensor, Any]:
        """[prefix, token] for equally long prefixes, and their cache. `parents` are their parents' rows in `cache`."""
        if not self.use_cache:
            output = self._forward([self.context.decoder_ids + prefix for prefix in prefixes], use_cache=False)
        elif cache is None:
            output = self._forward([self.context.decoder_ids], use_cache=True)
        else:
            cache = copy.deepcopy(cache)  # other children of these parents may still need it
            cache.reorder_cache(torch.tensor(parents, device=self.model.device))
            last = [prefix[-1:] for prefix in prefixes]
            output = self._forward(last, cache, use_cache=True, encoder_outputs=self._encoded(len(last)))
        logprobs = self._without_bans(output.logits[:, -1], prefixes).log_softmax(1)
        return logprobs, output[cache_argument(self.model)] if self.use_cache else None

    def _forward(self, rows: list[Ids], cache: Any = None, **options: Any) -> Any:
        THREADS.give_way()
        ids = torch.tensor(rows, device=self.model.device)
        if cache is not None:
            options[cache_argument(self.model)] = cache
        if not self.context.encoder_length:
            mask = torch.ones_like(ids) if cache is None else None
            options.pop("encoder_outputs", None)
            return self.model(input_ids=ids, attention_mask=mask, **options)
        if self.context.speech:  # its encoder costs as much as hundreds of prefixes
            return self.model(decoder_input_ids=ids, **options | {"encoder_outputs": self._encoded(len(rows))})
        return self.model(**encoder_inputs(self.model, [self.context] * len(rows)), decoder_input_ids=ids, **options)

    def _without_bans(self, logits: Tensor, prefixes: Sequence[Ids]) -> Tensor:
        """Each row of `logits` follows one of `prefixes`."""
        logits, width = logits.to("cpu", torch.float64), logits.shape[1]
        logits[:, [token for token in self.codec.banned_ids if token < width]] = -torch.inf
        for row, prefix in enumerate(prefixes):
            banned = [] if prefix else [*self.codec.banned_first_ids]
            if phrases := self.codec.banned_phrases:
                before = self.context.decoder_ids + prefix
                banned += [phrase[-1] for phrase in phrases if before[1 - len(phrase) :] == phrase[:-1]]
            for token in banned:
                logits[row, token : token + 1] = -torch.inf
        return logits

    @cached_property
    def _encoder_output(self) -> Any:
        return self.model.get_encoder()(**encoder_inputs(self.model, [self.context]))

    def _encoded(self, rows: int) -> Any:
        if not self.context.encoder_length:
            return None
        states = self._encoder_output.last_hidden_state
        return type(self._encoder_output)(last_hidden_state=states.expand(rows, -1, -1))


@dataclass
class PlainEnsemble:
    """Each token's probability is the mean of the members'. Its cache is a list of theirs."""

    members: Sequence[PlainModel]
    codec: EnsembleCodec
    context: Context

    def forced_logits(self, output: Ids) -> Tensor:
        tables = [member.forced_logits(output) for member in self.members]
        # A shift changes no probability, and tells `rounding` how large the members' own logits are.
        shift = torch.stack([table.logsumexp(1, keepdim=True) for table in tables]).abs().amax(0)
        return _mean([table.log_softmax(1) for table in tables]) - shift

    def next_logprobs(
        self, prefixes: Sequence[Ids], cache: Any = None, parents: Sequence[int] = ()
    ) -> tuple[Tensor, Any]:
        pairs = zip(self.members, cache or [None] * len(self.members), strict=True)
        tables, caches = zip(*(member.next_logprobs(prefixes, own, parents) for member, own in pairs), strict=True)
        return _mean(tables), caches


Plain = PlainModel | PlainEnsemble


def plain_mixture(members: Sequence[PlainModel], codec: TextCodec | EnsembleCodec, context: Context) -> Plain:
    return PlainEnsemble(members, codec, context) if isinstance(codec, EnsembleCodec) else members[0]


def _mean(logprobs: Sequence[Tensor]) -> Tensor:
    width = max(table.shape[1] for table in logprobs)
    padded = [torch.nn.functional.pad(table, (0, width - table.shape[1]), value=-torch.inf) for table in logprobs]
    return torch.stack(padded).logsumexp(0) - math.log(len(padded))


def cache_works(model: Any, codec: TextCodec, context: Context) -> bool:
    """The model's own cache makes a walk far faster, but not every family's can be reordered."""
    *_, a, b = sorted(codec.output_ids)
    levels: list[tuple[list[Ids], list[int]]]
    levels = [([()], []), ([(a,), (b,)], [0, 0]), ([(b, a), (a, a), (b, b)], [1, 0, 1])]
    cached, plain, cache = PlainModel(model, codec, context, True), PlainModel(model, codec, context), None
    try:
        for prefixes, parents in levels:
            found, cache = cached.next_logprobs(prefixes, cache, parents)
            if cache is None or not torch.allclose(found, plain.next_logprobs(prefixes)[0], 0, 2e-3):
                return False
    except Exception:  # each family's cache fails in its own way
        return False
    return True
