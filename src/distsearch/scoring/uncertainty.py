"""How much a sentence's references disagree: u of Stahlberg, Kulikov and Kumar (2022)."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import Levenshtein

from distsearch.records import UserError

Unit = Literal["word", "char"]


def uncertainty(references: Sequence[str], unit: Unit = "word") -> float:
    """The mean edit distance between two references, over their mean length. 0 if all are empty."""
    if len(references) < 2:
        raise UserError(f"uncertainty compares references, so it needs two or more, not {len(references)}")
    sequences = [reference.split() if unit == "word" else reference for reference in references]
    distance = sum(Levenshtein.distance(first, second) for first, second in combinations(sequences, 2))
    return 2 * distance / ((len(sequences) - 1) * sum(map(len, sequences))) if distance else 0.0


def uncertainties(reference_sets: Sequence[Sequence[str | None]], unit: Unit = "word") -> list[float | None]:
    """u for each sentence, given one list for each reference set. A sentence with fewer than two has none."""
    sentences = [[text for text in texts if text is not None] for texts in zip(*reference_sets, strict=True)]
    if (most := max(map(len, sentences))) < 2:
        raise UserError(f"uncertainty compares references, so it needs two or more for a line, not {most}")
    return [uncertainty(references, unit) if len(references) > 1 else None for references in sentences]
