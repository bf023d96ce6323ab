"""Cross-attention, merged from subwords to words, against word links (Koehn and Knowles 2017, §3.5)."""

import copy
import heapq
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from distsearch.analysis.measures import Row
from distsearch.analysis.rare_words import NO_LINKS
from distsearch.analysis.results import Missing
from distsearch.corpus.links import parse_links
from distsearch.corpus.words import word_spans
from distsearch.records import Attention, Record
from distsearch.runs.annotations import Annotations
from distsearch.scoring.metric import Floats

EXAMPLES = 3
EXAMPLE_WORDS = 10
Spans = Sequence[Sequence[int]]


def merge(attention: Attention, source_words: Spans, output_words: Spans) -> Floats:
    """[layer, output word, source word]: the sum over a source word's tokens, and the mean over an output word's.

    A token that covers several source words shares its weight among them.
    """
    sources = _rows_to_one(_overlap(attention.source_spans, source_words))
    outputs = _rows_to_one(_overlap(output_words, attention.output_spans))
    return np.asarray(outputs @ np.array(attention.weights) @ sources)


def _overlap(rows: Spans, columns: Spans) -> NDArray[np.bool_]:
    first, second = np.array(rows).reshape(-1, 1, 2), np.array(columns).reshape(1, -1, 2)
    return np.asarray(np.maximum(first[..., 0], second[..., 0]) < np.minimum(first[..., 1], second[..., 1]))


def _rows_to_one(matrix: NDArray[np.bool_]) -> Floats:
    return np.asarray(matrix / np.maximum(1, matrix.sum(axis=1, keepdims=True)))


class _Example(NamedTuple):
    misfit: int
    line: int
    source: list[str]
    output: list[str]
    weights: Floats
    linked: NDArray[np.bool_]


class Agreement:
    """Totals over a setup's attention records. Output words without a link are left out."""

    def __init__(self, notes: Annotations) -> None:
        self._notes = notes
        self._lines: dict[int, tuple[Floats, int]] = {}  # the totals [match, mass, on source; layer], and their words
        self._examples: list[_Example] = []

    def add(self, record: Record) -> None:
        text, links = self._notes.links.get(record.line, (None, ""))
        if not record.attention or record.hypotheses[0].text != text or not links.strip():
            return
        texts = record.source, record.hypotheses[0].text
        spans = [word_spans(each, self._notes.split_punctuation) for each in texts]
        weights = merge(record.attention, *spans)
        linked = np.zeros(weights.shape[1:], dtype=bool)
        for source, output in parse_links(links):
            linked[output, source] = True
        scored = linked.any(axis=1)
        matches = linked[np.arange(len(linked)), weights.argmax(axis=2)]
        totals = np.stack([matches, (weights * linked).sum(axis=2), weights.sum(axis=2)])[..., scored].sum(axis=2)
        self._lines[record.line] = totals, int(scored.sum())
        source_words, output_words = ([each[a:b] for a, b in at] for each, at in zip(texts, spans, strict=True))
        misfit = max(abs(len(words) - EXAMPLE_WORDS) for words in (source_words, output_words))
        example = _Example(misfit, record.line, source_words, output_words, weights, linked)
        self._examples = heapq.nsmallest(EXAMPLES, [*self._examples, example])

    def on(self, lines: Container[int]) -> Self:
        """With the totals of these lines alone. The examples stay."""
        narrowed = copy.copy(self)
        narrowed._lines = {line: found for line, found in self._lines.items() if line in lines}
        return narrowed

    def by_layer(self) -> Iterator[Row]:
        if not self._lines:
            raise Missing(NO_LINKS)
        totals, words = map(sum, zip(*self._lines.values(), strict=True))
        for layer, (match, mass, on_source) in enumerate((np.transpose(totals) / words).tolist(), 1):
            counts = {"words": words, "sentences": len(self._lines)}
            yield {"layer": layer, "match": match, "mass": mass, "on_source": on_source, **counts}

    def examples(self) -> Iterator[Row]:
        """Each cell of the first sentences nearest to ten words, in the layer with the best match score."""
        layer = max(self.by_layer(), key=lambda row: row["match"])["layer"]
        for example in self._examples:
            for (output, source), weight in np.ndenumerate(example.weights[layer - 1]):
                yield {
                    "line": example.line,
                    "layer": layer,
                    "output_position": output,
                    "output_word": example.output[output],
                    "source_position": source,
                    "source_word": example.source[source],
                    "attention": float(weight),
                    "linked": int(example.linked[output, source]),
                }
