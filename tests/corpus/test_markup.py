"""WMT's SGML and XML, against sacreBLEU's own reading of them where it has one."""

import pytest
import sacrebleu
from sacrebleu.dataset.wmt_xml import WMTXMLDataset

from distsearch.corpus import Scoring, read_corpus, read_lines, read_references, read_setup_files, stream_pairs
from distsearch.corpus.files import open_directly
from distsearch.records import UserError
from tests.program import distsearch, write

XML = """<?xml version='1.0' encoding='utf-8'?>
<dataset id="toy"><collection id="general">
  <doc origlang="en" id="a">
    <src lang="en"><p><seg id="1">Salt &amp; pepper</seg></p><p><seg id="2">It  is
      late.</seg></p></src>
    <ref lang="de" translator="A"><p><seg id="1">Salz &amp; Pfeffer dazu</seg><seg id="2">Es ist spät.</seg></p></ref>
    <ref lang="de" translator="B"><p><seg id="1">Salz und Pfeffer</seg><seg id="2"/></p></ref>
    <hyp system="one" language="de"><p><seg id="1">Salz und Pfeffer</seg><seg id="2">Es ist spät.</seg></p></hyp>
    <hyp system="two" lang="de"><p><seg id="1">Salz</seg><seg id="2"/></p></hyp>
    <supplemental type="clean_source"><p><seg id="1">Not a source</seg></p></supplemental>
  </doc>
  <doc origlang="en" id="b" testsuite="traps">
    <src lang="en"><p><seg id="1">A trap</seg></p></src>
    <hyp system="one" lang="de"><p><seg id="1">Eine Falle</seg></p></hyp>
  </doc>
  <doc origlang="en" id="c">
    <src lang="en"><p><seg id="1">We are going home now.</seg></p></src>
    <ref lang="de" translator="A"><p><seg id="1">Wir gehen jetzt nach Hause.</seg></p></ref>
    <hyp system="one" lang="de"><p><seg id="1">Wir gehen nun nach Hause.</seg></p></hyp>
    <hyp system="two" lang="de"><p><seg id="1">Wir gehen.</seg></p></hyp>
  </doc>
</collection></dataset>"""


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("test.xml", XML)


def write_sgml(name, kind, *documents, language="de"):
    """Each document is its sysid, its docid and its segments."""
    lines = [f'<{kind} setid="toy" srclang="any" trglang="{language}">']
    for system, document, *segments in documents:
        lines += [f'<DOC sysid="{system}" docid="{document}" genre=news>', "<p>"]
        lines += [*(f'<seg id="{n}"> {text} </seg>' for n, text in enumerate(segments, 1)), "</p>", "</DOC>"]
    write(name, *lines, f"</{kind}>")


def test_xml_gives_the_source_and_each_translators_references():
    corpus = read_corpus("test.xml")
    assert corpus.sources == ["Salt & pepper", "It is late.", "A trap", "We are going home now."]
    assert corpus.references == [
        ["Salz & Pfeffer dazu", "Es ist spät.", None, "Wir gehen jetzt nach Hause."],
        ["Salz und Pfeffer", None, None, None],
    ]
    assert read_references(["test.xml#ref:B"]) == corpus.references[1:]
    assert [source for source, _ in stream_pairs("test.xml", "test.xml")] == [*corpus.sources[:2], corpus.sources[3]]


@pytest.mark.parametrize("outputs", ["test.xml#one", "test.xml#hyp:one", "every-line", "scored-lines"])
def test_documents_without_a_reference_are_left_out_as_in_sacrebleu(outputs):
    fields = WMTXMLDataset._unwrap_wmt21_or_later("test.xml")
    write("scored-lines", *fields["one"])
    write("every-line", *fields["one"][:2], "Eine Falle", fields["one"][2])
    done = distsearch(f"score {outputs} --reference test.xml#ref:A --source test.xml --json")
    (result,) = done.objects
    assert (result["score"], result["sentences"]) == (sacrebleu.corpus_bleu(fields["one"], [fields["ref:A"]]).score, 3)
    assert ("1 of 4 lines have no reference" in done.err) == (outputs != "scored-lines")


