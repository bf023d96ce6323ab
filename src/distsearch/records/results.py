"""What a search returns. docs/definitions.md defines each field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from distsearch.records.display import describe, html_table

Status = Literal["proven", "budget", "done", "skipped", "failed", "estimated"]
ANSWERED = ("proven", "estimated")  # a walk that ends so has no work left

# Scores closer than this are a tie: float32 sums differ by about this much between batch shapes.
SEARCH_ERROR_TOLERANCE = 1e-4


def precedence(status: Status, budget: int | None) -> int:
    """Of two records for one key, the higher wins, or else the later: finished over `budget` over `failed`, and then
    the larger budget."""
    return {"failed": 0, "budget": 1}.get(status, 2) << 48 | (budget or 0)


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One complete output. `token_ids` end with EOS and are the truth; `text` is their decoding."""

    text: str
    token_ids: tuple[int, ...]
    logprob: float
    score: float
    count: int | None = None  # how many of the draws gave it


def given_output(text: str) -> Hypothesis:
    """An outside system's output. It has no tokens or scores, which are stored and exported as null."""
    return Hypothesis(text, (), math.nan, math.nan)


@dataclass(frozen=True, slots=True)
class Attention:
    """Cross-attention for one output. A span is a token's (start, end) in the text, or (0, 0) if it is not there."""

    source_spans: Sequence[Sequence[int]]
    output_spans: Sequence[Sequence[int]]
    weights: Sequence[Sequence[Sequence[float]]]  # [layer][output token][source token], the mean over heads


@dataclass(frozen=True, slots=True)
class Trace:
    """A search step by step. One record's `logprobs` and a beam's thresholds show where that beam lost an output."""

    tokens: Sequence[str] | None  # the text of each token of the best output; "" for its stop token
    logprobs: Sequence[float] | None  # of the best output up to and including each token
    # For a beam, the lowest logprob at each step that let a prefix live on, and that let an output finish.
    # None where the beam had room for all.
    last_kept: Sequence[float | None] | None = None
    last_finished: Sequence[float | None] | None = None


@dataclass(frozen=True, slots=True)
class Record:
    """The result of one search of one sentence. Fields that do not apply are None; floats are finite."""

    setup: str
    line: int
    source: str
    search: str
    size: int
    status: Status
    reason: str | None = None
    budget: int | None = None
    states: int | None = None
    floor: int | None = None
    proven: int | None = None
    bound: float | None = None
    capped: bool | None = None
    mass: float | None = None
    hypotheses: tuple[Hypothesis, ...] = ()
    attention: Attention | None = None
    trace: Trace | None = None
    floor_estimate: int | None = None
    mass_bound: float | None = None
    estimate: float | None = None
    estimate_error: float | None = None
    text_gap: float | None = None

    @property
    def key(self) -> tuple[str, int, str, int]:
        """What identifies a record in a run, and the order of an export."""
        return self.setup, self.line, self.search, self.size

    def __repr__(self) -> str:
        return f"<Record of line {self.line}, {describe(self)}>"

    def _repr_html_(self) -> str:
        return html_table([self])


@dataclass(slots=True)
class Counters:
    """An engine's work so far, current after every step."""

    rows: int = 0  # prefixes put through the decoder, for whatever purpose
    steps: int = 0
    offered_rows: int = 0  # the batch size summed over steps, so rows / offered_rows is the batch fill
    slots_used: int = 0
    slots: int = 0
