"""`verify` passes honest runs, and finds each fault that is planted in a copy of one."""

import subprocess
import sys
from dataclasses import replace

import fsspec
import pytest
import torch

from distsearch.runs.reader import Run
from tests import unusual
from tests.architectures import tiny_model
from tests.audit.forgery import changed, copy_with, relisted, verify, with_results
from tests.checkpoints import random_model, save_checkpoint, word_tokenizer
from tests.program import distsearch
from tests.searched import searched_run
from tests.services import Minio

EVERYTHING = dict(exact=[1, 5, 6], lengths=[3], reference_logprobs=True, attention=True)


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    return searched_run(folder, save_checkpoint(folder / "model"), **EVERYTHING)


def test_an_honest_run_passes_whole(honest):
    assert {record.search for record in Run(honest).records()} == {"beam", "exact", "length", "reference", "attention"}
    assert verify(honest) == {"checked": with_results(honest), "skipped": 0, "mismatches": [], "skip_reasons": {}}
    _, output, progress = distsearch("verify", honest, "--sample", 2)
    assert output == "Verified a sample of 2 line(s): 18 records checked, 0 skipped, 0 mismatches.\n"
    assert "0/2 lines" in progress


def tied(folder):
    """Four tokens are one, so that most ranks are ties."""
    model = random_model("llama")
    for weight in (model.lm_head.weight, model.model.embed_tokens.weight):
        weight.data[8:] = weight.data[7] + 1e-7 * torch.randn(4, 16)
    model.save_pretrained(folder)
    word_tokenizer("<s> $A").save_pretrained(folder)
    return folder


def without_a_usable_cache(folder):
    tiny_model("openai-gpt").save_pretrained(folder)
    word_tokenizer("<s> $A").save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("save", "keys"),
    [
        (tied, dict(exact=[3, 20])),
        (without_a_usable_cache, {}),
        (unusual.two_vocabulary_marian, dict(attention=True)),
        (unusual.two_vocabulary_fsmt, dict(reference_logprobs=True)),
        (unusual.unforced_start, dict(reference_logprobs=True)),
        (unusual.with_adapter, {}),
        (lambda folder: unusual.with_generation(folder, begin_suppress_tokens=[1, 4], suppress_tokens=[5]), {}),
        (lambda folder: unusual.with_generation(folder, bad_words_ids=[[0, 1], [4, 5], [6, 7, 1]]), dict(exact=[30])),
        (lambda folder: unusual.chat(folder, unusual.TURNS), dict(chat=True, reference_logprobs=True)),
        (save_checkpoint, dict(length_penalty=1.0, min_length_ratio=0.5, max_length_ratio=1.0)),
        (save_checkpoint, dict(budget=12, exact=[8])),
        (save_checkpoint, dict(max_length=2, exact=[50])),
        (save_checkpoint, dict(dtype="bfloat16", exact=[20])),
        (lambda folder: save_checkpoint(folder, "t5-gated"), dict(dtype="bfloat16", exact=[20])),
        (lambda folder: save_checkpoint(folder, "gpt2"), dict(dtype="float16", exact=[20])),
    ],
)
def test_honest_runs_raise_no_alarm(save, keys, tmp_path):
    (tmp_path / "model").mkdir()
    uri = searched_run(tmp_path, save(tmp_path / "model"), **keys)
    verdict = verify(uri)
    assert (verdict["mismatches"], verdict["skipped"]) == ([], 0)
    assert verdict["checked"] == with_results(uri) >= 12


def shifted(record, _):
    logprob = record.hypotheses[0].logprob + 0.002
    return changed(record, 0, logprob=logprob, score=logprob)


def without(rank):
    def drop(record, six):
        outputs = [output for place, output in enumerate(six.hypotheses) if place != rank][: record.size]
        return relisted(record, outputs, bound=outputs[-1].score, floor=six.floor)

    return drop


