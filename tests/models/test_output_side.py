"""Which tokens an output may hold, and which start and end it, on checkpoints that are unlike the usual ones."""

import json
import math
from datetime import datetime
from pathlib import Path

import pytest
import torch
import transformers
from tokenizers import Tokenizer

from distsearch.models import Checkpoint, load_checkpoint, preflight
from distsearch.models.text import generation
from distsearch.models.text.chat import CHAT_DATE
from distsearch.models.text.codec import TextCodec
from distsearch.models.weights.loading import load_text_side, load_weights
from distsearch.records import Decoding, Tuning, UserError
from tests import unusual
from tests.architectures import tiny_model
from tests.checkpoints import BOS, EOS, PAD, TOKENS, random_model, save_checkpoint, word_tokenizer
from tests.models.reference import forced_logprob, forced_logprobs, search
from tests.search.synthetic import enumerate_all


def found(folder, source="a b", references=(), **settings):
    """All outputs of one or two tokens, by their ids, and the references."""
    checkpoint = load_checkpoint(folder, "float32", Tuning()) if isinstance(folder, Path) else folder
    short = search(checkpoint, [source], Decoding(max_length=2, **settings), exact=[100])[1, "exact", 100]
    assert short.status == "proven"
    records = search(checkpoint, [source], Decoding(**settings), references) if references else {}
    return {each.token_ids: each for each in short.hypotheses}, [records[key].hypotheses[0] for key in sorted(records)]


def training_logprob(model, source_ids, labels):
    labels = torch.tensor([labels])
    return -model.eval()(input_ids=torch.tensor([source_ids]), labels=labels).loss.item() * labels.shape[1]


def codec_of(folder, **settings):
    return TextCodec(*load_text_side(folder), Decoding(**settings))


def test_marian_with_two_vocabularies(tmp_path):
    folder = unusual.two_vocabulary_marian(tmp_path)
    outputs, (reference,) = found(folder, references=[unusual.GERMAN])
    assert set(outputs) == {(0,), *((token, 0) for token in range(1, 10))}
    assert (outputs[6, 0].text, reference.text) == ("d", unusual.GERMAN)
    batch = load_text_side(folder)[0]("a b", text_target=unusual.GERMAN)
    assert list(reference.token_ids) == batch["labels"]
    expected = training_logprob(load_weights(folder, "float32"), batch["input_ids"], batch["labels"])
    assert reference.logprob == pytest.approx(expected, abs=1e-4)


def test_fsmt_with_two_vocabularies(tmp_path):
    folder = unusual.two_vocabulary_fsmt(tmp_path)
    outputs, (reference,) = found(folder, references=["b zx y"])
    assert set(outputs) == {(2,), *((token, 2) for token in (0, 3, 4, 5, 6, 7, 8))}
    assert (reference.token_ids, reference.text) == ((8, 6, 4, 5, 2), "b zx y")
    inputs = dict(input_ids=torch.tensor([[4, 5, 2]]), decoder_input_ids=torch.tensor([[2, 8, 6, 4, 5]]))
    logprobs = load_weights(folder, "float32").eval()(**inputs, use_cache=False).logits[0].log_softmax(-1)
    assert reference.logprob == pytest.approx(logprobs[range(5), reference.token_ids].sum().item(), abs=1e-4)
    assert codec_of(folder).encode_pairs(["a b"], ["b zx y"]) == [([4, 5, 2], reference.token_ids)]


def test_two_vocabularies_need_a_tokenizer_that_has_both(tmp_path):
    save_checkpoint(tmp_path, "marian", decoder_vocab_size=30, share_encoder_decoder_embeddings=False)
    with pytest.raises(UserError, match="reads 12 tokens and writes 30 others"):
        preflight(tmp_path, Decoding(), [])


@pytest.mark.parametrize("family", ["bart", "encoder-decoder"])
def test_an_unforced_start_token_is_scored_but_not_shown(family):
    model = random_model("bart") if family == "bart" else tiny_model(family)
    model.generation_config.forced_bos_token_id = None
    checkpoint = Checkpoint(model, word_tokenizer("<s> $A </s>"), "float32")
    outputs, (reference,) = found(checkpoint, references=["c d"])
    assert (reference.token_ids, reference.text, outputs[BOS, EOS].text) == ((BOS, 6, 7, EOS), "c d", "")
    assert reference.logprob == pytest.approx(training_logprob(model, [BOS, 4, 5, EOS], [BOS, 6, 7, EOS]), abs=1e-4)


def test_training_decides_the_start_and_the_end_where_the_generation_config_differs(tmp_path):
    unusual.with_generation(tmp_path, "pegasus", decoder_start_token_id=BOS, eos_token_id=4)
    start, end = preflight(tmp_path, Decoding(), [])
    assert "start from '</s>', as in training" in start and "also end at '</s>'" in end
    _, (reference,) = found(tmp_path, references=["c"])
    expected = training_logprob(load_weights(tmp_path, "float32"), [4, 5, EOS], [6, EOS])
    assert (reference.token_ids, reference.logprob) == ((6, EOS), pytest.approx(expected, abs=1e-4))


