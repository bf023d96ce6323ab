"""One pass over each setup's records, keeping only what the report shows."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from distsearch.analysis import ModeSummary, SetupSummary, Tally
from distsearch.analysis.attention import Agreement
from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Missing, Results
from distsearch.report.browser import LIST_DEPTH, Entry, browser_entry
from distsearch.report.metrics import MetricChoice
from distsearch.runs.aligned import JUDGED_SEARCHES, best_text
from distsearch.runs.annotations import Annotations, read_annotations
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.reader import Run
from distsearch.scoring.doubts import uncertainty_doubts

# Why a run's setup may not be trusted. The caller supplies this, since only the setup's model can tell.
Doubt = Callable[[Run, str], str | None]


@dataclass(frozen=True)
class Setup(Results):
    """Results, with where they came from."""

    run: str
    stored: StoredSetup
    versions: dict[str, str]
    entries: list[Entry]
    reasons: Counter[tuple[str, str]]  # records by (skipped or failed, reason)
    annotations: Annotations
    agreement: Agreement
    verdicts: dict[str, Quality | Missing] = field(default_factory=dict)  # by metric, the main one first
    doubt: str | None = None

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

    def judged_by(self, metric: str) -> "Setup":
        return replace(self, verdicts={metric: self.verdicts[metric]})

    @cached_property
    def doubts(self) -> list[str]:
        """Why a score or u may not be what was meant, or is absent though there are outputs and references."""
        found = [warning for quality in self.qualities for warning in quality.warnings]
        if self.outputs and self.references:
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
            return all(
                search == "reference" and size not in self.corpus.references_of(line) for search, size in lacking
            )

        return sum(line not in self.sentences or not is_finished(line) for line in self.stored.line_numbers())


def load_setups(uris: Sequence[str], metrics: MetricChoice | None = None, doubt: Doubt | None = None) -> list[Setup]:
    """Setups of the same name in different runs are told apart by their run's folder."""
    runs = {run.uri.rstrip("/"): run for run in map(Run, uris)}
    names = Counter(name for run in runs.values() for name in run.manifest.setups)
    folders = Counter(uri.rpartition("/")[2] for uri in runs)
    setups = []
    for number, (uri, run) in enumerate(runs.items(), 1):
        folder = uri.rpartition("/")[2]
        prefix = folder if folders[folder] == 1 else f"{folder}-{number}"
        for name in run.manifest.setups:
            setup = _load(run, name)
            setup = replace(
                setup, verdicts=(metrics or MetricChoice()).judge(setup), doubt=doubt(run, name) if doubt else None
            )
            setups.append(setup if names[name] == 1 else replace(setup, name=f"{prefix}/{name}"))
    return setups


def _load(run: Run, name: str) -> Setup:
    corpus, tally, stored = run.test_set(name), Tally(), run.setup(name)
    annotations = read_annotations(run.storage, name)
    agreement = Agreement(annotations)
    outputs: defaultdict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    entries, reasons = [], Counter[tuple[str, str]]()
    for line, group in groupby(run.records(name, top=LIST_DEPTH), lambda record: record.line):
        records = list(group)
        for record in records:
            tally.add(record)
            if record.search in JUDGED_SEARCHES:
                outputs[record.search, record.size][line] = best_text(record)
            if (record.search, record.size) == ("attention", stored.main_beam):
                agreement.add(record)
            if record.status in ("skipped", "failed"):
                reasons[record.status, record.reason or "no reason stored"] += 1
        entries.append(browser_entry(records, tally.sentences[name][line]))
    return Setup(
        name=name,
        corpus=corpus,
        summary=tally.snapshot().get(name) or SetupSummary(name, 0, 0, 0, {}, ModeSummary(0, 0, 0), (), ()),
        sentences=tally.sentences[name],
        outputs=dict(outputs),
        run=run.uri,
        stored=stored,
        versions=run.manifest.versions,
        entries=entries,
        reasons=reasons,
        annotations=annotations,
        agreement=agreement,
    )
