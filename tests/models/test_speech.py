"""Whisper and its audio, against brute force and `transformers`."""

import csv
import itertools
import math
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers

from distsearch.models import Checkpoint, load_checkpoint
from distsearch.models.text.audio import read_samples
from distsearch.records import Decoding, Tuning, UserError
from distsearch.runs.checkpoints import fetch_model
from tests.models.reference import search
from tests.unusual import WHISPER_TOKENS, lora, tone, whisper

END = WHISPER_TOKENS.index("<|endoftext|>")
GERMAN = Decoding(source_lang="de", max_length=3)


def load(folder):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    return model, transformers.WhisperProcessor.from_pretrained(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return load_checkpoint(whisper(tmp_path_factory.mktemp("whisper")), "float32", Tuning(device="cpu"))


@torch.inference_mode()
def logprob(model, features, start, output):
    logits = model(input_features=features, decoder_input_ids=torch.tensor([[*start, *output[:-1]]])).logits
    logits = logits[0, len(start) - 1 :]
    logits[:, model.generation_config.suppress_tokens] = -math.inf
    logits[0, model.generation_config.begin_suppress_tokens] = -math.inf
    return float(logits.log_softmax(1)[range(len(output)), output].sum())


@pytest.mark.parametrize("change", ["none", "adapter", "hook"])
def test_lists_equal_brute_force(change, tmp_path):
    model, processor = load(whisper(tmp_path))
    if change == "hook":
        model.proj_out.register_forward_hook(lambda _, __, logits: logits * 1.1)
    model = lora(model) if change == "adapter" else model
    checkpoint = Checkpoint(model, processor, "float32")
    assert checkpoint.is_fast
    clips = [tone(tmp_path / "low.wav", 200), tone(tmp_path / "high.flac", 3000, seconds=1)]
    words = [token for token in range(len(WHISPER_TOKENS)) if token != END]
    outputs = [(*prefix, END) for length in range(3) for prefix in itertools.product(words, repeat=length)]
    for record in search(checkpoint, clips, GERMAN, exact=[15]).values():
        features = processor(soundfile.read(record.source)[0], sampling_rate=16_000, return_tensors="pt").input_features
        truth = {output: logprob(model, features, [7, 10, 12, 13], output) for output in outputs}
        best = dict(sorted(truth.items(), key=lambda entry: -entry[1])[:15])
        assert record.status == "proven"
        assert {found.token_ids: found.logprob for found in record.hypotheses} == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    ("generation", "decoding", "expected"),
    [
        ({}, dict(source_lang="de", target_lang="en"), "<|de|><|translate|>"),
        (dict(language="chinese"), {}, "<|zh|><|transcribe|>"),
        (dict(is_multilingual=False), {}, ""),
        ({}, {}, "needs --source-lang; its codes are de, en, zh"),
        ({}, dict(source_lang="xx"), "'xx' is not this model's"),
        ({}, dict(source_lang="en", target_lang="de"), "translates only into English"),
        (dict(is_multilingual=False), dict(source_lang="de"), "knows only English"),
        ({}, dict(source_lang="en", prompt="x"), "leave out the prompt"),
    ],
)
def test_the_forced_tokens_or_a_refusal(generation, decoding, expected, tmp_path):
    checkpoint = load_checkpoint(whisper(tmp_path, **generation), "float32", Tuning(device="cpu"))
    if " " in expected:
        with pytest.raises(UserError, match=expected):
            checkpoint.bind(Decoding(**decoding))
        return
    codec = checkpoint.bind(Decoding(**decoding)).codec
    assert codec.vocabulary.decode(codec.frame.start) == f"<|startoftranscript|>{expected}<|notimestamps|>"
    assert (codec.notices, codec.decode([4, 14, END])) == ([], " a<|0.00|>")


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [("a.wav", 8000, 1), ("a.wav", 44_101, 6), ("a.flac", 22_050, 2), ("a.mp3", 48_000, 2), ("a.mp3", 16_000, 1)],
)
def test_any_rate_and_channel_count_gives_the_same_wave(name, rate, channels, tmp_path):
    expected = soundfile.read(tone(tmp_path / "plain.wav"))[0]
    found = read_samples(Path(tone(tmp_path / name, rate=rate, channels=channels)).read_bytes(), 16_000, 16_000)
    assert len(found) - len(expected) in (0, 1)
    assert np.abs(found[: len(expected)] - expected).max() < (0.03 if "mp3" in name else 0.002)


