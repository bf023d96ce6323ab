"""Release 1's setups resume if it read their checkpoint as we do, and are flagged everywhere if it did not."""

import shutil

import pytest

from distsearch.distributed.driver import run_job
from distsearch.records import UserError
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.reader import Run
from tests import unusual
from tests.checkpoints import FAMILIES, save_checkpoint
from tests.models.test_languages import save as save_multilingual
from tests.program import distsearch
from tests.searched import as_from_release_1, job_of, searched_run

DATED = "{{ strftime_now('%Y') }} {{ messages[0].content }}"


def multilingual(kind, **saved):
    return lambda folder: save_multilingual(folder, kind, **saved) and folder


def old_run(folder, save, **keys):
    (folder / "model").mkdir()
    searched_run(folder, save(folder / "model"), first=1, **keys)
    as_from_release_1(folder)
    return job_of(folder, folder / "model", first=1, **keys)


@pytest.mark.parametrize(
    ("save", "keys", "why"),
    [
        (unusual.two_vocabulary_marian, {}, "never proposed the token 'd'"),
        (unusual.two_vocabulary_fsmt, {}, "never proposed the token"),
        (unusual.unforced_start, {}, "left the start token '<s>'"),
        (unusual.padding_is_a_word, {}, "never proposed the token 'd'"),
        (unusual.with_adapter, {}, "adapter"),
        (multilingual("nllb", legacy_behaviour=True, src_lang="eng_Latn", tgt_lang="deu_Latn"), {}, "started outputs"),
        (lambda folder: unusual.with_generation(folder, begin_suppress_tokens=[4]), {}, "ignored a ban"),
        (lambda folder: unusual.chat(folder, DATED), dict(chat=True), "the day's date"),
        (
            lambda folder: unusual.chat(folder, unusual.TURNS, eos_token_id=[1, 11]),
            dict(chat=True, reference_logprobs=True),
            "gave references other tokens",
        ),
    ],
)
def test_a_misread_setup_needs_searching_again(save, keys, why, tmp_path):
    job = old_run(tmp_path, save, **keys)
    before = (tmp_path / "run/manifest.json").read_bytes()
    with pytest.raises(UserError, match=f"needs searching again.*{why}"):
        run_job(job)
    assert (tmp_path / "run/manifest.json").read_bytes() == before
    status, output, _ = distsearch("status", job.output)
    assert status == 0 and "needs searching again" in output and why in output


def test_the_report_and_verify_say_so_too(tmp_path):
    job = old_run(tmp_path, unusual.padding_is_a_word)
    assert "needs searching again" in distsearch("report", job.output, "--to", tmp_path / "report")[2]
    assert "needs searching again" in (tmp_path / "report/index.html").read_text()
    assert "needs searching again" in distsearch("verify", job.output)[2]
    shutil.rmtree(tmp_path / "model")
    assert "only its model can tell" in distsearch("status", job.output)[1]


@pytest.mark.parametrize(
    ("save", "keys"),
    [
        *(
            (lambda folder, name=name: save_checkpoint(folder, name), dict(reference_logprobs=True))
            for name in FAMILIES
        ),
        (multilingual("nllb", src_lang="eng_Latn", tgt_lang="deu_Latn"), dict(reference_logprobs=True)),
        (multilingual("mbart", src_lang="en_XX", tgt_lang="de_DE"), dict(reference_logprobs=True)),
        (multilingual("mbart50", src_lang="en_XX", tgt_lang="de_DE"), dict(reference_logprobs=True)),
        (multilingual("m2m", src_lang="en", tgt_lang="de"), dict(reference_logprobs=True)),
        (lambda folder: unusual.chat(folder, unusual.TURNS, eos_token_id=[1, 11]), dict(chat=True)),
    ],
)
def test_a_usual_setup_resumes_and_is_not_checked_again(save, keys, tmp_path):
    job = old_run(tmp_path, save, **keys)
    assert "elease 1" not in distsearch("status", job.output)[1]
    assert run_job(job).failed == 0
    assert not Run(job.output).setup("default").by_release_1


def test_files_that_release_1_did_not_fingerprint_stop_no_resume(tmp_path):
    model = save_checkpoint(tmp_path / "model")
    then = fetch_model(str(model)).identity().fingerprint
    (model / "bpe.codes").write_text("a b\n")
    searched_run(tmp_path, model)
    as_from_release_1(tmp_path, **then)
    run_job(job_of(tmp_path, model))
    (model / "bpe.codes").write_text("b c\n")
    with pytest.raises(UserError, match="the model's tokenizer changed"):
        run_job(job_of(tmp_path, model))
