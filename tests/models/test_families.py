"""Every family on a small random checkpoint, against the model's own forward pass."""

import random

import pytest

from distsearch.models import Checkpoint, load_checkpoint
from distsearch.records import Decoding, Tuning
from tests.checkpoints import EOS, FAMILIES, FAST, TOKENS, WORDS, random_model, save_checkpoint, tokenizer_for
from tests.models.reference import continuations_of, forced_logprob, search
from tests.search.synthetic import assert_claims_hold, enumerate_all, plain_beam

SOURCES = ["a b c", "h g f e d c b a h", "d"]


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    model = random_model(request.param)
    tokenizer = tokenizer_for(request.param, model)
    checkpoint = Checkpoint(model, tokenizer, "float32")
    assert checkpoint.is_fast == (request.param in FAST)
    return model, tokenizer, checkpoint


def test_logprobs_equal_teacher_forcing(family):
    model, tokenizer, checkpoint = family
    draw = random.Random(0)
    references = [" ".join(draw.choices(WORDS, k=length)) for length in (0, 1, 35)]
    records = search(checkpoint, SOURCES, Decoding(max_length=36, min_length=9), references, beams=[5])
    assert len(records) == 12
    for record in records.values():
        assert record.hypotheses
        for hypothesis in record.hypotheses:
            expected = forced_logprob(model, tokenizer(record.source).input_ids, hypothesis.token_ids)
            assert hypothesis.logprob == pytest.approx(expected, abs=1e-3)
    assert records[1, "reference", 3].hypotheses[0].token_ids == (*map(TOKENS.index, references[2].split()), EOS)


def test_lists_equal_brute_force_under_each_length_control(family):
    model, tokenizer, checkpoint = family
    continuations = continuations_of(model, tokenizer(SOURCES[0]).input_ids, range(1, len(TOKENS)))
    for rules, shortest, longest in [
        (dict(max_length=3), 1, 3),
        (dict(max_length=3, min_length=2), 2, 3),
        (dict(max_length=3, length_penalty=1.0), 1, 3),
        (dict(min_length_ratio=0.3, max_length_ratio=0.75, length_penalty=0.5), 2, 3),
    ]:
        penalty = rules.get("length_penalty", 0)
        records = search(
            checkpoint, SOURCES, Decoding(**rules), beams=[1, 3, 200], exact=[1, 20], lengths=[2, 3], budget=500
        )
        truth = enumerate_all(continuations, [EOS], shortest, longest)
        for size in (1, 20):
            assert records[1, "exact", size].status == "proven"
            assert_claims_hold(records[1, "exact", size], truth, size, longest, penalty, epsilon=1e-4)
        for length in (2, 3):
            of_length = enumerate_all(continuations, [EOS], length, length)
            assert_claims_hold(records[1, "length", length], of_length, 1, length, penalty, epsilon=1e-4)
        for size in (1, 3, 200):
            expected, _ = plain_beam(continuations, [EOS], size, shortest, longest, penalty)
            found = records[1, "beam", size].hypotheses
            assert {h.token_ids: h.score for h in found} == pytest.approx({t: s for s, t in expected}, abs=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_saved_checkpoint_loads_on_the_same_path(name, tmp_path):
    checkpoint = load_checkpoint(save_checkpoint(tmp_path, name), "float32", Tuning(device="cpu"))
    assert checkpoint.is_fast == (name in FAST)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["t5", "bart", "llama"])
def test_half_precision_is_fast_and_close(name, dtype, tmp_path):
    save_checkpoint(tmp_path, name)
    half, full = (load_checkpoint(tmp_path, kind, Tuning(device="cpu")) for kind in (dtype, "float32"))
    assert half.is_fast
    found, expected = (search(c, ["a b"], references=["c d"])[1, "reference", 1].hypotheses[0] for c in (half, full))
    assert 0 < abs(found.logprob - expected.logprob) < 0.3
