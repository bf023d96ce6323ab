"""Each line's own fields, choices and terms, and continuations: from a user's files to the report."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas
import pydantic
import pytest
import transformers

import distsearch as api
from distsearch.corpus.cells import read_cells
from distsearch.corpus.files import open_directly
from distsearch.runs.reader import Run
from tests import unusual
from tests.audit.forgery import copy_with, verify, with_results
from tests.models.reference import forced_logprob
from tests.program import distsearch, write
from tests.searched import REFERENCES, SOURCES, searched_run

OPTIONS = [["b", "c a"], ["a c", "é", "a"], ["c", "ab"], ["a"], ["b b", "b"]]
HINTS = ["a", "b", "c", "a", "ab"]
SEARCH = "search --source=rows.jsonl#text --max-length=5 --pool-mb=8 --json"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return unusual.split_characters(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def logprob(model):
    """Of a text's usual tokens after a prompt, by `transformers`."""
    plain, tokenizer = (
        each.from_pretrained(model) for each in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    return lambda prompt, text: forced_logprob(
        plain, tokenizer.encode(prompt), tokenizer.encode(text) if isinstance(text, str) else text
    )


@pytest.fixture(autouse=True)
def _rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pandas.DataFrame({"text": SOURCES, "options": OPTIONS, "hint": HINTS}).to_json(
        "rows.jsonl", orient="records", lines=True
    )


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t.parquet", "t.csv", "t.tsv", "numpy.csv"])
def test_a_column_of_lists_is_read_as_pandas_saves_it(name):
    lists = [("a, b", "it's"), ("é",), (), ('"', "\\")]
    table = pandas.DataFrame({"id": list("wxyz"), "x": list(map(list, lists))})
    table.to_json("t.jsonl", orient="records", lines=True), table.to_json("t.json", orient="records")
    table.to_parquet("t.parquet"), table.to_csv("t.csv"), table.to_csv("t.tsv", sep="\t")
    pandas.read_parquet("t.parquet").to_csv("numpy.csv")
    assert read_cells(f"{name}#x", open_directly) == lists


def test_tuples_and_lists_of_numbers_are_lists_too():
    pandas.DataFrame({"x": [("a", "b"), ("c",)], "n": [[1, -2], [3.5, 4]], "t": ["[1]", '("a")']}).to_csv("t.csv")
    found = [read_cells(f"t.csv#{column}", open_directly) for column in "xnt"]
    assert found == [[("a", "b"), ("c",)], [("1", "-2"), ("3.5", "4")], ["[1]", '("a")']]


@pytest.mark.parametrize("flags", ["--choices=rows.jsonl#options", "--pattern={options}"])
def test_each_line_has_its_own_prompt_and_options(model, logprob, flags):
    fields = "--field=hint=rows.jsonl#hint --field=options=rows.jsonl#options --prompt={hint}{options}{source}{c}"
    records = distsearch(f"{SEARCH} {flags} {fields} --exact=99 --model", model).objects
    assert [record["status"] for record in records] == ["proven"] * 3 + ["skipped", "proven"]
    for record, hint, options in zip(records, HINTS, OPTIONS, strict=True):
        assert {each["text"].strip() for each in record["hypotheses"]} == set(options if record["source"] else ())
        for best in record["hypotheses"][:1]:
            prompt = hint + "\n".join(options) + record["source"] + "{c}"
            assert best["logprob"] == pytest.approx(logprob(prompt, best["token_ids"]), abs=1e-4)


def test_the_command_python_and_plan_agree_on_terms(model):
    flags = f"--terms=rows.jsonl#options --lines=1,3 --exact=1 --model={model}"
    records = distsearch(f"{SEARCH} {flags}").objects
    searcher = api.load_model(model, max_length=5, pool_mb=8)
    results = searcher.search(SOURCES[0:3:2], terms=OPTIONS[0:3:2])
    for record, result, terms in zip(records, results, OPTIONS[0:3:2], strict=True):
        assert record["status"] == "proven" and record["hypotheses"][0]["text"] == result.exact[1].hypotheses[0].text
        assert all(term in record["hypotheses"][0]["text"] for term in terms)
    (plan,) = distsearch(f"{SEARCH.replace('search', 'plan')} {flags}").objects
    for foretold, record in zip(plan["setups"]["default"]["sentences"], records, strict=True):
        assert 0.5 < foretold["floor_estimate"] / record["floor"] < 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--field=hint=rows.jsonl#hint", "no prompt, pattern or event holds {hint}"),
        ("--field=source=rows.jsonl#hint", "built in"),
        ("--field=rows.jsonl", "must be NAME=FILE"),
        ("--terms=short", "has 5 lines but short has 2"),
        ("--terms=blank", "no terms for any line"),
        ("--terms=text:many", "21 terms for line 1"),
        ("--terms=rows.jsonl#options --pattern=a", "one constraint"),
        ("--choices=labels.csv", "labels.csv needs a column"),
    ],
)
def test_a_mistake_is_named_before_any_model_loads(flags, message):
    (
        write("short", "a", "b"),
        write("many", *["\t".join(map(str, range(21)))] * 5),
        write("labels.csv", "id,label", "1,a"),
    )
    write("blank", *[" "] * 5)
    ended = distsearch(f"{SEARCH} --model=absent {flags}")
    assert ended.status == 2 and message in ended.err