def test_channels_are_averaged(tmp_path):
    soundfile.write(tmp_path / "a.wav", [[0.5, 0.0, 0.25]] * 100, 16_000)
    assert read_samples((tmp_path / "a.wav").read_bytes(), 16_000, 100).tolist() == [0.25] * 100


def test_files_that_state_no_length_are_read_to_their_end(tmp_path):
    loud_then_silent = np.pad(np.random.default_rng(0).normal(0, 0.2, 20_000), (0, 200_500))
    soundfile.write(tmp_path / "a.mp3", loud_then_silent, 44_100, bitrate_mode="VARIABLE", compression_level=0.5)
    soundfile.write(tmp_path / "a.wav", loud_then_silent, 44_100)
    mp3, wav = (tmp_path / "a.mp3").read_bytes(), (tmp_path / "a.wav").read_bytes()
    for data in (mp3[mp3.index(b"\xff\xfb", 4) :], wav[:4] + b"\xff" * 4 + wav[8:40] + b"\xff" * 4 + wav[44:]):
        assert 80_000 <= len(read_samples(data, 16_000, 480_000)) < 82_000


def test_a_clip_that_cannot_be_heard_whole_is_skipped(tiny, tmp_path):
    for ending in ("wav", "flac", "mp3"):
        whole = Path(tone(tmp_path / f"whole.{ending}", rate=44_100)).read_bytes()
        (tmp_path / f"half.{ending}").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.wav").write_text("no audio")
    soundfile.write(tmp_path / "empty.wav", [], 8000)
    soundfile.write(tmp_path / "nan.wav", [0, math.nan] * 100, 8000, subtype="FLOAT")
    tone(tmp_path / "long.flac", seconds=1.01, rate=44_100)
    reasons = {
        "long.flac": "the clip is 1.01 s; the limit is 1 s",
        "text.wav": "cannot be read",
        "half.wav": "is cut off",
        "half.flac": "cannot be read",
        "half.mp3": "is cut off",
        "empty.wav": "no samples",
        "nan.wav": "not finite",
        "absent.wav": "cannot be opened",
    }
    records = search(tiny, [str(tmp_path / name) for name in (*reasons, "whole.mp3")], GERMAN, beams=[1])
    for line, reason in enumerate(reasons.values(), 1):
        assert records[line, "beam", 1].status == "skipped" and reason in records[line, "beam", 1].reason
    assert records[len(records), "beam", 1].hypotheses


@pytest.mark.download
def test_whisper_tiny_equals_transformers(shared_data):
    folder, clip = fetch_model("openai/whisper-tiny").folder, shared_data / "ljspeech" / "LJ001-0002.flac"
    (model, processor), checkpoint = load(folder), load_checkpoint(folder, "float32", Tuning(device="cpu"))
    assert checkpoint.is_fast
    with (clip.parent / "clips.tsv").open() as listing:
        transcript = dict(csv.reader(listing, delimiter="\t", quoting=csv.QUOTE_NONE))[clip.name]
    records = search(
        checkpoint, [str(clip)], Decoding(source_lang="en"), [transcript], beams=[1], exact=[1], slots=4000
    )
    samples = read_samples(clip.read_bytes(), 16_000, 480_000)
    features = processor(samples, sampling_rate=16_000, return_tensors="pt").input_features
    greedy = model.generate(features, language="en", task="transcribe")[0].tolist()
    assert records[1, "beam", 1].hypotheses[0].token_ids == (*greedy, 50257)
    assert records[1, "exact", 1].status == "proven"
    assert records[1, "exact", 1].hypotheses[0].text.strip().lower() == transcript
    for (found,) in (record.hypotheses for record in records.values()):
        expected = logprob(model, features, [50258, 50259, 50359, 50363], found.token_ids)
        assert found.logprob == pytest.approx(expected, abs=1e-3)
