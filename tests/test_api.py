import importlib
import inspect
import subprocess
import sys

import pytest
import torch

import distsearch
from examples.custom_model import Speller
from tests.checkpoints import random_model, save_checkpoint, tokenizer_for
from tests.models.reference import forced_logprob
from tests.search.synthetic import assert_claims_hold, enumerate_all


def test_the_public_names_and_arguments_are_those_promised():
    def arguments(function):
        return " ".join(inspect.signature(function).parameters)

    assert " ".join(distsearch.__all__) == (
        "CustomModel Hypothesis Record Searcher SentenceResult UserError "
        "harness_model load_model read_run run_job to_pandas wrap_model"
    )
    assert arguments(distsearch.load_model) == "model options"
    assert arguments(distsearch.wrap_model) == "model tokenizer options"
    assert (
        arguments(distsearch.Searcher.search)
        == "self sentences exact beams lengths references fields choices terms budget options"
    )
    assert arguments(distsearch.run_job) == "job overrides"
    assert arguments(distsearch.read_run) == "uri setup columns"


def test_importing_is_light_and_searching_needs_no_ray(tmp_path):
    script = """
import sys
import distsearch.cli.main
assert not {"torch", "ray", "pyarrow", "numpy"} & sys.modules.keys()
sys.modules.update(dict.fromkeys(["ray", "s3fs", "Levenshtein", "pyarrow", "pydantic", "sacrebleu"]))
print(distsearch.load_model(sys.argv[1], max_length=4).search(["a b"])[0].exact[1].status)
"""
    done = subprocess.run([sys.executable, "-c", script, save_checkpoint(tmp_path)], capture_output=True, text=True)
    assert done.stdout == "proven\n", done.stderr


def test_the_speed_benchmark_starts_with_the_engines_libraries_alone():
    script = """
import runpy, sys
sys.modules.update(dict.fromkeys(["ray", "s3fs", "Levenshtein", "pyarrow", "pydantic", "sacrebleu", "tenacity"]))
runpy.run_module("benchmarks.speed", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert done.stdout.startswith("usage:"), done.stderr


def test_every_benchmark_can_be_imported():
    script = """
import importlib, pkgutil, benchmarks
print(len([importlib.import_module(each.name) for each in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and int(done.stdout) > 20, done.stderr


def test_results_keep_the_order_of_the_sentences(tmp_path):
    searcher = distsearch.load_model(save_checkpoint(tmp_path), prompt="h ", max_length=5, pool_mb=8)
    sources = ["a b c d", "", "e"]
    first, blank, last = searcher.search(
        sources, exact=[3, 1], beams=2, lengths=[2], references=[["a"], [], ["b", "c"]]
    )
    assert [result.source for result in (first, blank, last)] == sources
    assert (list(first.exact), list(first.beam), list(first.length), list(last.reference)) == ([1, 3], [2], [2], [1, 2])
    assert blank.exact[1].status == "skipped"
    best = last.exact[3].hypotheses[0]
    assert best.logprob == pytest.approx(forced_logprob(random_model("t5"), [11, 8, 1], best.token_ids), abs=1e-4)
    assert searcher.search(["e"])[0].exact[1].hypotheses[0].token_ids == best.token_ids


@pytest.mark.parametrize("family", ["t5", "llama", "gpt2"])
def test_a_wrapped_model_may_train_between_searches(family):
    model = random_model(family).train()
    tokenizer = tokenizer_for(family, model)
    searcher = distsearch.wrap_model(model, tokenizer, min_length=3, max_length=4, pool_mb=8)
    found = []
    for _ in range(2):
        (best,) = searcher.search(["a b"])[0].exact[1].hypotheses
        assert all(module.training for module in model.modules())
        expected = forced_logprob(model.eval(), tokenizer("a b").input_ids, best.token_ids)
        assert best.logprob == pytest.approx(expected, abs=1e-4)
        found.append(best.logprob)
        for weight in model.train().parameters():
            weight.data.mul_(1.2)
    assert abs(found[0] - found[1]) > 0.01


def test_the_custom_model_example_equals_brute_force():
    torch.manual_seed(0)
    model = Speller()

    @torch.no_grad()
    def continuations(prefix, logprob):
        logprobs = model.next_logits([(1, 2, 2, 1)], [prefix])[0].log_softmax(0).tolist()
        return [((*prefix, token), logprob + value) for token, value in enumerate(logprobs)]

    (result,) = distsearch.wrap_model(model, min_length=3, max_length=5).search(["abba"], exact=5)
    assert result.exact[5].status == "proven"
    assert_claims_hold(result.exact[5], enumerate_all(continuations, [0], 3, 5), 5, 5, 0, epsilon=1e-4)


def test_the_example_runs(capsys):
    importlib.import_module("examples.custom_model").main()
    assert "proven\n" in capsys.readouterr().out


def test_one_searcher_may_serve_searches_that_read_different_options():
    searcher = distsearch.wrap_model(Speller(), temperature=0.7, tolerance=0.5)
    results = [searcher.search(["a"], **searches)[0] for searches in ({"draws": 2}, {"beams": 2})]
    assert (results[0].draws[2].status, results[1].beam[2].status) == ("done", "done")


def test_whole_numbers_may_be_floats():
    (result,) = distsearch.wrap_model(Speller(), min_length=9).search(["a"], exact=2.0, budget=1e1)
    assert (result.exact[2].status, repr(result.exact[2].budget)) == ("budget", "10")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distsearch.wrap_model(Speller(), max_lenght=3), "unknown option max_lenght"),
        (lambda: distsearch.wrap_model(Speller(), dtype="float16"), "keeps its own dtype"),
        (lambda: distsearch.wrap_model(random_model("t5")), "and its tokenizer"),
        (lambda: distsearch.wrap_model(Speller(), temperature=0.7).search(["a"], probability=True), "only by draws"),
        (lambda: distsearch.wrap_model(Speller()).search("ab"), "a list of sentences"),
        (lambda: distsearch.wrap_model(Speller()).search(["a"], references=["b"]), "one list of outputs for each"),
        (lambda: distsearch.wrap_model(Speller()).search(["a"], beams=10_001), "from 1 to 10,000"),
        (lambda: distsearch.wrap_model(Speller()).search(["a"], exact=1.5), "a whole number"),
        (lambda: distsearch.wrap_model(Speller()).search(["a"], exact=0), "from 1 to 10,000"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(distsearch.UserError, match=message):
        call()
