"""Language codes, through each multilingual family's own tokenizer class, against what `transformers` trains on."""

import pytest
import torch

from distsearch.models import load_checkpoint, preflight
from distsearch.records import Decoding, Tuning, UserError
from tests.models.multilingual import save
from tests.models.reference import search

CODES = {
    "nllb": ("eng_Latn", "deu_Latn"),
    "m2m": ("en", "de"),
    "mbart": ("en_XX", "de_DE"),
    "mbart50": ("en_XX", "de_DE"),
}


def logprob_of(folder, decoding):
    checkpoint = load_checkpoint(folder, "float32", Tuning())
    assert checkpoint.is_fast
    (found,) = search(checkpoint, ["a b c"], decoding, references=["d e"])[1, "reference", 1].hypotheses
    assert found.text == "d e"
    return found.logprob


@pytest.mark.parametrize("kind", CODES)
def test_codes_reach_the_model_as_in_training(kind, tmp_path):
    model, tokenizer = save(tmp_path, kind)
    tokenizer.src_lang, tokenizer.tgt_lang = source, target = CODES[kind]
    batch = tokenizer("a b c", text_target="d e", return_tensors="pt")
    with torch.no_grad():
        by_token = model(**batch).logits[0].log_softmax(-1).gather(1, batch["labels"].T)
    expected = by_token[:-1] if kind == "mbart" else by_token[1:]  # the language code is not scored
    found = logprob_of(tmp_path, Decoding(source_lang=source, target_lang=target))
    assert found == pytest.approx(expected.sum().item(), abs=1e-4)


@pytest.mark.parametrize("kind", CODES)
def test_a_wrong_or_missing_code_is_refused_with_the_valid_ones(kind, tmp_path):
    save(tmp_path, kind)
    source, target = CODES[kind]
    with pytest.raises(UserError, match=f"needs --target-lang; its codes are .*{target}"):
        preflight(tmp_path, Decoding(source_lang=source), [])
    with pytest.raises(UserError, match=f"--source-lang 'german' is not this model's; its codes are .*{source}"):
        preflight(tmp_path, Decoding(source_lang="german", target_lang=target), [])


@pytest.mark.parametrize("kind", CODES)
def test_codes_default_to_those_saved(kind, tmp_path):
    target, source = CODES[kind]
    model, tokenizer = save(tmp_path, kind, src_lang=source, tgt_lang=target)
    expected = logprob_of(tmp_path, Decoding(source_lang=source, target_lang=target))
    assert logprob_of(tmp_path, Decoding()) == expected
    model.generation_config.forced_bos_token_id = tokenizer.convert_tokens_to_ids("__de__" if kind == "m2m" else source)
    model.generation_config.save_pretrained(tmp_path)
    assert logprob_of(tmp_path, Decoding()) == logprob_of(tmp_path, Decoding(target_lang=source)) != expected


@pytest.mark.parametrize("forced", [False, True])
def test_nothing_is_forced_where_labels_end_with_the_code(forced, tmp_path):
    model, tokenizer = save(tmp_path, "nllb", legacy_behaviour=True, src_lang="eng_Latn", tgt_lang="deu_Latn")
    batch = tokenizer("a b c", text_target="d e", return_tensors="pt")
    model.generation_config.forced_bos_token_id = int(batch["labels"][0, -1]) if forced else None
    model.generation_config.save_pretrained(tmp_path)
    with torch.no_grad():
        by_token = model(**batch).logits[0].log_softmax(-1).gather(1, batch["labels"].T)
    assert logprob_of(tmp_path, Decoding()) == pytest.approx(by_token[:-1].sum().item(), abs=1e-4)
    assert ["legacy_behaviour" in warning for warning in preflight(tmp_path, Decoding(), [])] == [True] * forced


@pytest.mark.filterwarnings("ignore:Recommended")
def test_a_marian_model_with_several_targets(tmp_path):
    model, tokenizer = save(tmp_path, "marian")
    batch = tokenizer(">>fra<< a b c", text_target="d e", return_tensors="pt")
    expected = -model(**batch).loss.item() * batch["labels"].shape[1]
    assert logprob_of(tmp_path, Decoding(target_lang="fra")) == pytest.approx(expected, abs=1e-4)
    assert logprob_of(tmp_path, Decoding(prompt=">>fra<< ")) == pytest.approx(expected, abs=1e-4)
    for decoding in (Decoding(), Decoding(target_lang="de"), Decoding(prompt=">>de<< ")):
        with pytest.raises(UserError, match="its codes are deu, fra"):
            preflight(tmp_path, decoding, [])
