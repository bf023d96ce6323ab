"""Adapters, ensembles and speech in whole runs: their fingerprints, and `verify`."""

import json
import shutil
from dataclasses import replace

import fsspec
import peft
import pytest
import transformers

import distsearch as api
from distsearch.engines.backend import Checkpoints
from distsearch.records import Task, Tuning, UserError
from distsearch.runs.parts import write_part
from distsearch.runs.reader import Run
from distsearch.runs.saved_walks import question_of
from distsearch.runs.storage import Storage
from tests.checkpoints import save_checkpoint, word_tokenizer
from tests.models.reference import forced_logprob
from tests.program import distsearch, write
from tests.searched import searched_run
from tests.services import Minio
from tests.unusual import lora, tone, whisper

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))


def assert_verified(uri, *flags):
    (verdict,) = distsearch("verify --json", uri, *flags).objects
    assert verdict["checked"] == sum(record.status != "skipped" for record in Run(uri).records()) > 0


def save_adapter(folder, base, **options):
    model = lora(transformers.AutoModelForCausalLM.from_pretrained(base), **options)
    for name, weight in model.named_parameters():
        if "modules_to_save" in name:
            weight.data.mul_(1.5)
    model.save_pretrained(folder)
    return folder


def test_an_adapter_alone_scores_as_in_peft_and_its_base_is_fingerprinted(tmp_path, caplog):
    base = save_checkpoint(tmp_path / "base", "llama")
    adapter = save_adapter(tmp_path / "adapter", base, modules_to_save=["lm_head"])
    uri = searched_run(tmp_path, adapter)
    assert "generic" not in caplog.text
    model = peft.PeftModel.from_pretrained(transformers.AutoModelForCausalLM.from_pretrained(base), adapter)
    for best in (record.hypotheses[0] for record in Run(uri).records(lines=[1])):
        assert best.logprob == pytest.approx(forced_logprob(model, [3, 4, 5, 6], best.token_ids), abs=1e-4)
    assert_verified(uri)
    other = save_adapter(tmp_path / "other", base, scale=0.5, modules_to_save=["lm_head"])
    with pytest.raises(UserError, match="weights changed"):
        searched_run(tmp_path, other)
    save_checkpoint(base, "llama", seed=1)
    with pytest.raises(UserError, match="weights changed"):
        searched_run(tmp_path, adapter)
    shutil.rmtree(base)
    with pytest.raises(UserError, match=r"the base of adapter .* cannot be used"):
        searched_run(tmp_path, adapter)


def test_an_adapters_own_tokenizer_wins_and_a_relative_base_is_found_above_it(tmp_path):
    adapter = save_adapter(tmp_path / "out" / "adapter", save_checkpoint(tmp_path / "base", "llama"))
    config = json.loads((adapter / "adapter_config.json").read_text())
    (adapter / "adapter_config.json").write_text(json.dumps(config | {"base_model_name_or_path": "./base"}))
    word_tokenizer("<s> $A", ["<pad>", "</s>", "<unk>", "<s>", *"ABCDEFGH"]).save_pretrained(adapter)
    (result,) = api.load_model(adapter, max_length=2, pool_mb=1).search(["A"], exact=20)
    assert "H" in {found.text for found in result.exact[20].hypotheses}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_ensemble_is_verified_and_each_member_fingerprinted(dtype, tmp_path):
    members = [save_checkpoint(tmp_path / family, family) for family in ("gpt2", "t5")]
    uri = searched_run(tmp_path, members, dtype=dtype, lengths=[3], reference_logprobs=True)
    assert_verified(uri)
    moved = shutil.copytree(members[1], tmp_path / "moved")
    save_checkpoint(members[1], "t5", seed=1)
    assert "weights changed" in distsearch("verify", uri).err
    assert_verified(uri, "--sample", 5, "--model", members[0], "--model", moved)
    for others in (members, members[:1]):
        with pytest.raises(UserError, match="the model's weights"):
            searched_run(tmp_path, others, dtype=dtype)


def test_verify_tells_an_ensembles_scores_from_a_members(tmp_path):
    members = [save_checkpoint(tmp_path / str(seed), "llama", seed) for seed in range(2)]
    uri = searched_run(tmp_path, members, beams=[], exact=[1], first=1)
    (record,) = Run(uri).records()
    (both,) = distsearch(
        "search --json --exact 1 --max-length 4 --model", members[0], "--model", members[1], "a b c"
    ).objects
    assert both["hypotheses"][0]["logprob"] == pytest.approx(record.hypotheses[0].logprob, abs=1e-5)
    alone = api.load_model(members[:1], max_length=4, pool_mb=1).search(["a b c"])[0].exact[1]
    write_part(Storage(uri), [replace(record, hypotheses=alone.hypotheses, mass=alone.mass)])
    assert "but the model gives" in distsearch("verify", uri).out


