"""What `transformers` itself says of a model."""

import functools
import math

import torch
import transformers

from distsearch.records import Decoding, Searches, Task, Tuning
from distsearch.search.engine import Engine


def search(checkpoint, sources, decoding=None, references=(), batch_size=32, slots=2000, **searches):
    """Records by (line, search, size)."""
    decoding = decoding or Decoding()
    engine = Engine(checkpoint.bind(decoding), decoding, Tuning(batch_size=batch_size), slots=slots)
    tasks = [
        Task(line=line, source=source, searches=Searches(**searches), references=tuple(enumerate(references, 1)))
        for line, source in enumerate(sources, 1)
    ]
    records = {record.key[1:]: record for record in engine.run(tasks)}
    # Tests loop over these, and would pass on none.
    assert records.keys() == {(task.line, *name) for task in tasks for name in task.wanted}
    return records


def start_of(model):
    """The decoder's first tokens, as `generate` would put them."""
    generation = model.generation_config
    return [token for token in (generation.decoder_start_token_id, generation.forced_bos_token_id) if token is not None]


@torch.inference_mode()
def forced_logprobs(model, source_ids, tokens, start=None):
    """[len(tokens) + 1, vocabulary]: the distribution before each token, and after the last."""
    if model.config.is_encoder_decoder:
        ids = torch.tensor([[*(start or start_of(model)), *tokens]], device=model.device)
        logits = model(input_ids=torch.tensor([source_ids], device=model.device), decoder_input_ids=ids).logits
    else:
        logits = model(input_ids=torch.tensor([[*source_ids, *tokens]], device=model.device)).logits
    logits = logits[0, -len(tokens) - 1 :].double().cpu()
    for (banned,) in model.generation_config.bad_words_ids or ():
        logits[:, banned] = -math.inf
    return logits.log_softmax(-1)


def forced_logprob(model, source_ids, tokens, start=None):
    return float(forced_logprobs(model, source_ids, tokens[:-1], start)[range(len(tokens)), tokens].sum())


def continuations_of(model, source_ids, proposable):
    """For `enumerate_all` and `plain_beam`."""
    after = functools.cache(lambda prefix: forced_logprobs(model, source_ids, prefix)[-1].tolist())
    return lambda prefix, logprob: [((*prefix, token), logprob + after(prefix)[token]) for token in proposable]


def generated(model, source_ids, size, max_length=256, penalty=0.0):
    """The token ids of `generate`'s beam list, with none of the checkpoint's own penalties."""
    saved = model.generation_config
    ids = {name: getattr(saved, name) for name in ("eos_token_id", "pad_token_id", "decoder_start_token_id")}
    beams = dict(num_return_sequences=size, length_penalty=penalty, early_stopping="never") if size > 1 else {}
    inputs = {"input_ids": torch.tensor([source_ids])}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.tensor([start_of(model)])
    model.generation_config = transformers.GenerationConfig(num_beams=size, max_new_tokens=max_length, **ids, **beams)
    try:
        sequences = model.generate(**inputs, attention_mask=torch.ones_like(inputs["input_ids"])).tolist()
    finally:
        model.generation_config = saved
    outputs = [
        tokens[len(start_of(model) if model.config.is_encoder_decoder else source_ids) :] for tokens in sequences
    ]
    return [tuple(tokens[: tokens.index(saved.eos_token_id) + 1]) for tokens in outputs]
