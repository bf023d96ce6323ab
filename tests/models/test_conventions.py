"""What a checkpoint's own settings may and may not change, and what is refused."""

import json
import math

import pytest
import torch
import transformers

from distsearch.models import Checkpoint, load_checkpoint, preflight
from distsearch.records import Decoding, Tuning, UserError
from tests.checkpoints import BOS, EOS, PAD, TOKENS, random_model, save_checkpoint, tokenizer_for, word_tokenizer
from tests.models.reference import forced_logprob, forced_logprobs, search

SHORT = Decoding(max_length=3)


def checkpoint_of(model, family="t5", tokenizer=None):
    return Checkpoint(model, tokenizer or tokenizer_for(family, model), "float32")


def everything(checkpoint, decoding=SHORT):
    return search(checkpoint, ["a b"], decoding, exact=[5000])[1, "exact", 5000].hypotheses


def test_the_generation_config_does_not_bend_scores():
    plain, bent = random_model("t5"), random_model("t5")
    settings = dict(no_repeat_ngram_size=1, min_length=3, forced_eos_token_id=EOS, repetition_penalty=2.0)
    bent.generation_config.update(**settings, num_beams=4, length_penalty=2.0)
    assert everything(checkpoint_of(bent)) == everything(checkpoint_of(plain))


def test_marian_padding_leaves_before_the_softmax():
    model = random_model("marian")
    model.final_logits_bias[0, PAD] = 5
    (empty,) = everything(checkpoint_of(model), Decoding(max_length=1))
    logits = model(input_ids=torch.tensor([[4, 5, EOS]]), decoder_input_ids=torch.tensor([[PAD]])).logits[0, 0]
    assert empty.logprob == pytest.approx(logits[1:].log_softmax(0)[EOS - 1].item(), abs=1e-5)


def test_padding_and_spare_ids_stay_in_the_softmax_but_are_never_proposed():
    model = random_model("t5")
    hypotheses = everything(checkpoint_of(model), Decoding(max_length=2))
    assert {h.token_ids for h in hypotheses} == {(EOS,), *((token, EOS) for token in range(2, len(TOKENS)))}
    first = forced_logprobs(model, [4, 5, EOS], ())[0]
    assert len(first) == len(TOKENS) + 2
    assert next(h.logprob for h in hypotheses if h.text == "") == pytest.approx(first[EOS].item(), abs=1e-5)


def test_lists_longer_than_the_search_space_are_short_and_distinct():
    records = search(checkpoint_of(random_model("t5")), ["a"], SHORT, beams=[1000], exact=[1000])
    for record in records.values():
        assert len({h.token_ids for h in record.hypotheses}) == len(record.hypotheses) == 1 + 10 + 100


def test_forced_tokens_are_context():
    (empty,) = everything(checkpoint_of(model := random_model("bart"), "bart"), Decoding(max_length=1))
    assert empty.token_ids == (EOS,)
    assert empty.logprob == pytest.approx(forced_logprob(model, [BOS, 4, 5, EOS], [EOS], start=[EOS, BOS]), abs=1e-5)


def test_decoding_leaves_spaces_alone():
    tokenizer = word_tokenizer(tokens=[*TOKENS[:-2], "n't", "."])
    tokenizer.clean_up_tokenization_spaces = True
    record = search(checkpoint_of(random_model("t5"), tokenizer=tokenizer), ["a"], references=["a n't b ."])
    assert record[1, "reference", 1].hypotheses[0].text == "a n't b ."


def test_overflow_in_half_precision_fails_and_proves_nothing(tmp_path):
    model = random_model("t5")
    with torch.no_grad():
        model.decoder.final_layer_norm.weight.fill_(6e4)
    model.save_pretrained(tmp_path)
    word_tokenizer().save_pretrained(tmp_path)
    records = search(load_checkpoint(tmp_path, "float16", Tuning(device="cpu")), ["a b"], SHORT, beams=[2], exact=[1])
    assert {record.status for record in records.values()} == {"failed"}
    assert all("not finite" in record.reason for record in records.values())


def test_a_source_past_the_positions_is_skipped_not_truncated():
    records = search(checkpoint_of(random_model("marian")), ["a " * 47, "a " * 48], SHORT, beams=[1])
    assert records[1, "beam", 1].status == "done"
    assert records[2, "beam", 1].reason == "the source has 49 tokens with its prompt; the limit is 48"


def test_a_token_that_the_model_lacks_skips_its_line():
    checkpoint = checkpoint_of(
        random_model("marian", vocab_size=14), tokenizer=word_tokenizer(tokens=[*TOKENS, "x", "y"])
    )
    checkpoint._text[0].add_tokens(["z"])
    assert "no embedding" in search(checkpoint, ["a z"], SHORT, beams=[1])[1, "beam", 1].reason


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_long_prompt_caps_its_own_output(family):
    model = random_model(family)
    records = search(checkpoint_of(model, family), ["a " * 44], lengths=[4, 5], budget=20)
    assert len(records[1, "length", 4].hypotheses[0].token_ids) == 4
    assert records[1, "length", 5].reason == "this line's outputs have 1 to 4 tokens"


