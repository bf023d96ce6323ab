import json
import subprocess
import sys

import pytest


def distsearch(folder, command):
    arguments = [sys.executable, "-m", "distsearch", *command.split()]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True)


JFLEG = "--metric gleu --source jfleg/test.src " + " ".join(f"--reference jfleg/test.ref{n}" for n in range(4))


@pytest.mark.parametrize(
    ("arguments", "expected", "tolerance"),
    [
        ("wmt19/en-de.msra-madl.hyp --metric bleu --reference wmt19/en-de.ref", {"score": 44.9262}, 5e-5),
        (f"jfleg/test.src {JFLEG}", {"score": 40.5430020337033}, 1e-12),
        (f"jfleg/test.spellchecked.src {JFLEG}", {"score": 43.46319861324441}, 1e-12),
        (
            "conll14/amu.hyp --metric m2 --reference conll14/official.m2",
            {"score": 35.0069, "correct": 509, "proposed": 1223, "gold": 2378},
            5e-5,
        ),
    ],
)
def test_published_scores(shared_data, arguments, expected, tolerance):
    done = distsearch(shared_data, f"score --json {arguments}")
    assert done.stderr == ""
    assert {key: json.loads(done.stdout)[key] for key in expected} == pytest.approx(expected, abs=tolerance)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "gold.m2").write_text("S Yes , he go .\nA 3 4|||V|||goes|||REQUIRED|||-NONE-|||0\n\nS Why ?\n")
    (tmp_path / "out").write_text("Yes, he goes.\nWhy?\n")
    (tmp_path / "other").write_text("Yes, he went.\nWhy?\n")
    return tmp_path


def test_untokenised_output_gets_a_warning_and_a_way_out(files):
    assert "warning: the references look tokenised" in distsearch(files, "score out --reference gold.m2").stderr
    done = distsearch(files, "score out --reference gold.m2 --retokenize")
    assert done.stderr == "" and done.stdout.startswith("M2 F0.5 = 100.0000")


def test_uncertainty(files):
    result = json.loads(distsearch(files, "uncertainty out other --json").stdout)
    assert result == {"mean": pytest.approx(1 / 6), "sem": pytest.approx(1 / 6), "sentences": [1 / 3, 0]}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("uncertainty out", "two or more"),
        ("score out --metric gleu --reference other", "--source"),
        ("score out --metric m2 --reference other", "M2 file"),
        ("score out --metric comet --reference other", "bleu, chrf, chrf++, accuracy, gleu"),
        ("score out --metric errant --reference other", "--source"),
        ("score out --reference other --lines 1-999999", "the source has 2 lines"),
    ],
)
def test_mistakes_get_one_line(files, command, cause):
    done = distsearch(files, command)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1) and cause in done.stderr