@pytest.mark.parametrize(
    ("template", "settings", "message"),
    [
        ("<s> $A </s>", dict(suppress_tokens=[BOS]), "start with '<s>', which the generation config bans"),
        ("</s> $A </s>", {}, "start with '</s>', which ends an output"),
        ("$A </s>", dict(eos_token_id=99, decoder_start_token_id=99), None),
    ],
)
def test_labels_must_lie_in_the_search_space(template, settings, message, tmp_path):
    word_tokenizer(template).save_pretrained(unusual.with_generation(tmp_path, **settings))
    if message is None:
        assert codec_of(tmp_path).stop_ids == [EOS]
        return
    with pytest.raises(UserError, match=message):
        preflight(tmp_path, Decoding(), [])


def test_labels_must_decode_to_their_text():
    class Mismatched(transformers.ByT5Tokenizer):
        def _convert_id_to_token(self, index):
            return super()._convert_id_to_token(index + 1)

    model = random_model("t5", vocab_size=128)
    with pytest.raises(UserError, match=r"does not turn text such as .* into tokens"):
        TextCodec(Mismatched(extra_ids=0), model.config, model.generation_config, Decoding())


@pytest.mark.parametrize("family", ["llama", "t5", "m2m_100"])
def test_a_padding_id_that_names_a_word_shuts_nothing_out(family, tmp_path):
    unusual.padding_is_a_word(tmp_path, family)
    outputs, (reference,) = found(tmp_path, references=["d d c"])
    assert (7, EOS) in outputs and (PAD, EOS) not in outputs
    source = [BOS, 4, 5] if family == "llama" else [4, 5, EOS]
    expected = forced_logprob(load_weights(tmp_path, "float32").eval(), source, reference.token_ids)
    assert reference.logprob == pytest.approx(expected, abs=1e-4)


def test_a_word_that_the_tokenizer_pads_with_is_still_a_word():
    tokenizer = word_tokenizer("<s> $A")
    tokenizer.pad_token = "d"
    assert (7, EOS) in found(Checkpoint(random_model("llama"), tokenizer, "float32"))[0]


def test_a_vocabulary_with_gaps_keeps_its_top_ids(tmp_path):
    save_checkpoint(tmp_path, "llama", vocab_size=20)
    content = json.loads((tmp_path / "tokenizer.json").read_text())
    content["model"]["vocab"] |= {"g": 17, "h": 19}
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    assert Tokenizer.from_file(str(tmp_path / "tokenizer.json")).get_vocab_size() == 12
    outputs, _ = found(tmp_path)
    assert {ids[0] for ids in outputs} == {*range(1, 10), 17, 19}
    assert outputs[19, EOS].text == "h"


def test_every_key_of_a_generation_config_has_a_fate_that_the_docs_state():
    docs = (Path(__file__).parents[2] / "docs/models.md").read_text()
    keys = {key for key in transformers.GenerationConfig().to_dict() if not key.startswith("_")}
    assert len(keys) > 50
    assert [key for key in sorted(keys - set(generation.MECHANICS)) if f"`{key}`" not in docs] == []


def test_bans_are_obeyed(tmp_path):
    unusual.with_generation(tmp_path, begin_suppress_tokens=[EOS, 4], sequence_bias=[[[5], -math.inf]])
    assert preflight(tmp_path, Decoding(), []) == []
    outputs, (reference,) = found(tmp_path, references=["c a"])
    assert {ids[0] for ids in outputs} == {2, 3, *range(6, 12)}
    logprobs = forced_logprobs(load_weights(tmp_path, "float32").eval(), [4, 5, EOS], (6, 4)).clone()
    logprobs[0, [EOS, 4]] = logprobs[:, 5] = -math.inf
    assert reference.logprob == pytest.approx(logprobs.log_softmax(-1)[range(3), (6, 4, EOS)].sum().item(), abs=1e-4)


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_bad_words_of_several_tokens_are_never_completed(family, tmp_path):
    words = [[4, EOS], [5, 6], [6, 6, 7], [4, 5, 8], [PAD, 9], [2], [3], [10], [11]]  # two may begin before the output
    unusual.with_generation(tmp_path, family, bad_words_ids=words[1:], sequence_bias=[[words[0], -math.inf]])
    assert preflight(tmp_path, Decoding(), []) == []
    model, ban = load_weights(tmp_path, "float32").eval(), transformers.NoBadWordsLogitsProcessor(words)
    model.generation_config.bad_words_ids = None
    context = codec_of(tmp_path).encode_source("a b")

    def continuations(prefix, logprob):
        after = forced_logprobs(model, context.encoder_ids or context.decoder_ids, prefix)[-1:]
        after = (logprob + ban(torch.tensor([context.decoder_ids + prefix]), after).log_softmax(1)[0]).tolist()
        return [((*prefix, token), after[token]) for token in range(EOS, len(TOKENS)) if after[token] > -math.inf]

    expected = enumerate_all(continuations, [EOS], 1, 4).outputs
    assert (7, 6, 7, EOS) in expected and (6, 6, 7, EOS) not in expected

    checkpoint = load_checkpoint(tmp_path, "float32", Tuning())
    for slots in (2000, 30):  # in the small pool, prefixes lose their slots and get others
        records = search(checkpoint, ["c", "a b"], Decoding(max_length=4), batch_size=8, slots=slots, exact=[500])
        listed = {each.token_ids: each.logprob for each in records[2, "exact", 500].hypotheses}
        assert listed == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("t5", dict(forced_decoder_ids=[[1, 5]])),
        ("t5", dict(sequence_bias=[[[4], 3.0]])),
        ("t5", dict(a_later_key=3)),
        ("llama", dict(forced_bos_token_id=5)),
        ("llama", dict(stop_strings=["c"], guidance_scale=2.0)),
    ],
)
def test_rules_that_are_ignored_get_a_warning(family, settings, tmp_path):
    (warning,) = preflight(unusual.with_generation(tmp_path, family, **settings), Decoding(), [])
    assert "ignores" in warning and all(key in warning for key in settings)
    assert found(tmp_path) == found(save_checkpoint(tmp_path / "plain", family))


