"""Flags: made from the declared options, or for what only one command takes."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from distsearch.corpus import parse_ranges
from distsearch.records import UserError
from distsearch.records.options import Option, Written
from distsearch.runs.options import OPTIONS, GivenOptions

Command = Callable[..., None]

_FLAG_TYPES: dict[Written, Any] = {
    Written.SIZES: str,
    Written.SWITCH: bool,
    Written.PAIRS: list[str],
    Written.NAMED_FILES: list[str],
    Written.FILE_LINES: str,
    Written.FILE_JSON: str,
}


def option(metavar: str | None, text: str | None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def declared_flag(name: str) -> Any:
    """One declared option, as a command's own parameter."""
    return _flag(OPTIONS[name])


def with_flags(options: Mapping[str, Option]) -> Callable[[Command], Command]:
    """Give a command these options' flags. It receives them as its keyword argument `options: GivenOptions`."""
    flags = {name: declared for name, declared in options.items() if declared.help}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            typed = {name: value for name in flags if (value := arguments.pop(name)) not in (None, [])}
            command(**arguments, options=GivenOptions({name: _value(flags[name], typed[name]) for name in typed}))

        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]
        parameters = [*own, *(_parameter(name, declared) for name, declared in flags.items())]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _flag(declared: Option) -> Any:
    return option(declared.metavar, declared.help, declared.flag)


def _parameter(name: str, declared: Option) -> inspect.Parameter:
    typed = list[str] if declared.repeats else _FLAG_TYPES.get(declared.written, declared.value_type)
    annotation = Annotated[typed | None, _flag(declared)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _value(declared: Option, typed: Any) -> Any:
    if declared.written is Written.SIZES:
        return tuple(parse_ranges(typed, declared.flag, int(declared.high)))
    if declared.written in (Written.PAIRS, Written.NAMED_FILES):
        if wrong := [pair for pair in typed if pair.find("=") < 1]:
            raise UserError(f"{declared.flag} is {wrong[0]!r}, but must be {declared.metavar}")
        pairs = dict(pair.split("=", 1) for pair in typed)
        if declared.written is Written.NAMED_FILES and len(pairs) < len(typed):
            raise UserError(f"{declared.flag} gives one name twice; leave one out")
        return pairs
    return tuple(typed) if declared.repeats else typed
