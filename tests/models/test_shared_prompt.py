"""What lines' prompts have in common is read once, and changes no score."""

import random

import pytest

from distsearch.models import Checkpoint
from distsearch.models.fast import seats
from distsearch.records import Decoding
from tests.architectures import tiny_model
from tests.checkpoints import EOS, FAMILIES, TOKENS, random_model, tokenizer_for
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
    "family", ["llama", "qwen3", "gpt2", "gpt_oss", "deepseek_v3", "gemma2", "gemma3", "phi3", "qwen3_5", "bloom"]
)
def test_lists_equal_brute_force(family, monkeypatch):
    monkeypatch.setattr(seats, "CPU_GROUP_COST", 30)  # so that some rows attend in groups, and some alone
    model = random_model(family) if family in FAMILIES else tiny_model(family)
    tokenizer, decoding = tokenizer_for(family, model), Decoding(prompt=PROMPT, max_length=3)
    checkpoint = Checkpoint(model, tokenizer, "float32")
    records = search(checkpoint, ["a b", "c", "h g f e d c b a"], decoding, exact=[20])
    assert_scores_are_true(records, model, tokenizer, PROMPT)
    ids = tokenizer(PROMPT.replace("{source}", "a b")).input_ids
    truth = enumerate_all(continuations_of(model, ids, range(1, len(TOKENS))), [EOS], 1, 3)
    assert records[1, "exact", 20].status == "proven"
    assert_claims_hold(records[1, "exact", 20], truth, 20, 3, 0, epsilon=1e-4)


DOCUMENTS = "a b c d e f g h " * 3, "h g f e d c b a " * 3
QUESTIONS = [f"{document}{word} {word}" for word in "abcd" for document in DOCUMENTS]


def tokens_read(family, sources, **options):
    """By the search itself, apart from the tree's nodes."""
    model, counts, decoding = random_model(family), [], Decoding(max_length=1)
    tokenizer = tokenizer_for(family, model)
    checkpoint = Checkpoint(model, tokenizer, "float32")
    bound = checkpoint.bind(decoding)
    start, checkpoint.bind = bound.start, lambda _: bound
    embedding = (model.get_encoder() if model.config.is_encoder_decoder else model).get_input_embeddings()

    def start_and_count(*arguments):
        with embedding.register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel())):
            start(*arguments)

    bound.start = start_and_count
    assert_scores_are_true(search(checkpoint, sources, decoding, beams=[1], **options), model, tokenizer, "{source}")
    return sum(counts)


@pytest.mark.parametrize("batch_size", [1, 32])  # the lines run one after another, or together
@pytest.mark.parametrize(("family", "most"), [("llama", 1 + 2 * 24 + 8), ("bloom", 65), ("qwen3_5", 2 * 57)])
def test_a_document_is_read_once_for_all_its_questions(family, most, batch_size):
    """A recurrent model reads it a second time, once it knows where the questions part. BLOOM reads each root too."""
    assert 57 <= tokens_read(family, QUESTIONS, batch_size=batch_size) <= most


def test_equal_sources_are_encoded_once():
    assert tokens_read("t5", [*DOCUMENTS] * 3) == 2 * 25


@pytest.mark.parametrize("family", ["llama", "qwen3_5", "jamba", "t5"])
def test_a_small_pool_gives_the_slots_of_earlier_prompts_to_later_ones(family):
    draw = random.Random(0)
    sources = [" ".join(draw.choices("ab", k=draw.randint(1, 9))) for _ in range(30)]
    assert tokens_read(family, sources, slots=30, batch_size=3)


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_a_prompt_may_have_8192_tokens(family):
    model = random_model(family, max_position_embeddings=10_000, num_attention_heads=2)
    tokenizer, prompt = tokenizer_for(family, model), "a b c " * 100 + "{source}"
    longest = 8192 if family == "llama" else 700
    sources = [("d e f g h " * 1700)[: 2 * (longest - 301)], "h " * 96, "e"]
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
