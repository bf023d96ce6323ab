"""Ensembles against the mean of their members' own probabilities."""

import functools
import math
from types import SimpleNamespace

import pytest
import torch

from distsearch.models import Checkpoint
from distsearch.models.ensemble import joined
from distsearch.records import Decoding, UserError
from tests.checkpoints import EOS, TOKENS, random_model, tokenizer_for, word_tokenizer
from tests.models.reference import forced_logprobs, search
from tests.search.synthetic import assert_claims_hold, enumerate_all, plain_beam


def ensemble(*checkpoints):
    return SimpleNamespace(bind=lambda decoding: joined([checkpoint.bind(decoding) for checkpoint in checkpoints]))


def member(family, seed=0, tokenizer=None):
    model = random_model(family, seed)
    tokenizer = tokenizer or tokenizer_for(family, model)
    return model, tokenizer, Checkpoint(model, tokenizer, "float32")


# T5 has spare ids, Marian bans one, BART forces one, and BLOOM takes the generic path.
@pytest.mark.parametrize("families", [("llama", "t5"), ("t5", "marian", "bart"), ("bloom", "gemma2", "qwen3_5")])
def test_lists_equal_brute_force(families):
    members, prompt = [member(family, seed) for seed, family in enumerate(families)], "h g f e d "
    decoding = Decoding(prompt=prompt, max_length=3)
    records = search(ensemble(*(m[2] for m in members)), ["c", "a b c d"], decoding, beams=[3], exact=[20], slots=90)
    for line, source in enumerate(["c", "a b c d"], 1):

        @functools.cache
        def after(prefix, source=source):
            each = [forced_logprobs(m, t(prompt + source).input_ids, prefix)[-1, : len(TOKENS)] for m, t, _ in members]
            return torch.stack(each).exp().mean(0).log().tolist()

        def continuations(prefix, logprob, after=after):
            return [((*prefix, token), logprob + after(prefix)[token]) for token in range(1, len(TOKENS))]

        assert records[line, "exact", 20].status == "proven"
        assert_claims_hold(records[line, "exact", 20], enumerate_all(continuations, [EOS], 1, 3), 20, 3, 0, 1e-4)
        expected = {tokens: score for score, tokens in plain_beam(continuations, [EOS], 3, 1, 3, 0)[0]}
        found = {h.token_ids: h.score for h in records[line, "beam", 3].hypotheses}
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_model_with_itself_is_that_model_even_for_very_unlikely_tokens():
    model = random_model("llama")
    model.lm_head.weight.data *= 200
    checkpoint = Checkpoint(model, tokenizer_for("llama", model), "float32")
    alone, twice = (
        search(c, ["a"], references=list("abcdefgh")) for c in (checkpoint, ensemble(checkpoint, checkpoint))
    )
    expected = [alone[key].hypotheses[0].logprob for key in alone]
    assert -math.inf < min(expected) < -250
    assert [twice[key].hypotheses[0].logprob for key in alone] == pytest.approx(expected, abs=1e-3)


def test_an_output_ends_where_any_member_ends_it():
    first, (model, tokenizer, _) = member("llama")[2], member("qwen2")
    model.generation_config.eos_token_id = [EOS, 4]
    both = ensemble(first, Checkpoint(model, tokenizer, "float32"))
    record = search(both, ["a"], Decoding(max_length=2), exact=[100])[1, "exact", 100]
    found = {hypothesis.token_ids: hypothesis.text for hypothesis in record.hypotheses}
    assert (len(found), found[5, 4], found[5, EOS]) == (2 + 9 * 2, "b", "b")


def test_a_member_that_overflows_fails_the_line():
    model = random_model("llama")
    model.lm_head.weight.data[5] = math.nan
    broken = Checkpoint(model, tokenizer_for("llama", model), "float32")
    assert search(ensemble(member("llama")[2], broken), ["a"], exact=[1])[1, "exact", 1].status == "failed"


def test_other_vocabularies_are_refused_at_their_first_difference():
    other = member("llama", tokenizer=word_tokenizer("<s> $A", [*TOKENS[:6], "x", "y", *TOKENS[8:]]))[2]
    with pytest.raises(UserError, match="id 6 is 'c' in model 1 and 'x' in model 3"):
        ensemble(member("t5")[2], member("llama")[2], other).bind(Decoding())
