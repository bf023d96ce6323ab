"""Pieces of regular expressions, written so that the automaton's library and Python's read them alike."""

from collections.abc import Iterable

NOTHING = r"[^\s\S]"
_ESCAPES = {code: rf"\x{code:02x}" for code in range(33)} | {ord(sign): f"\\{sign}" for sign in r"\.+*?()|[]{}^$#"}


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def any_of(regexes: Iterable[str]) -> str:
    return f"(?:{'|'.join(list(regexes) or [NOTHING])})"


def repeated(regex: str, least: int, most: int | None) -> str:
    return NOTHING if most is not None and most < least else f"(?:{regex}){{{least},{'' if most is None else most}}}"