def speech_run(folder, listing, **keys):
    keys = dict(source=listing, source_lang="en", references=[], max_length=3) | keys
    return searched_run(folder, folder / "model", **keys)


def test_speech_is_verified_and_its_audio_fingerprinted(tmp_path):
    whisper(tmp_path / "model")
    (data := tmp_path / "data" / "clips").mkdir(parents=True)
    tone(data / "1.wav"), tone(data / "2.mp3", 2000, rate=44_100, channels=2), tone(data / "long.flac", seconds=2)
    write(
        data.parent / "set.tsv",
        "audio\ttext",
        *(f"clips/{name}\ta b" for name in ("1.wav", "2.mp3", "long.flac", "4.wav")),
    )
    keys = dict(references=[f"{data.parent}/set.tsv#text"], reference_logprobs=True, lengths=[2])

    def searched(folder):
        uri = speech_run(tmp_path, f"{folder}/set.tsv#audio", **keys)
        assert_verified(uri)
        return Run(uri), {record.line for record in Run(uri).records() if record.status != "skipped"}

    run, lines = searched(data.parent)
    assert (lines, run.test_set("default").metric) == ({1, 2}, "wer")
    before = run.setup("default")
    task = Task(line=1, source="clips/1.wav", searches=before.searches)

    # Skipped clips are mended, and the whole set moves.
    tone(data / "long.flac"), tone(data / "4.wav", 100)
    moved = data.parent.rename(tmp_path / "moved")
    keys["references"] = [f"{moved}/set.tsv#text"]
    assert "cannot be opened here" in distsearch("verify", run.uri).err
    run, lines = searched(moved)
    assert lines == {1, 2, 3, 4} and run.setup("default").fingerprint["audio"] != before.fingerprint["audio"]
    assert question_of(run.setup("default"), task, "exact") == question_of(before, task, "exact")

    tone(moved / "clips" / "1.wav", 441)
    with pytest.raises(UserError, match="the audio changed, first at line 1"):
        searched(moved)
    assert "clips/1.wav" in distsearch("verify", run.uri).err
    worker = Checkpoints(0).engine(run.setup("default"), Tuning(device="cpu", pool_mb=8), 0)
    with pytest.raises(UserError, match="has changed"):
        worker.add(Task(line=1, source="clips/1.wav", searches=before.searches))


def test_the_feature_extractor_is_fingerprinted_and_sentences_are_no_clips(tmp_path):
    whisper(tmp_path / "model")
    write(tmp_path / "list", tone(tmp_path / "a.wav"))
    with pytest.raises(UserError, match="no line of its source names a file"):
        speech_run(tmp_path, str(tmp_path / "source"))
    speech_run(tmp_path, str(tmp_path / "list"))
    processor = transformers.WhisperProcessor.from_pretrained(tmp_path / "model")
    processor.feature_extractor.padding_value = 1.0
    processor.save_pretrained(tmp_path / "model")
    with pytest.raises(UserError, match="config changed"):
        speech_run(tmp_path, str(tmp_path / "list"))


def test_audio_on_s3(tmp_path, monkeypatch):
    whisper(tmp_path / "model")
    with Minio(tmp_path) as minio:
        for name, value in minio.environment.items():
            monkeypatch.setenv(name, value)
        bucket = fsspec.filesystem("s3", skip_instance_cache=True)
        bucket.put_file(tone(tmp_path / "a.flac"), "runs/audio/a b.flac")
        bucket.put_file(tone(tmp_path / "talk.flac", seconds=9), "runs/lists/clips/talk.flac")
        bucket.pipe_file("runs/lists/test", b"../audio/a b.flac\r\ntalk.flac#t=7,7.5\r\nabsent.flac\r\n../audio\r\n")
        uri = speech_run(tmp_path, "s3://runs/lists/test")
        assert_verified(uri)
    *found, absent, folder = (record for record in Run(uri).records() if (record.search, record.size) == ("exact", 5))
    searcher = api.load_model(tmp_path / "model", source_lang="en", max_length=3, pool_mb=8)
    local = searcher.search([f"{tmp_path}/a.flac", f"{tmp_path}/talk.flac#t=7,7.5"], exact=5)
    for record, result in zip(found, local, strict=True):
        expected = [h.logprob for h in result.exact[5].hypotheses]
        assert len(expected) == 5 and [h.logprob for h in record.hypotheses] == pytest.approx(expected, abs=1e-4)
    assert (absent.status, folder.status) == ("skipped", "skipped")
