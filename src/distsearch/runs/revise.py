"""Bringing a stored run up to a job: what may be added to it, and what must not have changed."""

import hashlib
import json
import logging
import math
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import reduce
from itertools import zip_longest
from operator import or_
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from distsearch.corpus import Corpus
from distsearch.records import Decoding, Record, UserError
from distsearch.records.fields import SOURCE
from distsearch.records.kinds import GIVEN, REFERENCE
from distsearch.records.options import Written, declared
from distsearch.records.results import given_output
from distsearch.records.settings import DEFAULT_MAX_LENGTH
from distsearch.runs.audio_revision import AudioRevision, with_stored_names
from distsearch.runs.checkpoints import ModelIdentity, joint_identity
from distsearch.runs.compaction import compact
from distsearch.runs.conventions import CONVENTIONS, OF_0_2_0, changed_by_model, takes_no_more
from distsearch.runs.index import build_index, lines_of
from distsearch.runs.job import Job, Setup, require_options_read
from distsearch.runs.line_values import line_values, read_setup, require_references
from distsearch.runs.manifest import (
    Manifest,
    Member,
    StoredSetup,
    format_ranges,
    read_manifest,
    read_test_set,
    write_manifest,
    write_test_set,
)
from distsearch.runs.migrations import migrate_walks
from distsearch.runs.parts import list_parts, write_part
from distsearch.runs.plan import SetupPlan, plan_setup, with_alike_lines_together
from distsearch.runs.reader import Run
from distsearch.runs.remote import PatientOpener
from distsearch.runs.storage import Storage

log = logging.getLogger(__name__)

USUAL_BEAM = 4
Identify = Callable[[str, str | None], ModelIdentity]  # from a model's name and the revision to hold it to


class Revision:
    """A job checked against its output and planned, cheapest checks first. Nothing is written until `commit`."""

    def __init__(self, job: Job, storage: Storage, identify: Identify) -> None:
        self._storage = storage
        self.opener = PatientOpener(storage.patience, storage.cancel)
        files = {setup.name: read_setup(setup, self.opener) for setup in job.setups}
        corpora = {name: corpus for name, (corpus, _) in files.items()}
        self.outside_outputs = {name: outputs for name, (_, outputs) in files.items() if outputs}
        lines = {setup.name: setup.selection.choose(len(corpora[setup.name].sources)) for setup in job.setups}
        self._before = read_manifest(storage)
        if self._before is None and list_parts(storage):
            raise UserError(f"{storage.uri} holds records but no manifest.json; choose another output")
        index = Run(storage).index() if self._before else build_index(storage, [])
        # A setup without records has nothing to protect, so a first attempt with a wrong prompt can simply be redone.
        searched = set(pc.unique(index["setup"]).to_pylist())
        fixed = {name: old for name, old in (self._before.setups if self._before else {}).items() if name in searched}
        self.continued = set(fixed)
        asked = {name: _asked(name, old, index) for name, old in fixed.items()}
        require_options_read(job.setups, asked)
        setups = [_with_kept_options(s, fixed[s.name], asked[s.name]) if s.name in fixed else s for s in job.setups]

        stale = []
        audio: dict[str, AudioRevision] = {}  # by setup
        for setup in setups:
            if old := fixed.get(setup.name):
                if (old.model is None) != (not setup.model):
                    self._refuse(setup, ["a model and an outside system's hypotheses changed places"])
                old_corpus = read_test_set(storage, old)
                self._refuse(setup, _decoding_changes(old.decoding, setup.decoding, asked[setup.name]))
                was, now = old_corpus.sources, corpora[setup.name].sources
                if old.audio:
                    audio[setup.name] = AudioRevision(setup, Run(storage), self.opener)
                    was, now = audio[setup.name].adopt_stretches(was, now)
                elif old.model is None:
                    now = with_stored_names(was, now)
                self._refuse(setup, _source_changes(was, now))
                if not (new := corpora[setup.name]).metric_references:  # the stored ones stay in place
                    new = replace(
                        old_corpus.rescored(setup.scoring), fields=new.fields, choices=new.choices, terms=new.terms
                    )
                corpora[setup.name] = replace(new, sources=now)
                stale += self._changed_lines(setup, old_corpus, new, index)
                stale += _stale_references(setup.name, old_corpus, corpora[setup.name])
                if outputs := self.outside_outputs.get(setup.name):
                    stale += _stale_outputs(Run(storage), setup.name, outputs)
            if setup.reference_logprobs and not corpora[setup.name].references:
                raise UserError(f"setup {setup.name} asks for reference logprobs but has no references; add them")
            require_references(setup.name, setup.decoding, corpora[setup.name])

        self.models: dict[str, ModelIdentity] = {}  # by setup
        described, outdated = {}, dict[str, str]()
        for setup in setups:
            old, corpus = fixed.get(setup.name), corpora[setup.name]
            revisions = {member.model: member.revision for member in old.members} if old else {}
            members = [identify(name, revisions.get(name)) for name in setup.model]
            self.models[setup.name] = model = joint_identity(members)
            if old:
                self._refuse(setup, _model_changes(old, setup.model, model))
            described[setup.name] = stored = _describe(setup, model, corpus, lines[setup.name], old)
            earlier = self._before.setups.get(setup.name) if self._before else None
            if earlier and earlier.conventions == OF_0_2_0:
                # Its saved searches are filed under that number. Without records, it keeps it only if it can use them.
                stored.conventions = OF_0_2_0
                folders = [member.folder for member in members if member.folder]
                if difference := changed_by_model(setup.decoding, corpus.sources, folders):
                    outdated[setup.name] = takes_no_more(difference)
                if not old and (outdated.pop(setup.name, "") or stored.outdated):
                    stored.conventions = CONVENTIONS
            if len(members) > 1:
                pairs = zip(setup.model, members, strict=True)
                stored.ensemble = [Member(model=name, revision=member.revision) for name, member in pairs]
            if model.hears:
                changes = audio.get(setup.name) or AudioRevision(setup, None, self.opener)
                stale += _add_audio(setup.name, stored, corpus, changes)
                # Unless it translates, a speech model writes the language that it hears.
                scoring = corpus.scoring.settled(setup.decoding.source_lang)
                corpora[setup.name] = replace(corpus, scoring=replace(scoring, metric=scoring.metric or "wer"))
        self.largest_model_bytes = max(model.bytes for model in self.models.values())
        self._stale = reduce(or_, stale) if stale and len(index.filter(reduce(or_, stale))) else None
        if self._stale is not None:
            index = index.filter(~self._stale)

        self.plans: list[SetupPlan] = []
        for name, stored in described.items():
            if warning := stored.mixed_lines_warning(lines_of(index, name)):
                log.warning("setup %s: %s", name, warning)
            self.plans.append(plan := with_alike_lines_together(plan_setup(name, stored, corpora[name], index)))
            if plan.missing and (why := stored.outdated or outdated.get(name)):
                raise UserError(f"setup {name} of {storage.uri}: {why}")

    def _changed_lines(self, setup: Setup, old: Corpus, new: Corpus, index: pa.Table) -> list[pc.Expression]:
        """A line's fields, choices and terms are fixed by its first result. Returns a filter for void skips."""
        if not (setup.decoding.field_names - {SOURCE} or old.choices or old.terms or new.choices or new.terms):
            return []
        searched, changed = set(lines_of(index.filter(~pc.field("status").isin(["skipped", "failed"])), setup.name)), []
        for line in lines_of(index, setup.name):
            was, now = (_named(line_values(setup.decoding, corpus, line)) for corpus in (old, new))
            if differing := sorted(name for name in was.keys() | now.keys() if was.get(name) != now.get(name)):
                self._refuse(setup, [f"{differing[0]} changed, first at line {line}"] * (line in searched))
                changed.append(line)
        return [(pc.field("setup") == setup.name) & pc.field("line").isin(changed)] if changed else []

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
        if self._before:
            migrate_walks(self._storage, self._before)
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
        for plan in self.plans:
            if plan.missing and (outputs := self.outside_outputs.get(plan.name)):
                write_part(self._storage, [_given(plan, line, outputs[line - 1]) for line in plan.missing])
                plan.missing.clear()


