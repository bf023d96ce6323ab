"""How an option is declared: as a field of the settings that it belongs to.

    seed: Annotated[int, Option("S", "Seed of --sample. Default: 0.")] = 0

The flag, the job key and the Python argument all come from that line. `runs/options.py` gathers them all.
"""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from enum import Enum, auto
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

from distsearch.records.errors import UserError


class Written(Enum):
    """How the user writes a value, where the field's type does not say all."""

    AS_TYPED = auto()
    NAME = auto()  # text that may not be empty
    RANGES = auto()  # text such as 3,10-20, which a job may also give as a list
    SIZES = auto()  # written likewise, but the field holds the numbers
    SWITCH = auto()  # on or off, but the field holds the sizes of a kind of search: see `SearchKind.sizes_of`
    PAIRS = auto()  # KEY=VALUE in a flag that may be repeated, and otherwise a mapping
    EXAMPLES = auto()  # a list of {user, assistant}
    # In a job file, the rest are relative to that file.
    FILE = auto()
    NAMED_FILES = auto()  # NAME=FILE, written as PAIRS are
    FILE_LINES = auto()  # a file's name, but the field holds its lines, so a run stores them and notices a change
    FILE_JSON = auto()  # likewise, and the lines are one JSON value
    FUNCTION = auto()  # FILE.py:NAME, but the field holds an `EventFunction`
    MODEL = auto()
    OUTPUT = auto()


@dataclass(frozen=True)
class Option:
    """A field of type `tuple[str, ...]` gets a flag that may be repeated. One without `help` gets no flag."""

    metavar: str | None = None
    help: str | None = None
    written: Written = Written.AS_TYPED
    _: KW_ONLY
    low: float | None = None
    high: float = math.inf
    flag: str = ""  # if it is not the field's name with hyphens
    each: str = ""  # what a message calls one of the sizes
    shared: bool = False  # for a field of `Setup`: it may also stand under `search:`, and `distsearch search` takes it
    only_for: tuple[str, ...] = ()  # for a field of `Decoding`: the kinds of search that it changes, if not all
    ends_search: bool = False  # for one of those: it only says when they end, so a saved walk serves any value
    value_type: Any = None  # the field's, without None; `declared` fills it in

    @property
    def holds_lines(self) -> bool:
        return self.written in (Written.FILE_LINES, Written.FILE_JSON)

    @property
    def repeats(self) -> bool:
        return not self.holds_lines and self.value_type == tuple[str, ...]


@cache
def declared(settings: type) -> Mapping[str, Option]:
    """A dataclass's options by name, in the order of its fields."""
    options = {}
    for field in fields(settings):
        if get_origin(field.type) is Annotated:
            value_type, option = get_args(field.type)
            if get_origin(value_type) is UnionType:
                (value_type,) = set(get_args(value_type)) - {NoneType}
            flag = option.flag or "--" + field.name.replace("_", "-")
            options[field.name] = replace(option, flag=flag, value_type=value_type)
    return options


def require_within(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not (low <= value <= high and math.isfinite(value)):
        allowed = f"{low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
        raise UserError(f"{name} is {value}, but must be {allowed}")


def check_limits(settings: Any) -> None:
    """Refuse a value outside its option's `low` and `high`."""
    for name, option in declared(settings.__class__).items():
        if option.low is not None:
            value = getattr(settings, name)
            for number in value if option.written is Written.SIZES else [value]:
                require_within(option.each or name, number, option.low, option.high)
