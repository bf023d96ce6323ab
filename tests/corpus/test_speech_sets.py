"""Manifests with stretches, and files with ids. The sentences are model-written."""

import json
from pathlib import Path

import pandas as pd
import pytest

from distsearch.corpus import Scoring, read_corpus, read_lines, read_setup_files
from distsearch.corpus.files import open_directly
from distsearch.records import UserError
from tests.program import distsearch, write

ROWS = [
    dict(audio="talk.flac", offset=0, duration=1.9, text="one"),
    dict(audio="talk.flac", offset=2.4, duration=1.783, text="two"),
    dict(audio="talk.flac", offset=7200.5, text="three"),
    dict(audio="short.wav", duration=3, text="four"),
    dict(audio="whole.wav", offset=0, duration=0, text="five"),
]
SOURCES = ["talk.flac#t=0,1.9", "talk.flac#t=2.4,4.183", "talk.flac#t=7200.5", "short.wav#t=,3", "whole.wav"]
TEXT = ["s1-01 the train left late", "s1-02 we took a bus", "s2-01 it rained all day"]
HYP = ["s2-01 it rained all day", "s1-01 the rain left late", "s1-02"]  # one word wrong, and four left out


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(arguments):
    (found,) = distsearch(f"score {arguments} --metric wer-exact --json").objects
    return found["score"]


def test_every_form_of_manifest_gives_each_line_its_stretch():
    frame = pd.DataFrame(ROWS)
    write("nemo.json", *map(json.dumps, ROWS))
    write("nested.jsonl", *(json.dumps({"clip": row}) for row in ROWS))
    write("object.json", json.dumps({"data": ROWS}))
    frame.to_parquet("set.parquet")
    frame.to_csv("set.tsv", sep="\t", index=False)
    frame.rename(columns=str.title).to_csv("set.csv", sep=";", decimal=",", index=False, lineterminator="\r\n")
    for name in ("nemo.json#", "nested.jsonl#clip.", "object.json#data.", "set.parquet#", "set.tsv#", "set.csv#"):
        assert read_lines(f"{name}audio") == SOURCES, name
        assert read_lines(f"{name}text") == [row["text"] for row in ROWS], name


def test_starts_and_ends_count_where_lines_share_a_recording(caplog):
    write("shared.csv", "wav,start,end", "a.wav,0,2", "a.wav,2.5,4")
    write("cut.csv", "wav,begin_time,end_time", "a.wav,10,12", "b.wav,12.5,14")
    assert read_lines("shared.csv#wav") == ["a.wav#t=0,2", "a.wav#t=2.5,4"] and not caplog.text
    assert read_lines("cut.csv#wav") == ["a.wav", "b.wav"] and "taken to be cut already" in caplog.text


@pytest.mark.parametrize("offset", [-1, "0:05", True, [1], "inf", "1,5"])
def test_a_time_that_is_no_number_of_seconds_is_refused(offset):
    write("set.jsonl", *map(json.dumps, [ROWS[0], ROWS[1] | {"offset": offset}]))
    with pytest.raises(UserError, match=r"row 2: offset is .* must be a number of seconds"):
        read_lines("set.jsonl#audio")


def test_ids_match_lines_in_any_order_and_form():
    write("text", *TEXT), write("hyp", *HYP), write("plain", "the rain left late", "", "it rained all day")
    Path("messy").write_bytes(("\ufeff" + "\r\n\r\n".join(line.replace(" ", "\t", 1) for line in HYP)).encode())
    write("ref.trn", *(f"{line[6:]} ({line[:5]})" for line in TEXT))
    for outputs in ("kaldi:hyp", "kaldi:messy", "plain"):
        for reference in ("kaldi:text", "trn:ref.trn"):
            assert score(f"{outputs} --reference {reference}") == pytest.approx(100 * 5 / 12)
    write("shuffled", *TEXT[::-1]), write("backwards", "it rained all day", "", "the rain left late")
    for arguments in ("plain --source kaldi:text", "text:backwards"):
        assert score(f"{arguments} --reference kaldi:shuffled") == pytest.approx(100 * 5 / 12)
    write("first", HYP[1])
    assert score("kaldi:hyp --reference kaldi:text --first 1") == 25
    assert score("kaldi:first --reference kaldi:text --first 1") == 25


