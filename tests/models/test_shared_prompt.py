"""What all lines' prompts have in common is read once, and changes no score."""

import pytest

from distsearch.models import Checkpoint
from distsearch.models.fast import pooled
from distsearch.records import Decoding
from tests.checkpoints import EOS, TOKENS, random_model, tokenizer_for, word_tokenizer
from tests.models.reference import continuations_of, forced_logprob, search
from tests.search.synthetic import assert_claims_hold, enumerate_all

PROMPT = "b c d e f g h a c e g {source} h"


def assert_scores_are_true(records, model, tokenizer, prompt):
    for record in records.values():
        ids = tokenizer(prompt.replace("{source}", record.source)).input_ids
        assert record.hypotheses
        for hypothesis in record.hypotheses:
            assert hypothesis.logprob == pytest.approx(forced_logprob(model, ids, hypothesis.token_ids), abs=1e-3)


@pytest.mark.parametrize(
    "family", ["llama", "qwen3", "gpt2", "gpt_neox", "gemma2", "gemma3", "phi3", "qwen3_5", "bloom"]
)
def test_lists_equal_brute_force(family):
    model = random_model(family)
    tokenizer, decoding = tokenizer_for(family, model), Decoding(prompt=PROMPT, max_length=3)
    checkpoint = Checkpoint(model, tokenizer, "float32")
    assert checkpoint.bind(decoding).codec.encode_source("a b").slots == 2
    records = search(checkpoint, ["a b", "c", "h g f e d c b a"], decoding, exact=[20])
    assert_scores_are_true(records, model, tokenizer, PROMPT)
    ids = tokenizer(PROMPT.replace("{source}", "a b")).input_ids
    truth = enumerate_all(continuations_of(model, ids, range(1, len(TOKENS))), [EOS], 1, 3)
    assert records[1, "exact", 20].status == "proven"
    assert_claims_hold(records[1, "exact", 20], truth, 20, 3, 0, epsilon=1e-4)


@pytest.mark.parametrize("family", ["gemma3", "qwen3_5", "bloom"])
def test_a_source_may_merge_with_the_shared_tokens(family):
    model, tokenizer = random_model(family), word_tokenizer("<s> $A", [*TOKENS[:-1], "gg"])
    prompt = "b c d e f g{source}"  # most sources make the last word unknown
    checkpoint, decoding = Checkpoint(model, tokenizer, "float32"), Decoding(prompt=prompt, max_length=4)
    sources, codec = ["a b", "g b", " a", "a"], checkpoint.bind(decoding).codec
    assert [codec.encode_source(source).shared for source in sources] == [7, 6, 6, 6]
    assert_scores_are_true(search(checkpoint, sources, decoding, beams=[3]), model, tokenizer, prompt)


def test_the_shared_tokens_go_through_the_decoder_once():
    model, decoding = random_model("llama"), Decoding(prompt="h " * 30, max_length=2)
    checkpoint, rows = Checkpoint(model, tokenizer_for("llama", model), "float32"), []
    # Only our own passes have rows of one token.
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: rows.append(len(ids[0]) * (ids[0].shape[1] == 1)))
    search(checkpoint, ["a", "b", "c", "d"], decoding, beams=[1], slots=12)
    assert 31 + 4 <= sum(rows) < 3 * 31  # a step has at least four rows


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_a_prompt_may_have_8192_tokens(family):
    model = random_model(family, max_position_embeddings=10_000, num_attention_heads=2)
    tokenizer, prompt = tokenizer_for(family, model), "a b c " * 100 + "{source}"
    longest = 8192 if family == "llama" else 700
    sources = [("d e f g h " * 1700)[: 2 * (longest - 301)], "h " * pooled.LONG_PROMPT, "e"]
    decoding = Decoding(prompt=prompt, max_length=3)
    records = search(Checkpoint(model, tokenizer, "float32"), [*sources, "a " * 7892], decoding, beams=[2], slots=9000)
    assert records.pop((4, "beam", 2)).reason == "the source has 8,193 tokens with its prompt; the limit is 8,192"
    assert len(tokenizer(prompt.replace("{source}", sources[0])).input_ids) == longest
    assert_scores_are_true(records, model, tokenizer, prompt)


@pytest.mark.parametrize("is_fast", [True, False])
def test_longrope_shares_a_prompt_only_on_its_own_side_of_the_threshold(is_fast, monkeypatch):
    factors = dict(short_factor=[1.0, 1.0], long_factor=[4.0, 8.0], original_max_position_embeddings=16)
    rotation = dict(rope_type="longrope", rope_theta=100.0, partial_rotary_factor=0.5, **factors)
    model = random_model("phi3", rope_parameters=rotation, original_max_position_embeddings=16)
    if not is_fast:
        monkeypatch.setattr(Checkpoint, "_fast_path", lambda *_: None)
    tokenizer = tokenizer_for("phi3", model)
    checkpoint = Checkpoint(model, tokenizer, "float32")
    assert checkpoint.is_fast == is_fast
    for prompt in ("b c d e f {source}", "b c d " * 6 + "{source}"):
        records = search(checkpoint, ["a", "a " * 11, "h " * 20], Decoding(prompt=prompt, max_length=4), beams=[2])
        assert_scores_are_true(records, model, tokenizer, prompt)
