"""Files in which each line has an utterance's id: Kaldi's `ID words`, and the `words (ID)` of NIST's sclite."""

import re
from collections.abc import Callable, Iterable

from distsearch.corpus.document import Role, Stream
from distsearch.corpus.stretches import AUDIO_ENDING
from distsearch.corpus.text import split_lines
from distsearch.records import UserError

_TRN_LINE = re.compile(r"(.*)\(([^\s()]+)\)")
# Such as 1272-128104-0000 or utt7. A word has no digit or underscore, and a number or an ordinal may start a sentence.
ID = re.compile(r"(?=\S*[\d_])(?![1-9][\d.,:]*(?:st|nd|rd|th|s)?$)\w[\w.:+/-]*\w", re.ASCII)
_SEGMENT = re.compile(r"\S+\s+[\d.]+\s+-?[\d.]+")
_SAMPLE_LINES = 200


class Utterances:
    """A blank line is no utterance. An id alone is an empty one."""

    columns = ()

    def __init__(self, location: str, data: bytes, split: Callable[[str], tuple[str, str]]) -> None:
        self._texts: dict[str, str] = {}
        for number, line in enumerate(split_lines(location, data), 1):
            if line.strip():
                name, text = split(line.strip())
                if not name:
                    raise UserError(f"{location} line {number} has no id; end each line with one, as in: words (utt1)")
                if name in self._texts:
                    raise UserError(f"{location} line {number} repeats the id {name[:60]!r}; give each line its own")
                self._texts[name] = text
        if not self._texts:
            raise UserError(f"{location} has only blank lines")

    def pick(self, column: str | None, role: Role) -> list[Stream]:
        return [Stream(list(self._texts.values()), utterances=list(self._texts))]


def read_kaldi(location: str, data: bytes) -> Utterances:
    return Utterances(location, data, id_first)


def read_trn(location: str, data: bytes) -> Utterances:
    return Utterances(location, data, id_last)


def id_first(line: str) -> tuple[str, str]:
    name, text, *_ = *line.split(maxsplit=1), "", ""
    return name, text


def id_last(line: str) -> tuple[str, str]:
    return (found[2], found[1].strip()) if (found := _TRN_LINE.fullmatch(line)) else ("", line)


def resembles_kaldi(start: str) -> bool:
    lines = _sample(start)
    is_header = any("\t" in line and not ID.fullmatch(id_first(line)[0]) for line in lines[:1])
    return not is_header and _has_ids(map(id_first, lines))


def resembles_trn(start: str) -> bool:
    return _has_ids(map(id_last, _sample(start)))


def _sample(start: str) -> list[str]:
    return [line for each in start.split("\n")[:_SAMPLE_LINES] if (line := each.strip().removeprefix("\ufeff"))]


def _has_ids(lines: Iterable[tuple[str, str]]) -> bool:
    """Whether nearly all lines have an id of their own, and most have more than ids."""
    pairs = list(lines)
    ids = {name for name, _ in pairs if ID.fullmatch(name)}
    filled = sum(_is_content(text) for _, text in pairs)
    return len(ids) >= max(2, 0.9 * len(pairs)) and 2 * filled >= len(pairs)


def _is_content(text: str) -> bool:
    """As opposed to further cells of a table, or more tokens of the id's kind, as in a file of word links."""
    if _SEGMENT.fullmatch(text) or AUDIO_ENDING.search(text):
        return True
    return "\t" not in text and not all(map(ID.fullmatch, text.split()))
