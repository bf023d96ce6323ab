"""Short comparisons with `transformers` at load time, so that an unusual checkpoint cannot give wrong proofs."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from distsearch.models.generic.uncached import teacher_forced_logits
from distsearch.models.inputs import model_inputs
from distsearch.models.model import BoundModel, DecoderPath, MakeSlots, Slots
from distsearch.models.sizes import is_speech, source_width
from distsearch.models.swaps import Swap, configs_of, swapped
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.generation import keys_set, listed_ids
from distsearch.models.text.vocabulary import OutputVocabulary, output_vocabulary
from distsearch.records import Context, Unsearchable, UserError
from distsearch.records.context import Speech

STEPS = 6
GREEDY_STEPS = 4
NARROW_WINDOW = 3
# In logprob, averaged over the model's own distribution. A wrong map is off by a tenth of a nat or much more.
TOLERANCE = {"float32": 1e-3, "tf32": 5e-2, "float16": 5e-2, "bfloat16": 0.25}


class _Output(NamedTuple):
    seat: int
    tokens: tuple[int, ...]
    late: int  # by so many steps


def _distance(found: Tensor, expected: Tensor) -> float:
    """Between two tables of logits, at the row where it is largest; NaN if either overflows."""
    found, expected = found.log_softmax(-1), expected.log_softmax(-1)
    difference = (found - expected).abs().masked_fill(expected == -torch.inf, 0)
    return float((expected.exp() * difference).sum(-1).max())


class Probe:
    """Three sentences decoded side by side: two of one length, which the generic path batches, and one of another.

    The second starts a step late, and the first has a branch. A window that is wider than these short texts is tried
    a second time, narrowed so that they cross it.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        vocabulary = output_vocabulary(tokenizer, model.config)
        ids = range(min(source_width(model.config) or 1000, 1000))
        ordinary = [token for token in ids if token in vocabulary.tokens and token not in vocabulary.special_ids]
        ordinary = ordinary or sorted(vocabulary.tokens)
        picks = torch.randint(len(ordinary), (7, 2 * STEPS), generator=torch.Generator().manual_seed(0)).tolist()
        a, b, c, *outputs, branch = (tuple(ordinary[pick] for pick in row) for row in picks)
        if is_speech(model.config):
            starts = enumerate((a[:1], b[:2], c[:1]))
            self.contexts = [Context((), start, 1, STEPS, speech=_noise(model.config, seed)) for seed, start in starts]
        elif model.config.is_encoder_decoder:
            sides = [(a[:7], a[7:8]), (b[:4], b[7:9]), (c[:7], c[7:8])]
            self.contexts = [Context(source, start, 1, STEPS) for source, start in sides]
        else:
            prompts = [((*b[:2], a[0]), 0), (b[:6], 2), ((b[0], *c[:2]), 1)]  # the last two start as the first does
            self.contexts = [Context((), prompt, 1, STEPS, stored=stored) for prompt, stored in prompts]
        outputs[1] = (outputs[1][0], *_padding_in_use(model.config, vocabulary), *outputs[1][1:])
        self._outputs = [_Output(seat, output[: STEPS - 1 - seat % 2], seat % 2) for seat, output in enumerate(outputs)]
        self._outputs.append(_Output(0, (outputs[0][0], *branch[: STEPS - 3]), 1))
        narrowed = [
            (config, name, NARROW_WINDOW)
            for config in configs_of(model)
            for name in ("sliding_window", "attention_chunk_size")
            if isinstance(size := vars(config).get(name), int) and size > NARROW_WINDOW
        ]
        self._trials: list[tuple[list[Swap], Tensor]] = []
        for swaps in ([], narrowed) if narrowed else ([],):
            with swapped(swaps):
                logits = [
                    teacher_forced_logits(model, self.contexts[seat], tokens) for seat, tokens, _ in self._outputs
                ]
            self._trials.append((swaps, torch.cat(logits)))
        self.width: int = logits[0].shape[1]

    @property
    def overflows(self) -> bool:
        return bool(self._trials[0][1].log_softmax(-1).isnan().any())

    def error(self, path: DecoderPath) -> float:
        """How far a path's logprobs are from those of `transformers`."""
        errors = []
        for swaps, expected in self._trials:
            with swapped(swaps):
                found = _step_through(partial(path.make_slots, STEPS, False), self.contexts, self._outputs)
            errors.append(_distance(found, expected))
        return float(torch.tensor(errors).max())  # unlike Python's, this maximum keeps a NaN


