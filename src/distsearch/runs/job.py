"""A job: what a job file and the flags on top of it ask for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from distsearch.corpus import Scoring, Selection, resolve
from distsearch.records import Decoding, Searches, Tuning, UserError
from distsearch.runs.jobfile import JobKeys, SearchKeys, SetupKeys, check_keys, read_job_file
from distsearch.runs.options import SearchOptions


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A model, a test set, and the searches to run on it."""

    name: str
    model: str
    source: str
    references: tuple[str, ...]
    score_references: tuple[str, ...]
    scoring: Scoring
    decoding: Decoding
    searches: Searches
    reference_logprobs: bool
    selection: Selection


@dataclass(frozen=True, kw_only=True)
class Job:
    output: str
    setups: tuple[Setup, ...]
    tuning: Tuning = field(default_factory=Tuning)
    workers: int | None = None  # None: as many as the machine or the cluster holds
    gpus_per_worker: float | None = None
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    storage_timeout: float = 600
    placement_timeout: float = 600


def load_job(job: str | os.PathLike[str] | Mapping[str, Any], **overrides: Any) -> Job:
    """Check a job file, or a mapping with the same keys. `overrides` are job keys of any level, and win everywhere.

    Paths in a file are relative to the file. All others are relative to the current folder.
    """
    if isinstance(job, Mapping):
        content, origin, base = dict(job), "the job", Path.cwd()
    else:
        content, origin, base = read_job_file(Path(job)), str(job), Path(job).absolute().parent
    overrides = {key: value for key, value in overrides.items() if value is not None}
    # Overrides are checked as the keys of a job of their own, which lends the required keys to the real one.
    given = check_keys(_as_job(overrides), "the options")
    keys = check_keys(_with_required(content, overrides), origin)

    def chosen(source: JobKeys | SetupKeys, folder: Path, names: Any) -> dict[str, Any]:
        values = source.model_dump(include=set(names), exclude_none=True)
        return {key: _located(key, value, folder) for key, value in values.items()}

    on_top = chosen(given.setups["options"], Path.cwd(), overrides)
    shared = SearchOptions(keys.search.model_dump(exclude_none=True) if keys.search else {})
    setups = tuple(
        _setup(name, shared.overridden_by(chosen(setup, base, SetupKeys.model_fields)).overridden_by(on_top))
        for name, setup in keys.setups.items()
    )
    tuning = shared.overridden_by(given.search.model_dump(exclude_none=True) if given.search else {}).tuning()
    top = JobKeys.model_fields.keys() - {"setups", "search"}
    settings = chosen(keys, base, top) | chosen(given, Path.cwd(), top & overrides.keys())
    if "gpus_per_worker" in settings and tuning.device == "cpu":
        raise UserError("gpus_per_worker asks for GPUs, but device is cpu; leave out one of them")
    return Job(setups=setups, tuning=tuning, **settings)


def _as_job(overrides: Mapping[str, Any]) -> dict[str, Any]:
    setup: dict[str, Any] = {"model": "-", "source": "-"}
    search: dict[str, Any] = {}
    job = {"output": "-", "setups": {"options": setup}, "search": search}
    for key, value in overrides.items():
        level = setup if key in SetupKeys.model_fields else search if key in SearchKeys.model_fields else job
        level[key] = value
    return job


def _with_required(content: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    def filled(keys: Any, *required: str) -> Any:
        lent = {key: overrides[key] for key in required if key in overrides}
        return {**(keys or {}), **lent} if isinstance(keys, Mapping | None) else keys

    if isinstance(setups := content.get("setups"), Mapping):
        content = {**content, "setups": {name: filled(keys, "model", "source") for name, keys in setups.items()}}
    return dict(filled(content, "output"))


def _located(key: str, value: Any, folder: Path) -> Any:
    if key in ("references", "score_references"):
        return [_located("source", name, folder) for name in value]
    if key == "model":
        return locate_model(value, folder)
    if key == "output" and "://" not in value:
        return str((folder / Path(value).expanduser()).resolve())
    return resolve(value, folder) if key == "source" and folder != Path.cwd() else value


def locate_model(name: str, folder: Path) -> str:
    if not (name.startswith(".") or (folder / name).is_dir()):
        return name  # a Hugging Face name, or a location that needs no base
    return str((folder / name).resolve())


def _setup(name: str, options: SearchOptions) -> Setup:
    given = options.given
    if not name.isprintable():
        raise UserError(f"the setup name {name!r} holds a control character; rename it")
    try:
        return Setup(
            name=name,
            model=given["model"],
            source=given["source"],
            references=tuple(given.get("references", ())),
            score_references=tuple(given.get("score_references", ())),
            scoring=Scoring(**{key.name: given[key.name] for key in fields(Scoring) if key.name in given}),
            decoding=options.decoding(),
            searches=options.searches(),
            reference_logprobs=options.reference_logprobs,
            selection=options.selection(),
        )
    except UserError as error:
        raise UserError(f"setup {name}: {error}") from None