def _add_audio(name: str, stored: StoredSetup, corpus: Corpus, audio: AudioRevision) -> list[pc.Expression]:
    """Fingerprint the chosen lines' clips. Returns a filter for the skipped records of lines to search again."""
    stored.audio = audio.fingerprint(corpus.sources, stored.line_numbers())
    stored.fingerprint["audio"] = _digest(stored.audio.digests)
    return [(pc.field("setup") == name) & pc.field("line").isin(sorted(audio.redone))] if audio.redone else []


def _given(plan: SetupPlan, line: int, text: str) -> Record:
    return Record(plan.name, line, plan.corpus.sources[line - 1], GIVEN, 1, "done", hypotheses=(given_output(text),))


def _stale_outputs(run: Run, name: str, outputs: list[str]) -> list[pc.Expression]:
    lines = [record.line for record in run.records(name) if record.hypotheses[0].text != outputs[record.line - 1]]
    return [(pc.field("setup") == name) & pc.field("line").isin(lines)] if lines else []


def _main_beam(setup: Setup, old: StoredSetup | None) -> int | None:
    """The size nearest to the usual one. It stays when a later job names other sizes."""
    sizes = {*setup.searches.beams, *([old.main_beam] if old and old.main_beam else [])}
    nearest = min(sorted(sizes), key=lambda size: abs(math.log2(size / USUAL_BEAM)), default=None)
    return setup.main_beam or nearest or (USUAL_BEAM if setup.attention else None)


