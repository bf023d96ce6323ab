"""Short comparisons with `transformers` at load time, so that an unusual checkpoint cannot give wrong proofs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import transformers
from torch import Tensor

from distsearch.models.codec import TextCodec
from distsearch.models.generation import keys_set
from distsearch.models.generic import model_inputs, teacher_forced_logits
from distsearch.models.model import BoundModel, Slots
from distsearch.models.sizes import source_width
from distsearch.models.vocabulary import output_vocabulary
from distsearch.records import Context, Unsearchable, UserError

STEPS = 6
GREEDY_STEPS = 4
# In logprob, averaged over the model's own distribution. A wrong map is off by a tenth of a nat or much more.
TOLERANCE = {"float32": 1e-3, "tf32": 5e-2, "float16": 5e-2, "bfloat16": 0.25}


def _distance(found: Tensor, expected: Tensor) -> float:
    """Between two tables of logits, at the row where it is largest; NaN if either overflows."""
    found, expected = found.log_softmax(-1), expected.log_softmax(-1)
    difference = (found - expected).abs().masked_fill(expected == -torch.inf, 0)
    return float((expected.exp() * difference).sum(-1).max())


class Probe:
    """Three sentences decoded side by side: two of one length, which the generic path batches, and one of another."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        vocabulary = output_vocabulary(tokenizer, model.config)
        ids = range(min(source_width(model.config) or 1000, 1000))
        ordinary = [token for token in ids if token in vocabulary.tokens and token not in vocabulary.special_ids]
        ordinary = ordinary or sorted(vocabulary.tokens)
        picks = torch.randint(len(ordinary), (6, 2 * STEPS), generator=torch.Generator().manual_seed(0)).tolist()
        a, b, c, *outputs = (tuple(ordinary[pick] for pick in row) for row in picks)
        if model.config.is_encoder_decoder:
            sides = [(a[:7], a[7:8]), (b[:4], b[7:9]), (c[:7], c[7:8])]
        else:
            sides = [((), a[:2]), ((), b[:5]), ((), c[:2])]
        self.contexts = [Context(source, start, 1, STEPS) for source, start in sides]
        self._outputs = [output[: STEPS - 1] for output in outputs]
        logits = [teacher_forced_logits(model, *pair) for pair in zip(self.contexts, self._outputs, strict=True)]
        self._expected = torch.stack(logits, dim=1)  # [steps, sentences, vocabulary]
        self.width: int = self._expected.shape[-1]

    @property
    def overflows(self) -> bool:
        return bool(self._expected.log_softmax(-1).isnan().any())

    def error(self, make_slots: Callable[[int, int], Slots]) -> float:
        """How far a path's logprobs are from those of `transformers`."""
        return _distance(_step_through(make_slots, self.contexts, self._outputs), self._expected)


def _step_through(make_slots: Callable[[int, int], Slots], contexts: list[Context], outputs: list[Any]) -> Tensor:
    """Logits [steps, sentences, vocabulary] before each token of equally long `outputs`, and after the last."""
    count, steps = len(contexts), len(outputs[0]) + 1
    ends = torch.tensor([1, *(context.slots for context in contexts)]).cumsum(0).tolist()
    nodes = torch.arange(count * steps).view(steps, count) + ends[-1]
    slots = make_slots(int(nodes.max()) + 1, count)
    slots.start(range(count), contexts, list(map(range, ends, ends[1:])))
    pairs = zip(contexts, outputs, strict=True)
    tokens = torch.tensor([(context.decoder_ids[-1], *output) for context, output in pairs]).T
    found = []
    for depth in range(steps):
        parents = nodes[depth - 1] if depth else torch.zeros(count, dtype=torch.long)
        rows = torch.stack([torch.arange(count), nodes[depth], parents, tokens[depth], torch.full((count,), depth)])
        found.append(slots.step(rows).clone())
    return torch.stack(found)


def check_greedy(model: Any, bound: BoundModel[TextCodec], width: int, tolerance: float) -> None:
    """Refuse a model whose `generate`, with penalties off, chooses from other scores than our searches do."""
    try:
        context = bound.codec.encode_source(" ".join(bound.codec.vocabulary.sample_words[:3]))
    except Unsearchable:
        return  # the prompt alone is at fault, so each line will be skipped with that reason
    shut_out = (~bound.codec.proposable(width)).to(bound.device)

    def make_slots(slots: int, seats: int) -> Slots:
        bound.allocate(slots, seats)
        return bound

    def error(use_cache: bool) -> float:
        tokens, expected = _generate(model, bound.codec, context, shut_out, use_cache)
        found = _step_through(make_slots, [context], [tokens[:-1]])[:, 0]
        return _distance(found.masked_fill(shut_out, -torch.inf), expected)

    with suppress(Exception):  # we never use the model's own cache, so a fault in it does not count
        if not error(use_cache=True) > tolerance:
            return
    if (distance := error(use_cache=False)) > tolerance:
        raise UserError(
            f"this {model.config.model_type} model's `generate` differs from its teacher-forced scores, by "
            f"{distance:.2g} in logprob, so a proof would not be about what it writes: use another model"
        )


def _generate(model: Any, codec: TextCodec, context: Context, shut_out: Tensor, use_cache: bool) -> tuple[Any, Tensor]:
    """A few greedy tokens, and the scores that each was chosen from."""
    settings: dict[str, Any] = dict.fromkeys(keys_set(model.generation_config))  # None switches a key off
    settings |= {
        "decoder_start_token_id": context.decoder_ids[0],
        "eos_token_id": codec.stop_ids,
        "pad_token_id": codec.stop_ids[0],
        "suppress_tokens": [*codec.banned_ids, *shut_out.nonzero()[:, 0].tolist()] or None,
        "begin_suppress_tokens": codec.banned_first_ids or None,
        "max_new_tokens": min(GREEDY_STEPS, context.max_length),
    }
    settings |= {"num_beams": 1, "num_return_sequences": 1, "do_sample": False, "use_cache": use_cache}
    settings |= {"return_dict_in_generate": True, "output_scores": True}
    blank = transformers.GenerationConfig()
    output = model.generate(**model_inputs(model, [context], [()]), generation_config=blank, **settings)
    return output.sequences[0, -len(output.scores) :].tolist(), torch.cat(output.scores).float()
