"""The M2 format of grammatical error correction: a tokenised source and each annotator's edits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from distsearch.corpus.document import Role, Stream
from distsearch.corpus.text import split_lines
from distsearch.records import UserError

MAX_ANNOTATORS = 100
_TARGET_LINE = re.compile(r"T[0-9]+(?:-A[0-9]+)?")  # the Chinese sets spell out each corrected sentence


class Edit(NamedTuple):
    start: int
    end: int
    corrections: tuple[str, ...]  # alternatives


@dataclass(frozen=True)
class M2Sentence:
    source: str
    edits: dict[int, list[Edit]]  # by annotator, in file order; an empty list says "needs no change"
    edit_lines: list[str] = field(default_factory=list, compare=False)  # as written, for tools that read M2 themselves

    @property
    def block(self) -> str:
        """The sentence as an M2 file has it."""
        return "\n".join([f"S {self.source}", *self.edit_lines])

    def corrected(self, annotator: int) -> str:
        """The source with the first alternative of each edit. Of two edits that overlap, the earlier holds."""
        tokens, pieces, position = self.source.split(), [], 0
        for edit in sorted(self.edits.get(annotator, []), key=lambda edit: edit[:2]):
            if edit.start >= position:
                pieces += [*tokens[position : edit.start], *edit.corrections[0].split()]
                position = edit.end
        return " ".join(pieces + tokens[position:])


class M2File:
    """Its columns are its annotators."""

    def __init__(self, location: str, data: bytes) -> None:
        self._location, self._lines = location, split_lines(location, data)
        self._sentences = parse_m2(self._lines, location)
        self.columns = [str(annotator) for annotator in annotators(self._sentences)]

    def pick(self, column: str | None, role: Role) -> list[Stream]:
        if column is None and role == "source":
            return [Stream([sentence.source for sentence in self._sentences], brings_references=True)]
        if column is None and role == "output" and len(self.columns) > 1:
            raise UserError(f"{self._location} has several annotators; add one of #{', #'.join(self.columns)}")
        if column not in (None, *self.columns):
            raise UserError(f"{self._location} has no annotator {column!r}; it has {', '.join(self.columns)}")
        return [
            Stream([sentence.corrected(int(name)) for sentence in self._sentences], m2=() if column else self._lines)
            for name in ([column] if column else self.columns)
        ]


def resembles_m2(start: str) -> bool:
    """It has an edit or, where nothing needs correcting, only sentences with blank lines between them."""
    has_edit = re.search(r"^A -?[0-9]+ -?[0-9]+\|\|\|", start, re.MULTILINE)
    return bool(has_edit or re.fullmatch(r"(?:S .*+\n\s*\n)++(?:S .*+)?\s*", start))


def parse_m2(lines: Iterable[str], location: str = "the M2 file") -> list[M2Sentence]:
    sentences: list[M2Sentence] = []
    length = 0
    for number, line in enumerate(lines, 1):
        match line.split(maxsplit=1):
            case []:
                pass
            case ["S", *source]:
                sentences.append(M2Sentence("".join(source).strip(), {}))
                length = len(sentences[-1].source.split())
            case ["A", annotation] if sentences:
                _annotate(sentences[-1], length, annotation, f"{location} line {number}")
                sentences[-1].edit_lines.append(f"A {annotation.strip()}")
            case [mark, *_] if sentences and _TARGET_LINE.fullmatch(mark):
                pass
            case _:
                raise UserError(f"{location} line {number} is not M2: expected 'S sentence', or 'A edit' after one")
    if not sentences:
        raise UserError(f"{location} has no sentences; an M2 file starts each with 'S '")
    if len(annotators(sentences)) > MAX_ANNOTATORS:
        raise UserError(f"{location} has more than {MAX_ANNOTATORS} annotators, the limit; check each last field")
    return sentences


def annotators(sentences: list[M2Sentence]) -> list[int]:
    return sorted({annotator for sentence in sentences for annotator in sentence.edits}) or [0]


def _annotate(sentence: M2Sentence, length: int, annotation: str, where: str) -> None:
    try:
        span, kind, corrections, _, *_, annotator = annotation.split("|||")
        start, end = map(int, span.split())
        edits = sentence.edits.setdefault(int(annotator), [])
    except ValueError:
        raise UserError(
            f"{where} is not an M2 edit: expected 'A START END|||TYPE|||CORRECTION|||REQUIRED|||-NONE-|||ANNOTATOR'"
        ) from None
    if kind == "noop" or not (0 <= start <= length and 0 <= end <= length):
        return
    if end < start:
        raise UserError(f"{where}: the edit ends at {end}, before its start at {start}; swap them")
    alternatives = (text.strip() for text in corrections.split("||"))
    edits.append(Edit(start, end, tuple("" if text == "-NONE-" else text for text in alternatives)))