def test_an_outside_system_may_lack_the_lines_that_have_no_reference():
    write("scored-lines", "Salz", "", "Wir gehen.")
    for name in ("test.xml#two", "scored-lines"):
        corpus, outputs = read_setup_files("test.xml", (), (), name, Scoring(), open_directly)
        assert (corpus, outputs) == (read_corpus("test.xml"), ["Salz", "", "", "Wir gehen."])


def test_sgml_keeps_bare_marks_inside_a_segment():
    write_sgml("a.sgm", "srcset", ("ref", "d", "AT&T <b>won</b>, 1 < 2", "&amp;lt; &quot;x&#233; ?a&copy=1", ""))
    assert read_lines("a.sgm") == ["AT&T <b>won</b>, 1 < 2", '&lt; "xé ?a&copy=1', ""]


def test_sgml_is_matched_by_document_whatever_its_order():
    first, second = ("x", "a b c d e", "f g h i"), ("y", "j k l m n")
    write_sgml("ref.sgm", "refset", ("A", *first), ("A", *second), ("B", "y", "j k"))
    write_sgml("hyp.sgm", "tstset", ("system", *second), ("system", *first))
    assert read_references(["ref.sgm"]) == [["a b c d e", "f g h i", "j k l m n"], [None, None, "j k"]]
    assert distsearch("score hyp.sgm --reference ref.sgm --metric wer --json").objects[0]["score"] == 0
    write_sgml("part.sgm", "tstset", ("system", *first))
    assert "ref.sgm has segment 1 of document 'y', but part.sgm" in distsearch("score part.sgm --reference ref.sgm").err


def test_the_xml_of_mteval_and_iwslt():
    body = '<refset trglang="German" refid="ref"><doc docid="7"><title>No</title><seg id="1"> Ja </seg></doc></refset>'
    write("a.xml", '<?xml version="1.0"?>', '<!DOCTYPE mteval SYSTEM "absent.dtd">', f"<mteval>{body}</mteval>")
    assert read_references(["a.xml"]) == [["Ja"]]


def test_the_file_gives_the_language_of_bleu():
    outputs, references = ["我们明天早上坐火车去北京。"], ["我们明天上午坐火车去北京。"]
    write("hyp", *outputs)
    write_sgml("ref.sgm", "refset", ("ref", "d", *references), language="zh")
    done = distsearch("score hyp --reference ref.sgm --json")
    assert (done.objects[0]["score"], done.err) == (
        sacrebleu.corpus_bleu(outputs, [references], tokenize="zh").score,
        "",
    )
    assert read_corpus("hyp", ["ref.sgm"]).scoring.bleu_tokenizer == "zh"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml#ref:C", XML, "no column 'ref:C'.*'src', 'ref:A', 'ref:B', 'hyp:one', 'hyp:two'"),
        ("a.xml", "<d><doc><src><seg>a</seg></src></doc></d>", "holds no reference"),
        ("a.xml", XML[:400], "not well-formed XML"),
        ("a.xml", '<!DOCTYPE d [<!ENTITY e SYSTEM "test.xml">]><d><seg>&e;</seg></d>', "declares entities"),
        ("a.xml", '<!DOCTYPE d SYSTEM "test.xml"><d><seg>&e;</seg></d>', "undefined entity"),
        ("a.xml", "<tmx/>", "no <seg> elements"),
        ("a.sgm", '<seg id="1">a\n<seg id="2">b</seg>', "line 1 opens a <seg> and does not close it"),
        ("a.sgm", '<seg id="1">a</seg>\n<seg id="2">b', "ends inside a <seg>"),
        ("a.sgm", '<seg id="1">a</seg>\n<seg\xa0id="2">b</seg>', "line 2 has </seg> without <seg>"),
    ],
    ids=range(9),
)
def test_mistakes_name_their_cause(name, content, message):
    write(name.partition("#")[0], content)
    with pytest.raises(UserError, match=message):
        read_references([name])


def test_one_of_several_systems_must_be_chosen():
    assert "2 columns that could be the output" in distsearch("score test.xml --reference test.xml").err
