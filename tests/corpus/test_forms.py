import csv
import json
import os
import subprocess
import sys

import pytest

from distsearch.corpus import Scoring, read_corpus, read_lines, read_references
from distsearch.records import UserError

M2 = """\
S She go to to school .
A 3 4|||Del|||-NONE-|||REQUIRED|||-NONE-|||0
A 1 2|||Verb|||goes||walks|||REQUIRED|||-NONE-|||0
A 1 3|||Verb|||went|||REQUIRED|||-NONE-|||1
A 4 4|||Art|||the|||REQUIRED|||-NONE-|||1

S Fine .
A -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||1

S
"""
SENTENCES = ['"Hello," she said.', '"Yes."', "Plain, simple.", ""]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_m2_file_gives_sources_and_a_reference_for_each_annotator(tmp_path):
    (tmp_path / "a.m2").write_text(M2, newline="\r\n")
    corpus = read_corpus("a.m2")
    assert corpus.sources == ["She go to to school .", "Fine .", ""]
    assert corpus.references == [["She goes to school .", "Fine .", ""], ["She went to the school .", "Fine .", ""]]
    assert corpus.metric == "m2"
    assert read_references(["a.m2#1"]) == corpus.references[1:]
    assert read_corpus("a.m2", scoring=Scoring(metric="gleu")).metric == "gleu"
    with pytest.raises(UserError, match="needs exactly one reference"):
        read_corpus("a.m2", ["a.m2#1"], scoring=Scoring(metric="m2"))


def test_conll_edits_rebuild_the_published_references(shared_data):
    corpus = read_corpus(f"{shared_data}/conll14/bn10.m2")
    assert corpus.sources == read_lines(f"{shared_data}/conll14/test.src")
    assert len(corpus.references) == 10
    assert corpus.references[2] == read_lines(f"{shared_data}/conll14/test.ref1")


def test_quotation_marks_in_a_corpus_are_text(tmp_path):
    (tmp_path / "a.tsv").write_text("id\ten\n" + "".join(f"7\t{text}\n" for text in SENTENCES) + "\n\t\n")
    assert read_lines("a.tsv#en") == read_lines("a.tsv#EN") == SENTENCES
    assert read_lines("a.tsv#2") == ["en", *SENTENCES]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_quoting_by_a_spreadsheet_is_undone(tmp_path, quoting):
    with (tmp_path / "a.tsv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, "excel-tab", quoting=quoting).writerows([("en", "id"), *((text, 7) for text in SENTENCES)])
    assert read_lines("a.tsv#en") == SENTENCES


def test_json_lines_take_paths_and_lists(tmp_path):
    rows = [{"pair": {"en": text}, "a.b": "dotted", "fixes": ["x", text]} for text in SENTENCES]
    (tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    corpus = read_corpus("a.jsonl#pair.en", ["a.jsonl#fixes", "a.jsonl#a.b"])
    assert (corpus.sources, corpus.references) == (SENTENCES, [["x"] * 4, SENTENCES, ["dotted"] * 4])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "en\tde\na\tb", "needs a column.*'en', 'de'"),
        ("a.tsv#fr", "en\tde\na\tb", "no column 'fr'"),
        ("a.tsv#3", "a\tb", "no column '3'"),
        ("a.tsv#en", "en\ten\na\tb", "more than one column"),
        ("a.tsv#en", "en\tde\na\tb\tc", "line 2 has 3 tab-separated cells"),
        ("a.tsv#en", 'en\tde\n"a, b"\tc', "may be text or a spreadsheet's quoting"),
        ("a.tsv#en", "en\tde\n", "no rows"),
        ("a.jsonl", '{"en": "a"}', "needs a key.*'en'"),
        ("a.jsonl#en", '{"en": "a"}\n{"de": "b"}', "line 2 has no key 'en'"),
        ("a.jsonl#en", '{"en": "a"},', "line 1 is not JSON"),
        ("a.jsonl#en", '["a"]', "one object a line"),
        ("a.jsonl#en", '{"en": null}', "en is null"),
        ("a.jsonl#en", '{"en": "\\ud800"}', "surrogate"),
        ("a.jsonl#en", '{"en": ["a", "b"]}', "only references may be lists"),
        ("a.json#en", '[{"en": "a"},\n]', "line 2 is not JSON"),
        ("a.json", '[{"t": {"en": "a"}}]', "needs a key.*'t.en'"),
        ("a.parquet#en", "PAR1 cut short", "not a whole Parquet file"),
        ("a.csv#en", "id,en\n1,Yes, sir", "line 2 has 3 comma-separated cells"),
        ("a.csv#1", "Yes, sir\nNo", "line 1 has 2 comma-separated cells"),
        ("a.csv#en", 'id,en\n1,"open\n2,b', "line 2 is not CSV"),
        ("a.csv#en", "id,en\n1,a\n2", "line 3 has 1 comma-separated cells, so it lacks column en"),
        ("a.tsv#de", "en\t1\nde\t2", "no column 'de'"),
        ("a.m2", "Plain text", "line 1 is not M2"),
        ("a.m2", "S a\nA 0|||x", "line 2 is not an M2 edit"),
        ("a.m2#4", M2, "no annotator '4'; it has 0, 1"),
        ("sacrebleu:wmt-19/en-de", None, "no test set 'wmt-19'; try wmt19"),
        ("sacrebleu:wmt19", None, "one of these pairs.*en-de"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name.partition("#")[0]).write_text(content)
    with pytest.raises(UserError, match=message):
        read_lines(name)


def test_a_sacrebleu_name_reads_its_cache(tmp_path):
    (tmp_path / "wmt19").mkdir()
    for field in ("src", "ref", "docid", "genre", "origlang"):
        (tmp_path / "wmt19" / f"wmt19.en-de.{field}").write_text(f"{field} 1\n{field} 2\n")
    # sacreBLEU reads its variable once, on import.
    code = (
        "from distsearch.corpus import *; name = 'sacrebleu:wmt19/en-de'; corpus = read_corpus(name);"
        "print(corpus.sources, corpus.references, read_lines(name + '#genre'))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"SACREBLEU": str(tmp_path)})
    assert printed.decode().strip() == "['src 1', 'src 2'] [['ref 1', 'ref 2']] ['genre 1', 'genre 2']"
