"""A loaded model owns its weights, holds them once, and may have them quantised."""

import gc
import shutil

import pytest
import torch
import transformers

import distsearch
from distsearch.engines import assembly
from distsearch.engines.backend import Checkpoints
from distsearch.models import load_checkpoint
from distsearch.records import Searches, Tuning, UserError
from distsearch.runs.checkpoints import LocalModel
from distsearch.runs.manifest import StoredSetup
from tests.checkpoints import EOS, TOKENS, random_model, save_checkpoint, word_tokenizer
from tests.models.reference import continuations_of
from tests.search.synthetic import assert_claims_hold, enumerate_all

WEIGHTS = "model.safetensors"


def best(searcher):
    return searcher.search(["a b"], exact=[5])[0].exact[5]


@pytest.mark.parametrize("family", ["t5", "gpt2", "jamba", "bloom"])
def test_writing_over_a_loaded_checkpoint_changes_no_result(family, tmp_path):
    folder, other = (save_checkpoint(tmp_path / str(seed), family, seed) for seed in range(2))
    searcher = distsearch.load_model(folder, max_length=3, pool_mb=1)
    before = best(searcher).hypotheses
    shutil.copyfile(other / WEIGHTS, folder / WEIGHTS)
    assert best(searcher).hypotheses == before


@pytest.mark.parametrize("moment", ["identity", "load_checkpoint"])
def test_a_worker_refuses_weights_that_change_after_it_has_fingerprinted_them(moment, tmp_path, monkeypatch):
    folder, other = (save_checkpoint(tmp_path / str(seed), "llama", seed) for seed in range(2))
    backend = Checkpoints(1.0)
    fingerprint = backend.identify(str(folder), None).fingerprint
    setup = StoredSetup(model=str(folder), fingerprint=fingerprint, searches=Searches(), lines="1", test_set="")
    owner = LocalModel if moment == "identity" else assembly
    honest = getattr(owner, moment)
    monkeypatch.setattr(owner, moment, lambda *args: (honest(*args), shutil.copy(other / WEIGHTS, folder))[0])
    with pytest.raises(UserError, match="changed while it was read"):
        backend.engine(setup, Tuning(device="cpu", pool_mb=1), 0)


def tensor_bytes():
    gc.collect()
    tensors = [each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter)]
    plain = {
        each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in tensors if not each.is_mkldnn
    }
    return sum(plain.values()) + sum(each.numel() * each.element_size() for each in tensors if each.is_mkldnn)


@pytest.mark.parametrize("family", ["llama", "jamba"])
def test_weights_are_held_once(family, tmp_path):
    save_checkpoint(tmp_path, family, hidden_size=256, intermediate_size=512, tie_word_embeddings=False)
    before = tensor_bytes()
    checkpoint = load_checkpoint(tmp_path, "float32", Tuning(device="cpu"))
    assert checkpoint.is_fast and 0.95 < (tensor_bytes() - before) / (tmp_path / WEIGHTS).stat().st_size < 1.1


def quantised(folder, scheme):
    """Saved as llm-compressor saves the checkpoints that people publish."""
    from compressed_tensors import compressors, quantization

    model = random_model("llama", hidden_size=128, intermediate_size=128)
    quantization.apply_quantization_config(model, quantization.QuantizationConfig(config_groups={"all": scheme}))
    for layer in model.modules():
        if hasattr(layer, "weight_scale"):
            layer.weight.data.mul_(0.3)
            layer.weight_scale.data.fill_(layer.weight.abs().max() / 7)
    compressor = compressors.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    word_tokenizer("<s> $A").save_pretrained(folder)
    return folder


FOUR_BITS = dict(targets=["re:.*_proj"], weights=dict(num_bits=4, strategy="group", group_size=32))


def test_a_quantised_checkpoint_is_searched_as_the_model_that_it_is(tmp_path, caplog):
    searcher = distsearch.load_model(quantised(tmp_path, FOUR_BITS), max_length=3, pool_mb=1)
    assert (tmp_path / WEIGHTS).stat().st_size < 300_000 and "generic" not in caplog.text  # unquantised, 800,000
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    truth = enumerate_all(continuations_of(model, [3, 4, 5], range(1, len(TOKENS))), [EOS], 1, 3)
    assert best(searcher).status == "proven"
    assert_claims_hold(best(searcher), truth, 5, 3, 0, epsilon=1e-4)


def test_a_scale_that_the_batch_shares_is_refused_even_where_rounding_hides_it(tmp_path):
    scheme = FOUR_BITS | dict(input_activations=dict(num_bits=8, strategy="tensor", dynamic=True))
    with pytest.raises(UserError, match="depends on the rest of its batch"):
        distsearch.load_model(quantised(tmp_path, scheme), dtype="bfloat16")
