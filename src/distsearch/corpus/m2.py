"""The M2 format of grammatical error correction: a tokenised source and each annotator's edits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from distsearch.records import UserError

MAX_ANNOTATORS = 100


class Edit(NamedTuple):
    start: int
    end: int
    corrections: tuple[str, ...]  # alternatives


@dataclass(frozen=True)
class M2Sentence:
    source: str
    edits: dict[int, list[Edit]]  # by annotator, in file order; an empty list says "needs no change"

    def corrected(self, annotator: int) -> str:
        """The source with the first alternative of each edit. Of two edits that overlap, the earlier holds."""
        tokens, pieces, position = self.source.split(), [], 0
        for edit in sorted(self.edits.get(annotator, []), key=lambda edit: edit[:2]):
            if edit.start >= position:
                pieces += [*tokens[position : edit.start], *edit.corrections[0].split()]
                position = edit.end
        return " ".join(pieces + tokens[position:])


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