def test_python_takes_one_entry_a_sentence(model):
    searcher = api.load_model(model, max_length=5, pool_mb=8)
    for wrong in (dict(choices=["a", "b"]), dict(terms=[["a"]]), dict(terms=[[1], [2]])):
        with pytest.raises(api.UserError, match="one list of texts for each of the 2"):
            searcher.search(["a", "b"], **wrong)
    some, none = searcher.search(["a", "b"], choices=[["c"], []])
    assert some.exact[1].hypotheses[0].text.strip() == "c" and none.exact[1].reason == "the line has no choices"


def test_a_warning_tells_why_nothing_can_match(model, caplog):
    api.load_model(model, pattern="{hint}{absent}", max_length=5, pool_mb=8).search(["a"], fields={"hint": ["z"]})
    assert "cannot write a text in the constraint of 1 line(s), such as 'z'" in caplog.text
    assert "holds {absent} as plain text" in caplog.text


def test_a_pydantic_class_is_a_schema():
    class Stars(pydantic.BaseModel):
        of: Literal["a"]
        stars: int = pydantic.Field(ge=2, le=4, multiple_of=3)

    class Blank:
        """Every token is as likely as any other."""

        stop_ids, tokens = (0,), ("", "{", "}", ",", '"of":"a"', '"stars":', *"12345")

        def tokenize(self, text):
            return [1]

        def detokenize(self, token_ids):
            return "".join(self.tokens[token] for token in token_ids)

        def next_logits(self, sources, prefixes):
            return pandas.DataFrame(0.0, range(len(prefixes)), self.tokens).to_numpy(copy=True)

    (result,) = api.wrap_model(Blank(), json_schema=Stars, max_length=7).search(["a"], exact=9)
    assert result.exact[9].status == "proven"
    assert {each.text for each in result.exact[9].hypotheses} == {'{"of":"a","stars":3}', '{"stars":3,"of":"a"}'}


def test_trailing_spaces_belong_to_the_output_and_an_open_end_has_no_stop(model, logprob):
    searcher = api.load_model(model, prompt="{source} b ", open_ended=True, max_length=4, pool_mb=8)
    (result,) = searcher.search(["c"], references=[["a c"]])
    assert result.reference[1].hypotheses[0].logprob == pytest.approx(logprob("c b", " a c"), abs=1e-4)


def test_draws_that_ran_out_of_budget_are_shown_as_such(model, tmp_path):
    uri = searched_run(
        tmp_path, model, pattern="(?:{reference}|.*ccc.*é)", draws=[9], mbr=True, budget=6, exact=[], beams=[]
    )
    records = [record for record in Run(uri).records(search="draws") if record.status == "budget"]
    assert records and distsearch("status", uri).status == distsearch("report", uri, "--to=report").status == 0
    assert f"ran out under the constraint: {len(records)}." in Path("report/index.html").read_text()


def test_a_run_with_each_lines_choices_is_verified_and_scored(model, tmp_path):
    own = dict(choices="rows.jsonl#options", prompt="{hint} ", field={"hint": "rows.jsonl#hint"})
    uri = searched_run(tmp_path, model, **own, metric="accuracy", probability=True, draws=[4], beams=[1], exact=[1])
    assert verify(uri) == {"checked": with_results(uri), "skipped": 0, "mismatches": [], "skip_reasons": {}}

    answers = [
        record.hypotheses[0].text if record.hypotheses else "" for record in Run(uri).records(search="probability")
    ]
    right = sum(map(str.__eq__, answers, REFERENCES))
    write("answers", *answers)
    (scored,) = distsearch("score answers --reference=reference --metric=accuracy --json").objects
    assert distsearch("report", uri, "--to=report").status == 0
    quality = pandas.read_csv("report/data/quality.csv").set_index("search")
    assert 0 < right < 5 and scored["score"] == quality.loc["probability", "score"] == 20 * right
    assert (
        json.dumps([["{hint}", "a"], ["choice", "b"], ["choice", "c a"]], separators=",:")
        in Path("report/index.html").read_text()
    )

    # Line 1 is given a list that is true of the model, but was searched among other choices.
    (other,) = api.load_model(model, prompt="a ", max_length=4, pool_mb=8).search(SOURCES[:1], choices=[["c"]])
    forged = replace(other.exact[1], setup="default")
    (fault,) = verify(copy_with(uri, tmp_path, [forged]))["mismatches"]
    assert "search space" in fault["reason"]
