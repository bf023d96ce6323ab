"""What all checks of one line share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from distsearch.audit.plain import Ids, Plain
from distsearch.audit.prospects import Prospects
from distsearch.audit.rounding import tolerance
from distsearch.audit.space import SearchSpace
from distsearch.audit.walk import Visit, walk
from distsearch.records import Decoding, Record, Task
from distsearch.records.event_function import EventFunction
from distsearch.records.kinds import search_kind

EXACTLY = 1e-9  # the relative tolerance for figures that follow from the stored ones
TEXTS_PER_STATE = 100  # decoding and matching this many continuations takes about as long as one state


class Skip(Exception):
    """A check that could not be finished. Its record is counted as skipped, with this reason."""


@dataclass
class Line:
    """One line of one setup: the model that reads it, and all its records."""

    model: Plain
    rough_model: Plain | None  # in the run's precision, if that is lower
    decoding: Decoding
    references: Mapping[int, str]  # by number
    records: Sequence[Record]
    max_states: int
    prospects: Prospects | None = None  # under a constraint
    references_stop: bool = True  # a scored reference ends with a stop token
    task: Task | None = None
    function: EventFunction | None = None  # the setup's, if the user has named its file
    _rescored: dict[Ids, tuple[float, float]] = field(default_factory=dict)
    _walked: dict[tuple[SearchSpace, bool], tuple[float, list[Visit]]] = field(default_factory=dict)

    def rescore(self, output: Ids) -> tuple[float, float]:
        """The true logprob, and how far from it an honest run may be."""
        if output not in self._rescored:
            logits = self.model.forced_logits(output)
            logprob = float(logits.log_softmax(1)[range(len(output)), output].sum())
            rough = self.rough_model.forced_logits(output) if self.rough_model else None
            self._rescored[output] = logprob, tolerance(output, logits, self.decoding.dtype, rough)
        return self._rescored[output]

    def visits(self, cutoff: float, space: SearchSpace, sifted: bool = False) -> Iterator[Visit]:
        """At least the prefixes above `cutoff`. A finished walk also serves for any higher cutoff."""
        lowest, visits = self._walked.get((space, sifted), (math.inf, []))
        if lowest <= cutoff:
            yield from visits
            return
        visits, texts = [], 0
        for visit in walk(self.model, cutoff, space, sifted):
            visits.append(visit)
            yield visit
            if (texts := texts + visit.texts) > TEXTS_PER_STATE * self.max_states:
                raise self.too_long()
        self._walked[space, sifted] = cutoff, visits

    def too_long(self) -> Skip:
        return Skip(f"the proof takes more than {self.max_states:,} states to walk; raise --max-states")

    def score(self, logprob: float, length: int) -> float:
        return logprob / math.pow(length, self.decoding.length_penalty)

    def space(self, record: Record) -> SearchSpace:
        rules, context = self.decoding, self.model.context
        ratios = rules.min_length_ratio or 0, rules.max_length_ratio or 0
        low, high = (math.ceil(round(ratio * context.source_length, 9)) for ratio in ratios)
        shortest, cap = max(rules.min_length, low), min(context.max_length, high or context.max_length)
        longest = cap
        if search_kind(record.search).size_is_length:
            shortest, longest = max(shortest, record.size), min(cap, record.size)
        return SearchSpace(self.model.codec, shortest, longest, rules.open_ended and longest == cap, self.prospects)
