import re
import shutil
from dataclasses import fields

import pytest

from distsearch.corpus import LineFiles, Selection, read_corpus
from distsearch.records import Decoding, Searches, Tuning, UserError
from distsearch.runs.job import load_job
from distsearch.runs.jobfile import JobKeys, SearchKeys, SetupKeys
from distsearch.runs.options import SEARCH_OPTIONS
from distsearch.training.recipe import load_recipe
from tests.services import ROOT

JOB = """\
output: out
setups:
  2019:
    model: org/name
    source: data/src
    references: data/ref
    target_lang: no
  short:
    model: ./tuned
    source: s3://bucket/src
    beams: 2
    lines: [3, 10-11]
    max_length: 9
search:
  beams: [4, 1]
  exact: 1,10
  lengths: 2-3
  budget: 1e4
  first: 200
  threads: 3
"""


@pytest.fixture
def load(tmp_path):
    def load_text(text, **overrides):
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_job(tmp_path / "job.yaml", **overrides)

    return load_text


def test_setups_inherit_from_search_and_paths_from_the_file(load, tmp_path):
    job = load(JOB)
    news, short = job.setups
    assert (job.output, job.tuning) == (f"{tmp_path}/out", Tuning(threads=3))
    assert (news.name, news.model, news.references) == ("2019", ("org/name",), (f"{tmp_path}/data/ref",))
    assert news.searches == Searches(beams=(1, 4), exact=(1, 10), lengths=(2, 3), budget=10_000)
    assert (news.decoding, news.selection) == (Decoding(target_lang="no"), Selection(first=200))
    assert (short.model, short.source) == ((f"{tmp_path}/tuned",), "s3://bucket/src")
    assert (short.searches.beams, short.searches.exact, short.decoding.max_length) == ((2,), (1, 10), 9)
    assert short.selection.choose(20) == [3, 10, 11]


