"""From each annotator's counts to F0.5."""

from collections.abc import Sequence
from typing import NamedTuple

from distsearch.corpus import Edit, M2Sentence
from distsearch.scoring.edits import EditCounts, measure_edits
from distsearch.scoring.m2.lattice import MAX_KEPT, Arc, Lattice
from distsearch.scoring.m2.linear import LinearSearch
from distsearch.scoring.m2.listed import ArcList, TooManyArcs
from distsearch.scoring.metric import Measurement, Metric, require_short

MAX_TOKENS = 5_000
MAX_TOKEN_PAIRS = 500_000


class Candidates(NamedTuple):
    by_annotator: dict[int, EditCounts]  # in rising order
    linear: bool = False


class MaxMatch(Metric):
    signature = f"beta:0.5|max-unchanged:{MAX_KEPT}|case:mixed"

    def __init__(self, sentences: list[M2Sentence]) -> None:
        self._sentences = sentences

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Candidates]:
        sentence = self._sentences[index]
        require_short("M2", index + 1, [sentence.source], outputs, MAX_TOKENS, MAX_TOKEN_PAIRS)
        return [count_edits(sentence, output) for output in outputs]

    def measure(self, statistics: Sequence[Candidates]) -> Measurement:
        chosen = [counts for _, counts in choose_annotators(statistics)]
        return measure_edits(chosen, repetitive=sum(candidates.linear for candidates in statistics))


def count_edits(sentence: M2Sentence, output: str) -> Candidates:
    annotations = sorted(sentence.edits.items()) or [(0, [])]
    source_tokens, output_tokens = sentence.source.split(), output.split()
    if source_tokens == output_tokens:
        return Candidates({annotator: EditCounts(0, 0, len(golds)) for annotator, golds in annotations})
    lattice = Lattice(source_tokens, output_tokens)
    search: ArcList | LinearSearch
    try:
        search = ArcList(lattice)
    except TooManyArcs:
        search = LinearSearch(lattice)
    counts = {annotator: compare(lattice, search.proposed(golds), golds) for annotator, golds in annotations}
    return Candidates(counts, isinstance(search, LinearSearch))


def compare(lattice: Lattice, proposed: list[Arc], golds: Sequence[Edit]) -> EditCounts:
    correct = unused = 0
    for arc in proposed:
        for number in range(unused, len(golds)):
            if lattice.matches(arc, golds[number]):
                correct, unused = correct + 1, number + 1
    return EditCounts(correct, len(proposed), len(golds))


def choose_annotators(sentences: Sequence[Candidates]) -> list[tuple[int, EditCounts]]:
    """For each sentence in turn, the annotator that most helps the score so far."""
    chosen, totals = [], EditCounts(0, 0, 0)

    def merit(candidate: tuple[int, EditCounts]) -> tuple[float, int, float]:
        correct, proposed, gold = (a + b for a, b in zip(totals, candidate[1], strict=True))
        weight = 0.25 * gold + proposed
        return 1.25 * correct / weight if weight else 1.0, correct, -weight

    for candidates in sentences:
        chosen.append(max(candidates.by_annotator.items(), key=merit))
        totals = EditCounts(*(a + b for a, b in zip(totals, chosen[-1][1], strict=True)))
    return chosen
