import sys

import pytest

from distsearch.cli.main import main


@pytest.fixture
def distsearch(monkeypatch, capsys):
    """The program's exit status, output and errors."""

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["distsearch", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, *capsys.readouterr()

    return call
