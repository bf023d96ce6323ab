"""The generic path uses the model's own cache where that gives the scores of teacher forcing, and only there."""

import pytest

from distsearch.models import Checkpoint
from distsearch.models.generic.cached import CachedModel
from distsearch.records import Decoding
from tests.architectures import tiny_model
from tests.checkpoints import TOKENS, random_model, tokenizer_for, word_tokenizer
from tests.models.reference import forced_logprob, search


@pytest.mark.parametrize(
    ("build", "is_cached"),
    [
        (lambda: random_model("bloom"), True),
        (lambda: random_model("mvp"), True),
        (lambda: tiny_model("llama4_text"), True),  # its chunks are shorter than the outputs
        (lambda: tiny_model("rwkv"), False),
        # With a cache, this model would count a position for the padding id.
        (lambda: random_model("m2m_100", pad_token_id=TOKENS.index("d")), False),
    ],
)
def test_long_outputs_in_a_small_pool_equal_teacher_forcing(build, is_cached):
    model = build()
    tokenizer = tokenizer_for("", model)
    checkpoint = Checkpoint(model, tokenizer, "float32")
    assert isinstance(checkpoint.path, CachedModel) == is_cached and not checkpoint.is_fast
    decoding = Decoding(min_length=12, max_length=12)
    for record in search(checkpoint, ["a b", "c d", "e f g h"], decoding, ["d a d b"], slots=45, beams=[4]).values():
        assert record.hypotheses
        for hypothesis in record.hypotheses:
            expected = forced_logprob(model, tokenizer(record.source).input_ids, hypothesis.token_ids)
            assert hypothesis.logprob == pytest.approx(expected, abs=1e-3)


def test_a_step_reads_one_token_for_each_row():
    model, widths = random_model("bloom"), []
    checkpoint = Checkpoint(model, word_tokenizer("<s> $A"), "float32")
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: widths.append(ids[0].shape[1]))
    search(checkpoint, ["a b c d e f g h"], Decoding(min_length=9, max_length=9), beams=[3])
    assert set(widths[widths.index(9) + 1 :]) == {1}
