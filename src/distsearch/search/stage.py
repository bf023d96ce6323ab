"""What the engine asks of a kind of search, and what it gets back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from distsearch.constraints.guide import Guide
from distsearch.records import Decoding, Status, Task
from distsearch.records.saved_walk import Output, Tokens
from distsearch.search.arrays import Floats
from distsearch.search.judges.base import Judge
from distsearch.search.lengths import Lengths
from distsearch.search.protocol import Codec

TRACE_DECIMALS = 5
Paths = dict[Tokens, Floats]  # by an output's token ids: its logprob up to and including each token


class Stage(NamedTuple):
    """A sentence's searches of one kind. They run together, and each size gives one result."""

    seat: int
    root: int
    task: Task
    kind: str
    sizes: Sequence[int]
    lengths: Lengths
    max_length: int  # the model's limit for this sentence, whatever the length ratios say
    seeds: Collection[Output]  # outputs that earlier searches found
    codec: Codec
    decoding: Decoding
    guide: Guide | None
    judge: Judge | None  # of the line's event


@dataclass(slots=True)
class Result:
    seat: int
    size: int
    status: Status
    outputs: list[Output] = field(default_factory=list)
    states: int | None = None
    reason: str | None = None
    capped: bool | None = None
    budget: int | None = None
    floor: int | None = None
    floor_estimate: int | None = None
    proven: int | None = None
    bound: float | None = None
    paths: Paths = field(default_factory=dict)  # of the outputs that led the list at some time
    last_kept: list[float | None] | None = None  # a beam's thresholds, as in `Trace`
    last_finished: list[float | None] | None = None
    counts: list[int] | None = None  # how many draws gave each output
    mass: float | None = None  # if it is not the sum of the outputs
    mass_bound: float | None = None
    estimate: float | None = None
    estimate_error: float | None = None
    text_gap: float | None = None
