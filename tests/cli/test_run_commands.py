"""`run`'s refusals, `status` and `export`, through the program's entry point. Nothing here starts Ray."""

import json
import socket
import subprocess
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from distsearch.cli.main import main
from distsearch.corpus import Corpus
from distsearch.records import Searches
from tests.services import hub_environment, serving
from tests.stored import record, store_run


@pytest.fixture(scope="module")
def empty_server():
    """Stands in for the model hub and for S3, and has nothing."""

    class NotFound(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_HEAD = do_GET

    with serving(NotFound) as address:
        yield address


@pytest.fixture
def distsearch(tmp_path, monkeypatch, capsys, empty_server):
    monkeypatch.setenv("AWS_ENDPOINT_URL", empty_server)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("distsearch.distributed.driver._search", lambda *_: pytest.fail("Ray was about to start"))

    def call(command):
        monkeypatch.setattr(sys, "argv", ["distsearch", *command.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture
def stored(tmp_path):
    records = [
        record(1, texts=["two\nlines\u2028[bold]"], mass=0.5, states=4),
        record(1, "exact", 2, "proven", ["a ||| b", ""], mass=0.75, proven=2, budget=1_000_000, states=9),
        *(record(2, *key, "skipped", (), reason="blank line") for key in (("beam", 1), ("exact", 2))),
        record(4, texts=["schön"], mass=0.25, states=2),
    ]
    corpora = {"[red]": Corpus(sources=["one", "", "three", "four"])}
    records = [replace(found, setup="[red]") for found in records]
    store_run(tmp_path / "run", corpora, records, searches=Searches(beams=(1,), exact=(2,)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--source=absent", "absent does not exist"),
        ("--source=latin1", "latin1 is not UTF-8 text (line 2)"),
        ("--reference=short", "short"),
        ("--model=./absent", "is not a folder"),
        ("--model=.", "has no config.json"),
        ("--model=vision", "a vit model does not turn text into text"),
        ("--beams=4,x", "--beams has 'x'"),
        ("--beams=10001", "must be from 1 to 10,000"),
        ("--exact=10001", "must be from 1 to 10,000"),
        ("--lines=3", "the source has 2 lines"),
        ("--workers=0", "workers is wrong"),
        ("--reference-logprobs", "has no references"),
        ("--output=source", "Not a directory"),
        ("--output=foreign", "is not a distsearch manifest"),
        ("--output=gs://bucket", "neither a folder nor s3://"),
        ("--output=s3://key:secret@bucket", "cannot hold credentials"),
        ("--bems=4", "--beams"),
        ("absent.yaml", "cannot read the job file"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(distsearch, tmp_path, flags, message):
    files = {"source": b"a\nb\n", "short": b"a\n", "latin1": b"a\nsch\xf6n\n", "foreign/manifest.json": b"[]"}
    files |= {"vision/config.json": b'{"model_type": "vit"}', "vision/model.safetensors": b""}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    status, out, err = distsearch(f"run --model=vision --source=source --output=new {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert message in err and "secret" not in err
    assert not (tmp_path / "new").exists()


def test_an_unknown_model_gets_one_line(tmp_path, empty_server):
    (tmp_path / "source").write_text("a\n")
    command = [sys.executable, "-m", "distsearch", "run", "--model=org/typo", "--source=source", "--output=new"]
    environment = hub_environment(empty_server, tmp_path)
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert result.stderr.startswith("error: unknown model org/typo")


def test_a_taken_metrics_port_is_refused(distsearch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = distsearch(f"run --model=m --source=s --output=o --metrics-port={taken.getsockname()[1]}")
    assert status == 2 and "cannot serve metrics" in err


def test_help_imports_nothing_heavy():
    script = "import sys, distsearch.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "ray", "pyarrow", "numpy", "pydantic", "matplotlib", "fsspec"} & set(loaded)


def test_status_of_an_unfinished_run(distsearch, stored):
    _, out, _ = distsearch("status run")
    assert "stopped before its end" in out and "[red] (synthetic): 2 of 4 sentences" in out
    assert "Setup [red]" in out and "1 skipped: blank line" in out
    assert ["beam", "1", "2", "0.0%", "to", "50.0%", "0.375", "3", "0"] in [line.split() for line in out.splitlines()]
    status = json.loads(distsearch("status run --json")[1])
    assert (status["state"], status["driver"]) == ("stopped", None)
    assert status["setups"]["[red]"]["statistics"]["search_errors"] == [
        {"beam": 1, "sentences": 2, "errors": 0, "unknown": 1}
    ]


def test_jsonl_has_every_field_in_order_and_one_record_a_line(distsearch, stored):
    rows = [json.loads(line) for line in distsearch("export run")[1].splitlines()]
    assert [(row["line"], row["search"]) for row in rows] == [
        (line, search) for line in (1, 2, 4) for search in ("beam", "exact")
    ][:-1]
    assert " ".join(rows[1]) == (
        "setup line source search size status reason budget states floor proven bound capped mass hypotheses "
        "attention trace floor_estimate mass_bound estimate estimate_error text_gap"
    )
    assert rows[1]["hypotheses"][1] == {"text": "", "token_ids": [1], "logprob": -2.0, "score": -2.0, "count": None}
    assert rows[0]["hypotheses"][0]["text"] == "two\nlines\u2028[bold]"


def test_text_keeps_each_line_in_its_place(distsearch, stored):
    _, out, err = distsearch("export run --format=text --beam=1")
    assert out == "two lines [bold]\n\n\nschön\n"
    assert "1 of 4 lines have no output" in err and err.endswith(": 3\n")


def test_moses_counts_from_zero_and_keeps_its_separator_free(distsearch, stored):
    assert distsearch("export run --format=moses --exact=2")[1].splitlines() == [
        "0 ||| a &#124;&#124;&#124; b ||| logprob= -1.000000 length= 8 ||| -1.000000",
        "0 |||  ||| logprob= -2.000000 length= 1 ||| -2.000000",
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export run --format=text", "the run has --beam 1, --exact 2"),
        ("export run --beam=3", "the run has no --beam 3"),
        ("export run --setup=b", "has no setup b; choose from [red]"),
        ("export run --format=xlsx", "one of jsonl, text, moses"),
        ("export run --beam=1 --exact=2", "not both"),
        ("status elsewhere", "is not a run"),
        ("run --model=m", "add --source and --output"),
    ],
)
def test_a_wrong_choice_names_the_right_ones(distsearch, stored, command, message):
    status, out, err = distsearch(command)
    assert (status, out) == (2, "") and message in err
