"""CSV, JSON and Parquet as other programs save them, and structured files under names that do not say so."""

import json
from pathlib import Path

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.corpus import read_corpus, read_lines, read_references, stream_lines, text
from distsearch.corpus.forms import resembled_form
from distsearch.records import UserError
from tests.program import write

EN = ['"Stop," he said; then left.', "Salt, pepper & 1,000 grains.", "Yes"]
DE = ["„Halt“, sagte er; dann ging er.", "Salz, Pfeffer\nund Körner.", "Ja"]
FRAME = pandas.DataFrame({"en": EN, "de": DE})
NESTED = [{"id": 1, "translation": {"en": en, "de": de}} for en, de in zip(EN, DE, strict=True)]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["", "Second draft\n\n", "DE;\n;\n", "sep=;\n"])
@pytest.mark.parametrize("index", [True, False])
def test_csv_as_spreadsheets_and_pandas_save_it(separator, title, index):
    content = title.replace(";", separator) + FRAME.to_csv(sep=separator, index=index) + separator + "\n"
    Path("a.csv").write_text(content, encoding="utf-8-sig", newline="\r\n")
    assert (read_lines("a.csv#en"), read_lines("a.csv#DE")) == (EN, DE)


def test_csv_with_a_space_after_each_comma():
    write("a.csv", "en, de", '"Yes, sir", "Ja, Herr"', '"No, sir","Nein"', "So, So")
    assert read_lines("a.csv#de") == ["Ja, Herr", "Nein", "So"]


@settings(max_examples=60)
@given(st.lists(st.tuples(*[st.text('ab ,;"\n', min_size=1).map("x{}".format)] * 2), min_size=1), st.sampled_from(",;"))
def test_the_separator_is_found_whatever_the_cells_hold(rows, separator):
    pandas.DataFrame(rows, columns=["en", "de"]).to_csv("a.csv", sep=separator, index=False)
    assert read_lines("a.csv#de") == [de for _, de in rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json#translation.de", "\n".join(map(json.dumps, NESTED))),
        ("a.json#translation.de", json.dumps(NESTED, indent=2)),
        ("a.json#data.translation.de", json.dumps({"version": 1, "data": NESTED})),
        ("a.json#de", json.dumps({"en": EN, "de": DE})),
        ("a.json", json.dumps(DE)),
        ("jsonl:a.txt#de", FRAME.to_json(orient="records", lines=True)),
        ("csv:a.txt#2", FRAME.to_csv(header=False, index=False)),
    ],
    ids=range(7),
)
def test_layouts(name, content):
    write(name.rpartition(":")[2].partition("#")[0], content)
    assert read_lines(name) == DE


def test_parquet_with_nested_columns(monkeypatch):
    rows = [row | {"fixes": ["x", "y"][:place]} for place, row in enumerate(NESTED)]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet", row_group_size=2)
    corpus = read_corpus("a.parquet#translation.en", ["a.parquet#translation.de", "a.parquet#fixes"])
    assert (corpus.sources, corpus.references) == (EN, [DE, [None, "x", "x"], [None, None, "y"]])
    with pytest.raises(UserError, match=r"has no key 'de'.*'id', 'translation.en', 'translation.de', 'fixes'"):
        read_lines("a.parquet#de")
    with pytest.raises(UserError, match=r"row 1: id is 1, but must be a string"):
        read_lines("a.parquet#id")
    pq.write_table(pa.table({"en": ["word " * 10_000] * 50}), "small-on-disk.parquet")
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(UserError, match="more than 1 MiB"):
        read_lines("small-on-disk.parquet#en")


def test_references_may_be_ragged():
    write("a.jsonl", '{"r": ["a"], "s": null}', '{"r": ["b", "c"], "s": "d"}', '{"r": []}')
    assert read_references(["a.jsonl#r", "a.jsonl#s"]) == [["a", "b", None], [None, "c", None], [None, "d", None]]
    write("a.tsv", "1\ta", "2\tb\tc", "3\td\t")
    assert read_references(["a.tsv#2", "a.tsv#3"]) == [["a", "b", "d"], [None, "c", ""]]


def test_one_long_row_among_many_is_pointed_out(caplog):
    write("a.tsv", *["a\tb"] * 20, "a\tcut\tshort")
    read_lines("a.tsv#2")
    assert "line 21 has 3 tab-separated cells, but most have 2" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("en\tde\nYes\tJa", "tab-separated table, with the columns 'en', 'de'; write tsv:a.txt#COLUMN"),
        (FRAME.to_csv(index=False), "CSV table, with the columns 'en', 'de'"),
        ("Draft\n" + FRAME.to_csv(sep=";"), "CSV table, with the columns '', 'en', 'de'"),
        ("\n".join(map(json.dumps, NESTED)), "JSON Lines, with the columns 'id', 'translation.en'"),
        ("\ufeff\n" + json.dumps(NESTED, indent=1), "JSON, with the columns 'id', 'translation.en'"),
        (json.dumps(EN), "looks like JSON"),
        ('<refset>\n<doc sysid="A">\n<seg id="1">Ja</seg>', "SGML markup, with the columns 'ref:A'"),
        ("<?xml version='1.0'?>\n<tmx/>", "XML markup"),
        ("<corpus>\n<pair>Ja</pair>\n</corpus>", "XML markup"),
        ("S a b\nA 0 1|||R|||c|||REQUIRED|||-NONE-|||0", "looks like M2; write m2:a.txt"),
        ("S a b\n\nS c\n", "looks like M2"),
    ],
    ids=range(11),
)
def test_a_structured_file_is_never_taken_for_text(content, message):
    write("a.txt", content)
    for read in (read_lines, stream_lines):
        with pytest.raises(UserError, match=f"{message}.*text:a.txt"):
            list(read("a.txt"))
        assert "\n".join(read("text:a.txt")) == content.removeprefix("\ufeff")


def test_parquet_under_another_name():
    FRAME.to_parquet("a.bin")
    with pytest.raises(UserError, match="looks like Parquet, with the columns 'en', 'de'"):
        read_lines("a.bin")
    assert read_lines("parquet:a.bin#de") == DE


@pytest.mark.parametrize(
    "lines",
    [
        ["Yes, we do.", "No, we don't."],
        ["Yes , we do .", "No , never ."] * 10,
        ["About 1,000 came.", "Some 2,500 left."],
        ["你好,世界。", "好,走吧。"],
        ["<unk> is here", "<2de> Hello"],
        ["<s>", "<b>Bold</b> words"],
        ["[Music]", "{name} has joined"],
        ["S is a letter .", "A is too ."],
        ["Trailing\t", "\tLeading"],
    ],
)
def test_sentences_are_not_taken_for_structure(lines):
    write("a#1.txt", *lines)
    assert read_lines("a#1.txt") == lines


def test_no_real_corpus_is_taken_for_structure(shared_data):
    paths = list(shared_data.glob("*/*"))
    assert paths
    for path in paths:
        if path.suffix != ".flac":
            expected = path.suffix[1:] if path.suffix in (".m2", ".tsv", ".csv", ".json", ".jsonl") else None
            assert resembled_form(path.read_bytes()) == expected, path
