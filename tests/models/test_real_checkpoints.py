"""Published weights, against `transformers` and a plain Algorithm 1. The sentences are model-written."""

from functools import cache

import pytest
import transformers

from distsearch.models import load_checkpoint, preflight
from distsearch.records import Decoding, Tuning
from distsearch.runs.checkpoints import fetch_model
from tests.models.reference import forced_logprob, generated, search
from tests.plain_search import PlainSearch

T5 = "google-t5/t5-small"
GERMAN = Decoding(prompt="translate English to German: ")
SOURCES = ["The house is wonderful.", "Good night.", "She did not answer my last letter."]


@cache
def load(name):
    folder = fetch_model(name).folder
    seq2seq = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    loader = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    model = loader.from_pretrained(folder, dtype="float32")
    return model, transformers.AutoTokenizer.from_pretrained(folder), load_checkpoint(folder, "float32", Tuning())


@pytest.fixture(scope="module", autouse=True)
def _unload():
    yield
    load.cache_clear()


def token_ids(record):
    return [hypothesis.token_ids for hypothesis in record.hypotheses]


def assert_equal_to_transformers(name, sources, decoding, sizes):
    model, tokenizer, checkpoint = load(name)
    assert checkpoint.is_fast
    for (_, _, size), record in search(checkpoint, sources, decoding, beams=sizes).items():
        text = decoding.prompt + record.source
        if decoding.chat:
            ids = tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)
        ids = (ids if decoding.chat else tokenizer(text)).input_ids
        assert not record.capped or decoding.length_penalty
        assert token_ids(record) == generated(model, ids, size, decoding.max_length or 256, decoding.length_penalty)
        for hypothesis in record.hypotheses:
            assert hypothesis.logprob == pytest.approx(forced_logprob(model, ids, hypothesis.token_ids), abs=1e-3)


def test_t5_beams_equal_generate():
    assert_equal_to_transformers(T5, SOURCES, GERMAN, [1, 4, 12])


def test_t5_beams_equal_generate_under_a_length_penalty():
    decoding = Decoding(prompt=GERMAN.prompt, length_penalty=1.0, max_length=20)
    assert_equal_to_transformers(T5, SOURCES[2:], decoding, [1, 4])


def test_t5_exact_lists_equal_plain_algorithm_1():
    model, tokenizer, checkpoint = load(T5)
    for (_, _, size), record in search(checkpoint, SOURCES, GERMAN, exact=[1, 3]).items():
        plain = PlainSearch(model, checkpoint.bind(GERMAN).codec, record.source, size, budget=2000)
        expected = plain.run()
        assert plain.proven
        assert record.status == "proven"
        assert record.floor <= min(plain.states, record.states)
        assert token_ids(record) == [tokens for _, tokens in expected]
        for hypothesis in record.hypotheses:
            ids = tokenizer(GERMAN.prompt + record.source).input_ids
            assert hypothesis.logprob == pytest.approx(forced_logprob(model, ids, hypothesis.token_ids), abs=1e-3)


def test_t5_results_ignore_batch_size_pool_and_neighbours():
    checkpoint = load(T5)[2]
    together = search(checkpoint, SOURCES, GERMAN, batch_size=192, beams=[1, 10], exact=[1, 3])
    apart = search(checkpoint, SOURCES[::-1], GERMAN, batch_size=7, slots=330, beams=[1, 10], exact=[1, 3])
    for (line, *name), record in together.items():
        other = apart[len(SOURCES) + 1 - line, *name]
        assert (token_ids(other), other.floor, other.capped) == (token_ids(record), record.floor, record.capped)
        assert [h.score for h in other.hypotheses] == pytest.approx([h.score for h in record.hypotheses], abs=1e-4)


def test_one_translation_is_pinned():
    record = search(load(T5)[2], SOURCES[:1], GERMAN, exact=[1])[1, "exact", 1]
    assert (record.hypotheses[0].text, record.floor) == ("Das Haus ist wunderbar.", 6)


