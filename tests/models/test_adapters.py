"""LoRA on the fast path, against PEFT's own forward pass."""

import peft
import pytest
import torch

import distsearch
from distsearch.models import Checkpoint
from distsearch.records import Decoding
from tests.checkpoints import random_model, tokenizer_for
from tests.models.reference import forced_logprob, search
from tests.unusual import lora

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_fast_and_true(model, family):
    tokenizer, before = tokenizer_for(family, model), {name: w.clone() for name, w in model.state_dict().items()}
    checkpoint = Checkpoint(model, tokenizer, "float32")
    assert checkpoint.is_fast
    for record in search(checkpoint, ["a b c", "h"], Decoding(min_length=4, max_length=6), beams=[3]).values():
        assert len(record.hypotheses) == 3
        for hypothesis in record.hypotheses:
            expected = forced_logprob(model, tokenizer(record.source).input_ids, hypothesis.token_ids)
            assert hypothesis.logprob == pytest.approx(expected, abs=1e-4)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("family", ["t5", "bart", "llama", "gpt2", "qwen3_5"])
def test_an_adapter_on_every_layer(family):
    assert_fast_and_true(lora(random_model(family), target_modules="all-linear"), family)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", dict(use_rslora=True, rank_pattern={"v_proj": 3}, lora_dropout=0.5, task_type="CAUSAL_LM")),
        ("llama", dict(modules_to_save=["lm_head", "norm"])),
        ("gemma3", dict(target_modules=["embed_tokens", "lm_head"])),  # their weights are tied
        ("t5", dict(target_modules=["relative_attention_bias", "wi"], task_type="SEQ_2_SEQ_LM")),
    ],
)
def test_the_options_of_lora(family, options):
    model = lora(random_model(family), **options)
    for name, weight in model.named_parameters():
        if "modules_to_save" in name:
            weight.data.mul_(1.5)
    assert_fast_and_true(model, family)


def test_switching_scaling_and_merging_between_searches_is_seen(caplog):
    model = lora(random_model("llama"))
    model.add_adapter("other", peft.LoraConfig(r=3, target_modules=["up_proj"], init_lora_weights=False))
    tokenizer, layer = tokenizer_for("llama", model), model.eval().base_model.model.model.layers[0]
    searcher, seen = distsearch.wrap_model(model, tokenizer, min_length=3, max_length=3, pool_mb=1), set()
    for change in (
        lambda: None,
        lambda: layer.self_attn.v_proj.scale_layer(3),
        lambda: model.set_adapter("other"),
        lambda: model.base_model.set_adapter(["default", "other"]),
        model.merge_adapter,
    ):
        change()
        (best,) = searcher.search(["a b"])[0].exact[1].hypotheses
        expected = forced_logprob(model, tokenizer("a b").input_ids, best.token_ids)
        assert best.logprob == pytest.approx(expected, abs=1e-4)
        seen.add(round(expected, 3))
    assert len(seen) == 4 and "generic" not in caplog.text
