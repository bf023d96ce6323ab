"""Hybrid and recurrent models keep a state for each node, as far as the pool has room."""

import pytest

from distsearch.models import Checkpoint
from distsearch.models.fast import pooled, states
from distsearch.records import Decoding
from tests.architectures import tiny_model
from tests.checkpoints import EOS, TOKENS, word_tokenizer
from tests.models.reference import continuations_of, forced_logprob, search
from tests.search.synthetic import assert_claims_hold, enumerate_all

TOKENIZER = word_tokenizer("<s> $A")


@pytest.fixture(scope="module", params=["qwen3_next", "jamba", "mamba", "falcon_h1"])
def model(request):
    return tiny_model(request.param)


def test_lists_equal_brute_force_when_few_states_fit(model, monkeypatch):
    monkeypatch.setattr(pooled, "slots_per_state", lambda *_: 16)
    monkeypatch.setattr(pooled, "CPU_PROMPT_ROWS", 4)
    again, lacking = [], states.States.lacking
    monkeypatch.setattr(states.States, "lacking", lambda *args: again.append(lacking(*args)) or again[-1])
    checkpoint, prompt = Checkpoint(model, TOKENIZER, "float32"), "b c d e f g "
    records = search(checkpoint, ["a b c d e f", "h"], Decoding(prompt=prompt, max_length=3), exact=[40], slots=300)
    assert checkpoint.is_fast and any(rows.size for rows in again)
    for record in records.values():
        continuations = continuations_of(model, TOKENIZER(prompt + record.source).input_ids, range(1, len(TOKENS)))
        assert record.status == "proven"
        assert_claims_hold(record, enumerate_all(continuations, [EOS], 1, 3), 40, 3, 0, epsilon=2e-5)


def test_a_prompt_is_read_once_and_a_row_is_one_token(model):
    checkpoint, widths = Checkpoint(model, TOKENIZER, "float32"), []
    decoding, bind = Decoding(min_length=20, max_length=20), checkpoint.bind

    def bind_and_watch(decoding):
        bound = bind(decoding)
        widths.clear()
        return bound

    checkpoint.bind = bind_and_watch
    with model.get_input_embeddings().register_forward_hook(lambda _, ids, __: widths.append(ids[0].shape[1])):
        (record,) = search(checkpoint, ["a b c d e f g h"], decoding, beams=[3]).values()
    assert widths[0] >= 7 and widths[1:] == [1] * 20
    for found in record.hypotheses:
        expected = forced_logprob(model, TOKENIZER(record.source).input_ids, found.token_ids)
        assert found.logprob == pytest.approx(expected, abs=1e-4)