def test_t5_unknown_characters_are_counted_once_and_stay_visible():
    (warning,) = preflight(fetch_model(T5).folder, GERMAN, ["Plain.", "El niño", "{x}", "Ärger"])
    assert warning.startswith("3 of 4 sources")
    record = search(load(T5)[2], ["The boy."], GERMAN, references=["niño"])[1, "reference", 1]
    assert record.hypotheses[0].text == "ni<unk>o"


def test_t5_sources_past_its_positions_are_skipped():
    record = search(load(T5)[2], ["word " * 600], GERMAN, beams=[1])[1, "beam", 1]
    assert (record.status, record.reason) == ("skipped", "the source has 606 tokens with its prompt; the limit is 512")


def test_flan_t5_whose_config_wrongly_says_that_its_embeddings_are_tied():
    assert_equal_to_transformers("google/flan-t5-small", SOURCES[:2], GERMAN, [1, 4])


def test_distilgpt2_stops_at_a_newline():
    model, tokenizer, checkpoint = load("distilbert/distilgpt2")
    decoding = Decoding(prompt="Q: {source}\nA:", stop_at_newline=True, max_length=4)
    records = search(checkpoint, ["Is it raining?"], decoding, references=["No."], beams=[3], exact=[2], budget=200)
    assert tokenizer.decode(records[1, "reference", 1].hypotheses[0].token_ids) == " No.\n"
    assert records[1, "exact", 2].status == "proven"
    for hypothesis in (hypothesis for record in records.values() for hypothesis in record.hypotheses):
        expected = forced_logprob(model, tokenizer("Q: Is it raining?\nA:").input_ids, hypothesis.token_ids)
        assert hypothesis.logprob == pytest.approx(expected, abs=1e-3)
        assert tokenizer.decode(hypothesis.token_ids).startswith(hypothesis.text + "\n")


def test_distilgpt2_beams_equal_generate(monkeypatch):
    model, tokenizer, checkpoint = load("distilbert/distilgpt2")
    # It hardly ever writes its end-of-text token, so here a full stop ends an output.
    monkeypatch.setattr(model.generation_config, "eos_token_id", tokenizer.convert_tokens_to_ids("."))
    monkeypatch.setattr(checkpoint._text[2], "eos_token_id", model.generation_config.eos_token_id)
    assert_equal_to_transformers("distilbert/distilgpt2", ["Thank you very"], Decoding(), [1, 3])


@pytest.mark.large
@pytest.mark.parametrize("name", ["openai-community/gpt2", "EleutherAI/pythia-70m"])
def test_language_models_after_shared_examples(name):
    model, tokenizer, checkpoint = load(name)
    decoding = Decoding(prompt="Q: Is snow white?\nA: Yes.\n" * 12 + "Q: {source}\nA:", stop_at_newline=True)
    assert checkpoint.is_fast
    for record in search(checkpoint, ["Is coal white?", "Why?"], decoding, beams=[4], exact=[3], budget=300).values():
        ids = tokenizer(decoding.prompt.replace("{source}", record.source)).input_ids
        for hypothesis in record.hypotheses:
            # Pythia's logits lie near 1,000, where float32 has steps of 1e-4.
            assert hypothesis.logprob == pytest.approx(forced_logprob(model, ids, hypothesis.token_ids), abs=1e-2)


@pytest.mark.large
def test_bart_large_cnn():
    text = "The council met on Monday. It agreed to close the old bridge. Repairs will take two years."
    assert_equal_to_transformers("facebook/bart-large-cnn", [text], Decoding(), [1, 4])


@pytest.mark.large
def test_smollm2_with_its_chat_template():
    decoding = Decoding(prompt="Answer in one short sentence. ", chat=True)
    sources = ["What is the capital of France?", "How many legs does a cat have?"]
    assert_equal_to_transformers("HuggingFaceTB/SmolLM2-135M-Instruct", sources, decoding, [1, 4])
