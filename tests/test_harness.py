"""`harness_model` against lm-evaluation-harness's own `hf` backend."""

import json
import os
from importlib.util import find_spec

import pytest

import distsearch
from tests import unusual
from tests.checkpoints import save_checkpoint

pytestmark = [
    pytest.mark.skipif(not find_spec("lm_eval") and os.environ.get("CI") != "true", reason="lm-eval is not installed"),
    pytest.mark.filterwarnings("ignore"),
]
TEMPLATE = (
    "{% for m in messages %}{{ m.role[0] }} {{ m.content }} {% endfor %}{% if add_generation_prompt %}h{% endif %}"
)


def both(folder, **options):
    from lm_eval.models.huggingface import HFLM

    return distsearch.harness_model(folder, pool_mb=8, **options), HFLM(str(folder), device="cpu", **options)


def ask(model, kind, arguments):
    from lm_eval.api.instance import Instance

    return getattr(model, kind)([Instance(kind, {}, each, index) for index, each in enumerate(arguments)])


@pytest.mark.parametrize(("family", "max_length"), [("llama", 12), ("t5", 12), ("gpt2", None)])
def test_its_answers_are_those_of_the_hf_backend(family, max_length, tmp_path):
    ours, theirs = both(save_checkpoint(tmp_path, family), max_length=max_length)
    prompts = ["a b c d e f", "a b c d e g h", "a b c d e " * 12 + "c"]
    asked = [(prompt, {"until": until, "max_gen_toks": 6}) for prompt in prompts for until in (["b"], ["e c", "h h"])]
    texts = ask(theirs, "generate_until", asked)
    found = ask(ours, "generate_until", asked)
    # For an encoder-decoder, `hf` goes past max_gen_toks by the prompt's length.
    assert (all(map(str.startswith, texts, found)) if family == "t5" else found == texts) and any(found)

    pairs = [(prompt, option) for prompt in [*prompts, "b ", ""] for option in (" a", " a b c", " h </s> g")]
    pairs += [(prompt, f" {text.split()[0]}") for (prompt, _), text in zip(asked, texts, strict=True) if text.strip()]
    (found, greedy), (true, truly_greedy) = (
        zip(*ask(each, "loglikelihood", pairs), strict=True) for each in (ours, theirs)
    )
    assert found == pytest.approx(true, abs=1e-3) and greedy == truly_greedy and (any(greedy) or family == "t5")

    documents = [("a b",), ("a b c d e f g h " * 14,)]
    assert ask(ours, "loglikelihood_rolling", documents) == pytest.approx(
        ask(theirs, "loglikelihood_rolling", documents), abs=1e-3
    )
    with pytest.raises(distsearch.UserError, match="greedy here"):
        ask(ours, "generate_until", [("a", {"do_sample": True, "temperature": 0.7})])


def test_it_applies_the_chat_template(tmp_path):
    ours, theirs = both(unusual.chat(tmp_path, TEMPLATE))
    turns = [{"role": "user", "content": "a b"}, {"role": "assistant", "content": "c"}]
    for arguments in ((turns[:1], True), (turns, False)):
        assert ours.apply_chat_template(*arguments) == theirs.apply_chat_template(*arguments)
    assert ours.chat_template(True) == TEMPLATE


@pytest.mark.large
def test_a_task_gets_the_same_scores(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    import lm_eval
    from lm_eval.tasks import TaskManager

    rows = [
        {"q": f"{a} {b}", "options": ["a b", "c d e", "f", "g h"], "answer": n % 4}
        for n, (a, b) in enumerate(zip("abcdefgh", "hgfedcba", strict=True))
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    task = {
        **{"task": "letters", "dataset_path": "json", "dataset_kwargs": {"data_files": str(tmp_path / "rows.json")}},
        **{"test_split": "train", "fewshot_split": "train", "output_type": "multiple_choice"},
        **{
            "doc_to_text": "q",
            "doc_to_choice": "options",
            "doc_to_target": "answer",
            "metric_list": [{"metric": "acc"}],
        },
    }
    scores = []
    for model in both(unusual.chat(tmp_path / "model", TEMPLATE)):
        options = dict(num_fewshot=2, apply_chat_template=True, task_manager=TaskManager(include_defaults=False))
        samples = lm_eval.simple_evaluate(model, tasks=[dict(task)], **options)["samples"]["letters"]
        scores.append([logprob for sample in samples for logprob, _ in sample["filtered_resps"]])
    assert len(scores[0]) == 32 and scores[0] == pytest.approx(scores[1], abs=1e-3)
