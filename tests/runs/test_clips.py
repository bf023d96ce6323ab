"""Audio containers and stretches of recordings, against whole files as libsndfile or FFmpeg decodes them."""

import io
import json
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from distsearch.corpus import nested
from distsearch.engines.backend import Checkpoints
from distsearch.models.text import audio
from distsearch.models.text.audio import read_samples
from distsearch.records import Unsearchable, UserError
from distsearch.runs import cutting
from distsearch.runs.clips import Clips, folder_of
from distsearch.runs.job import load_job
from distsearch.runs.parts import write_part
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.storage import Storage
from tests.program import distsearch, write
from tests.searched import job_of, searched_run
from tests.unusual import tone, whisper

RATE = 16_000
TIME = np.arange(8 * RATE) / RATE
SWEEP = (0.4 * np.sin(2 * np.pi * (100 + 20 * TIME) * TIME)).astype(np.float32)  # no two moments sound alike
ENCODERS = {".m4a": "aac", ".opus": "libopus", ".webm": "libopus"}
ENDINGS = [".wav", ".flac", ".mp3", ".ogg", ".sph", *ENCODERS]
SPEECH = dict(source_lang="en", references=[], max_length=3, beams=[], exact=[3])


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return whisper(tmp_path_factory.mktemp("whisper"))


