"""One pass over each setup's records, keeping only what the report shows."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from distsearch.analysis import ModeSummary, SetupSummary, Tally
from distsearch.analysis.attention import Agreement
from distsearch.analysis.quality import Quality, measure_quality
from distsearch.analysis.results import Results
from distsearch.report.browser import LIST_DEPTH, Entry, browser_entry
from distsearch.runs.annotations import Annotations, read_annotations
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.reader import Run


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

    @cached_property
    def quality(self) -> Quality:
        return measure_quality(self)

    @property
    def unfinished_lines(self) -> int:
        """Lines that lack a record which the latest job asked for."""
        wanted = set(self.stored.wanted(len(self.corpus.references)))
        lines = self.stored.line_numbers()
        return sum(line not in self.sentences or not wanted <= self.sentences[line].outcomes.keys() for line in lines)


def load_setups(uris: Sequence[str]) -> list[Setup]:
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
            if record.search in ("beam", "exact", "given"):
                outputs[record.search, record.size][line] = record.hypotheses[0].text if record.hypotheses else ""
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
