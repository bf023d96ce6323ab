"""A training job: its keys, its presets, and what a file and the flags on top of it ask for."""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from distsearch.corpus import resolve
from distsearch.corpus.names import is_remote
from distsearch.records import UserError
from distsearch.records.settings import MAX_OUTPUT_LENGTH
from distsearch.runs.job import locate_model
from distsearch.runs.jobfile import Keys, Names, Text, Whole, read_job_file, validated
from distsearch.runs.settings import MAX_WORKERS
from distsearch.runs.storage import local_path


class Shape(NamedTuple):
    layers: int  # of the encoder, and of the decoder
    width: int
    feed_forward: int
    heads: int


SHAPES = {"paper": Shape(6, 512, 2048, 8), "small": Shape(2, 128, 512, 4)}
# What a preset, or starting from a checkpoint, changes in the defaults of `TrainingStage`.
DEFAULTS: dict[str | None, dict[str, Any]] = {
    "paper": {},
    "small": {"batch_size": 64, "steps": 5000, "learning_rate": 0.02, "check_every": 250, "patience": 3},
    None: {"batch_size": 32, "steps": 10_000, "optimizer": "adamw", "learning_rate": 3e-4, "check_every": 250},
}
FILES = ("source", "target", "dev_source", "dev_target")


def _fraction(value: Any) -> Any:
    """Lets a fraction be written 1/16."""
    with suppress(ValueError, ZeroDivisionError):
        return float(Fraction(value)) if isinstance(value, str) and "/" in value else value
    return value


def _size(value: Any) -> Any:
    return int(value.replace(",", "")) if isinstance(value, str) and value.replace(",", "").isdecimal() else value


Count = Annotated[Whole, Field(ge=1, le=100_000_000)]
Share = Annotated[float, Field(ge=0, lt=1)]


class TrainingStage(Keys):
    """Given at the top for all stages, or in one stage for itself."""

    source: Names = []
    target: Names = []
    dev_source: Names = []
    dev_target: Names = []
    fraction: Annotated[float, BeforeValidator(_fraction), Field(gt=0, le=1)] = 1.0
    max_length: Annotated[int, Field(ge=2, le=MAX_OUTPUT_LENGTH)] = 256
    max_ratio: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 3.0
    languages: Annotated[list[str], BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)] = []
    steps: Count = 1_000_000
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 256
    optimizer: Literal["lamb", "adamw"] = "lamb"
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.003
    label_smoothing: Share = 0.0
    check_every: Count = 2000
    patience: Count = 10


class Machine(Keys):
    """How the work is spread. These may change when a job resumes."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] = 1
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    micro_batches: Annotated[int, Field(ge=1, le=65_536)] = 1


class Recipe(TrainingStage, Machine):
    output: Text
    start: Text | None = Field(None, alias="from")
    preset: Literal["paper", "small"] | None = None
    vocabulary: Annotated[int | str, BeforeValidator(_size)] = 32_000
    dropout: Share = 0.1
    prompt: str = ""
    source_lang: str | None = None
    target_lang: str | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    stages: list[TrainingStage] = []  # `load_recipe` leaves one or more, each complete


def load_recipe(job: Path | None, **flags: Any) -> Recipe:
    """Paths in the file are relative to it, and those in `flags` to the current folder. Flags win in every stage."""
    given = {key: value for key, value in flags.items() if value is not None}
    content, origin = (read_job_file(job), str(job)) if job else ({}, "the options")
    base = job.absolute().parent if job else Path.cwd()
    on_top = _located(_checked({"output": "-"} | given, "the options"), Path.cwd(), given)
    written = _checked({key: given[key] for key in ["output"] if key in given} | content, origin)
    top = _located(written, base, content) | on_top

    if "from" not in top:
        top.setdefault("preset", "paper")
    elif unused := sorted(top.keys() & {"preset", "vocabulary", "dropout"}):
        raise UserError(f"{unused[0]} is for training from scratch, but from names a checkpoint; leave out one of them")
    if is_remote(top["output"]):
        raise UserError(f"a model is trained in a folder, not in {top['output']}; copy it there afterwards")
    if isinstance(size := top.get("vocabulary"), int) and not 16 <= size <= 1_000_000:
        raise UserError(f"vocabulary is {size:,}, but must be from 16 to 1,000,000, or name an existing one")
    stages = []
    for number, stage in enumerate(written.stages or [TrainingStage()], 1):
        keys = DEFAULTS[top.get("preset")] | top | _located(stage, base, stage.model_fields_set) | on_top
        stages.append(TrainingStage(**{key: keys[key] for key in keys.keys() & TrainingStage.model_fields.keys()}))
        _require_whole(stages[-1], f"stage {number}: " if written.stages else "")
    return Recipe.model_validate(top | {"stages": stages})


def _checked(content: Mapping[str, Any], origin: str) -> Recipe:
    return validated(Recipe, {"in a stage": TrainingStage}, content, origin)


def _located(keys: Keys, folder: Path, names: Any) -> dict[str, Any]:
    values = {key: value for key, value in keys.model_dump(by_alias=True, exclude_none=True).items() if key in names}
    for key in values.keys() & FILES:
        values[key] = [name if folder == Path.cwd() else resolve(name, folder) for name in values[key]]
    for key in values.keys() & {"from", "vocabulary"}:
        if isinstance(name := values[key], str):
            values[key] = str(folder / name) if (folder / name).is_file() else locate_model(name, folder)
    if "output" in values and not is_remote(values["output"]):
        values["output"] = str(local_path(values["output"], folder).resolve())
    return values


def _require_whole(stage: TrainingStage, where: str) -> None:
    if not stage.source or not stage.target:
        raise UserError(f"{where}{'target' if stage.source else 'source'} is missing; add it")
    for first, second in (FILES[:2], FILES[2:]):
        if len(getattr(stage, first)) != len(getattr(stage, second)):
            raise UserError(f"{where}{first} and {second} name unequal numbers of files; give them in pairs")
    if len(stage.languages) not in (0, 2):
        raise UserError(f"{where}languages takes the source's code and the target's, as in en,de")
