"""A job: what a job file and the flags on top of it ask for."""

import os
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from distsearch.corpus import LineFiles, Scoring, Selection, resolve
from distsearch.records import Decoding, Searches, Tuning, UserError
from distsearch.records.fields import require_names_used
from distsearch.records.options import Written
from distsearch.records.settings import refuse_unread
from distsearch.runs.jobfile import check_keys, read_job_file
from distsearch.runs.options import JOB_OPTIONS, OPTIONS, SEARCH_OPTIONS, SETUP_OPTIONS, GivenOptions
from distsearch.runs.settings import Job, Setup
from distsearch.runs.storage import local_path

__all__ = ["Job", "Setup", "load_job", "locate_model", "require_options_read"]

MAX_SETUPS = 1000
_FOR_MODELS = {"model", "attention", "main_beam"}


def load_job(job: str | os.PathLike[str] | Mapping[str, Any], **overrides: Any) -> Job:
    """Check a job file, or a mapping with the same keys. `overrides` are job keys of any level, and win everywhere.

    Paths in a file are relative to the file. All others are relative to the current folder.
    """
    if isinstance(job, Mapping):
        content, origin, base = dict(job), "the job", Path.cwd()
    else:
        content, origin, base = read_job_file(Path(job)), str(job), Path(job).absolute().parent
    overrides = {key: value for key, value in overrides.items() if value is not None}
    given = check_keys(_as_job(overrides), "the options")  # checked as the keys of a job of their own
    keys = check_keys(content | {key: overrides[key] for key in overrides.keys() & {"output"}}, origin)

    def chosen(values: Mapping[str, Any], folder: Path, names: Container[str] = OPTIONS) -> dict[str, Any]:
        return {key: _located(OPTIONS[key].written, value, folder) for key, value in values.items() if key in names}

    def setup(name: str, levels: list[dict[str, Any]]) -> Setup:
        options = shared
        for level in levels:
            options = options.overridden_by(chosen(level, base))
        apart = _FOR_MODELS if "hypotheses" in options.given else set()
        on_top = chosen(given["setups"]["options"], Path.cwd(), overrides.keys() - apart)
        return _setup(name, options.overridden_by(on_top), origin)

    shared = GivenOptions(chosen(keys.get("search", {}), base))
    setups = _with_used_fields([setup(name, levels) for name, levels in _levels(keys, origin).items()])
    tuning = shared.overridden_by(given["search"]).build(Tuning)
    settings = chosen(keys, base) | chosen(given, Path.cwd(), JOB_OPTIONS.keys() & overrides.keys())
    if "gpus_per_worker" in settings and tuning.device == "cpu":
        raise UserError("gpus_per_worker asks for GPUs, but device is cpu; leave out one of them")
    if (gpus := settings.get("gpus_per_worker") or 1) > 1 and gpus % 1:
        raise UserError(f"gpus_per_worker is {gpus:g}, but above 1 it must be a whole number")
    return Job(setups=setups, tuning=tuning, **settings)


def require_options_read(setups: Sequence[Setup], asked_before: Mapping[str, Collection[str]]) -> None:
    """Setups may share an option that only some of them read, or that only their stored searches did."""
    unread = {each.name: each.decoding.unread({*each.kinds, *asked_before.get(each.name, ())}) for each in setups}
    read = [pair for each in setups for pair in each.decoding.changed().items() if pair[0] not in unread[each.name]]
    for setup in setups:
        refuse_unread((pair[0] for pair in unread[setup.name].items() if pair not in read), f"setup {setup.name}: ")
        if all(each.selection.seed != setup.selection.seed for each in setups if each.selection.sample):
            setup.selection.require_seed_read()


def _with_used_fields(setups: Sequence[Setup]) -> tuple[Setup, ...]:
    """Setups may share a field that only some of them use."""

    def used(setup: Setup) -> dict[str, str]:
        return {name: file for name, file in setup.line_files.field.items() if name in setup.decoding.field_names}

    anywhere = {pair for setup in setups for pair in used(setup).items()}
    for setup in setups:
        given = setup.line_files.field
        require_names_used(given, [name for name, file in given.items() if (name, file) in anywhere])
    return tuple(replace(setup, line_files=replace(setup.line_files, field=used(setup))) for setup in setups)