def test_overrides_win_everywhere_and_are_relative_to_the_current_folder(load, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    job = load(JOB.replace("output: out\n", ""), output="o", beams=(7,), sample=5, source="mine", workers=2, threads=1)
    assert (job.output, job.workers, job.tuning.threads) == (f"{tmp_path}/elsewhere/o", 2, 1)
    assert {(s.searches.beams, s.selection, s.source) for s in job.setups} == {((7,), Selection(sample=5), "mine")}


@pytest.mark.parametrize(
    ("keys", "searches"),
    [
        ({}, Searches(beams=(1, 4), exact=(1,))),
        ({"exact": [5]}, Searches(exact=(5,))),
        ({"reference_logprobs": True}, Searches(lengths=(1,))),
        ({"reference_logprobs": True, "min_length": 2}, Searches()),
    ],
)
def test_only_named_searches_run(keys, searches):
    assert (
        load_job({"output": "o", "setups": {"a": {"model": "m", "source": "s", **keys}}}).setups[0].searches == searches
    )


def test_a_file_saved_on_windows_is_the_same_job(load):
    assert load("\ufeff" + JOB.replace("\n", "\r\n").rstrip()) == load(JOB) == load(JOB.encode("utf-16"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget:", "budgte:", "unknown key search.budgte; did you mean budget?"),
        ("source: data", "sorce: data", "unknown key setups.2019.sorce; did you mean source?"),
        ("output:", "ouput:", "unknown key ouput; did you mean output?"),
        ("  threads:", "threads:", "threads is in the wrong place; it belongs under search"),
        ("    source: data/src\n", "", "setups.2019.source is missing"),
        ("short:", "2019:", "line 8: 2019 is given twice"),
        ("no\n", "a: b\n", "line 7: mapping values are not allowed here"),
        ("1e4", "many", "search.budget is wrong"),
        ("1e4", "0", "budget is 0, but must be from 1"),
        ("[4, 1]", "[4, 10001]", "a beam size is 10001, but must be from 1 to 10,000"),
        ("[4, 1]", "[four]", "has 'four'"),
        *(
            ("output: out", f"output: !!{tag} x", f"line 1: the value does not fit its tag !!{tag}; remove the tag")
            for tag in ("float", "int", "bool", "timestamp")
        ),
        ("output: out", "output: !!int ''", "does not fit its tag"),
        ("output: out", "output: !!set x", "line 1: expected a mapping"),
        ("output: out", "output: !!map [x]", "line 1: expected a mapping"),
        ("output: out", "output: ~nobody-here/x", "'~nobody-here/x' is not a usable path"),
        ("output: out", 'output: "a\\0b"', "output is wrong: it holds a null character"),
        (JOB, "just text", "is not a job file"),
        (JOB, "output: o\nsetups: [a]", "setups must hold keys"),
        pytest.param(JOB, "#" * 2**21, "larger than 1 MiB", id="huge"),
    ],
)
def test_a_mistake_gets_one_line(load, old, new, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        load(JOB.replace(old, new))
    assert "\n" not in str(error.value)


def test_every_setting_is_a_flag_and_a_documented_key():
    settings = {field.name for kind in (Decoding, LineFiles, Searches, Tuning, Selection) for field in fields(kind)}
    assert settings - {"events"} | {"reference_logprobs"} == SEARCH_OPTIONS.keys() == SearchKeys.model_fields.keys()
    documented = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/jobs.md").read_text(), re.MULTILINE))
    assert documented == {key for keys in (JobKeys, SearchKeys, SetupKeys) for key in keys.model_fields}


GRID = """\
output: out
systems:
  small: {model: org/small, prompt: "translate: ", first: 9}
  large: {model: org/large}
test_sets:
  news: {source: news.en, references: news.de, first: 5}
  law: {source: law.en}
setups:
  large@law: {beams: 7}
  rules@news: {hypotheses: rules.de}
search: {beams: 4, length_penalty: 1}
"""


def test_every_system_runs_on_every_test_set(load, tmp_path):
    setups = {setup.name: setup for setup in load(GRID).setups}
    assert list(setups) == ["small@news", "small@law", "large@news", "large@law", "rules@news"]
    assert [(s.model, s.selection.first, s.searches.beams) for s in setups.values()] == [
        (("org/small",), 9, (4,)),
        (("org/small",), 9, (4,)),
        (("org/large",), 5, (4,)),
        (("org/large",), None, (7,)),
        ((), 5, ()),
    ]
    rules = setups["rules@news"]
    assert (rules.hypotheses, rules.source, rules.decoding) == (
        f"{tmp_path}/rules.de",
        f"{tmp_path}/news.en",
        Decoding(),
    )
    assert [setup.model for setup in load(GRID, model="org/other").setups] == [("org/other",)] * 4 + [()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{hypotheses:", "{model: m, hypotheses:", "it is an outside system; leave out model"),
        ("{hypotheses:", "{attention: true, hypotheses:", "leave out attention"),
        ("rules@news", "rules@nwes", "setups.rules@nwes.source is missing"),
        ("{model: org/large}", "{}", "setups.large@news.model is missing"),
        ("{model: org/large}", "{modle: m}", "unknown key systems.large.modle; did you mean model?"),
        ("{beams: 7}", "{train_target: t}", "train_target but no train_source"),
        ("  law:", "  l@w:", "l@w holds an @"),
        (GRID, "output: o\nsystems: {a: {model: m}}", "add test_sets"),
        (GRID, "output: o", "setups is missing"),
        ("test_sets:\n", "test_sets:\n" + "".join(f"  t{n}: {{source: s}}\n" for n in range(500)), "limit is 1,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_a_grid(load, old, new, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(GRID.replace(old, new))


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("jobs/**/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_every_ready_job_is_valid(path, tmp_path):
    path = shutil.copytree(ROOT / "jobs", tmp_path / "jobs") / path.relative_to(ROOT / "jobs")
    (tmp_path / "runs/banking77-texts").mkdir(parents=True)
    (tmp_path / "runs/banking77-texts/labels.txt").write_text("a label")  # a job reads its choices as it is loaded
    if path.name.startswith("train"):
        assert all(stage.source and stage.target for stage in load_recipe(path).stages)
    else:
        assert all(setup.searches.wanted() or setup.hypotheses for setup in load_job(path).setups)


def test_the_papers_searches_use_the_models_that_its_training_files_write():
    trained = {load_recipe(path).output for path in ROOT.glob("jobs/paper/train-*.yaml")}
    setups = [setup for path in ROOT.glob("jobs/paper/search-*.yaml") for setup in load_job(path).setups]
    assert len(setups) == 6 and {name for setup in setups for name in setup.model} == trained
    assert {(s.searches.beams[-1], s.searches.exact[-1], s.searches.budget) for s in setups} == {(1000, 100, 10**6)}


def test_the_demo_job_is_whole():
    (setup,) = load_job(ROOT / "jobs/demo.yaml").setups
    assert [len(lines) for lines in read_corpus(setup.source, setup.references).references] == [36, 36]


@pytest.mark.parametrize("keys", [{"lengths": "1-999999"}, {"lengths": range(1, 10**20)}, {"lines": range(1, 10**12)}])
def test_a_huge_range_is_refused_before_it_is_expanded(keys):
    with pytest.raises(UserError, match=r"from 1 to 10,000|more than 1,000,000 numbers"):
        load_job({"output": "run", "setups": {"a": {"model": "m", "source": "s", **keys}}})