@pytest.mark.parametrize(
    ("key", "plant", "reason"),
    [
        (("beam", 3), shifted, "but the model gives"),
        (("exact", 5), shifted, "but the model gives"),
        (("reference", 1), shifted, "but the model gives"),
        (("exact", 1), without(0), "the list lacks"),
        (("exact", 5), without(0), "the list lacks"),
        (("exact", 5), without(2), "the list lacks"),
        (("exact", 5), lambda r, _: relisted(r, r.hypotheses[1:], proven=4), "4 of 5 entries"),
        (("exact", 5), lambda r, _: relisted(r, r.hypotheses[:4], proven=4, bound=None), "the list lacks"),
        (("exact", 5), lambda r, six: replace(without(2)(r, six), status="budget", floor=None), "the list lacks"),
        (("exact", 5), lambda r, _: replace(r, floor=r.floor + 1), "its floor is"),
        (("exact", 5), lambda r, _: replace(r, bound=0.0), "0 reach its bound"),
        (("exact", 5), lambda r, _: replace(r, source="c"), "its source is not"),
        (("beam", 3), lambda r, _: relisted(r, r.hypotheses[::-1]), "not in order"),
        (("beam", 3), lambda r, _: relisted(r, r.hypotheses[:1] * 2), "listed twice"),
        (("beam", 3), lambda r, _: replace(r, mass=r.mass * 1.001), "mass is"),
        (
            ("beam", 3),
            lambda r, _: replace(r, trace=replace(r.trace, logprobs=[-99.0, *r.trace.logprobs[1:]])),
            "step 1",
        ),
        (("beam", 3), lambda r, _: changed(r, 1, text="other"), "its tokens say"),
        (("beam", 3), lambda r, _: changed(r, 0, score=-1e-3), "does not follow"),
        (("beam", 3), lambda r, _: changed(r, 1, token_ids=(999, 1)), "outside the search space"),
        (("beam", 3), lambda r, _: changed(r, 1, token_ids=()), "outside the search space"),
        (("length", 3), lambda r, _: changed(r, 0, token_ids=(1,)), "outside the search space"),
        (("reference", 1), lambda r, _: changed(r, 0, token_ids=(9, 1)), "not those of the test set's"),
    ],
)
def test_a_planted_fault_is_found_with_its_line(key, plant, reason, honest, tmp_path):
    """The record stands alone on its line, so that no other search gives the fault away."""
    records = {record.key[2:]: record for record in Run(honest).records(lines=[3])}
    (mismatch,) = verify(copy_with(honest, tmp_path, [plant(records[key], records["exact", 6])]))["mismatches"]
    assert (mismatch["setup"], mismatch["line"], mismatch["search"], mismatch["size"]) == ("default", 3, *key)
    assert reason in mismatch["reason"]


def test_another_search_contradicts_a_proof_without_any_walk(honest, tmp_path):
    records = {record.key[2:]: record for record in Run(honest).records(lines=[3])}
    false_mode = without(0)(records["exact", 1], records["exact", 6])
    copy = copy_with(honest, tmp_path, [false_mode, records["exact", 6]])
    status, output, _ = distsearch("verify", copy, "--max-states", 0)
    assert status == 1 and output.startswith("MISMATCH in setup default, line 3, exact 1: exact 6 found")


def test_a_lower_precision_hides_no_real_fault(tmp_path):
    uri = searched_run(tmp_path, save_checkpoint(tmp_path / "model", "llama"), dtype="bfloat16")
    (record,) = Run(uri).records(search="beam", size=1, lines=[1])
    logprob = record.hypotheses[0].logprob + 0.3
    (mismatch,) = verify(copy_with(uri, tmp_path, [changed(record, 0, logprob=logprob, score=logprob)]))["mismatches"]
    assert "but the model gives" in mismatch["reason"]


def test_results_swapped_between_lines_are_found(honest, tmp_path):
    first, second = Run(honest).records(search="exact", size=5, lines=[1, 2])
    swapped = [replace(a, line=b.line, source=b.source) for a, b in ((first, second), (second, first))]
    assert [each["line"] for each in verify(copy_with(honest, tmp_path, swapped))["mismatches"]] == [1, 2]


def test_what_is_not_walked_or_not_known_is_counted_as_skipped(honest, tmp_path):
    (record,) = Run(honest).records(search="exact", size=5, lines=[1])
    planted = [record, replace(record, search="later")]
    verdict = verify(copy_with(honest, tmp_path, planted), "--max-states", record.floor - 1)
    assert (verdict["checked"], verdict["skipped"], len(verdict["skip_reasons"])) == (0, 2, 2)
    understated = copy_with(honest, tmp_path / "more", [replace(record, floor=1)])
    assert verify(understated, "--max-states", 1)["skipped"] == 1


def test_a_changed_or_missing_model_is_named(tmp_path):
    model = save_checkpoint(tmp_path / "model")
    uri = searched_run(tmp_path, model)
    model.rename(tmp_path / "moved")
    status, _, error = distsearch("verify", uri)
    assert status == 2 and f"is missing: model {model} is not a folder" in error
    save_checkpoint(model, seed=1)
    status, _, error = distsearch("verify", uri)
    assert status == 2 and f"model {model} is not the one" in error and "its weights changed" in error
    assert distsearch("verify", uri, "--model", tmp_path / "moved")[0] == 0
    assert "has no setup other" in distsearch("verify", uri, "--setup", "other")[2]


def test_a_run_and_its_model_on_s3(honest, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"), raising=False)
    with Minio(tmp_path) as minio:
        for name, value in minio.environment.items():
            monkeypatch.setenv(name, value)
        bucket = fsspec.filesystem("s3", skip_instance_cache=True)
        bucket.put(honest, "runs/run", recursive=True)
        bucket.put(Run(honest).setup("default").model, "runs/model", recursive=True)
        assert verify("s3://runs/run", "--model", "s3://runs/model") == verify(honest)


def test_it_imports_neither_the_search_nor_our_ways_to_run_a_model(honest):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import distsearch.cli.main as m; m.main()"
    )
    result = subprocess.run([sys.executable, "-c", program, "verify", honest], capture_output=True, text=True)
    modules = set(result.stdout.split())
    assert result.returncode == 0 and "distsearch.audit.walk" in modules
    ours = ("search", *(f"models.{name}" for name in ("fast", "weights.products", "generic", "model", "checkpoint")))
    assert not modules & {f"distsearch.{name}" for name in ours}
