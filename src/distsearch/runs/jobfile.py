"""A job file's keys and their types, and one-line messages for mistakes in them."""

import difflib
import math
import re
from collections.abc import Hashable, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from distsearch.corpus import parse_ranges
from distsearch.corpus.text import MAX_LINES
from distsearch.records import UserError
from distsearch.records.options import Option, Written, declared
from distsearch.records.settings import MAX_LIST_SIZE
from distsearch.runs.options import JOB_OPTIONS, SEARCH_OPTIONS, SETUP_OPTIONS
from distsearch.runs.settings import Job, Setup

MAX_JOB_FILE_BYTES = 2**20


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
_KEY_TYPES: dict[Written, Any] = {
    Written.RANGES: Annotated[str, BeforeValidator(_joined)],
    Written.SIZES: Sizes,
    Written.SWITCH: bool,
    Written.PAIRS: dict[Text, Any],
    Written.NAMED_FILES: dict[Text, Text],
    Written.EXAMPLES: Any,  # `Decoding` checks them
    Written.FILE_LINES: Any,  # `held_lines` checks these two
    Written.FILE_JSON: Any,
}


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid")


Top = TypeVar("Top", bound=Keys)


def key_type(option: Option, limited: bool) -> Any:
    if option.repeats:
        return Annotated[Names, AfterValidator(tuple)]
    if option.written is not Written.AS_TYPED:
        return _KEY_TYPES.get(option.written, Text)
    typed = Whole if option.value_type is int else option.value_type
    if not limited or option.low is None:
        return typed
    highest = Field(le=option.high) if option.high < math.inf else Field(allow_inf_nan=False)
    return Annotated[typed, Field(ge=option.low), highest]


def _keys(options: Mapping[str, Option]) -> dict[str, Any]:
    """None leaves the default. The limits of other settings are left to their classes, which the API also uses."""
    limited = {*declared(Job), *declared(Setup)}
    return {name: (key_type(option, name in limited) | None, None) for name, option in options.items()}


SearchKeys = create_model("SearchKeys", __base__=Keys, **_keys(SEARCH_OPTIONS))
SetupKeys = create_model("SetupKeys", __base__=Keys, **_keys(SETUP_OPTIONS))
_Setups: Any = dict[
    Annotated[str, Field(min_length=1, max_length=100)],
    Annotated[SetupKeys, BeforeValidator(lambda keys: {} if keys is None else keys)],  # type: ignore[valid-type]
]
_TOP: dict[str, Any] = {
    "output": (Text, ...),  # the one key that a job must have
    **dict.fromkeys(("setups", "systems", "test_sets"), (_Setups | None, None)),
    "search": (SearchKeys | None, None),
}
JobKeys = create_model("JobKeys", __base__=Keys, **(_keys(JOB_OPTIONS) | _TOP))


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
    _refuse_inline_json(content, path)
    return content


def _refuse_inline_json(content: Mapping[str, Any], path: Path) -> None:
    """A job file's scalars are read as text, so a schema written in it would take the number 5 for "5"."""
    sections = [content.get(name) for name in ("setups", "systems", "test_sets")]
    levels = [content.get("search"), *(keys for each in sections if isinstance(each, dict) for keys in each.values())]
    names = [name for name, option in SETUP_OPTIONS.items() if option.written is Written.FILE_JSON]
    for name, keys in product(names, levels):
        if isinstance(keys, dict) and isinstance(keys.get(name), dict | list):
            raise UserError(f"{path}: {name} takes a file's name; save the JSON in a file of its own")


def check_keys(content: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """The keys that have a value, nested as in the job, and each value in its option's type."""
    return dict(_given(validated(JobKeys, {"under search": SearchKeys, "in a setup": SetupKeys}, content, origin)))


def _given(value: Any) -> Any:
    if isinstance(value, Keys):
        return {key: _given(inner) for key, inner in value if inner is not None}
    return {key: _given(inner) for key, inner in value.items()} if isinstance(value, dict) else value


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
