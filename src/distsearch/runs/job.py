"""A job: what a job file and the flags on top of it ask for."""

import os
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any

from distsearch.corpus import Scoring, Selection, resolve
from distsearch.records import Decoding, Searches, Tuning, UserError
from distsearch.runs.jobfile import JobKeys, SearchKeys, SetupKeys, check_keys, read_job_file
from distsearch.runs.options import SearchOptions
from distsearch.runs.storage import local_path

MAX_SETUPS = 1000
_FILES = ("source", "hypotheses", "train_source", "train_target", "alignment")
_FOR_MODELS = {"model", "attention", "main_beam"}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A model, a test set and the searches to run on it; or an outside system's `hypotheses` and their test set."""

    name: str
    model: str | None
    source: str
    references: tuple[str, ...]
    score_references: tuple[str, ...]
    scoring: Scoring
    decoding: Decoding
    searches: Searches
    reference_logprobs: bool
    selection: Selection
    hypotheses: str | None = None
    main_beam: int | None = None
    attention: bool = False
    train_source: str | None = None
    train_target: str | None = None
    alignment: str | None = None
    kind: str | None = None
    train_size: int | None = None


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
    placement_timeout: float = 1800
    worker_timeout: float = 60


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

    def chosen(source: JobKeys | SetupKeys, folder: Path, names: Any) -> dict[str, Any]:
        values = source.model_dump(include=set(names), exclude_none=True)
        return {key: _located(key, value, folder) for key, value in values.items()}

    def setup(name: str, levels: list[SetupKeys]) -> Setup:
        options = shared
        for level in levels:
            options = options.overridden_by(chosen(level, base, SetupKeys.model_fields))
        apart = _FOR_MODELS if "hypotheses" in options.given else set()
        on_top = chosen((given.setups or {})["options"], Path.cwd(), overrides.keys() - apart)
        return _setup(name, options.overridden_by(on_top), origin)

    shared = SearchOptions(keys.search.model_dump(exclude_none=True) if keys.search else {})
    setups = tuple(setup(name, levels) for name, levels in _levels(keys, origin).items())
    tuning = shared.overridden_by(given.search.model_dump(exclude_none=True) if given.search else {}).tuning()
    top = JobKeys.model_fields.keys() - {"setups", "systems", "test_sets", "search"}
    settings = chosen(keys, base, top) | chosen(given, Path.cwd(), top & overrides.keys())
    if "gpus_per_worker" in settings and tuning.device == "cpu":
        raise UserError("gpus_per_worker asks for GPUs, but device is cpu; leave out one of them")
    return Job(setups=setups, tuning=tuning, **settings)


def _as_job(overrides: Mapping[str, Any]) -> dict[str, Any]:
    setup: dict[str, Any] = {}
    search: dict[str, Any] = {}
    job = {"output": "-", "setups": {"options": setup}, "search": search}
    for key, value in overrides.items():
        level = setup if key in SetupKeys.model_fields else search if key in SearchKeys.model_fields else job
        level[key] = value
    return job


def _levels(keys: JobKeys, origin: str) -> dict[str, list[SetupKeys]]:
    """Each setup's keys, weakest first. SYSTEM@TEST_SET takes those of the test set, of the system, and its own."""
    systems, test_sets, setups = keys.systems or {}, keys.test_sets or {}, keys.setups or {}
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


def _located(key: str, value: Any, folder: Path) -> Any:
    if key in ("references", "score_references"):
        return [_located("source", name, folder) for name in value]
    if key == "model":
        return locate_model(value, folder)
    if key == "output" and "://" not in value:
        return str(local_path(value, folder).resolve())
    return resolve(value, folder) if key in _FILES and folder != Path.cwd() else value


def locate_model(name: str, folder: Path) -> str:
    if not (name.startswith(".") or os.path.isdir(folder / name)):  # noqa: PTH112 (it takes any text)
        return name  # a Hugging Face name, or a location that needs no base
    return str(local_path(name, folder).resolve())


def _setup(name: str, options: SearchOptions, origin: str) -> Setup:
    given = options.given
    if "source" not in given:
        raise UserError(f"{origin}: setups.{name}.source is missing; add it")
    if "hypotheses" not in given and "model" not in given:
        raise UserError(f"{origin}: setups.{name}.model is missing; add it, or hypotheses for an outside system")
    if "hypotheses" in given and (clash := [key for key in sorted(_FOR_MODELS) if given.get(key)]):
        raise UserError(f"setup {name} has hypotheses, so it is an outside system; leave out {clash[-1]}")
    if "train_target" in given and "train_source" not in given:
        raise UserError(f"setup {name} has train_target but no train_source; add it")
    outside = "hypotheses" in given
    if not name.isprintable():
        raise UserError(f"the setup name {name!r} holds a control character; rename it")
    try:
        return Setup(
            name=name,
            model=given.get("model"),
            source=given["source"],
            references=tuple(given.get("references", ())),
            score_references=tuple(given.get("score_references", ())),
            scoring=Scoring(**{key.name: given[key.name] for key in fields(Scoring) if key.name in given}),
            decoding=Decoding() if outside else options.decoding(),
            searches=Searches() if outside else options.searches(),
            reference_logprobs=options.reference_logprobs and not outside,
            selection=options.selection(),
            **{key.name: given[key.name] for key in fields(Setup) if key.default is not MISSING and key.name in given},
        )
    except UserError as error:
        raise UserError(f"setup {name}: {error}") from None
