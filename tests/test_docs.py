"""The docs' commands work and their links lead somewhere. Tiny checkpoints stand in for the named models."""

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
from tests.program import distsearch

PROJECT = Path(__file__).resolve().parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
# These need a cluster, a bucket, hours of training or another tool, so only their flags are checked.
NOT_RUN = re.compile(r"s3://|/paper|/mbr|/replication|distsearch train|models/small|--metrics-port|--scores")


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
    Path("dev.m2").write_text("S a b c\nA 3 3|||M|||d|||REQUIRED|||-NONE-|||0\n\nS b c e\n\nS h g\n")
    return tmp_path


def test_the_commands_run_in_the_order_of_the_pages(workplace, environment):
    pages = [PROJECT / "docs/walkthrough.md", *PAGES]  # other pages use the walk-through's run
    shown = dict.fromkeys(command for page in pages for command in commands(page) if not NOT_RUN.search(command))
    assert len(shown) > 25
    for command in shown:
        arguments, output = split(command)
        if arguments[0] == "run":  # in a process of its own, for Ray
            done = subprocess.run(
                [sys.executable, "-m", "distsearch", *arguments, "--workers", "1"],
                env=environment,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, (command, done.stderr)
            continue
        ended = distsearch(*arguments)
        assert ended.status == 0, (command, ended.err)
        if output:
            Path(output).write_text(ended.out)
    listed = re.findall(r"\| `((?:tables|figures)/.*)` \|", (PROJECT / "docs/walkthrough.md").read_text())
    assert len(listed) == 3 and all(Path("compare-report", name).is_file() for name in listed)
