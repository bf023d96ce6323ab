import gzip

import pytest

from distsearch.corpus import Corpus, Scoring, read_corpus, read_lines, resolve, stream_pairs, text
from distsearch.records import UserError

LINES = ["Grüße.", "", " spaced\tout "]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("last_line_ends", [True, False])
@pytest.mark.parametrize("name", ["a.txt", "a[1]#b*.gz"])
def test_files_as_users_save_them(tmp_path, start, end, last_line_ends, name):
    data = (start + end.join(LINES) + end * last_line_ends).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert read_lines(name) == LINES


@pytest.mark.parametrize("inside", ["\r", "\x85", "\u2028", "\u2029", "\x0b", "\x0c", "\x1c"])
def test_only_a_line_feed_ends_a_line(tmp_path, inside):
    (tmp_path / "a").write_bytes(f"one{inside}two\nthree\n".encode())
    assert read_lines("a") == [f"one{inside}two", "three"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a", "fine\nGrüße".encode("latin-1"), r"a is not UTF-8 text \(line 2\)"),
        ("a", "text".encode("utf-16"), "not UTF-8"),
        ("a", "text".encode("utf-16-le"), "not UTF-8"),
        ("a", b"one\rtwo\r", "CR alone"),
        ("a", b"", "is empty"),
        ("a.gz", b"plain", "not a whole gzip"),
        ("a.gz", gzip.compress(b"cut short\n" * 9)[:-9], "not a whole gzip"),
        ("a", b"\n" * 1_000_001, "more than 1,000,000 lines"),
        ("a", b"ok\n" + b"x" * 100_001, "line 2 has 100,001 characters"),
    ],
    ids=range(9),
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_lines(name)


@pytest.mark.parametrize(("name", "message"), [("no", "no does not exist"), (".", "folder"), ("zz://a", "cannot read")])
def test_unreadable_names(name, message):
    with pytest.raises(UserError, match=message):
        read_lines(name)


def test_the_size_limit_holds_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 2**20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"word\n" * 2**18))
    with pytest.raises(UserError, match="more than 1 MiB"):
        read_lines("a.gz")


@pytest.mark.parametrize(
    ("reference", "message"),
    [("x\n", "src has 2 lines but ref has 1; they must match"), ("x\n\ny\n", "has 3; remove the blank lines of ref")],
)
def test_unequal_files_are_refused_with_both_names_and_counts(tmp_path, reference, message):
    (tmp_path / "src").write_text("a\nb\n")
    (tmp_path / "ref").write_text(reference)
    with pytest.raises(UserError, match=message):
        read_corpus("src", ["ref"])


@pytest.mark.parametrize(("source", "reference"), [("a\nb\n\n \n", "x\ny"), ("a\nb", "x\r\ny\r\n\r\n")])
def test_blank_lines_that_alone_make_the_counts_differ_are_dropped(tmp_path, source, reference):
    (tmp_path / "src").write_text(source)
    (tmp_path / "ref").write_text(reference)
    assert read_corpus("src", ["ref"]) == Corpus(sources=["a", "b"], references=[["x", "y"]])
    assert list(stream_pairs("src", "ref")) == [("a", "x"), ("b", "y")]


def test_references_are_one_list_a_set_and_may_be_empty(tmp_path):
    for name, content in {"src": "a\n\nc\n", "one": "A\nB\n\n", "two": "1\n2\n3\n"}.items():
        (tmp_path / name).write_text(content)
    corpus = read_corpus("src", ["one", "two"], ["two"], Scoring(metric="chrf"))
    assert (corpus.sources, corpus.references) == (["a", "", "c"], [["A", "B", ""], ["1", "2", "3"]])
    assert (corpus.metric_references, corpus.metric) == ([["1", "2", "3"]], "chrf")
    assert Corpus.from_json(corpus.to_json()) == corpus
    assert read_corpus("src").metric is None


def test_the_stored_form_of_format_1_still_opens():
    stored = (
        '{"m2": [], "references": [["b"]], "score_references": [], "sources": ["a"], "later": 1,'
        ' "scoring": {"bleu_tokenizer": "zh", "metric": null, "retokenize": true}}'
    )
    scoring = Scoring(bleu_tokenizer="zh", retokenize=True)
    assert Corpus.from_json(stored) == Corpus(sources=["a"], references=[["b"]], scoring=scoring)


def test_names_in_a_job_file_are_relative_to_it():
    assert resolve("../a.tsv#en", "/jobs") == "/jobs/../a.tsv#en"
    assert resolve("a", "s3://bucket/jobs/") == "s3://bucket/jobs/a"
    assert resolve("tsv:a.txt#2", "/jobs") == "tsv:/jobs/a.txt#2"
    for name in ("text:/a", "file:///a", "/a", "~/a", "s3://bucket/a", "sacrebleu:wmt19/en-de"):
        assert resolve(name, "/jobs") == name
