"""What each token adds to an output's text, found by decoding it between two others. Constraints need it."""

import random
import re
from collections.abc import Callable, Collection, Mapping, Sequence

from distsearch.constraints.spelling import Spelling
from distsearch.records import UserError

TRIALS = 300
REPLACEMENT = "\ufffd"  # what a decoder shows for bytes that are no whole character

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# Byte-level BPE names the printable bytes by themselves, and the others by the characters from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(byte for byte in range(256) if byte not in _PRINTABLE)
}


def spelling_of(
    decode: Callable[[Sequence[int]], str],
    names: Mapping[int, str],
    eos_ids: Collection[int],
    newline_ids: Collection[int] = (),
    opening: tuple[int, ...] = (),
) -> Spelling:
    """`names` has the tokens that a match may hold, as the vocabulary lists them. `decode` takes no stop token."""
    anchor = next((token for token in names if decode([token]).strip().isalnum()), None)
    if anchor is None:
        raise _unsupported("has no token of letters or digits")
    between = {token: decode([anchor, token, anchor]) for token in names}
    around, first, later = decode([anchor, anchor]), {}, {}
    # The anchor may bring a space before or after it. Only the right cut suits every token.
    for cut in range(len(around) + 1):
        head, tail = around[:cut], around[cut:]
        if all(text.startswith(head) and text[cut:].endswith(tail) for text in between.values()):
            break
    else:
        raise _unsupported("changes a token's text by what stands beside it")
    for token, name in names.items():
        text, at_start = between[token][cut:].removesuffix(tail), decode([token, anchor]).removesuffix(tail)
        later[token] = _bytes(name, text)
        first[token] = later[token][len(text) - len(at_start) :] if later[token] != text.encode() else at_start.encode()
    _check(decode, first, later)
    for table in (first, later):
        table |= {token: table.get(token, b"").partition(b"\n")[0] for token in newline_ids}
        table |= dict.fromkeys(eos_ids, b"")
    return Spelling(first, later, {*eos_ids, *newline_ids}, opening)


def _bytes(name: str, text: str) -> bytes:
    """A token that holds part of a character does not show in a text. Its name tells its bytes."""
    if text and REPLACEMENT not in text:
        return text.encode()
    if found := _BYTE_TOKEN.fullmatch(name):
        return bytes.fromhex(found[1])
    if not text and len(name) == 1 and 128 <= ord(name) < 256:  # ByT5
        return name.encode("latin-1")
    return bytes(map(_BYTE_OF.__getitem__, name)) if text and _BYTE_OF.keys() >= set(name) else text.encode()


def _check(decode: Callable[[Sequence[int]], str], first: dict[int, bytes], later: dict[int, bytes]) -> None:
    """Refuse a tokenizer whose text is not its tokens' texts in a row, since a mask would then hide true matches."""
    chance = random.Random(0)
    whole = [token for token, text in later.items() if REPLACEMENT not in text.decode(errors="replace")]
    signs = [token for token in whole if not later[token].strip().isalnum() and len(later[token]) < 4]
    for _ in range(TRIALS):
        tokens = [chance.choice(chance.choice([whole, signs or whole])) for _ in range(chance.randint(1, 5))]
        expected = b"".join([first[tokens[0]], *(later[token] for token in tokens[1:])]).decode()
        if (text := decode(tokens)).strip() != expected.strip():
            raise _unsupported(f"writes {text!r} where its tokens spell {expected!r}")


def _unsupported(why: str) -> UserError:
    return UserError(f"this model cannot take a constraint or --event, since its tokenizer {why}")