def _as_job(overrides: Mapping[str, Any]) -> dict[str, Any]:
    setup: dict[str, Any] = {}
    search: dict[str, Any] = {}
    job = {"output": "-", "setups": {"options": setup}, "search": search}
    for key, value in overrides.items():
        level = setup if key in SETUP_OPTIONS else search if key in SEARCH_OPTIONS else job
        level[key] = value
    return job


def _levels(keys: Mapping[str, Any], origin: str) -> dict[str, list[dict[str, Any]]]:
    """Each setup's keys, weakest first. SYSTEM@TEST_SET takes those of the test set, of the system, and its own."""
    systems, test_sets, setups = (keys.get(level, {}) for level in ("systems", "test_sets", "setups"))
    if (count := len(systems) * len(test_sets) + len(setups)) > MAX_SETUPS:
        raise UserError(f"{origin} has {count:,} setups, and the limit is {MAX_SETUPS:,}; split it")
    if systems and not test_sets:
        raise UserError(f"{origin}: systems has nothing to run on; add test_sets")
    if not count:
        raise UserError(f"{origin}: setups is missing; add it, or systems and test_sets")
    if name := next((name for name in (*systems, *test_sets) if "@" in name), None):
        raise UserError(f"{origin}: {name} holds an @, which joins a system's name to a test set's; rename it")
    levels = {}
    for name in [*(f"{system}@{test_set}" for system in systems for test_set in test_sets), *setups]:
        system, _, test_set = name.rpartition("@")
        found = (test_sets.get(test_set) if system else None, systems.get(system), setups.get(name))
        levels[name] = [level for level in found if level]
    return levels


def _located(written: Written, value: Any, folder: Path) -> Any:
    if written is Written.NAMED_FILES:
        return {name: _located(Written.FILE, file, folder) for name, file in value.items()}
    if written is Written.FUNCTION and ":" in value:
        file, _, name = value.rpartition(":")
        return f"{_located(Written.FILE, file, folder)}:{name}"
    if written in (Written.FILE_LINES, Written.FILE_JSON) and isinstance(value, str):
        written = Written.FILE  # any other value is the content itself
    if written not in (Written.FILE, Written.MODEL, Written.OUTPUT):
        return value
    if isinstance(value, tuple):
        return tuple(_located(written, name, folder) for name in value)
    if written is Written.MODEL:
        return locate_model(value, folder)
    if written is Written.OUTPUT:
        return value if "://" in value else str(local_path(value, folder).resolve())
    return value if folder == Path.cwd() else resolve(value, folder)


def locate_model(name: str, folder: Path) -> str:
    if not (name.startswith(".") or os.path.isdir(folder / name)):  # noqa: PTH112 (it takes any text)
        return name  # a Hugging Face name, or a location that needs no base
    return str(local_path(name, folder).resolve())


def _setup(name: str, options: GivenOptions, origin: str) -> Setup:
    given = options.given
    if "source" not in given:
        raise UserError(f"{origin}: setups.{name}.source is missing; add it")
    if "hypotheses" not in given and not (given.get("model") and all(given["model"])):
        raise UserError(f"{origin}: setups.{name}.model is missing; add it, or hypotheses for an outside system")
    if "hypotheses" in given and (clash := [key for key in sorted(_FOR_MODELS) if given.get(key)]):
        raise UserError(f"setup {name} has hypotheses, so it is an outside system; leave out {clash[-1]}")
    if "train_target" in given and "train_source" not in given:
        raise UserError(f"setup {name} has train_target but no train_source; add it")
    outside = "hypotheses" in given
    if not name.isprintable():
        raise UserError(f"the setup name {name!r} holds a control character; rename it")
    values = options.values_for(Setup)
    values["reference_logprobs"] = options.reference_logprobs and not outside
    try:
        decoding = Decoding() if outside else options.build(Decoding)
        return Setup(
            name=name,
            scoring=options.build(Scoring),
            decoding=decoding,
            line_files=LineFiles() if outside else options.line_files(decoding),
            searches=Searches() if outside else options.searches(),
            selection=options.build(Selection),
            **values,
        )
    except UserError as error:
        raise UserError(f"setup {name}: {error}") from None