def test_several_stop_tokens_and_a_newline_inside_a_token():
    model = random_model("llama")
    model.generation_config.eos_token_id = [EOS, 4]
    checkpoint = checkpoint_of(model, tokenizer=word_tokenizer("<s> $A", [*TOKENS[:-1], "!\nNext"]))
    found = {h.token_ids: h.text for h in everything(checkpoint, Decoding(max_length=2, stop_at_newline=True))}
    assert len(found) == 3 + 8 * 3
    assert (found[5, EOS], found[5, 4], found[5, 11], found[11,]) == ("b", "b", "b !", "!")


def test_the_prompt_goes_around_the_source_and_into_the_chat_template():
    tokenizer = word_tokenizer("<s> $A")
    tokenizer.chat_template = "g {{ messages[0].content }}{% if add_generation_prompt %} h{% endif %}"
    checkpoint = checkpoint_of(random_model("llama"), tokenizer=tokenizer)

    def ids(**settings):
        return " ".join(TOKENS[i] for i in checkpoint.bind(Decoding(**settings)).codec.encode_source("a").decoder_ids)

    assert (ids(prompt="b "), ids(prompt="b {source} c")) == ("<s> b a", "<s> b a c")
    assert ids(prompt="b ", chat=True) == "g b a h"


def test_byt5_reads_and_writes_bytes():
    model, tokenizer = random_model("t5-gated", vocab_size=384), transformers.ByT5Tokenizer()
    checkpoint = checkpoint_of(model, tokenizer=tokenizer)
    (found,) = search(checkpoint, ["Größe"], references=["ñ ."])[1, "reference", 1].hypotheses
    assert checkpoint.is_fast
    assert (found.text, found.token_ids) == ("ñ .", (*(byte + 3 for byte in "ñ .".encode()), EOS))
    assert found.logprob == pytest.approx(
        forced_logprob(model, tokenizer("Größe").input_ids, found.token_ids), abs=1e-3
    )


def test_a_model_that_looks_ahead_is_refused():
    model = random_model("gpt2")
    model.transformer.ln_f.register_forward_pre_hook(lambda _, inputs: (inputs[0] + inputs[0].mean(1, keepdim=True),))
    with pytest.raises(UserError, match="scores a token by those after it"):
        checkpoint_of(model, "gpt2")


def test_bans_in_an_old_style_config_hold(tmp_path):
    save_checkpoint(tmp_path, "marian")
    expected = everything(load_checkpoint(tmp_path, "float32", Tuning()))
    (tmp_path / "generation_config.json").unlink()
    config = json.loads((tmp_path / "config.json").read_text()) | {"bad_words_ids": [[PAD]]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert preflight(tmp_path, Decoding(), ["a"]) == []
    assert everything(load_checkpoint(tmp_path, "float32", Tuning())) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(max_length=49), "outputs have at most 48 tokens, not 49"),
        (dict(chat=True), "no chat template"),
        (dict(target_lang="de"), "takes no target language code"),
        (dict(source_lang="de"), "takes no source language code"),
    ],
)
def test_settings_that_the_model_cannot_follow_are_refused(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        preflight(save_checkpoint(tmp_path, "marian"), Decoding(**settings), [])


@pytest.mark.parametrize("model_type", ["bert", "wav2vec2", "vit"])
def test_models_that_do_not_turn_text_into_text_are_refused(model_type, tmp_path):
    transformers.AutoConfig.for_model(model_type).save_pretrained(tmp_path)
    with pytest.raises(UserError, match=f"a {model_type} model does not turn text into text"):
        preflight(tmp_path, Decoding(), [])


def test_damaged_folders_are_refused(tmp_path):
    model = random_model("t5")
    model.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="has no tokenizer"):
        preflight(tmp_path, Decoding(), [])
    word_tokenizer().save_pretrained(tmp_path)
    model.encoder.save_pretrained(tmp_path)
    random_model("t5").config.save_pretrained(tmp_path)
    with pytest.raises(UserError, match=r"lacks \d+ of its model's weights"):
        load_checkpoint(tmp_path, "float32", Tuning())
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="cannot load the model in"):
        load_checkpoint(tmp_path, "float32", Tuning())


@pytest.mark.parametrize(
    "settings",
    [dict(length_penalty=-1), dict(length_penalty=math.nan), dict(max_length=1025), dict(min_length=9, max_length=8)],
)
def test_impossible_length_rules_are_refused(settings):
    with pytest.raises(UserError, match="but must be from"):
        Decoding(**settings)