def save(name, wave=SWEEP):
    if (ending := Path(name).suffix) not in ENCODERS:
        soundfile.write(name, wave, RATE, format="NIST" if ending == ".sph" else None)
        return name
    with av.open(name, "w") as file:
        stream = file.add_stream(ENCODERS[ending], rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(wave[None], format="flt", layout="mono")
        frame.rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return name


def heard(source, seconds=10):
    return read_samples(Clips().read(source), RATE, seconds * RATE)


def manifest(*rows):
    write("set.json", *(json.dumps(dict(zip(("audio", "duration", "offset"), row, strict=False))) for row in rows))
    return str(Path("set.json#audio").absolute())


def logprobs(uri):
    return [[found.logprob for found in record.hypotheses] for record in Run(uri).records()]


@pytest.mark.parametrize("ending", ENDINGS)
def test_each_container_gives_its_wave_and_any_stretch_of_it(ending):
    name = save(f"a{ending}")
    whole = heard(name, seconds=8)  # right at the limit, whatever padding the encoder has added
    assert len(whole) == len(SWEEP) and np.abs(whole - SWEEP)[1000:-1000].max() < 0.1
    for start in (0, 0.7, 2.4, 6.999):
        found, first = heard(f"{name}#t={start},{start + 1:g}"), round(start * RATE)
        assert len(found) == RATE
        shifts = range(-16, 17) if ending == ".webm" and start else [0]  # its times are whole milliseconds
        errors = [np.abs(found - whole[first + shift :][:RATE])[50:-50].max() for shift in shifts]
        assert min(errors) < (0.01 if ending in ENCODERS else 1e-6)

    data = Path(name).read_bytes()
    with pytest.raises(Unsearchable, match=r"cut off|cannot be read"):
        read_samples(data[: len(data) * 9 // 10], RATE, 10 * RATE)


def test_a_playlist_is_not_followed():
    save("a.wav"), write("list.wav", "ffconcat version 1.0", "file a.wav")
    assert cutting.CONTAINERS == audio.CONTAINERS
    for source in ("list.wav", "list.wav#t=1,2"):
        with pytest.raises(Unsearchable, match="cannot be read"):
            heard(source)


def test_a_stretch_ends_with_its_recording_or_is_skipped():
    whole = Path(save("a.flac")).read_bytes()
    assert [Clips().read(f"a.flac#t={times}") for times in ("0,8", "0,7.96", "0,8.3", ",100000")] == [whole] * 4
    assert [len(heard(f"a.flac#t={times}")) / RATE for times in (",7.5", "7", "7,8.4")] == [7.5, 1, 1]
    reasons = {"7,9": "ends before", "9,10": "ends before", "20": "ends before", "3,3": "empty", "0,1900": "in seconds"}
    for times, reason in reasons.items():
        with pytest.raises(Unsearchable, match=reason):
            heard(f"a.flac#t={times}")
    with pytest.raises(Unsearchable, match=r"the clip is 3\.00 s; the limit is 2 s"):
        heard("a.flac#t=1,4", seconds=2)


def test_little_of_a_recording_of_hours_is_read():
    with soundfile.SoundFile("long.wav", "w", RATE, 1, "PCM_16") as file:
        file.truncate(3 * 3600 * RATE)
        file.seek(10_000 * RATE)
        file.write(SWEEP)
    counts = []

    class Counted(io.FileIO):
        def read(self, size):
            counts.append(size)
            return super().read(size)

    data = Clips(opener=Counted).read("long.wav#t=10001,10003")
    assert read_samples(data, RATE, 2 * RATE) == pytest.approx(SWEEP[RATE : 3 * RATE], abs=1e-4)
    assert sum(counts) < 2**22 and Path("long.wav").stat().st_size > 2**28


def test_clips_are_found_where_common_voice_and_kaldi_keep_them(tmp_path):
    for folder in ("voice/clips", "recipe/data/test", "recipe/audio"):
        Path(folder).mkdir(parents=True)
    write("recipe/data/test/wav.scp", "u1 audio/a.wav")
    for listing, name, place in [
        ("voice/test.tsv#path", "a.mp3", "voice/clips/a.mp3"),
        ("kaldi:recipe/data/test/wav.scp", "audio/a.wav", "recipe/audio/a.wav"),
    ]:
        expected = Path(tone(place)).read_bytes()
        assert Clips(folder_of(listing)).read(name) == expected


def test_stretches_are_searched_fingerprinted_and_verified(model, tmp_path):
    save("talk.flac")
    source = manifest(("talk.flac", 0.5, 0), ("talk.flac", 0.75, 6.25))
    uri = searched_run(tmp_path, model, source=source, **SPEECH)
    write("cut", save("1.flac", SWEEP[:8000]), save("2.flac", SWEEP[100_000:112_000]))
    flags = f"search --model {model} --source-lang en --max-length 3 --exact 3 --pool-mb 8 --json --source"
    for listing in ("cut", source):
        expected = [[found["logprob"] for found in each["hypotheses"]] for each in distsearch(flags, listing).objects]
        assert np.allclose(logprobs(uri), expected, atol=1e-5) and not np.allclose(*expected, atol=1e-3)
    assert "2 records checked, 0 skipped, 0 mismatches" in distsearch("verify", uri).out
    assert Run(uri).test_set("default").scoring.wer_normalizer == "whisper-english"

    clips = Run(uri).setup("default").clips()
    clips.read("talk.flac#t=0,0.5")
    save("talk.flac", SWEEP[::-1])
    with pytest.raises(UserError, match="has changed"):
        clips.read("talk.flac#t=0,0.5")
    with pytest.raises(UserError, match="the audio changed, first at line 1"):
        searched_run(tmp_path, model, source=source, **SPEECH)
    with pytest.raises(UserError, match="the source changed, first at line 2"):
        searched_run(tmp_path, model, source=manifest(("talk.flac", 0.5, 0), ("talk.flac", 0.75, 6)), **SPEECH)


def without_stretches(location, column, texts, values_of):
    """As 0.2.0 read a manifest."""
    return texts


def run_without_times(monkeypatch, *arguments, **keys):
    with monkeypatch.context() as patch:
        patch.setattr(nested, "with_stretches", without_stretches)
        return searched_run(*arguments, **keys)


def test_a_whole_files_transcript_never_passes_for_a_stretchs(model, tmp_path, monkeypatch):
    source = manifest((tone("a.wav"), 0.6), (tone("b.wav"), 0.3, 0.2))
    uri = run_without_times(monkeypatch, tmp_path, model, source=source, **SPEECH)
    with pytest.raises(UserError, match=r"transcript of all of b.wav for line 2, whose source is the stretch"):
        searched_run(tmp_path, model, source=source, **SPEECH)
    assert [record.source for record in Run(uri).records()] == ["a.wav", "b.wav"]


def test_an_earlier_run_keeps_its_whole_clips_and_searches_what_it_skipped(model, tmp_path, monkeypatch):
    source = manifest((tone("a.wav"), 0.6), (save("talk.flac"), 0.5, 3), (save("c.m4a", SWEEP[:8000]),))
    uri = run_without_times(monkeypatch, tmp_path, model, source=source, **SPEECH)
    kept, too_long, third = Run(uri).records()
    unread = replace(third, status="skipped", hypotheses=(), reason="the file cannot be read as WAV, FLAC or MP3 audio")
    for part in Path(uri, "records").iterdir():
        part.unlink()
    write_part(Storage(uri), [kept, too_long, unread])

    def missing():
        job = job_of(tmp_path, model, source=source, **SPEECH)
        return list(Revision(job, Storage(uri), Checkpoints(0).identify).plans[0].missing)

    assert too_long.status == "skipped" and missing() == [2, 3]
    records = list(Run(searched_run(tmp_path, model, source=source, **SPEECH)).records())
    assert [(each.source, each.status) for each in records] == [
        (name, "proven") for name in ("a.wav", "talk.flac#t=3,3.5", "c.m4a")
    ]
    assert records[0] == kept and missing() == []
    assert "3 records checked, 0 skipped, 0 mismatches" in distsearch("verify", uri).out


def test_an_earlier_outside_system_takes_a_manifest_with_lengths(tmp_path, monkeypatch):
    write("outputs", "a", "b")
    setup = dict(source=manifest(("a.wav", 1), ("b.wav", 2)), hypotheses="outputs")
    job = load_job({"output": "run", "setups": {"default": setup}})
    with monkeypatch.context() as patch:
        patch.setattr(nested, "with_stretches", without_stretches)
        Revision(job, Storage(job.output), None).commit()
    (plan,) = Revision(job, Storage(job.output), None).plans
    assert (plan.corpus.sources, plan.missing) == (["a.wav", "b.wav"], {})


def test_a_run_of_only_skipped_lines_does_not_succeed(model, tmp_path):
    write("list", save("long.wav"))
    uri = searched_run(tmp_path, model, source="list", **SPEECH)
    done = distsearch(f"run --model {model} --source list --source-lang en --max-length 3 --exact 3 --output {uri}")
    assert done.status == 1 and "Every line of setup default was skipped" in done.err
