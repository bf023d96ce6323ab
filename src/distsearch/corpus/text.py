"""From a file's bytes to its lines, and the limits on both."""

from distsearch.records import UserError

MAX_FILE_BYTES = 256 * 2**20  # after decompression
MAX_LINES = 1_000_000
MAX_SENTENCE_CHARACTERS = 100_000


def too_large(location: str) -> UserError:
    return UserError(f"{location} holds more than {MAX_FILE_BYTES // 2**20} MiB of text, the limit; split it")


def require_few_lines(location: str, count: int) -> None:
    if count > MAX_LINES:
        raise UserError(f"{location} has more than {MAX_LINES:,} lines, the limit; split it")


def decode(location: str, data: bytes, lines_before: int = 0) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = lines_before + data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{location} is not UTF-8 text (line {line}); save it as UTF-8") from None
    if "\0" in text:
        raise UserError(f"{location} is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    if not text:
        raise UserError(f"{location} is empty; it needs one sentence a line")
    return text


def split_lines(location: str, data: bytes, lines_before: int = 0) -> list[str]:
    """Lines end at LF or CRLF only: real corpora hold lone CR, U+0085 and U+2028 inside sentences."""
    require_few_lines(location, data.count(b"\n", 0, -1) + 1)
    text = decode(location, data, lines_before)
    if "\n" not in text and "\r" in text.rstrip("\r"):
        raise UserError(f"{location} ends its lines with CR alone; save it with LF or CRLF line ends")
    # Files joined with cat keep a byte-order mark at each seam.
    return [line.removesuffix("\r").removeprefix("\ufeff") for line in text.removesuffix("\n").split("\n")]
