"""The docs' commands work and their links lead somewhere. Tiny checkpoints stand in for the named models."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from distsearch.cli.main import app
from distsearch.runs.jobfile import JobKeys, SearchKeys, SetupKeys
from tests import unusual
from tests.checkpoints import EOS, random_model, tokenizer_for, word_tokenizer
from tests.models.multilingual import save as save_multilingual
from tests.services import Minio, free_port

PROJECT = Path(__file__).resolve().parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
MANUAL = [page for page in PAGES if page.parent.name != "studies"]  # a study takes hours, so only its flags are checked


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.S | re.M)
    lines = (line for block in blocks for line in block.replace("\\\n", " ").splitlines())
    return [
        shlex.join(shlex.split(found[0], comments=True))
        for line in lines
        if (found := re.search(r"\bdistsearch [a-z].*", line))
    ]


def split(command):
    """Its arguments, and the file that its output goes to."""
    words = shlex.split(command)[1:]
    return (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)


def test_every_command_has_flags_that_exist():
    shown = [command for page in PAGES for command in commands(page)]
    assert len(shown) > 40
    for command in shown:
        name, *arguments = split(command)[0]
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_every_key_that_holds_a_value_is_a_flag():
    keys = {key for level in (JobKeys, SearchKeys, SetupKeys) for key in level.model_fields}
    flags = {flag for parameter in typer.main.get_command(app).commands["run"].params for flag in parameter.opts}
    without = {key for key in keys if "--" + key.replace("_", "-").replace("references", "reference") not in flags}
    assert without == {"setups", "systems", "test_sets", "search", "examples"}


def test_every_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())]
    assert len(links) > 50
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), (page.name, link)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                page.name,
                link,
            )


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """A folder with each model and file that the docs name."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(PROJECT / "jobs", "jobs")
    for base in (tmp_path, tmp_path / "jobs"):
        for seed, name in enumerate(("google-t5/t5-small", "google/flan-t5-small")):
            model = random_model("marian", seed)
            model.final_logits_bias[0, EOS] += 3  # so that searches end soon
            model.save_pretrained(base / name)
            word_tokenizer().save_pretrained(base / name)
    unusual.chat(tmp_path / "HuggingFaceTB/SmolLM2-135M-Instruct", unusual.TURNS)
    for name in ("distilbert/distilgpt2", "openai-community/gpt2"):
        model = random_model("gpt2")
        model.save_pretrained(name)
        tokenizer_for("gpt2", model).save_pretrained(name)
    (nllb := tmp_path / "facebook/nllb-200-distilled-600M").mkdir(parents=True)
    save_multilingual(nllb, "nllb")
    texts = "news.en news.de output.de output.txt test.src test.ref0 test.ref1 test.ref2 prompts.txt passages.txt"
    for name in texts.split():
        Path(name).write_text("a b c d\nb c e\nh g\n")
    for name in ("train.en", "train.de", "test.en", "test.de", "wrong.txt", "right.txt"):
        Path(name).write_text("a b c d\nb c e\nh g\n" * (1 if "test" in name else 20))
    Path("dev.m2").write_text("S a b c\nA 3 3|||M|||d|||REQUIRED|||-NONE-|||0\n\nS b c e\n\nS h g\n")
    return tmp_path


def made_small(command):
    """On this machine's loopback and its one bucket, with few steps and workers."""
    command = re.sub(r"s3://(my-bucket|experiments|runs)/\w+", "s3://runs/demo", command)
    for shown, here in (("/opt/distsearch/", ""), ("0.0.0.0", "127.0.0.1"), ("9464", str(free_port()))):
        command = command.replace(shown, here)
    arguments, output = split(command)
    return arguments + {"run": ["--workers=1"], "train": ["--steps=2"]}.get(arguments[0], []), output


def test_the_manual_can_be_followed_page_by_page(workplace, environment):
    # Other pages use these pages' runs and scores.
    first = [PROJECT / name for name in ("docs/walkthrough.md", "README.md", "docs/scoring.md")]
    shown = dict.fromkeys(command for page in [*first, *MANUAL] for command in commands(page))
    programs = re.findall(r"^```python\n(.*?)^```", (PROJECT / "docs/api.md").read_text(), re.S | re.M)
    programs = [program for program in programs if "lm_eval" not in program]  # its task must be downloaded
    assert len(shown) > 40 and len(programs) > 3
    Path("steps.json").write_text(json.dumps([list(map(made_small, shown)), programs]))
    with Minio(workplace / "minio") as minio:
        command = [sys.executable, "-m", "tests.follow_docs", "steps.json"]
        done = subprocess.run(command, env=environment | minio.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    listed = re.findall(r"\| `((?:tables|figures)/.*)` \|", (PROJECT / "docs/walkthrough.md").read_text())
    assert len(listed) == 3 and all(Path("compare-report", name).is_file() for name in listed)
