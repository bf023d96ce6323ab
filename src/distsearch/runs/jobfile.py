"""A job file's keys and their types, and one-line messages for mistakes in them."""

import difflib
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from distsearch.corpus import parse_ranges
from distsearch.corpus.text import MAX_LINES
from distsearch.records import UserError
from distsearch.records.settings import MAX_LIST_SIZE

MAX_JOB_FILE_BYTES = 2**20
MAX_WORKERS = 4096


def _whole(value: Any) -> Any:
    """Lets a budget be written 1e6 or 1,000,000."""
    if isinstance(value, str) and re.fullmatch(r"[0-9.]{1,9}[eE]\+?[0-9]{1,2}", value):
        return float(value)
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}(,[0-9]{3})+", value):
        return value.replace(",", "")
    return value


def _joined(value: Any) -> Any:
    """A number, or a list of numbers and ranges, in the form that a flag takes."""
    if isinstance(value, range) and len(value[: MAX_LINES + 1]) > MAX_LINES:
        raise ValueError(f"it has more than {MAX_LINES:,} numbers")
    items = value if isinstance(value, list | tuple | range) else [value]
    return ",".join(map(str, items)) if all(isinstance(item, int | str) for item in items) else value


def _sizes(value: Any) -> Any:
    text = _joined(value)
    if not text or not isinstance(text, str):
        return value
    # A range is refused before it is expanded. A single number is left to `Searches`, whose message names the key.
    return parse_ranges(text, "it", MAX_LIST_SIZE if "-" in text else MAX_LINES)


def _without_null(name: str) -> str:
    if "\0" in name:
        raise ValueError("it holds a null character")
    return name


Whole = Annotated[int, BeforeValidator(_whole)]
Sizes = Annotated[tuple[int, ...], BeforeValidator(_sizes)]
Text = Annotated[str, Field(min_length=1), AfterValidator(_without_null)]
Names = Annotated[
    list[Annotated[str, AfterValidator(_without_null)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid")


Top = TypeVar("Top", bound=Keys)


class OverridableKeys(Keys):
    """Given under `search:` for all setups, or in one setup for itself. None leaves the default."""

    beams: Sizes | None = None
    exact: Sizes | None = None
    lengths: Sizes | None = None
    reference_logprobs: bool | None = None
    budget: Whole | None = None
    first: Whole | None = None
    sample: Whole | None = None
    seed: int | None = None
    lines: Annotated[str, BeforeValidator(_joined)] | None = None
    prompt: str | None = None
    chat: bool | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    stop_at_newline: bool | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_length_ratio: float | None = None
    max_length_ratio: float | None = None
    length_penalty: float | None = None
    dtype: str | None = None


class SearchKeys(OverridableKeys):
    device: str | None = None
    threads: int | None = None
    batch_size: int | None = None
    pool_mb: int | None = None


class SetupKeys(OverridableKeys):
    model: Text | None = None
    hypotheses: Text | None = None
    source: Text | None = None
    references: Names | None = None
    score_references: Names | None = None
    metric: str | None = None
    bleu_tokenizer: str | None = None
    retokenize: bool | None = None
    main_beam: Annotated[int, Field(ge=1, le=MAX_LIST_SIZE)] | None = None
    attention: bool | None = None
    train_source: Text | None = None
    train_target: Text | None = None
    alignment: Text | None = None
    kind: Text | None = None
    train_size: Annotated[Whole, Field(ge=1, le=10**15)] | None = None


Setups = dict[
    Annotated[str, Field(min_length=1, max_length=100)],
    Annotated[SetupKeys, BeforeValidator(lambda keys: {} if keys is None else keys)],
]


class JobKeys(Keys):
    output: Text
    setups: Setups | None = None
    systems: Setups | None = None
    test_sets: Setups | None = None
    search: SearchKeys | None = None
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = None
    gpus_per_worker: Annotated[float, Field(ge=0.01, le=1)] | None = None
    metrics_port: Annotated[int, Field(ge=1, le=65_535)] | None = None
    metrics_host: Text | None = None
    storage_timeout: Seconds | None = None
    placement_timeout: Seconds | None = None
    worker_timeout: Annotated[Seconds, Field(ge=5)] | None = None  # a healthy worker answers every two seconds


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the keys' own types to read, so that the language code `no` is not False."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """A tag such as !!float makes PyYAML convert the text, and it lets any error of that through."""
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, ArithmeticError):
            problem = f"the value does not fit its tag !!{node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark, note="remove the tag") from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():  # a !!map tag may stand on anything
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_job_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_JOB_FILE_BYTES + 1)
        if len(data) > MAX_JOB_FILE_BYTES:
            raise UserError(f"{path} is larger than 1 MiB, the limit for a job file; is it the right file?")
        content = yaml.load(data, _Loader)
    except OSError as error:
        raise UserError(f"cannot read the job file {path}: {error.strerror}; check the path") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = error.note or "indent with spaces, and quote text that holds ': '"
        raise UserError(f"{path}{line}: {error.problem}; {advice}") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be a job file") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a job file: it needs keys, such as output")
    return content


def check_keys(content: Mapping[str, Any], origin: str) -> JobKeys:
    return validated(JobKeys, {"under search": SearchKeys, "in a setup": SetupKeys}, content, origin)


def validated(top: type[Top], inner: Mapping[str, type[Keys]], content: Mapping[str, Any], origin: str) -> Top:
    """`inner` maps each nested place, such as \"in a setup\", to its keys, so that a misplaced key can be named."""
    try:
        return top.model_validate(content)
    except ValidationError as error:
        # A misspelt key also makes the right one missing. The misspelling is the cause.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise UserError(f"{origin}: {_explain(problem, {'at the top': top, **inner})}") from None
    except UserError as error:
        raise UserError(f"{origin}: a list of sizes is wrong: {error}") from None


def _explain(problem: Mapping[str, Any], places: Mapping[str, type[Keys]]) -> str:
    *parents, key = map(str, problem["loc"])
    where = ".".join([*parents, key])
    if problem["type"] == "missing":
        return f"{where} is missing; add it"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{where} must hold keys, indented below it"
    if problem["type"] != "extra_forbidden":
        return f"{where} is wrong: {problem['msg'].lower().removeprefix('value error, ')}"
    names = [[field.alias or name for name, field in keys.model_fields.items()] for keys in places.values()]
    for place, known in zip(places, names, strict=True):
        if key in known:
            return f"{where} is in the wrong place; it belongs {place}"
    known = names[min(len(parents), len(names) - 1)]
    close = difflib.get_close_matches(key, known, n=1)
    return f"unknown key {where}; " + (f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}")
