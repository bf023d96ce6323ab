"""The search flags, defined once for `run` and `search`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from distsearch.corpus import parse_ranges
from distsearch.records.settings import MAX_LIST_SIZE, MAX_OUTPUT_LENGTH
from distsearch.runs.options import SearchOptions

_NUMBER_LISTS = {"beams": MAX_LIST_SIZE, "exact": MAX_LIST_SIZE, "lengths": MAX_OUTPUT_LENGTH}  # with their limits

# name: (type, what stands for its value in --help, help)
SEARCH_FLAGS: dict[str, tuple[type, str | None, str]] = {
    "prompt": (str, "TEXT", "Put in front of each source, or around it if it holds {source}."),
    "beams": (str, "1,4,10", "Beam sizes. With no search named: --beams 1,4 --exact 1."),
    "exact": (str, "1,100", "Sizes of the exact n-best lists."),
    "lengths": (str, "5-20", "Find the exact best output of each of these lengths."),
    "reference_logprobs": (bool, None, "Score each reference, and the empty output, with the model."),
    "budget": (int, "N", "Most states for each sentence and each exact search. Default: 1000000."),
    "first": (int, "N", "Only the first N lines."),
    "sample": (int, "N", "Only N random lines. A larger sample contains the smaller."),
    "seed": (int, "S", "Seed of --sample. Default: 0."),
    "lines": (str, "3,10-20", "Only these lines, counted from 1."),
    "min_length": (int, "N", "Fewest output tokens, end of sentence included. Default: 1."),
    "max_length": (int, "N", "Most output tokens. Default: 256, or the model's limit if lower."),
    "min_length_ratio": (float, "R", "Fewest output tokens, as a ratio of the source's."),
    "max_length_ratio": (float, "R", "Most output tokens, as a ratio of the source's."),
    "length_penalty": (float, "A", "Rank outputs by logprob / length^A. Default: 0."),
    "source_lang": (str, "CODE", "Source language of a multilingual model."),
    "target_lang": (str, "CODE", "Target language of a multilingual model. It also picks BLEU's tokeniser."),
    "chat": (bool, None, "Wrap the prompt in the model's chat template."),
    "stop_at_newline": (bool, None, "End an output at its first newline."),
    "dtype": (str, "T", "float32 (the default), tf32, bfloat16 or float16."),
    "device": (str, "D", "auto (the default), cpu, cuda or cuda:N."),
    "threads": (int, "N", "CPU threads for each worker."),
    "batch_size": (int, "N", "Most states in one decoder step."),
    "pool_mb": (int, "N", "Megabytes of key/value slots for each worker."),
}


def option(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def search_option(name: str) -> Any:
    return option(*SEARCH_FLAGS[name][1:], flag_of(name))


def _parameter(name: str) -> inspect.Parameter:
    kind = SEARCH_FLAGS[name][0]
    annotation = Annotated[kind | None, search_option(name)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_search_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the search flags. It receives them as its keyword argument `options: SearchOptions`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {name: value for name in SEARCH_FLAGS if (value := arguments.pop(name)) is not None}
        for name in given.keys() & _NUMBER_LISTS:
            given[name] = tuple(parse_ranges(given[name], flag_of(name), _NUMBER_LISTS[name]))
        command(**arguments, options=SearchOptions(given))

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]
    parameters = [*own, *map(_parameter, SEARCH_FLAGS)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
