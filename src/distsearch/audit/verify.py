"""Checking a sample of a run's lines against their model."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import torch

from distsearch.audit.checks import CHECKS
from distsearch.audit.line import Line, Skip
from distsearch.audit.plain import PlainModel, cache_works, plain_mixture
from distsearch.audit.prospects import prospects_of
from distsearch.audit.rounding import MEASURED_IN
from distsearch.audit.samples import PAIRS_PER_STATE
from distsearch.constraints.constraint import constraint_of
from distsearch.corpus import Corpus, lot
from distsearch.models.text.ensemble_codec import joint_codec
from distsearch.models.text.speech import codec_for
from distsearch.models.weights.devices import choose_device, configure_torch, devices_to_hold, place, precision
from distsearch.models.weights.loading import load_tokenizer, load_weights, quietly
from distsearch.models.weights.stamps import Stamps
from distsearch.records import Record, Searches, Task, Tuning, Unsearchable, UserError
from distsearch.records.errors import ConstraintFailure
from distsearch.records.event_function import EventFunction
from distsearch.records.kinds import MBR
from distsearch.runs.checkpoints import fetch_model, joint_identity
from distsearch.runs.conventions import CONVENTIONS
from distsearch.runs.line_values import line_values
from distsearch.runs.reader import Run

log = logging.getLogger(__name__)

_WITHOUT_RESULT = ("skipped", "failed")
DEFAULT_SAMPLE_ROWS = 16_000  # about a minute for t5-small on two cores
MAX_DEFAULT_SAMPLE = 200
BYTES_PER_WEIGHT = 7  # in float32, a second time in half precision, and some room to work


@dataclass(frozen=True, order=True)
class Mismatch:
    setup: str
    line: int
    search: str
    size: int
    reason: str


@dataclass
class Verdict:
    """Counts of records. One that has a mismatch counts as checked."""

    lines: int  # in the sample
    lines_done: int = 0
    checked: int = 0
    skip_reasons: Counter[str] = field(default_factory=Counter)
    mismatches: list[Mismatch] = field(default_factory=list)

    @property
    def skipped(self) -> int:
        return self.skip_reasons.total()


def verify(
    run: Run,
    setups: Sequence[str],
    *,
    sample: int | None,
    max_states: int,
    seed: int = 0,
    models: Sequence[str] = (),
    device: str = "auto",
    function: EventFunction | None = None,
    on_progress: Callable[[Verdict], None] = lambda verdict: None,
) -> Verdict:
    """`sample` counts the lines of each setup, or is None to go by their cost. `models` are where they are now."""
    if function and all(run.setup(name).decoding.event_function != function for name in setups):
        raise UserError(f"no setup was searched with {function}; give the file as it was then, and the same name")
    samples = {name: _sample(run, name, sample, seed, max_states) for name in setups if run.setup(name).model}
    folders = {name: _model_folders(run, name, models) for name, lines in samples.items() if lines}
    if not folders:
        raise UserError(f"{run.uri} holds no result of a model{' in that setup' if len(setups) == 1 else ''} to check")
    verdict = Verdict(sum(map(len, samples.values())))
    for name, (members, stamps) in folders.items():
        on_progress(verdict)
        if warning := run.setup(name).outdated:
            log.warning("setup %s: %s", name, warning)
        with quietly(), torch.inference_mode(), precision("float32"):
            with stamps.unchanged():
                checker = _SetupChecker(run, name, members, device, max_states, function)
            for line in samples[name]:
                checker.check(list(run.records(name, lines=[line])), verdict)
                verdict.lines_done += 1
                on_progress(verdict)
        del checker  # there may not be room for two models
    verdict.mismatches.sort()
    return verdict


def _sample(run: Run, name: str, count: int | None, seed: int, max_states: int) -> list[int]:
    index = run.index().filter((pc.field("setup") == name) & ~pc.field("status").isin(_WITHOUT_RESULT))
    lines = sorted(pc.unique(index["line"]).to_pylist(), key=lambda line: lot(seed, line))
    if count is None:
        lines = lines[:MAX_DEFAULT_SAMPLE]
        by_line = groupby(run.records(name, lines=lines, text=False), lambda record: record.line)
        rows = {line: _rows_to_check(list(records), max_states) for line, records in by_line}
        count = 1 + sum(total < DEFAULT_SAMPLE_ROWS for total in accumulate(rows[line] for line in lines))
    return sorted(lines[:count])


def _rows_to_check(records: list[Record], max_states: int) -> int:
    """About how many tokens the model must score for one line: its distinct outputs, and its longest walk.

    The pairs of an MBR list count for what they cost.
    """
    outputs = {output.token_ids for record in records for output in record.hypotheses}
    walked = (record for record in records if record.proven or record.mass_bound is not None)
    walks = (record.floor or min(record.states or 0, max_states) for record in walked)
    pairs = sum(len(record.hypotheses) ** 2 for record in records if record.search == MBR)
    return (
        sum(map(len, outputs))
        + pairs // PAIRS_PER_STATE
        + max((states for states in walks if states <= max_states), default=0)
    )


def _model_folders(run: Run, name: str, moved_to: Sequence[str]) -> tuple[list[Path], Stamps]:
    setup = run.setup(name)
    revisions = {member.model: member.revision for member in setup.members}
    models = moved_to or [member.model for member in setup.members]
    try:
        members = [fetch_model(model, revisions.get(model)) for model in models]
    except UserError as error:
        cause = str(error).partition(";")[0]
        raise UserError(f"the model of setup {name} is missing: {cause}; say where it is with --model") from error
    folders = [member.folder for member in members]
    stamps = Stamps(folders)
    identity = joint_identity([member.identity() for member in members])
    if changed := identity.changed_parts(setup.fingerprint):
        raise UserError(
            f"model {' + '.join(models)} is not the one that setup {name} was searched with: "
            f"its {' and '.join(changed)} changed; say where the original is with --model"
        )
    return folders, stamps


class _SetupChecker:
    def __init__(
        self,
        run: Run,
        name: str,
        folders: Sequence[Path],
        device: str,
        max_states: int,
        function: EventFunction | None,
    ) -> None:
        self._decoding, clips = run.setup(name).decoding, run.setup(name).clips()
        self._corpus: Corpus = run.test_set(name)
        self._max_states = max_states
        self._function = function if function == self._decoding.event_function else None
        self._references_stop = not self._decoding.open_ended or run.setup(name).conventions < CONVENTIONS
        self._models, self._rough_models = zip(*(_load(f, self._decoding.dtype, device) for f in folders), strict=True)
        # The codecs know nothing of the constraint, so that no table of tokens' bytes plays a part.
        free = replace(self._decoding, pattern=None, choices=None, json_schema=None, event=None)
        self._codecs = [
            codec_for(load_tokenizer(folder), model.config, model.generation_config, free, clips.read)
            for folder, model in zip(folders, self._models, strict=True)
        ]
        self._codec = joint_codec(self._codecs)
        self._use_cache: list[bool] = []  # by member

    def check(self, records: list[Record], verdict: Verdict) -> None:
        results = [record for record in records if record.status not in _WITHOUT_RESULT]
        line: Line | str
        try:
            line = self._line(results)
        except Unsearchable as error:
            line = f"the line cannot be searched: {error}"
        for record in reversed(results):  # the longest list first, since its walk covers those of the shorter
            try:
                reasons = [line] if isinstance(line, str) else list(self._faults(line, record))
            except Skip as skip:
                verdict.skip_reasons[str(skip)] += 1
                continue
            verdict.checked += 1
            if reasons:
                more = f" (and {len(reasons) - 1} more)" if len(reasons) > 1 else ""
                verdict.mismatches.append(Mismatch(*record.key, reasons[0] + more))

    def _line(self, records: list[Record]) -> Line:
        place = records[0].line - 1
        if not 0 <= place < len(self._corpus.sources):
            raise Unsearchable("the test set has no such line")
        own = line_values(self._decoding, self._corpus, place + 1)
        task = Task(line=place + 1, source=self._corpus.sources[place], searches=Searches(), **own)
        codecs = [each.with_fields(task.fields) for each in self._codecs] if task.fields else self._codecs
        codec, constraint = joint_codec(codecs) if task.fields else self._codec, constraint_of(self._decoding, task)
        context = codec.encode_source(task.source)
        contexts = context.members or (context,)
        self._use_cache = self._use_cache or list(map(cache_works, self._models, self._codecs, contexts))
        members = list(map(PlainModel, self._models, codecs, contexts, self._use_cache))
        model, rough = plain_mixture(members, codec, context), None
        if self._rough_models[0] is not None:
            members = list(map(PlainModel, self._rough_models, codecs, contexts))
            rough = plain_mixture(members, codec, context)
        rest = records, self._max_states, prospects_of(constraint) if constraint else None, self._references_stop
        return Line(model, rough, self._decoding, self._corpus.references_of(place + 1), *rest, task, self._function)

    def _faults(self, line: Line, record: Record) -> Iterator[str]:
        if record.source != self._corpus.sources[record.line - 1]:
            yield "its source is not the test set's line"
            return
        if record.search not in CHECKS:
            raise Skip(f"this release cannot check a search of kind {record.search}")
        for check in CHECKS[record.search]:
            try:
                reasons = list(check(line, record))
            except Unsearchable as error:
                reasons = [str(error)]
            except ConstraintFailure as failure:
                raise Skip(str(failure)) from None
            if reasons:
                yield from reasons
                return


def _load(folder: Path, dtype: str, device_name: str) -> tuple[Any, Any]:
    """The model in float32, with its weights as the run rounded them, and a copy to measure a lower precision with."""
    device = choose_device(Tuning(device=device_name).device)
    configure_torch(device, "float32", None)

    def load(dtype: str) -> Any:
        model = load_weights(folder, dtype)
        return place(model, devices_to_hold(BYTES_PER_WEIGHT * model.num_parameters(), device)).eval()

    model = load(dtype)
    rough = load(MEASURED_IN[dtype][0]) if dtype in MEASURED_IN else None
    if getattr(model, "is_quantized", False):  # it cannot be converted once it is loaded
        return load("float32"), rough
    return model.float(), rough
