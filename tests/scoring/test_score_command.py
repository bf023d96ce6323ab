"""Choosing metrics and lines, and the warnings about scores that were probably not meant."""

import importlib.util
import unicodedata

import pytest
import sacrebleu

from distsearch.corpus import Selection
from tests.program import distsearch, write

REFERENCES = [f"Das Mädchen Nummer {n} läuft schnell nach Hause." for n in range(1, 9)]
OUTPUTS = [f"Das Mädchen Nummer {n} läuft {'sehr ' * n}nach Hause." for n in range(1, 9)]
EDIT = "|||REQUIRED|||-NONE-|||"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("ref", *REFERENCES)
    write("hyp", *OUTPUTS)
    write("nfd", *(unicodedata.normalize("NFD", text) for text in REFERENCES))
    write("blank", *REFERENCES[:3], *[""] * 5)
    write("one-blank", "", *REFERENCES[1:])
    write("zh", "我们明天早上坐火车去北京。")
    write("zh2", "我们明天上午坐火车去北京。")
    write("ja", "わたしは明日の朝、電車で行きます。")


def test_several_metrics_give_one_object_a_line():
    done = distsearch("score hyp --reference ref --metric ter --metric chrf --metric bleu --metric ter --json")
    theirs = {"ter": sacrebleu.corpus_ter, "chrf": sacrebleu.corpus_chrf, "bleu": sacrebleu.corpus_bleu}
    expected = [(name, score(OUTPUTS, [REFERENCES]).score) for name, score in theirs.items()]
    assert ([(each["metric"], each["score"]) for each in done.objects], done.err) == (expected, "")


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ("--first 2", [1, 2]),
        ("--lines 2,6-7", [2, 6, 7]),
        ("--sample 3 --seed 5", Selection(sample=3, seed=5).choose(8)),
    ],
)
def test_a_partial_run_is_scored_on_its_own_lines(flags, lines):
    write("export", *(text if line in lines else "" for line, text in enumerate(OUTPUTS, 1)))
    write("short", *(OUTPUTS[line - 1] for line in lines))
    expected = sacrebleu.corpus_bleu([OUTPUTS[n - 1] for n in lines], [[REFERENCES[n - 1] for n in lines]]).score
    for name in ("export", "short", "hyp"):
        done = distsearch(f"score {name} --reference ref --json {flags}")
        assert (done.objects[0]["score"], done.objects[0]["sentences"], done.err) == (expected, len(lines), "")
    assert "outputs are empty; if only some lines were searched" in distsearch("score export --reference ref").err
    assert distsearch("score short --reference ref --first 5").status == 2


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("score hyp --reference nfd", "differ in Unicode normal form on 8 line(s)"),
        ("uncertainty ref nfd", "differ in Unicode normal form on 8 line(s)"),
        ("score nfd --reference nfd", None),
        ("score hyp --reference ref --reference blank", "reference 2 is blank on 5 of 8 lines"),
        ("uncertainty ref blank", "reference 2 is blank on 5 of 8 lines"),
        ("uncertainty ref one-blank", None),
        ("score zh --reference zh2", "--bleu-tokenizer"),
        ("score ja --reference ja", "--bleu-tokenizer"),
        ("score zh --reference zh2 --metric wer-exact", "WER-exact splits only at spaces"),
        ("score zh --reference zh2 --metric wer", None),
        ("score zh --reference zh2 --target-lang zh-TW --metric bleu --metric chrf", None),
        ("uncertainty zh zh2", "--unit char"),
        ("uncertainty zh zh2 --unit char", None),
    ],
)
def test_warnings(command, warning):
    done = distsearch(command)
    assert done.status == 0 and done.out
    assert warning in done.err if warning else done.err == ""


@pytest.mark.skipif(bool(importlib.util.find_spec("MeCab")), reason="the Japanese tokeniser is installed")
def test_a_tokeniser_names_the_package_that_it_needs():
    done = distsearch("score ja --reference ja --target-lang ja_XX")
    assert done.status == 2 and "pip install 'sacrebleu[ja]'" in done.err


def test_m2_under_any_name_and_with_the_target_lines_of_the_chinese_sets():
    first = ["S 他 高 心 。", "T0-A0 他 很 高 兴 。", f"A 1 1|||M|||很{EDIT}0", f"A 2 3|||S|||兴{EDIT}0"]
    write("gold", *first, "", "S 好 。", "T0 没有错误", f"A -1 -1|||noop|||-NONE-{EDIT}0")
    write("out", "他高兴。", "好。")
    assert "add --retokenize" in distsearch("score out --reference gold --metric m2").err
    (result,) = distsearch("score out --reference gold --metric m2 --retokenize --json").objects
    assert [result[name] for name in ("precision", "recall", "score")] == [100, 50, pytest.approx(250 / 3)]


def test_u_leaves_out_a_line_with_one_reference():
    write("refs.jsonl", '{"r": ["a b", "a c"]}', '{"r": ["a"]}')
    done = distsearch("uncertainty refs.jsonl#r --json")
    assert done.objects == [{"mean": 0.5, "sem": None, "sentences": [0.5, None]}]
    assert "1 of 2 lines have fewer than two references" in done.err