def _describe(
    setup: Setup, model: ModelIdentity, corpus: Corpus, lines: list[int], old: StoredSetup | None
) -> StoredSetup:
    searches, main_beam = setup.searches, _main_beam(setup, old)
    if main_beam and (setup.main_beam or setup.attention):
        searches = replace(searches, beams=(*searches.beams, main_beam))
    return StoredSetup(
        model=_label(setup.model),
        revision=model.revision,
        fingerprint={**model.fingerprint, "source": _digest(corpus.sources)},
        conventions=old.conventions if old else CONVENTIONS,
        decoding=setup.decoding,
        searches=searches,
        reference_logprobs=setup.reference_logprobs,
        lines=format_ranges(lines),
        test_set="",  # named when it is stored
        main_beam=main_beam,
        attention=setup.attention,
        source_name=_public_name(setup.source),
        file_names=_file_names(setup, old),
        selection=setup.selection,
        kind=setup.kind or model.kind or (old.kind if old else None),
        train_size=setup.train_size or model.train_size or (old.train_size if old else None),
    )


def _public_name(name: str) -> str:
    """A file with its folder. The rest of a URI may hold a secret."""
    return "/".join(re.sub(r".*://[^/]*|\?.*", "", name).split("/")[-2:])


def _file_names(setup: Setup, old: StoredSetup | None) -> dict[str, list[str]]:
    """What a job leaves out stays in the run, and so does its name. Any new references replace all old ones."""
    names = dict(old.file_names) if old else {}
    if setup.references or setup.score_references:
        names |= {"references": [], "score_references": []}
    for key, option in declared(Setup).items():
        if option.written is Written.FILE and key != "source" and (given := getattr(setup, key)):
            names[key] = [_public_name(name) for name in (given if option.repeats else [given])]
    return {key: found for key, found in names.items() if found}


def _label(models: tuple[str, ...]) -> str | None:
    return " + ".join(models) or None


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _asked(name: str, old: StoredSetup, index: pa.Table) -> set[str]:
    """The kinds of search that the latest job asked of a setup, or that an earlier one stored."""
    stored = pc.unique(index.filter(pc.field("setup") == name)["search"]).to_pylist()
    return {*stored, *(search for search, _ in old.searches.wanted())}


def _with_kept_options(setup: Setup, old: StoredSetup, asked: set[str]) -> Setup:
    """A job need not repeat the options of stored searches that it does not ask for."""
    kept = old.decoding.unread(setup.kinds).keys() - old.decoding.unread(asked).keys() - setup.decoding.changed().keys()
    return replace(setup, decoding=replace(setup.decoding, **{name: getattr(old.decoding, name) for name in kept}))


def _decoding_changes(old: Decoding, new: Decoding, asked: set[str]) -> list[str]:
    def values(decoding: Decoding) -> dict[str, Any]:
        return asdict(replace(decoding, max_length=decoding.max_length or DEFAULT_MAX_LENGTH))

    was, now = values(old), values(new)
    return [
        _change_of_lines(key, was[key], now[key])
        if option.holds_lines
        else f"{key} changed from {was[key]!r} to {now[key]!r}"
        for key, option in declared(Decoding).items()
        if was[key] != now[key] and (not option.only_for or asked.intersection(option.only_for))
    ]


def _change_of_lines(key: str, old: tuple[str, ...] | None, new: tuple[str, ...] | None) -> str:
    """A file may be long, so only its first difference is shown."""
    if old is None or new is None:
        return f"{key} was {'added' if old is None else 'left out'}"
    pair = next(pair for pair in zip_longest(old, new) if pair[0] != pair[1])
    was, now = ("nothing" if line is None else repr(line[:60]) for line in pair)
    return f"{key} changed, first from {was} to {now}"


def _named(values: dict[str, Any]) -> dict[str, Any]:
    """A line's values, by what a message calls them."""
    fields = {f"the field {{{name}}}": value for name, value in values.pop("fields").items()}
    return fields | {f"the {name}": value for name, value in values.items()}


def _source_changes(old: list[str], new: list[str]) -> list[str]:
    if len(old) != len(new):
        return [f"the source changed from {len(old):,} lines to {len(new):,}"]
    changed = (line for line, pair in enumerate(zip(old, new, strict=True), 1) if pair[0] != pair[1])
    return [f"the source changed, first at line {line}"] if (line := next(changed, None)) else []


def _model_changes(old: StoredSetup, names: tuple[str, ...], model: ModelIdentity) -> list[str]:
    changed = model.changed_parts(old.fingerprint)
    renamed = "" if _label(names) == old.model else f" (it was {old.model})"
    return [f"the model's {' and '.join(changed)} changed{renamed}"] if changed else []


def _stale_references(name: str, old: Corpus, new: Corpus) -> list[pc.Expression]:
    """Filters for the `reference` records whose text is no longer the test set's."""
    stale = []
    for number, was in enumerate(old.references, 1):
        now = new.references[number - 1] if number <= len(new.references) else None
        if lines := [line for line, text in enumerate(was, 1) if now is None or now[line - 1] != text]:
            of_reference = (pc.field("search") == REFERENCE) & (pc.field("size") == number)
            stale.append((pc.field("setup") == name) & of_reference & pc.field("line").isin(lines))
    return stale
