"""Our counts against those that ERRANT's own commands print."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

from distsearch.corpus import read_lines
from tests.program import distsearch, write

SOURCES = ["She go to market yesterday .", "It is fine .", "He have many informations , , and he is agree .", "Me too"]
OUTPUTS = ["She goes to the market yesterday .", "It is fine !", "He has much information , and he is agree .", ""]
REFERENCES = [
    ["She went to the market yesterday .", "It is fine .", "He has a lot of information , and he agrees .", "Me too ."],
    ["Yesterday she went to market .", "It 's fine .", "He has much information , and he agrees .", "Me too"],
]


@pytest.fixture(autouse=True)
def _needs_the_model(tmp_path, monkeypatch):
    if not importlib.util.find_spec("en_core_web_sm"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no spaCy model: run .ci/install-spacy-model")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def official(monkeypatch, capsys):
    """Runs the entry points of errant_parallel and errant_compare on the files src, hyp and gold."""
    from errant.commands import compare_m2, parallel_to_m2

    def run(program, arguments):
        monkeypatch.setattr(sys, "argv", ["errant", *arguments.split()])
        program.main()
        return capsys.readouterr().out

    def counts(references=None):
        if references:
            run(parallel_to_m2, f"-orig src -cor {references} -out gold")
        run(parallel_to_m2, "-orig src -cor hyp -out hyp.m2")
        return [float(cell) for cell in run(compare_m2, "-hyp hyp.m2 -ref gold").split("\n")[3].split("\t")]

    return counts


def ours(arguments):
    (result,) = distsearch(f"score hyp --metric errant --json {arguments}").objects
    assert all(part in result["signature"] for part in ("errant:3.", "spacy:3.", "model:en_core_web_sm-3."))
    shares = (round(result[name] / 100, 4) for name in ("precision", "recall", "score"))
    return [result["tp"], result["fp"], result["fn"], *shares]


def test_against_an_m2_file_and_against_plain_references(official):
    for name, lines in zip(("src", "hyp", "r0", "r1"), (SOURCES, OUTPUTS, *REFERENCES), strict=True):
        write(name, *lines)
    expected = official("r0 r1")
    assert all(expected)
    assert ours("--reference gold") == ours("--source src --reference r0 --reference r1") == expected
    # An error that was marked but not corrected is not scored.
    marked = "A 0 1|||UNK|||It|||REQUIRED|||-NONE-|||0"
    Path("gold").write_text(Path("gold").read_text().replace("S It is fine .\n", f"S It is fine .\n{marked}\n"))
    assert ours("--reference gold") == official() == expected


def test_real_sentences_with_several_annotators(official, shared_data):
    names = {"src": "test.src", "hyp": "amu.hyp", "r0": "test.ref0", "r1": "test.ref1", "r2": "test.ref2"}
    for name, file in names.items():
        write(name, *read_lines(f"{shared_data}/conll14/{file}")[:60])
    assert official("r0 r1 r2") == ours("--reference gold")
