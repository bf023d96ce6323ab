"""What the report needs beside records: source lengths and word frequencies before a search, and word links after."""

import hashlib
import heapq
import importlib.util
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from distsearch.corpus import lot, stream_pairs
from distsearch.corpus.files import Opener
from distsearch.corpus.links import format_links, read_links, require_within
from distsearch.corpus.words import count_words, words_of
from distsearch.runs.annotations import Annotations, read_annotations, write_annotations
from distsearch.runs.job import Job, Setup
from distsearch.runs.manifest import StoredSetup
from distsearch.runs.plan import SetupPlan
from distsearch.runs.reader import Run
from distsearch.runs.revise import Revision
from distsearch.runs.storage import Storage
from distsearch.scoring.aligner import align

log = logging.getLogger(__name__)

MAX_ALIGNER_PAIRS = 100_000

CountSubwords = Callable[[StoredSetup, Sequence[str]], list[int]]


@dataclass
class _Subject:
    setup: Setup
    plan: SetupPlan
    notes: Annotations
    ready_links: list[str] | None = None
    further: list[tuple[str, str]] = field(default_factory=list)


class Annotator:
    """Reads and checks all files at once. Only the two `store_` calls write, so they belong under the lease."""

    def __init__(self, job: Job, revision: Revision, storage: Storage, subwords: CountSubwords) -> None:
        self._storage, self._opener = storage, revision.opener
        self._subjects = []
        sample = cache(_sample_pairs)
        for setup, plan in zip(job.setups, revision.plans, strict=True):
            notes = read_annotations(storage, setup.name) if setup.name in revision.continued else Annotations()
            subject, sources = _Subject(setup, plan, notes), plan.corpus.sources
            if setup.alignment:
                subject.ready_links = read_links(setup.alignment, (setup.source, sources), self._opener)
                for line, output in enumerate(revision.outside_outputs.get(setup.name, ()), 1):
                    require_within(setup.alignment, line, subject.ready_links[line - 1], sources[line - 1], output)
            elif setup.train_source and setup.train_target:
                subject.further = sample(setup.train_source, setup.train_target, self._opener)
            if _wants_links(setup) and notes.split_punctuation != (split := not setup.alignment):
                subject.notes = Annotations(subwords=notes.subwords, split_punctuation=split)
            lines = [line for line in plan.setup.line_numbers() if line not in notes.subwords]
            if setup.model and lines:
                lengths = subwords(plan.setup, [sources[line - 1] for line in lines])
                subject.notes.subwords |= dict(zip(lines, lengths, strict=True))
            self._subjects.append(subject)
        self._count_frequencies()

    def _count_frequencies(self) -> None:
        """One pass over each training file, however many setups name it."""
        groups = defaultdict(list)
        for subject in self._subjects:
            if subject.setup.train_source:
                split = subject.notes.split_punctuation
                words = sorted({word for source in subject.plan.corpus.sources for word in words_of(source, split)})
                groups[subject.setup.train_source, split].append((subject, words))
        for (name, split), members in groups.items():
            counts = count_words(name, (word for _, words in members for word in words), split, self._opener)
            for subject, words in members:
                subject.notes.frequencies = {word: counts[word] for word in words}

    def store_counts(self) -> None:
        for subject in self._subjects:
            self._store(subject)

    def store_links(self) -> None:
        run = Run(self._storage)
        groups = defaultdict(list)  # setups of one language pair are aligned together, and so by the same standard
        for subject in (subject for subject in self._subjects if _wants_links(subject.setup)):
            setup, main = subject.setup, subject.plan.setup.main_search
            records = run.records(setup.name, *main, top=1) if main else ()
            outputs = {record.line: record.hypotheses[0].text for record in records if record.hypotheses}
            if setup.alignment and (ready := subject.ready_links):
                for line, text in outputs.items():
                    require_within(setup.alignment, line, ready[line - 1], subject.plan.corpus.sources[line - 1], text)
                subject.notes.links = {line: (text, ready[line - 1]) for line, text in outputs.items()}
                self._store(subject)
            else:
                languages = (setup.train_source, setup.train_target) if subject.further else (setup.references,)
                groups[languages if all(languages) else setup.name].append((subject, outputs))
        for members in groups.values():
            self._align(members)

    def _align(self, members: list[tuple[_Subject, dict[int, str]]]) -> None:
        further = members[0][0].further
        digest = hashlib.sha256(json.dumps(further).encode()).hexdigest()
        aligned = [(s.notes.aligned_with, {line: link[0] for line, link in s.notes.links.items()}) for s, _ in members]
        if aligned == [(digest, outputs) for _, outputs in members]:
            return
        if not importlib.util.find_spec("eflomal"):
            log.warning("word links need an aligner; install distsearch's extra '.[align]', or give --alignment")
            return
        pairs = [(s.plan.corpus.sources[line - 1], text) for s, outputs in members for line, text in outputs.items()]
        for corpus in (subject.plan.corpus for subject, _ in members):
            further = further + [
                (source, text)
                for texts in corpus.references
                for source, text in zip(corpus.sources, texts, strict=True)
                if text is not None
            ]
        log.info("aligning the words of %s output(s)", f"{len(pairs):,}")
        asked, taught = ([(words_of(a, True), words_of(b, True)) for a, b in texts] for texts in (pairs, further))
        links = iter(align(asked, taught))
        for subject, outputs in members:
            subject.notes.links = {line: (text, format_links(next(links))) for line, text in outputs.items()}
            subject.notes.aligned_with = digest
            self._store(subject)

    def _store(self, subject: _Subject) -> None:
        if subject.notes != read_annotations(self._storage, subject.setup.name):
            write_annotations(self._storage, subject.setup.name, subject.notes)


def _wants_links(setup: Setup) -> bool:
    return bool(setup.alignment or setup.train_source or setup.attention)


def _sample_pairs(source: str, target: str, opener: Opener) -> list[tuple[str, str]]:
    numbered = enumerate(stream_pairs(source, target, opener))
    return [pair for _, pair in heapq.nsmallest(MAX_ALIGNER_PAIRS, numbered, key=lambda entry: lot(0, entry[0]))]
