"""What to search, and how. Each class checks itself, so flags, job files and the API refuse the same values."""

import math
from dataclasses import dataclass

from distsearch.records.errors import UserError
from distsearch.records.results import Hypothesis

DTYPES = ("float32", "tf32", "bfloat16", "float16")
DEFAULT_MAX_LENGTH = 256
MAX_OUTPUT_LENGTH = 1024
MAX_SOURCE_LENGTH = 2048
MAX_LIST_SIZE = 10_000
MAX_BUDGET = 100_000_000
MAX_LENGTH_PENALTY = 10


def _require_within(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not (low <= value <= high and math.isfinite(value)):
        allowed = f"{low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
        raise UserError(f"{name} is {value}, but must be {allowed}")


def _count(name: str, value: float, high: int) -> int:
    """Also takes a whole number in another type, such as 1e6."""
    _require_within(name, value, 1, high)
    if value != int(value):
        raise UserError(f"{name} is {value}, but must be a whole number")
    return int(value)


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """All that changes a setup's results, other than its checkpoint and its source text."""

    prompt: str = ""
    chat: bool = False
    source_lang: str | None = None
    target_lang: str | None = None
    stop_at_newline: bool = False
    min_length: int = 1
    max_length: int | None = None  # None: DEFAULT_MAX_LENGTH, or the model's limit if lower
    min_length_ratio: float | None = None
    max_length_ratio: float | None = None
    length_penalty: float = 0.0
    dtype: str = "float32"

    def __post_init__(self) -> None:
        _require_within("max_length", self.max_length, 1, MAX_OUTPUT_LENGTH)
        _require_within("min_length", self.min_length, 1, self.max_length or DEFAULT_MAX_LENGTH)
        _require_within("max_length_ratio", self.max_length_ratio, 0.01, MAX_OUTPUT_LENGTH)
        _require_within("min_length_ratio", self.min_length_ratio, 0, self.max_length_ratio or MAX_OUTPUT_LENGTH)
        _require_within("length_penalty", self.length_penalty, 0, MAX_LENGTH_PENALTY)
        if self.dtype not in DTYPES:
            raise UserError(f"dtype is {self.dtype!r}, but must be one of {', '.join(DTYPES)}")


@dataclass(frozen=True, kw_only=True)
class Searches:
    """The searches to run on a sentence. Each size gives one record."""

    beams: tuple[int, ...] = ()
    exact: tuple[int, ...] = ()
    lengths: tuple[int, ...] = ()  # the exact best output of each of these lengths
    budget: int = 1_000_000

    def __post_init__(self) -> None:
        for field, name, limit in (
            ("beams", "a beam size", MAX_LIST_SIZE),
            ("exact", "an exact list's size", MAX_LIST_SIZE),
            ("lengths", "an output length", MAX_OUTPUT_LENGTH),
        ):
            sizes = {_count(name, size, limit) for size in getattr(self, field)}
            object.__setattr__(self, field, tuple(sorted(sizes)))
        object.__setattr__(self, "budget", _count("budget", self.budget, MAX_BUDGET))


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """How an engine uses its machine. None of it changes a proven list or a beam's list."""

    device: str = "auto"  # auto, cpu, cuda or cuda:N
    threads: int | None = None
    batch_size: int | None = None
    pool_mb: int | None = None

    def __post_init__(self) -> None:
        _require_within("threads", self.threads, 1, 1024)
        _require_within("batch_size", self.batch_size, 1, 65_536)
        _require_within("pool_mb", self.pool_mb, 1)
        kind, colon, index = self.device.partition(":")
        if self.device not in ("auto", "cpu", "cuda") and not (kind == "cuda" and colon and index.isdigit()):
            raise UserError(f"device is {self.device!r}, but must be auto, cpu, cuda or cuda:N")


@dataclass(frozen=True, kw_only=True)
class Task:
    """One sentence and the records wanted of it."""

    setup: str = "default"
    line: int
    source: str
    searches: Searches
    references: tuple[tuple[int, str], ...] = ()  # (number from 1, text): outputs whose logprob is wanted
    seeds: tuple[Hypothesis, ...] = ()  # from this line's stored beam and exact records; they start γ
    attention: int | None = None  # the beam size whose best output's cross-attention is wanted

    @property
    def wanted(self) -> list[tuple[str, int]]:
        """The (search, size) of each record that this task yields."""
        return [
            *(("beam", size) for size in self.searches.beams),
            *(("reference", number) for number, _ in self.references),
            *(("exact", size) for size in self.searches.exact),
            *(("length", size) for size in self.searches.lengths),
            *([("attention", self.attention)] if self.attention else []),
        ]
