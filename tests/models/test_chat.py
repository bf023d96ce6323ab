"""System messages, examples and a template's switches, against `apply_chat_template`."""

import pytest
import transformers

from distsearch.models import preflight
from distsearch.models.text.codec import TextCodec
from distsearch.models.weights.loading import load_text_side
from distsearch.records import Decoding, UserError
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.manifest import read_manifest
from distsearch.runs.reader import Run
from distsearch.runs.storage import Storage
from tests import unusual
from tests.checkpoints import TOKENS
from tests.models.reference import forced_logprob
from tests.program import distsearch
from tests.searched import searched_run

TURNS = (
    "{% for m in messages %}{{ dict(system='a', user='b', assistant='c')[m.role] }} {{ m.content }} </s> {% endfor %}"
)
THINKS = TURNS + "{% if add_generation_prompt %}c {% if enable_thinking is false %}g h{% endif %}{% endif %}"
EXAMPLES = [{"user": "d e", "assistant": "f"}, {"user": "e", "assistant": "d d"}]


def template_ids(tokenizer, system, source, **options):
    turns = [("system", system), *(turn for example in EXAMPLES for turn in example.items()), ("user", source)]
    messages = [{"role": role, "content": text} for role, text in turns]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, **options).input_ids


def test_a_run_scores_the_templates_own_tokens_and_holds_to_them(tmp_path):
    model = unusual.chat(tmp_path / "model", THINKS)
    keys = dict(system="h g", examples=EXAMPLES, chat_option={"enable_thinking": "false"})
    uri = searched_run(tmp_path, model, **keys)
    plain, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(model), load_text_side(model)[0]
    records = list(Run(uri).records(lines=[1, 2]))
    assert len(records) == 8
    for record in records:
        ids, best = template_ids(tokenizer, "h g", record.source, enable_thinking=False), record.hypotheses[0]
        assert ids[-2:] == [TOKENS.index("g"), TOKENS.index("h")]
        assert best.logprob == pytest.approx(forced_logprob(plain, ids, best.token_ids), abs=1e-4)
    assert read_manifest(Storage(uri)).setups["default"].decoding == Decoding(max_length=4, **keys)
    assert distsearch("verify", uri).status == 0
    for key, other in dict(system="h", examples=EXAMPLES[:1], chat_option={}).items():
        with pytest.raises(UserError, match=f"{key} changed"):
            searched_run(tmp_path, model, **keys | {key: other})


def test_smollm2s_prompt_and_the_end_of_its_turn():
    text_side = load_text_side(fetch_model("HuggingFaceTB/SmolLM2-135M-Instruct").folder)
    codec = TextCodec(*text_side, Decoding(system="Be brief.", examples=EXAMPLES, prompt="Say: "))
    context = codec.encode_source("yes")
    assert list(context.decoder_ids) == template_ids(text_side[0], "Be brief.", "Say: yes")
    assert (text_side[0].decode(codec.stop_ids), codec.notices) == ("<|im_end|>", [])


def test_the_flags_turn_thinking_off(tmp_path):
    command = "search --json --max-length 2 --beams 1 --system h --model", unusual.chat(tmp_path, THINKS), "a"
    thinking, direct = distsearch(*command), distsearch(*command, "--chat-option", "enable_thinking=False")
    assert "--chat-option enable_thinking=false" in thinking.err and "think" not in direct.err
    assert thinking.objects[0]["hypotheses"] != direct.objects[0]["hypotheses"]


@pytest.mark.parametrize(
    ("template", "settings", "warning"),
    [
        (THINKS, dict(chat_option=dict(enable_thinking=True)), "enable_thinking=false"),
        (TURNS + "{% if thinking %}g{% endif %}", dict(chat=True), None),
        (TURNS + "<think>\n", dict(chat=True), "has no switch for that"),
        (TURNS, dict(chat_option=dict(enable_thinkng=False)), "no switch enable_thinkng"),
        (TURNS, {}, "add --chat"),
    ],
)
def test_warnings(template, settings, warning, tmp_path):
    found = preflight(unusual.chat(tmp_path, template), Decoding(**settings), [])
    assert [warning in each for each in found] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("template", "settings", "refusal"),
    [
        ("{{ messages[-1].content }}", dict(system="a"), "leaves out the system message"),
        ("{{ messages[-1].content }}", dict(examples=EXAMPLES), "leaves out the examples"),
        ("{{ raise_exception('No system role') if messages[1] }}" + TURNS, dict(system="a"), "No system role"),
        (TURNS, dict(chat_option=dict(tokenize=True)), "no switch of the template"),
        (TURNS, dict(examples=[{"user": "a"}]), "entry 1 must be"),
        (TURNS, dict(examples="ab"), "entry 1 must be"),
        (TURNS, dict(chat_option=["a"]), "must map names"),
        (None, dict(system="a"), "has no chat template"),
    ],
)
def test_refusals(template, settings, refusal, tmp_path):
    with pytest.raises(UserError, match=refusal):
        preflight(unusual.chat(tmp_path, template), Decoding(**settings), [])


def test_an_options_text_gets_its_type():
    given = dict(a="FALSE", b="3", c="low", d="null", e='["x"]', f="NaN", g='"true"')
    assert Decoding(chat_option=given).chat_option == given | dict(a=False, b=3, d=None, e=["x"])
