"""Each architecture in `transformers` gives lists that equal brute force, or a plain refusal.

A seeded share runs always, and `pytest -m large tests/models/test_architectures.py` runs the rest.
"""

import itertools
import random

import pytest
import torch

from distsearch.models import load_checkpoint
from distsearch.models.weights.loading import load_weights
from distsearch.records import Decoding, Tuning, UserError
from tests.architectures import ARCHITECTURES, TEXT_TO_TEXT, tiny_model
from tests.checkpoints import EOS, TOKENS, word_tokenizer
from tests.models.reference import search

# These have once been wrong or are unlike all others, and must give lists.
FAST = ["encoder-decoder", "plbart", "t5gemma", "gemma3", "gemma4_text", "gpt_oss", "deepseek_v3", "qwen3_moe", "mamba"]
SEARCHABLE = [*FAST, "fsmt", "switch_transformers", "t5gemma2"]
QUICK = {*SEARCHABLE, *random.Random(0).sample(ARCHITECTURES, 12)}
SOURCE = "a b c d"  # with an output, it is longer than any window


@torch.inference_mode()
def brute_force(model, source_ids):
    """Each output of up to three tokens by its logprob, one at a time and as in training."""
    words, logprobs = range(2, len(TOKENS)), {}
    for output in ((*prefix, EOS) for length in range(3) for prefix in itertools.product(words, repeat=length)):
        labels, source = torch.tensor([output]), torch.tensor([source_ids])
        if not model.config.is_encoder_decoder:
            logits = model(input_ids=torch.cat([source, labels], 1), use_cache=False).logits[:, len(source_ids) - 1 :]
        elif model.config.model_type == "fsmt":  # the one whose forward pass leaves the shift to its caller
            shifted = model.prepare_decoder_input_ids_from_labels(labels.clone())
            logits = model(input_ids=source, decoder_input_ids=shifted, use_cache=False).logits
        else:
            logits = model(input_ids=source, labels=labels, use_cache=False).logits
        logprobs[output] = float(logits[0].log_softmax(-1)[range(len(output)), output].sum())
    return logprobs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.large) for name in ARCHITECTURES]
)
def test_lists_equal_brute_force_or_the_model_is_refused(name, tmp_path, record_property):
    model = tiny_model(name)
    if model is None:
        assert name not in SEARCHABLE
        pytest.skip("this architecture cannot be built small")
    tokenizer = word_tokenizer("$A </s>" if name in TEXT_TO_TEXT else "<s> $A")
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    try:
        checkpoint = load_checkpoint(tmp_path, "float32", Tuning(device="cpu"))
        record = search(checkpoint, [SOURCE], Decoding(max_length=3), exact=[10])[1, "exact", 10]
    except UserError as refusal:
        record_property("refusal", str(refusal))
        assert name not in SEARCHABLE and "\n" not in str(refusal)
        return
    record_property("path", type(checkpoint.path).__name__)
    assert checkpoint.is_fast or name not in FAST
    truth = brute_force(load_weights(tmp_path, "float32").eval(), tokenizer(SOURCE).input_ids)
    assert record.status == "proven"
    best = sorted(truth.values(), reverse=True)[:10]
    assert [found.logprob for found in record.hypotheses] == pytest.approx(best, abs=1e-3)
    assert [truth[found.token_ids] for found in record.hypotheses] == pytest.approx(best, abs=1e-3)
