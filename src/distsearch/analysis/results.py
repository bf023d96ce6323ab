"""One setup's results, as the report's statistics take them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from distsearch.analysis.samples import Sample
from distsearch.analysis.sentence import SearchOutcome, SentenceOutcomes
from distsearch.analysis.summary import SetupSummary
from distsearch.corpus import Corpus
from distsearch.corpus.testset import present
from distsearch.records.kinds import search_kind
from distsearch.scoring import uncertainty

Key = tuple[str, int]  # a search and its size


class Missing(Exception):
    """A statistic lacks data. The message says which flag would supply it."""


@dataclass(frozen=True)
class Results:
    name: str
    corpus: Corpus
    summary: SetupSummary
    sentences: dict[int, SentenceOutcomes]  # by line
    outputs: dict[Key, dict[int, str]]  # the best text by (search, size) and line; "" if skipped or failed
    samples: dict[Key, dict[int, Sample]] = field(default_factory=dict, kw_only=True)  # of the draws that count

    def sizes(self, search: str) -> list[int]:
        return [each.size for each in self.summary.lists if each.search == search and each.sentences]

    def outcomes(self, search: str, size: int) -> Iterator[tuple[int, SearchOutcome]]:
        """(line, outcome), leaving out skipped and failed records."""
        for line, sentence in self.sentences.items():
            if outcome := sentence.get(search, size):
                yield line, outcome

    def unproven(self, key: Key) -> set[int]:
        """The lines where a search's first output is in doubt."""
        return {line for line, _ in self.outcomes(*key) if self.sentences[line].is_unproven(key)}

    def systems(self, key: Key, most_texts: int) -> list[dict[int, str]]:
        """The texts by line that stand for a search. Draws give several such sets, and their mean is what counts."""
        if key not in self.samples:
            return [self.outputs[key]]
        samples = self.samples[key]
        lines = [line for line, sentence in self.sentences.items() if key in sentence.outcomes]
        count = max(1, min(most_texts // len(lines), *(len(sample.texts) for sample in samples.values())))
        return [{line: samples[line].texts[n] if line in samples else "" for line in lines} for n in range(count)]

    def require(self, search: str, sizes: Iterable[int] = (), example: str = "1") -> None:
        """Raise Missing unless the search has results at these sizes, or at some size."""
        flag, found = f"--{search_kind(search).option}", self.sizes(search)
        if absent := ",".join(str(size) for size in sizes if size not in found):
            raise Missing(f"no results for {search} {absent}; run with {flag} {absent}")
        if not found:
            raise Missing(f"no {search} search has results; run with {flag} {example}")

    def require_references(self, count: int) -> None:
        if len(self.references) < count:
            wanted = "a reference" if count == 1 else "two or more references"
            raise Missing(f"needs {wanted}; run again with --reference FILE for each")

    @property
    def references(self) -> Sequence[Sequence[str | None]]:
        return self.corpus.references or self.corpus.score_references

    @cached_property
    def lines(self) -> list[int]:
        """The lines that have a record which is neither skipped nor failed."""
        return [line for line, each in self.sentences.items() if any(one.counted for one in each.outcomes.values())]

    @cached_property
    def reference_length(self) -> dict[int, float]:
        """In words, the mean over references. A line without any is absent."""
        self.require_references(1)
        references = {line: present(self.references, line) for line in self.sentences}
        return {line: fmean(len(text.split()) for text in texts) for line, texts in references.items() if texts}

    @cached_property
    def uncertainty(self) -> dict[int, float]:
        """A line with fewer than two references is absent."""
        self.require_references(2)
        references = {line: present(self.references, line) for line in self.sentences}
        return {line: uncertainty(texts) for line, texts in references.items() if len(texts) > 1}
