"""The program's entry point, called in this process."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from distsearch.cli.main import main


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def objects(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


def distsearch(command, *more):
    """`command` is split at spaces, and each further argument is taken whole."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True), io.StringIO()
    arguments = patch.object(sys, "argv", ["distsearch", *command.split(), *map(str, more)])
    with arguments, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main()
    return Ended(ended.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
