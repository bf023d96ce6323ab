"""How well source words are translated, by their frequency in the training data (Koehn and Knowles 2017, §3.3)."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from statistics import fmean

from distsearch.analysis.measures import Row, standard_error
from distsearch.analysis.results import Missing, Results
from distsearch.corpus.links import Link, parse_links
from distsearch.corpus.words import words_of
from distsearch.runs.annotations import Annotations

NO_LINKS = "no output has word links; run the job to its end with the extra '.[align]' installed, or give --alignment"


def precisions(
    source: Sequence[str], output: Sequence[str], references: Sequence[Sequence[str]], links: Collection[Link]
) -> list[float | None]:
    """For each source word, or None if it is deleted. A word's count is its highest in any reference."""
    written, allowed = Counter(output), reduce(or_, map(Counter, references))
    earned = defaultdict(list)
    for place, position in links:
        earned[place].append(min(1, allowed[output[position]] / written[output[position]]))
    return [fmean(earned[place]) if place in earned else None for place in range(len(source))]


def by_frequency(results: Results, outputs: Mapping[int, str], notes: Annotations) -> Iterator[Row]:
    """The bins are 0, 1, 2-3, 4-7 and so on."""
    results.require_references(1)
    lines = [
        line for line, (text, _) in notes.links.items() if outputs.get(line) == text and results.corpus.is_scored(line)
    ]
    if not lines:
        raise Missing(NO_LINKS)
    bins: defaultdict[int, list[float | None]] = defaultdict(list)
    for line in lines:
        texts = results.corpus.sources[line - 1], outputs[line], *results.corpus.metric_references_of(line)
        source, output, *references = (words_of(text, notes.split_punctuation) for text in texts)
        found = precisions(source, output, references, parse_links(notes.links[line][1]))
        for word, precision in zip(source, found, strict=True):
            bins[notes.frequencies[word].bit_length()].append(precision)
    for bits, values in sorted(bins.items()):
        kept = [value for value in values if value is not None]
        yield {
            "min_frequency": 2**bits // 2,
            "max_frequency": 2**bits - 1,
            "words": len(values),
            "precision": fmean(kept) if kept else None,
            "deleted": 1 - len(kept) / len(values),
            "precision_sem": standard_error(kept),
            "deleted_sem": standard_error([value is None for value in values]),
            "sentences": len(lines),
        }
