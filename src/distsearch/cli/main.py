"""The `distsearch` program: its commands, and how their errors end."""

import importlib
import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

from distsearch.records import UserError
from distsearch.records.memory import collect_garbage_less_often

COMMANDS = ("search", "plan", "run", "status", "export", "report", "verify", "train", "uncertainty", "score")

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _name in COMMANDS:
    app.command(_name)(importlib.import_module(f"distsearch.cli.{_name}").command)


@app.callback(invoke_without_command=True)
def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Exact n-best search for sequence-to-sequence models, on a laptop or a Ray cluster."""
    if version:
        from importlib.metadata import version as version_of

        print(f"distsearch {version_of('distsearch')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _refuse(message: str) -> NoReturn:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)


class _StandardErrorLog(logging.Handler):
    """Looks up sys.stderr at each message, so that a live progress bar can keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    collect_garbage_less_often()
    log = logging.getLogger("distsearch")
    log.handlers, log.propagate = [_StandardErrorLog()], False
    log.setLevel(logging.INFO)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if "RAY_ADDRESS" not in os.environ:
        # Off a cluster, missing S3 credentials are reported at once, not looked for at a cloud's metadata address.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    try:
        sys.exit(app(prog_name="distsearch", standalone_mode=False))
    except UserError as error:
        _refuse(str(error))
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        _refuse(f"{error.format_message()} (see --help)")
