"""The package as users get it: built, installed elsewhere, and run outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.checkpoints import save_checkpoint

PROJECT = Path(__file__).resolve().parents[1]
THROUGH_THE_API = """
import distsearch
setup = {"model": "model", "source": "source.txt"}
job = {"output": "run", "setups": {"default": setup}, "search": {"beams": [2], "exact": [1], "max_length": 5}}
table = distsearch.read_run(distsearch.run_job(job, workers=1, pool_mb=8), columns=["status"])
assert [(row["line"], row["search"], row["status"]) for row in table.to_pylist()] == [
    (1, "beam", "done"), (1, "exact", "proven"), (2, "beam", "done"), (2, "exact", "proven")
]
print(distsearch.__file__)
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_runs_a_job(origin, tmp_path, environment):
    source, prefix, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    shutil.copytree(PROJECT / "src/distsearch", source / "src/distsearch", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT / name, source)
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
        (package,) = (source / "dist").glob("*.whl")
    else:
        for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            call("git", *command.split(), cwd=source)
        package = f"git+{source.as_uri()}"

    # The dependencies are borrowed from this environment; a .pth file in a borrowed folder is not followed.
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python, program = prefix / "bin/python", prefix / "bin/distsearch"
    call(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", package)

    save_checkpoint(work / "model")
    (work / "source.txt").write_text("a b c\nd e\n")
    outside = dict(cwd=work, env=environment | {"PYTHONPATH": ""})
    if origin == "wheel":
        flags = "--model model --source source.txt --beams 2 --exact 1 --max-length 5 --pool-mb 8 --workers 1"
        assert "Modes proven: 2 of 2" in call(program, "run", *flags.split(), "--output", "run", **outside)
        assert Path(work, call(program, "report", "run", "--to", "report", **outside).strip()).is_file()
    else:
        assert call(python, "-c", THROUGH_THE_API, **outside).startswith(str(packages))
    records = map(json.loads, call(program, "export", "run", **outside).splitlines())
    assert [record["status"] for record in records] == ["done", "proven"] * 2