def test_a_model_whose_generate_does_something_else_is_refused(monkeypatch):
    model = random_model("gpt2")
    prepare = model.prepare_inputs_for_generation

    def shifted(input_ids, attention_mask=None, **options):
        inputs = prepare(input_ids, attention_mask=attention_mask, **options)
        return inputs | {"position_ids": inputs["position_ids"] + 1}

    monkeypatch.setattr(model, "prepare_inputs_for_generation", shifted)
    with pytest.raises(UserError, match="`generate` differs from its teacher-forced scores"):
        Checkpoint(model, word_tokenizer("<s> $A"), "float32").bind(Decoding())


def test_a_chat_template_gets_a_fixed_date(tmp_path):
    form = "%A, %-d %b %Y %H:%M"
    unusual.chat(tmp_path, f"\n{{{{ strftime_now('{form}') | upper }}}} {{{{ messages[0].content }}}}")
    assert codec_of(tmp_path, chat=True).chat.prompt("a") == "\nWEDNESDAY, 1 JAN 2025 00:00 a"
    assert datetime(2025, 1, 1) == CHAT_DATE


@pytest.mark.parametrize(
    "template",
    [
        "g {{ raise_exception('no') if messages[0].content is string else messages[0].content[0].text }}",
        "g {% for part in messages[0].content %}{{ part.text }}{% endfor %}",  # drops a string in silence
    ],
)
def test_a_chat_template_may_want_parts(template, tmp_path):
    assert codec_of(unusual.chat(tmp_path, template), chat=True).encode_source("a b").decoder_ids == (10, 4, 5)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('a system message is needed') }}", "fails: a system message is needed"),
        ("{% if %}", "the chat template fails"),
        ("g h", "leaves out the user's message"),
        ("{{ ['a', 'b'] | random }} {{ messages[0].content }}", "draws random text"),
    ],
)
def test_a_chat_template_that_cannot_work_is_refused(template, message, tmp_path):
    with pytest.raises(UserError, match=message):
        preflight(unusual.chat(tmp_path, template), Decoding(chat=True), [])


def test_a_chat_template_that_fails_on_one_line_skips_it(tmp_path):
    unusual.chat(tmp_path, "{{ raise_exception('no h') if 'h' == messages[0].content else messages[0].content }}")
    records = search(load_checkpoint(tmp_path, "float32", Tuning()), ["a", "h"], Decoding(chat=True), beams=[1])
    assert (records[1, "beam", 1].status, records[2, "beam", 1].reason) == ("done", "the chat template fails: no h")


def test_a_chat_reference_ends_as_its_template_ends_a_turn(tmp_path):
    _, (reference,) = found(unusual.chat(tmp_path, unusual.TURNS, eos_token_id=[EOS, 11]), references=["c"], chat=True)
    assert (reference.token_ids, reference.text) == ((6, TOKENS.index("h")), "c")


def test_longrope_is_exact_on_either_side_of_its_threshold_and_never_crosses_it():
    factors = dict(short_factor=[1.0, 1.0], long_factor=[4.0, 8.0], original_max_position_embeddings=16)
    model = random_model("llama", rope_parameters=dict(rope_type="longrope", rope_theta=100.0, **factors))
    tokenizer, sources = word_tokenizer("<s> $A"), ["a " * 11, "a " * 13, "a " * 16]
    records = search(Checkpoint(model, tokenizer, "float32"), sources, Decoding(max_length=4, min_length=4), beams=[2])
    assert "longrope" in records[2, "beam", 2].reason
    for line in (1, 3):
        best = records[line, "beam", 2].hypotheses[0]
        expected = forced_logprob(model, tokenizer(sources[line - 1]).input_ids, best.token_ids)
        assert best.logprob == pytest.approx(expected, abs=1e-4)
