"""A file's bytes, from a disk or an address, and decompressed if its name ends in .gz."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, cast

from distsearch.corpus import text
from distsearch.corpus.names import is_remote
from distsearch.records import UserError

Opener = Callable[[str], BinaryIO]  # the layers above pass one that waits out an outage of S3
_BLOCK_BYTES = 2**19


def open_directly(location: str) -> BinaryIO:
    if not is_remote(location):
        path = os.path.expanduser(location.removeprefix("file://"))  # noqa: PTH111
        return open(path, "rb")  # noqa: PTH123 (pipes too, which fsspec would seek)
    import fsspec

    filesystem, path = fsspec.url_to_fs(location, use_listings_cache=False, skip_instance_cache=True)
    return cast(BinaryIO, filesystem.open(path, "rb"))


def read_bytes(location: str, opener: Opener = open_directly) -> bytes:
    with _reading(location, opener) as file:
        data = file.read(text.MAX_FILE_BYTES + 1)
    if len(data) > text.MAX_FILE_BYTES:
        raise text.too_large(location)
    return data


def read_blocks(location: str, opener: Opener) -> Iterator[bytes]:
    """A text file of any size, in pieces that end where a line ends. An empty file gives one empty piece."""
    with _reading(location, opener) as file:
        count, empty = 0, True
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            rest = file.readline(2**20)
            count, empty = count + block.count(b"\n") + 1, False
            if len(rest) == 2**20:
                raise UserError(f"{location} line {count} is over 1 MiB; end each sentence with LF or CRLF")
            yield block + rest
    if empty:
        yield b""


@contextmanager
def _reading(location: str, opener: Opener) -> Iterator[BinaryIO]:
    try:
        with opener(location) as raw:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if location.lower().endswith(".gz") else raw
    except UserError:
        raise
    except FileNotFoundError:
        hint = "check the path, and name the form of a file with columns, as in tsv:PATH#2"
        raise UserError(f"{location} does not exist; {hint if '#' in location else 'check the path'}") from None
    except IsADirectoryError:
        raise UserError(f"{location} is a folder; name a file") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{location} is not a whole gzip file ({error}); fetch it again or drop the .gz") from None
    except Exception as error:  # botocore's errors share no base class with OSError
        raise UserError(f"cannot read {location}: {' '.join(str(error).split())}") from None
