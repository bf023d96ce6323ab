"""A file's lines, from a disk or through fsspec."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, cast

from distsearch.corpus.names import is_remote
from distsearch.records import UserError

MAX_FILE_BYTES = 256 * 2**20  # after decompression
MAX_LINES = 1_000_000
MAX_SENTENCE_CHARACTERS = 100_000
_BLOCK_BYTES = 2**20


def read_text_lines(location: str) -> list[str]:
    """Lines end at LF or CRLF only: real corpora hold lone CR, U+0085 and U+2028 inside sentences."""
    with _reading(location) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{location} holds more than {MAX_FILE_BYTES // 2**20} MiB of text, the limit; split it")
    if data.count(b"\n", 0, -1) >= MAX_LINES:
        raise UserError(f"{location} has more than {MAX_LINES:,} lines, the limit; split it")
    return _lines(location, data)


def stream_text_lines(location: str) -> Iterator[str]:
    """The same lines, from a file of any size."""
    with _reading(location) as file:
        count = 0
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            rest = file.readline(_BLOCK_BYTES)
            if len(rest) == _BLOCK_BYTES:
                line = count + block.count(b"\n") + 1
                raise UserError(f"{location} line {line} is over 1 MiB; end each sentence with LF or CRLF")
            lines = _lines(location, block + rest, count)
            count += len(lines)
            yield from lines
    if not count:
        raise _empty(location)


def _empty(location: str) -> UserError:
    return UserError(f"{location} is empty; it needs one sentence a line")


def _lines(location: str, data: bytes, before: int = 0) -> list[str]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = before + data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{location} is not UTF-8 text (line {line}); save it as UTF-8") from None
    if "\0" in text:
        raise UserError(f"{location} is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    if "\n" not in text and "\r" in text.rstrip("\r"):
        raise UserError(f"{location} ends its lines with CR alone; save it with LF or CRLF line ends")
    if not text:
        raise _empty(location)
    # Files joined with cat keep a byte-order mark at each seam.
    return [line.removesuffix("\r").removeprefix("\ufeff") for line in text.removesuffix("\n").split("\n")]


@contextmanager
def _reading(location: str) -> Iterator[BinaryIO]:
    try:
        with _open(location) as raw:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if location.lower().endswith(".gz") else raw
    except UserError:
        raise
    except FileNotFoundError:
        raise UserError(f"{location} does not exist; check the path") from None
    except IsADirectoryError:
        raise UserError(f"{location} is a folder; name a file") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{location} is not a whole gzip file ({error}); fetch it again or drop the .gz") from None
    except Exception as error:  # botocore's errors share no base class with OSError
        raise UserError(f"cannot read {location}: {' '.join(str(error).split())}") from None


def _open(location: str) -> BinaryIO:
    if not is_remote(location):
        return open(os.path.expanduser(location), "rb")  # noqa: PTH111, PTH123 (pipes too, which fsspec would seek)
    import fsspec

    filesystem, path = fsspec.url_to_fs(location, use_listings_cache=False, skip_instance_cache=True)
    return cast(BinaryIO, filesystem.open(path, "rb"))
