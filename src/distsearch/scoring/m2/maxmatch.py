"""From each annotator's counts to F0.5."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distsearch.corpus import Edit, M2Sentence
from distsearch.records import UserError
from distsearch.scoring.m2.lattice import MAX_KEPT, Arc, Lattice
from distsearch.scoring.m2.linear import LinearSearch
from distsearch.scoring.m2.listed import ArcList, TooManyArcs
from distsearch.scoring.metric import Floats, Measurement

MAX_TOKENS = 5_000
MAX_TOKEN_PAIRS = 500_000


class Counts(NamedTuple):
    correct: int
    proposed: int
    gold: int


class Candidates(NamedTuple):
    by_annotator: dict[int, Counts]  # in rising order
    linear: bool = False


class MaxMatch:
    name = "M2 F0.5"
    signature = f"beta:0.5|max-unchanged:{MAX_KEPT}|case:mixed"

    def __init__(self, sentences: list[M2Sentence]) -> None:
        self._sentences = sentences

    def statistics(self, index: int, outputs: Sequence[str]) -> list[Candidates]:
        sentence = self._sentences[index]
        for lengths in ((len(sentence.source.split()), len(output.split())) for output in outputs):
            if max(lengths) > MAX_TOKENS or lengths[0] * lengths[1] > MAX_TOKEN_PAIRS:
                raise UserError(
                    f"line {index + 1} has {lengths[0]:,} source and {lengths[1]:,} output tokens, but M2 takes at "
                    f"most {MAX_TOKENS:,} of each and {MAX_TOKEN_PAIRS:,} pairs; shorten the output"
                )
        return [count_edits(sentence, output) for output in outputs]

    def measure(self, statistics: Sequence[Candidates]) -> Measurement:
        table = np.array([counts for _, counts in choose_annotators(statistics)], dtype=float)
        totals = table.sum(axis=0)
        correct, proposed, gold = map(int, totals)
        details = {
            "correct": correct,
            "proposed": proposed,
            "gold": gold,
            "precision": 100 * correct / proposed if proposed else 100.0,
            "recall": 100 * correct / gold if gold else 100.0,
            "repetitive": sum(candidates.linear for candidates in statistics),
        }
        return Measurement(_f_score(totals), table, _f_score, details)


def count_edits(sentence: M2Sentence, output: str) -> Candidates:
    annotations = sorted(sentence.edits.items()) or [(0, [])]
    source_tokens, output_tokens = sentence.source.split(), output.split()
    if source_tokens == output_tokens:
        return Candidates({annotator: Counts(0, 0, len(golds)) for annotator, golds in annotations})
    lattice = Lattice(source_tokens, output_tokens)
    search: ArcList | LinearSearch
    try:
        search = ArcList(lattice)
    except TooManyArcs:
        search = LinearSearch(lattice)
    counts = {annotator: compare(lattice, search.proposed(golds), golds) for annotator, golds in annotations}
    return Candidates(counts, isinstance(search, LinearSearch))


def compare(lattice: Lattice, proposed: list[Arc], golds: Sequence[Edit]) -> Counts:
    correct = unused = 0
    for arc in proposed:
        for number in range(unused, len(golds)):
            if lattice.matches(arc, golds[number]):
                correct, unused = correct + 1, number + 1
    return Counts(correct, len(proposed), len(golds))


def choose_annotators(sentences: Sequence[Candidates]) -> list[tuple[int, Counts]]:
    """For each sentence in turn, the annotator that most helps the score so far."""
    chosen, totals = [], Counts(0, 0, 0)

    def merit(candidate: tuple[int, Counts]) -> tuple[float, int, float]:
        correct, proposed, gold = (a + b for a, b in zip(totals, candidate[1], strict=True))
        weight = 0.25 * gold + proposed
        return 1.25 * correct / weight if weight else 1.0, correct, -weight

    for candidates in sentences:
        chosen.append(max(candidates.by_annotator.items(), key=merit))
        totals = Counts(*(a + b for a, b in zip(totals, chosen[-1][1], strict=True)))
    return chosen


def _f_score(totals: Floats) -> float:
    correct, proposed, gold = totals
    precision, recall = correct / proposed if proposed else 1.0, correct / gold if gold else 1.0
    return float(125 * precision * recall / (0.25 * precision + recall)) if precision or recall else 0.0
