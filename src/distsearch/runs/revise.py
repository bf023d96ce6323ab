"""Bringing a stored run up to a job: what may be added to it, and what must not have changed."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import reduce
from operator import or_
from typing import Any

import pyarrow.compute as pc

from distsearch.corpus import Corpus, Scoring, read_corpus
from distsearch.records import Decoding, UserError
from distsearch.records.settings import DEFAULT_MAX_LENGTH
from distsearch.runs.checkpoints import ModelIdentity
from distsearch.runs.compaction import compact
from distsearch.runs.index import build_index
from distsearch.runs.job import Job, Setup
from distsearch.runs.manifest import (
    Manifest,
    StoredSetup,
    format_ranges,
    read_manifest,
    read_test_set,
    write_manifest,
    write_test_set,
)
from distsearch.runs.parts import list_parts
from distsearch.runs.plan import SetupPlan, plan_setup
from distsearch.runs.reader import Run
from distsearch.runs.storage import Storage

Identify = Callable[[str, str | None], ModelIdentity]  # from a model's name and the revision to hold it to


class Revision:
    """A job checked against its output and planned, cheapest checks first. Nothing is written until `commit`."""

    def __init__(self, job: Job, storage: Storage, identify: Identify) -> None:
        self._storage = storage
        corpora = {
            setup.name: read_corpus(setup.source, setup.references, setup.score_references, setup.scoring)
            for setup in job.setups
        }
        lines = {setup.name: setup.selection.choose(len(corpora[setup.name].sources)) for setup in job.setups}
        self._before = read_manifest(storage)
        if self._before is None and list_parts(storage):
            raise UserError(f"{storage.uri} holds records but no manifest.json; choose another output")
        index = Run(storage).index() if self._before else build_index(storage, [])
        # A setup without records has nothing to protect, so a first attempt with a wrong prompt can simply be redone.
        searched = set(pc.unique(index["setup"]).to_pylist())
        fixed = {name: old for name, old in (self._before.setups if self._before else {}).items() if name in searched}

        stale = []
        for setup in job.setups:
            if old := fixed.get(setup.name):
                old_corpus = read_test_set(storage, old)
                self._refuse(setup, _decoding_changes(old.decoding, setup.decoding))
                self._refuse(setup, _source_changes(old_corpus.sources, corpora[setup.name].sources))
                corpora[setup.name] = _keeping_references(old_corpus, corpora[setup.name])
                stale += _stale_references(setup.name, old_corpus, corpora[setup.name])
            if setup.reference_logprobs and not corpora[setup.name].references:
                raise UserError(f"setup {setup.name} asks for reference logprobs but has no references; add them")
        self._stale = reduce(or_, stale) if stale and len(index.filter(reduce(or_, stale))) else None
        if self._stale is not None:
            index = index.filter(~self._stale)

        self.plans: list[SetupPlan] = []
        self.largest_model_bytes = 0
        for setup in job.setups:
            old, corpus = fixed.get(setup.name), corpora[setup.name]
            model = identify(setup.model, old.revision if old and old.model == setup.model else None)
            self.largest_model_bytes = max(self.largest_model_bytes, model.bytes)
            if old:
                self._refuse(setup, _model_changes(old, setup.model, model))
            stored = _describe(setup, model, corpus, lines[setup.name])
            self.plans.append(plan_setup(setup.name, stored, corpus, index))

    def _refuse(self, setup: Setup, changes: list[str]) -> None:
        if changes:
            raise UserError(
                f"{self._storage.uri} holds a different job: in setup {setup.name}, {' and '.join(changes)}; "
                "undo that, or choose another output or setup name"
            )

    def commit(self) -> None:
        """Call this under the lease."""
        if read_manifest(self._storage) != self._before:
            raise UserError(f"another driver changed {self._storage.uri} while this one was starting; run it again")
        if self._stale is not None:
            compact(self._storage, drop=self._stale)
        for plan in self.plans:
            plan.setup.test_set = write_test_set(self._storage, plan.corpus)
        setups = (self._before.setups if self._before else {}) | {plan.name: plan.setup for plan in self.plans}
        manifest = Manifest(setups=setups)
        if self._before and not any(plan.missing for plan in self.plans):
            manifest.versions = self._before.versions  # they describe the latest job that searched
        if manifest != self._before:
            write_manifest(self._storage, manifest)


def _describe(setup: Setup, model: ModelIdentity, corpus: Corpus, lines: list[int]) -> StoredSetup:
    return StoredSetup(
        model=setup.model,
        revision=model.revision,
        fingerprint={**model.fingerprint, "source": hashlib.sha256(json.dumps(corpus.sources).encode()).hexdigest()},
        decoding=setup.decoding,
        searches=setup.searches,
        reference_logprobs=setup.reference_logprobs,
        lines=format_ranges(lines),
        test_set="",  # named when it is stored
    )


def _decoding_changes(old: Decoding, new: Decoding) -> list[str]:
    def values(decoding: Decoding) -> dict[str, Any]:
        return asdict(replace(decoding, max_length=decoding.max_length or DEFAULT_MAX_LENGTH))

    was, now = values(old), values(new)
    return [f"{key} changed from {was[key]!r} to {now[key]!r}" for key in now if was[key] != now[key]]


def _source_changes(old: list[str], new: list[str]) -> list[str]:
    if len(old) != len(new):
        return [f"the source changed from {len(old):,} lines to {len(new):,}"]
    changed = (line for line, pair in enumerate(zip(old, new, strict=True), 1) if pair[0] != pair[1])
    return [f"the source changed, first at line {line}"] if (line := next(changed, None)) else []


def _model_changes(old: StoredSetup, name: str, model: ModelIdentity) -> list[str]:
    changed = [part for part, digest in model.fingerprint.items() if old.fingerprint.get(part) != digest]
    renamed = "" if name == old.model else f" (it was {old.model})"
    return [f"the model's {' and '.join(changed)} changed{renamed}"] if changed else []


def _keeping_references(old: Corpus, new: Corpus) -> Corpus:
    """A job that names no references leaves the stored ones in place."""
    if new.metric_references:
        return new
    return old if new.scoring == Scoring() else replace(old, scoring=new.scoring)


def _stale_references(name: str, old: Corpus, new: Corpus) -> list[pc.Expression]:
    """Filters for the `reference` records whose text is no longer the test set's."""
    stale = []
    for number, was in enumerate(old.references, 1):
        now = new.references[number - 1] if number <= len(new.references) else None
        if lines := [line for line, text in enumerate(was, 1) if now is None or now[line - 1] != text]:
            of_reference = (pc.field("search") == "reference") & (pc.field("size") == number)
            stale.append((pc.field("setup") == name) & of_reference & pc.field("line").isin(lines))
    return stale