@pytest.mark.parametrize(
    ("outputs", "references", "arguments", "message"),
    [
        (HYP, TEXT, "hyp --reference kaldi:text", "write kaldi:hyp"),
        (HYP, TEXT, "kaldi:hyp --reference text", "write kaldi:text"),
        (["a b (u1)", "c (u2)"], TEXT, "hyp --reference kaldi:text", "write trn:hyp"),
        (["utt1 a b"], ["utt1 a c"], "hyp --reference text", "write kaldi:hyp"),
        (["1 a", "2 b", "3 c"], ["3 c", "1 a", "2 b"], "hyp --reference text", "write kaldi:hyp"),
        (["ann a", "bob b"], ["ann a", "bob b"], "hyp --reference kaldi:text", "write kaldi:hyp"),
        (HYP[:2], TEXT, "kaldi:hyp --reference kaldi:text", "no output for the id 's1-02'"),
        ([*HYP, "s3-01 so"], TEXT, "kaldi:hyp --reference kaldi:text", "that kaldi:text lacks, first 's3-01'"),
        (["x1 a", "x2 b", "x3 c"], TEXT, "kaldi:hyp --reference kaldi:text", "has 3 id(s) that kaldi:text lacks"),
        ([*HYP, HYP[0]], TEXT, "kaldi:hyp --reference kaldi:text", "line 4 repeats the id 's2-01'"),
        (["a", "b", "c"], HYP, "hyp --reference kaldi:text", "may be in different orders"),
        (["a (u1)", "b"], TEXT, "trn:hyp --reference kaldi:text", "line 2 has no id"),
    ],
)
def test_ids_that_are_unread_or_do_not_match_are_named(outputs, references, arguments, message):
    write("hyp", *outputs), write("text", *references)
    done = distsearch(f"score {arguments}")
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize(
    "lines",
    [
        ["1984 was a long year", "2020 was longer"],
        ["1. Open the door", "2. Sit down", "3. Wait"],
        ["COVID-19 spread fast", "Nobody knew why"],
        ["3rd place went to Ann", "21st birthdays matter", "1990s music is back"],
        ["18", "3", "70000"],
    ],
)
def test_sentences_that_start_with_numbers_stay_sentences(lines):
    write("text", *lines)
    assert score("text --reference text") == 0 and read_lines("text") == lines


def test_word_links_are_no_ids():
    write("links", "0-0 1-1", "1-0 0-1")
    assert read_lines("links") == ["0-0 1-1", "1-0 0-1"]


def test_a_kaldi_data_folder_is_a_test_set():
    write("wav.scp", "s2-01 /audio/b c.wav", "s1-01 flac -c -d -s a.flac |", "s1-02 bin/sph2pipe -f wav x.sph |")
    write("text", *TEXT), write("hyp", *HYP)
    corpus, outputs = read_setup_files("kaldi:wav.scp", ["kaldi:text"], [], "kaldi:hyp", Scoring(), open_directly)
    assert corpus.sources == ["/audio/b c.wav", "a.flac", "x.sph"]
    assert corpus.references == [["it rained all day", "the train left late", "we took a bus"]]
    assert outputs == ["it rained all day", "the rain left late", ""]

    write("wav.scp", "s1 a.wav", "s2 b.wav")
    write("segments", "s1-01 s1 0.00 1.50", "s1-02 s1 2.25 -1", "s2-01 s2 10 12")
    for name in ("kaldi:wav.scp", "kaldi:segments"):
        assert read_corpus(name, ["kaldi:text"]).sources == ["a.wav#t=0,1.5", "a.wav#t=2.25", "b.wav#t=10,12"]
    for name in ("wav.scp", "segments"):
        with pytest.raises(UserError, match=f"write kaldi:{name}"):
            read_corpus(name)


@pytest.mark.parametrize("entry", ["touch ran |", "sph2pipe -f wav -p -c 2 x.sph |", "wav.ark:17"])
def test_a_command_in_wav_scp_is_refused(entry):
    write("wav.scp", f"u1 {entry}")
    with pytest.raises(UserError, match="id u1: its audio comes from a command or an archive"):
        read_corpus("kaldi:wav.scp")
    assert not Path("ran").exists()


def test_audio_files_named_after_ids_are_matched_by_them():
    write("list", "b/s2-01.flac", "a/s1-01.flac#t=,3", "a/s1-02.flac"), write("text", *TEXT)
    references = read_corpus("list", ["kaldi:text"]).references
    assert references == [["it rained all day", "the train left late", "we took a bus"]]
