"""All that the report knows of one setup."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from distsearch.analysis.attention import Agreement
from distsearch.analysis.losses import Losses
from distsearch.analysis.oracle import Oracle
from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Missing, Results
from distsearch.records.kinds import REFERENCE
from distsearch.runs.annotations import Annotations
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.reader import Run
from distsearch.scoring.doubts import uncertainty_doubts

Entry = dict[str, Any]  # one line, as the sentence browser shows it


@dataclass(frozen=True)
class ReportedSetup(Results):
    """Results, with where they came from. `name` is what the report calls it."""

    run: Run
    stored_name: str  # in its run
    full_name: str  # among all runs, which is also `name` unless --setup gave it a label
    stored: StoredSetup
    entries: list[Entry]
    reasons: Counter[tuple[str, str]]  # records by (skipped or failed, reason)
    annotations: Annotations
    agreement: Agreement
    losses: Losses
    verdicts: dict[str, Quality | Missing] = field(default_factory=dict)  # by metric, the main one first
    oracles: dict[str, Oracle] = field(default_factory=dict)  # by metric
    uncut: "ReportedSetup | None" = None  # with all its lines, if it was cut to those that other setups have
    lines_note: str | None = None  # which lines it has, if the setups on its test set differ in that

    @property
    def whole(self) -> "ReportedSetup":
        return self.uncut or self

    @property
    def outside(self) -> bool:
        return self.stored.model is None

    @property
    def main_outputs(self) -> dict[int, str]:
        return self.outputs.get(self.stored.main_search or ("", 0), {})

    @cached_property
    def sources_digest(self) -> str:
        """Equal for setups on the same test set, whatever its file is called."""
        return hashlib.sha256("\n".join(self.corpus.sources).encode()).hexdigest()

    @property
    def quality(self) -> Quality:
        """By the main metric."""
        verdict = next(iter(self.verdicts.values()))
        if isinstance(verdict, Missing):
            raise verdict
        return verdict

    @property
    def qualities(self) -> list[Quality]:
        return [verdict for verdict in self.verdicts.values() if isinstance(verdict, Quality)]

    def judged_by(self, metric: str) -> "ReportedSetup":
        return replace(self, verdicts={metric: self.verdicts[metric]})

    @cached_property
    def doubts(self) -> list[str]:
        """Why a score or u may not be what was meant, or is absent though there are outputs and references."""
        found = [warning for quality in self.qualities for warning in quality.warnings]
        if (self.outputs or self.samples) and self.references:
            found += [str(verdict) for verdict in self.verdicts.values() if isinstance(verdict, Missing)]
        if len(self.references) > 1:
            found += uncertainty_doubts(self.references, self.lines)
        return list(dict.fromkeys(found))

    @property
    def unfinished_lines(self) -> int:
        """Lines that lack a record which the latest job asked for."""
        wanted = set(self.stored.wanted(len(self.corpus.references)))

        def is_finished(line: int) -> bool:
            lacking = wanted - self.sentences[line].outcomes.keys()
            return all(search == REFERENCE and size not in self.corpus.references_of(line) for search, size in lacking)

        return sum(line not in self.sentences or not is_finished(line) for line in self.stored.line_numbers())
