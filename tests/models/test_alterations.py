"""A model that is not what its class says gives the library's own scores, in every dtype, or is refused."""

import subprocess
import sys

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import distsearch
from distsearch.models import Checkpoint
from distsearch.records import Decoding, UserError
from tests import unusual
from tests.checkpoints import random_model, tokenizer_for
from tests.models.reference import forced_logprob, search


def mode_and_truth(searcher, model, tokenizer):
    (best,) = searcher.search(["a b"])[0].exact[1].hypotheses
    return best.logprob, forced_logprob(model, tokenizer("a b").input_ids, best.token_ids)


def wrapped(model, family="llama"):
    tokenizer = tokenizer_for(family, model)
    return distsearch.wrap_model(model, tokenizer, min_length=3, max_length=3, pool_mb=1), model, tokenizer


def hook(model):
    model.model.layers[1].mlp.register_forward_hook(lambda _, __, output: output * 1.05)


def replace_a_layer(model):
    model.model.layers[0].mlp.up_proj = torch.nn.Sequential(model.model.layers[0].mlp.up_proj, torch.nn.Hardtanh())


def patch_forward(model):
    norm = model.model.norm
    norm.forward = lambda x, plain=norm.forward: plain(x) * 1.05


def add_a_bias(model):
    model.lm_head.bias = torch.nn.Parameter(torch.linspace(0, 0.2, 12, dtype=model.dtype))


def parametrise(model):
    torch.nn.utils.parametrize.register_parametrization(model.lm_head, "weight", torch.nn.Tanh())


def rescale(model):
    model.model.layers[0].self_attn.scaling *= 1.1


def dora(model):
    unusual.lora(model, use_dora=True)


ALTERATIONS = [dora, hook, replace_a_layer, patch_forward, add_a_bias, parametrise, rescale]


@pytest.mark.parametrize("alter", ALTERATIONS)
def test_an_altered_model_takes_the_fast_path_and_is_left_as_it_was(alter):
    model = random_model("llama")
    alter(model)
    before = [dict(vars(part)) for part in (model.config, *model.modules())]
    checkpoint = Checkpoint(model, tokenizer_for("llama", model), "float32")
    assert checkpoint.is_fast and search(checkpoint, ["a"], Decoding(max_length=2), beams=[1])
    assert before == [vars(part) for part in (model.config, *model.modules())]


def test_an_attention_of_the_users_own_is_kept_even_where_rounding_hides_the_change(caplog):
    def sharper(module, query, *arguments, **options):
        return transformers.AttentionInterface()["sdpa"](module, query * 1.01, *arguments, **options)

    transformers.AttentionInterface.register("sharper", sharper)
    model = random_model("llama").to(torch.bfloat16)
    model.set_attn_implementation("sharper")
    assert not Checkpoint(model, tokenizer_for("llama", model), "bfloat16").is_fast
    assert "takes the generic path" in caplog.text and "an attention of its own" in caplog.text


@pytest.mark.parametrize("alter", [*ALTERATIONS, unusual.lora])
def test_an_alteration_between_searches_is_seen(alter):
    parts = wrapped(random_model("llama"))
    before, _ = mode_and_truth(*parts)
    alter(parts[1])
    after, expected = mode_and_truth(*parts)
    assert after == pytest.approx(expected, abs=1e-4) and abs(after - before) > 1e-3


def test_ordinary_use_does_not_bind_the_model_again(monkeypatch):
    searcher, model, _ = wrapped(random_model("llama"))
    ids = torch.tensor([[4, 5]])
    model(input_ids=ids, labels=ids).loss.backward()
    monkeypatch.delattr(Checkpoint, "bind")
    assert searcher.search(["a b"])[0].exact[1].status == "proven"


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_an_adapter_that_is_switched_on_later_is_seen(family):
    model = unusual.lora(random_model(family))
    model.base_model.disable_adapter_layers()
    parts = wrapped(model, family)
    off = mode_and_truth(*parts)
    model.base_model.enable_adapter_layers()
    on = mode_and_truth(*parts)
    assert (off[0], on[0]) == pytest.approx((off[1], on[1]), abs=1e-4) and abs(on[0] - off[0]) > 1e-3


def test_swapped_rows_and_a_new_ban_are_seen():
    searcher, model, _ = parts = wrapped(random_model("llama"))
    first = searcher.search(["a b"])[0].exact[1].hypotheses[0].token_ids[0]
    model.lm_head.weight.data[[first, 0]] = model.lm_head.weight.data[[0, first]]
    found, expected = mode_and_truth(*parts)
    assert found == pytest.approx(expected, abs=1e-4)
    first = searcher.search(["a b"])[0].exact[1].hypotheses[0].token_ids[0]
    model.generation_config.suppress_tokens = [first]
    assert first not in searcher.search(["a b"])[0].exact[1].hypotheses[0].token_ids


@pytest.mark.parametrize("config", [peft.PromptTuningConfig, peft.PrefixTuningConfig])
def test_prompt_tuning_is_refused(config):
    model = peft.get_peft_model(random_model("llama"), config(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(UserError, match="prompt or prefix tuning"):
        wrapped(model)


@pytest.mark.filterwarnings("ignore")
def test_quantising_by_the_batch_is_refused():
    model = torch.ao.quantization.quantize_dynamic(random_model("llama"), {torch.nn.Linear})
    with pytest.raises(UserError, match="by the rest of its batch"):
        wrapped(model)


def test_an_adapter_in_the_folder_is_used_and_hides_no_missing_weight(tmp_path):
    searcher = distsearch.load_model(unusual.with_adapter(tmp_path), min_length=3, max_length=3, pool_mb=1)
    model = peft.PeftModel.from_pretrained(random_model("llama"), tmp_path)
    found, expected = mode_and_truth(searcher, model, tokenizer_for("llama", model))
    assert found == pytest.approx(expected, abs=1e-4)
    for name in ("adapter_model.safetensors", "model.safetensors"):
        weights = load_file(tmp_path / name)
        del weights[max(weights)]
        save_file({key: weight.clone() for key, weight in weights.items()}, tmp_path / name, {"format": "pt"})
        with pytest.raises(UserError, match="lacks 1 of its model's weights") as refusal:
            distsearch.load_model(tmp_path)
        assert ("lora" in str(refusal.value).rpartition("such as")[2]) == name.startswith("adapter")


def test_an_adapter_without_peft_is_refused(tmp_path):
    program = "import sys; sys.modules['peft'] = None; from distsearch.cli.main import main; main()"
    command = [sys.executable, "-c", program, "search", "--model", str(unusual.with_adapter(tmp_path)), "a"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and "pip install peft" in result.stderr
