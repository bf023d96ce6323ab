"""Standard output, which may be a file on a full disk."""

import os
import sys
from collections.abc import Iterable

from distsearch.records import UserError


def print_lines(lines: Iterable[str]) -> None:
    """In UTF-8, whatever the locale."""
    try:
        for line in lines:
            sys.stdout.buffer.write(line.encode(errors="surrogateescape") + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # the reader has had enough, and the program ends quietly
    except OSError as error:
        # Python flushes once more as it exits, and would print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise UserError(f"cannot write the output: {error.strerror}; what was written is incomplete") from None