def _noise(config: Any, seed: int) -> Speech:
    shape = config.num_mel_bins, 2 * config.max_source_positions
    return Speech(torch.randn(shape, generator=torch.Generator().manual_seed(seed)), config.max_source_positions)


def _padding_in_use(config: Any, vocabulary: OutputVocabulary) -> list[int]:
    """The padding id, if a decoder may come to read it. Some treat it specially, and differently with a cache."""
    text = config.get_text_config(decoder=True)
    padding = [token for token in listed_ids(getattr(text, "pad_token_id", None)) if token in vocabulary.tokens]
    starts = listed_ids(*(getattr(config, name, None) for name in ("decoder_start_token_id", "bos_token_id")))
    return [i for i in padding if not config.is_encoder_decoder or i in starts or not vocabulary.is_padding(i)]


def _step_through(make_slots: MakeSlots, contexts: list[Context], outputs: list[_Output]) -> Tensor:
    """The logits before each token of each output, and after its last. A prefix is computed only once."""
    ends = torch.tensor([1, *(context.slots for context in contexts)]).cumsum(0).tolist()
    prefixes = [
        (seat, tokens[:depth], late + depth) for seat, tokens, late in outputs for depth in range(len(tokens) + 1)
    ]
    slot_of: dict[tuple[int, tuple[int, ...]], int] = {}
    steps = defaultdict(list)
    for seat, prefix, step in prefixes:
        if (seat, prefix) not in slot_of:
            parent = slot_of[seat, prefix[:-1]] if prefix else 0
            slot = slot_of[seat, prefix] = ends[-1] + len(slot_of)
            steps[step].append((seat, slot, parent, (contexts[seat].decoder_ids + prefix)[-1], len(prefix)))
    slots = make_slots(ends[-1] + len(slot_of), len(contexts))
    owns = zip(contexts, ends, ends[1:], strict=False)
    lists = [[*range(1, 1 + context.stored), *range(start + context.stored, end)] for context, start, end in owns]
    slots.start(range(len(contexts)), contexts, lists)
    found: dict[int, Tensor] = {}
    for _, rows in sorted(steps.items()):
        found.update(zip((row[1] for row in rows), slots.step(torch.tensor(rows).T.contiguous()).clone(), strict=True))
    return torch.stack([found[slot_of[seat, prefix]] for seat, prefix, _ in prefixes])


def heeds_neighbours(model: Any, contexts: list[Context]) -> bool:
    """A scale that a batch shares may move scores by less than half precision's rounding, so compare them exactly."""
    settings = model.config.quantization_config
    if getattr(settings, "load_in_8bit", False) and settings.llm_int8_threshold:
        return True  # a feature is rounded unless it is large in some row, which a short text may not show
    if any("expert" in name for name, _ in model.named_modules()):
        return False  # the neighbours choose the shapes of the experts' products, and so their rounding

    def first_row(neighbour: Context) -> Tensor:
        pair = [contexts[0], neighbour]
        logits: Tensor = model(**model_inputs(model, pair, [each.decoder_ids for each in pair]), use_cache=False).logits
        return logits[0]

    alone = first_row(contexts[0])
    return torch.equal(alone, first_row(contexts[0])) and not torch.equal(alone, first_row(contexts[2]))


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
        found = _step_through(make_slots, [context], [_Output(0, tuple(tokens[:-1]), 0)])
        return _distance(found.masked_fill(shut_out, -torch.inf), expected)

    with suppress(Exception):  # a fault in how `generate` uses its cache does not count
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
        "bad_words_ids": [list(each) for each in codec.banned_phrases if max(each) < len(shut_out)] or None,
        "max_new_tokens": min(GREEDY_STEPS, context.max_length),
    }
    settings |= {"num_beams": 1, "num_return_sequences": 1, "do_sample": False, "use_cache": use_cache}
    settings |= {"return_dict_in_generate": True, "output_scores": True}
    blank = transformers.GenerationConfig()
    output = model.generate(
        **model_inputs(model, [context], [context.decoder_ids]), generation_config=blank, **settings
    )
    return output.sequences[0, -len(output.scores) :].tolist(), torch.cat(output.scores).float()
