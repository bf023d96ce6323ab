"""What to search, and how. Each class checks itself, so flags, job files and the API refuse the same values."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Self

from distsearch.records.chat import example_turns, template_variables
from distsearch.records.errors import UserError
from distsearch.records.fields import FieldValue, names_in
from distsearch.records.kinds import ATTENTION, DRAWS, EVENT, MBR, PROBABILITY, REFERENCE, SEARCH_KINDS, searches_where
from distsearch.records.options import Option, Written, check_limits, declared, require_within
from distsearch.records.results import Hypothesis

DTYPES = ("float32", "tf32", "bfloat16", "float16")
DEFAULT_MAX_LENGTH = 256
MAX_OUTPUT_LENGTH = 1024
MAX_SOURCE_LENGTH = 2048  # of an encoder
MAX_PROMPT_LENGTH = 8192  # of a decoder-only model
MAX_LIST_SIZE = 10_000
MAX_MBR_DRAWS = 1024  # every pair of draws is compared
MAX_BUDGET = 100_000_000
MAX_LENGTH_PENALTY = 10
MAX_TERMS = 20
ONE_CONSTRAINT = "a setup takes one constraint: pattern, choices, terms or json_schema"
EVENT_OR_CONSTRAINT = (
    "an event is a property of free draws, so its setup takes no pattern, choices, terms or json_schema"
)
_SAMPLING = (DRAWS, MBR, EVENT)


def _whole(name: str, value: float) -> int:
    """Also takes a whole number in another type, such as 1e6."""
    if value != int(value):
        raise UserError(f"{name} is {value}, but must be a whole number")
    return int(value)


def _sizes(metavar: str, text: str, each: str, high: int) -> Option:
    return Option(metavar, text, Written.SIZES, each=each, low=1, high=high)


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """All that changes a setup's results, other than its checkpoint and its source text."""

    prompt: Annotated[str, Option("TEXT", "Goes before each source, or at {source}. It may hold fields.")] = ""
    chat: Annotated[bool, Option(help="Wrap the prompt in the model's chat template.")] = False
    system: Annotated[str | None, Option("TEXT", "The chat's system message. It implies --chat.")] = None
    examples: Annotated[tuple[tuple[str, str], ...], Option(written=Written.EXAMPLES)] = ()  # (user, assistant)
    chat_option: Annotated[
        dict[str, Any],
        Option("KEY=VALUE", "A switch of the chat template, such as enable_thinking=false. Repeatable.", Written.PAIRS),
    ] = field(default_factory=dict, hash=False)
    source_lang: Annotated[str | None, Option("CODE", "Source language of a multilingual or speech model.")] = None
    target_lang: Annotated[
        str | None, Option("CODE", "Target language of a multilingual model. It also picks BLEU's tokeniser.")
    ] = None
    stop_at_newline: Annotated[bool, Option(help="End an output at its first newline.")] = False
    min_length: Annotated[int, Option("N", "Fewest output tokens, end of sentence included. Default: 1.")] = 1
    max_length: Annotated[
        int | None,
        Option("N", "Most output tokens. Default: 256, or the model's limit if lower.", low=1, high=MAX_OUTPUT_LENGTH),
    ] = None
    min_length_ratio: Annotated[float | None, Option("R", "Fewest output tokens, as a ratio of the source's.")] = None
    max_length_ratio: Annotated[
        float | None, Option("R", "Most output tokens, as a ratio of the source's.", low=0.01, high=MAX_OUTPUT_LENGTH)
    ] = None
    length_penalty: Annotated[
        float,
        Option(
            "A",
            "Rank outputs by logprob / length^A. Default: 0.",
            low=0,
            high=MAX_LENGTH_PENALTY,
            only_for=searches_where(lambda kind: kind.by_model and not kind.bounds_mass),
        ),
    ] = 0.0
    dtype: Annotated[str, Option("T", "float32 (the default), tf32, bfloat16 or float16.")] = "float32"
    open_ended: Annotated[bool, Option(help="An output that reaches --max-length ends there, with no stop token.")] = (
        False
    )
    pattern: Annotated[
        str | None,
        Option("REGEX", "Only outputs that match it. It may hold fields, such as {reference}.", Written.NAME),
    ] = None
    choices: Annotated[
        tuple[str, ...] | None,
        Option("FILE", "Only outputs that are one of its texts. Lists are each line's own.", Written.FILE_LINES),
    ] = None
    json_schema: Annotated[
        tuple[str, ...] | None, Option("FILE", "Only outputs that are JSON of this schema.", Written.FILE_JSON)
    ] = None
    tolerance: Annotated[
        float,
        Option(
            "T",
            "How close the bounds of --probability must come. Default: 0.001.",
            low=0,
            high=1,
            only_for=(PROBABILITY,),
            ends_search=True,
        ),
    ] = 0.001
    temperature: Annotated[
        float,
        Option("T", "The sampler divides the logits by this. Default: 1.", low=0.01, high=100, only_for=_SAMPLING),
    ] = 1.0
    epsilon: Annotated[
        float, Option("E", "The sampler drops less likely tokens. Default: 0.", low=0, high=1, only_for=_SAMPLING)
    ] = 0.0
    draw_seed: Annotated[
        int, Option("S", "Seed of --draws and of an estimate. Default: 0.", low=0, high=2**32 - 1, only_for=_SAMPLING)
    ] = 0
    top_k: Annotated[
        int | None, Option("K", "The sampler keeps the K likeliest tokens.", low=1, only_for=_SAMPLING)
    ] = None
    top_p: Annotated[
        float,
        Option("P", "The sampler keeps the likeliest tokens that sum to P.", low=0, high=1, only_for=_SAMPLING),
    ] = 1.0
    event: Annotated[
        str | None,
        Option("REGEX", "Find the chance that a draw holds a match. It may hold fields.", only_for=(EVENT,)),
    ] = None
    event_near: Annotated[
        int | None,
        Option(
            "K",
            "Find the chance that a draw starts within K token edits of a reference.",
            low=0,
            high=MAX_OUTPUT_LENGTH,
            only_for=(EVENT,),
        ),
    ] = None
    event_function: Annotated[
        str | None,  # an `EventFunction`, unless it was read from a stored run
        Option(
            "FILE.py:NAME", "Find the chance that NAME(text, finished) is True.", Written.FUNCTION, only_for=(EVENT,)
        ),
    ] = None
    precision: Annotated[
        float,
        Option(
            "R",
            "Stop once an event's chance is known to this share of itself. Default: 0.05.",
            low=0,
            high=1,
            only_for=(EVENT,),
            ends_search=True,
        ),
    ] = 0.05
    threshold: Annotated[
        float | None,
        Option(
            "P",
            "Go on until an event's chance is proven to be above or below P.",
            low=0,
            high=1,
            only_for=(EVENT,),
            ends_search=True,
        ),
    ] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "examples", example_turns(self.examples))
        object.__setattr__(self, "chat_option", template_variables(self.chat_option))
        if self.system is not None or self.examples or self.chat_option:
            object.__setattr__(self, "chat", True)
        check_limits(self)
        require_within("min_length", self.min_length, 1, self.max_length or DEFAULT_MAX_LENGTH)
        require_within("min_length_ratio", self.min_length_ratio, 0, self.max_length_ratio or MAX_OUTPUT_LENGTH)
        if self.dtype not in DTYPES:
            raise UserError(f"dtype is {self.dtype!r}, but must be one of {', '.join(DTYPES)}")
        if sum(given is not None for given in (self.pattern, self.choices, self.json_schema)) > 1:
            raise UserError(ONE_CONSTRAINT)
        if self.pattern == "":
            raise UserError("pattern is empty; for the empty output alone, write ^$")
        for name in ("top_k", "event_near"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _whole(name, value))
        if sum(given is not None for given in (self.event, self.event_near, self.event_function)) > 1:
            raise UserError("a setup takes one event: event, event_near or event_function")
        if self.event == "":
            raise UserError("event is empty; for the empty output, write ^$")
        if self.has_event and self.constrained:
            raise UserError(EVENT_OR_CONSTRAINT)

    @property
    def has_event(self) -> bool:
        return (self.event, self.event_near, self.event_function) != (None, None, None)

    @property
    def constrained(self) -> bool:
        """Whether all lines are. A line may also bring choices or terms of its own."""
        return (self.pattern, self.choices, self.json_schema) != (None, None, None)

    @property
    def field_names(self) -> set[str]:
        """The names in braces in its prompt, pattern and event. Those that a line has a value for are fields."""
        return names_in(self.prompt, self.pattern or self.event) | (set() if self.event_near is None else {REFERENCE})

    @property
    def use_of_references(self) -> str:
        """For a message, if they are one of its fields."""
        if self.event_near is not None:
            return "event_near compares draws with references"
        holder = "prompt" if REFERENCE in names_in(self.prompt, None) else "pattern" if self.pattern else "event"
        return f"the {holder} holds {{reference}}"

    def changed(self) -> dict[str, Any]:
        """The options that do not have their default."""
        usual = vars(Decoding()) | {"max_length": self.max_length and DEFAULT_MAX_LENGTH}
        return {name: value for name, value in vars(self).items() if value != usual[name]}

    def unread(self, searches: Collection[str]) -> dict[str, Any]:
        """The changed options that none of these kinds of search reads."""
        options = declared(Decoding).items()
        unread = {name for name, option in options if option.only_for and not set(option.only_for) & set(searches)}
        return {name: value for name, value in self.changed().items() if name in unread}

    def search_space(self, search: str) -> dict[str, Any]:
        """All that a saved walk of this kind depends on. Defaults are left out, so a new option orphans no old walk."""
        options, unread = declared(Decoding), self.unread([search])
        return {
            key: value for key, value in self.changed().items() if key not in unread and not options[key].ends_search
        }


def refuse_unread(options: Iterable[str], where: str = "") -> None:
    """An option that no search reads would seem to have changed the results."""
    for name in options:
        kinds = declared(Decoding)[name].only_for
        readers = [option for kind in kinds if (option := "event" if kind == EVENT else SEARCH_KINDS[kind].option)]
        raise UserError(
            f"{where}{name} is read only by {' and '.join(readers)}, and would change none of these searches; "
            f"add {readers[0]}, or leave {name} out"
        )


@dataclass(frozen=True, kw_only=True)
class Searches:
    """The searches to run on a sentence. Each size gives one record."""

    beams: Annotated[
        tuple[int, ...],
        _sizes("1,4,10", "Beam sizes. With no search named: --beams 1,4 --exact 1.", "a beam size", MAX_LIST_SIZE),
    ] = ()
    exact: Annotated[
        tuple[int, ...], _sizes("1,100", "Sizes of the exact n-best lists.", "an exact list's size", MAX_LIST_SIZE)
    ] = ()
    lengths: Annotated[
        tuple[int, ...],
        _sizes("5-20", "Find the exact best output of each of these lengths.", "an output length", MAX_OUTPUT_LENGTH),
    ] = ()
    budget: Annotated[
        int,
        Option("N", "Most states for each sentence and each exact search. Default: 1000000.", low=1, high=MAX_BUDGET),
    ] = 1_000_000
    draws: Annotated[
        tuple[int, ...], _sizes("16,256", "Numbers of independent samples.", "a number of draws", MAX_LIST_SIZE)
    ] = ()
    mbr: Annotated[
        tuple[int, ...],
        Option(help="Also rank the draws by their mean chrF against all draws.", written=Written.SWITCH),
    ] = ()
    probability: Annotated[
        tuple[int, ...],
        Option(help="Bound the chance that the output matches the constraint.", written=Written.SWITCH),
    ] = ()
    events: tuple[int, ...] = ()  # no option, since naming an event asks for its record

    def __post_init__(self) -> None:
        holder: type = type(self)
        options = declared(holder)
        for name, option in options.items():
            if option.written is Written.SIZES:
                sizes = getattr(self, name)
                object.__setattr__(self, name, tuple(sizes) if isinstance(sizes, Iterable) else (sizes,))
        check_limits(self)
        for name, option in options.items():
            value = getattr(self, name)
            if option.written is Written.SIZES:
                object.__setattr__(self, name, tuple(sorted({_whole(option.each, size) for size in value})))
            elif option.value_type is int and value is not None:
                object.__setattr__(self, name, _whole(name, value))
        for kind in SEARCH_KINDS.values():
            if kind.option and isinstance(on := getattr(self, kind.option), bool):
                sizes = getattr(self, kind.sizes_of) if kind.sizes_of else (1,)
                if on and not sizes:
                    raise UserError(f"{kind.option} needs {kind.sizes_of}; add it")
                object.__setattr__(self, kind.option, sizes if on else ())
        if (most := max(self.mbr, default=0)) > MAX_MBR_DRAWS:
            raise UserError(f"mbr compares every pair of draws, so it takes at most {MAX_MBR_DRAWS:,}, not {most:,}")

    def wanted(self, others: Mapping[str, Iterable[int]] | None = None) -> list[tuple[str, int]]:
        """The (search, size) of each record. `others` has the sizes of the kinds that have no field here."""
        return [
            (search, size)
            for search, kind in SEARCH_KINDS.items()
            for size in (getattr(self, kind.option) if kind.option else (others or {}).get(search, ()))
        ]

    def with_event_of(self, decoding: Decoding) -> Self:
        return replace(self, events=(1,) * decoding.has_event)

    def only(self, wants: Collection[tuple[str, int]]) -> Self:
        """With the sizes of these (search, size), and all other settings as they are."""
        sizes: dict[str, Any] = {
            kind.option: tuple(size for search, size in wants if search == name)
            for name, kind in SEARCH_KINDS.items()
            if kind.option
        }
        return replace(self, **sizes)


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """How an engine uses its machine. None of it changes a proven list or a beam's list."""

    device: Annotated[str, Option("D", "auto (the default), cpu, cuda or cuda:N.")] = "auto"
    threads: Annotated[int | None, Option("N", "CPU threads for each worker.", low=1, high=1024)] = None
    batch_size: Annotated[int | None, Option("N", "Most states in one decoder step.", low=1, high=65_536)] = None
    pool_mb: Annotated[int | None, Option("N", "Megabytes of key/value slots for each worker.", low=1)] = None

    def __post_init__(self) -> None:
        check_limits(self)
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
    fields: dict[str, FieldValue] = field(default_factory=dict, hash=False)  # those that the prompt or pattern holds
    choices: tuple[str, ...] | None = None  # this line's own
    terms: tuple[str, ...] | None = None

    def require_one_constraint(self, decoding: Decoding) -> None:
        if decoding.constrained + (self.choices is not None) + (self.terms is not None) > 1:
            raise UserError(ONE_CONSTRAINT)
        if decoding.has_event and (self.choices, self.terms) != (None, None):
            raise UserError(EVENT_OR_CONSTRAINT)

    def search_space(self) -> dict[str, Any]:
        """Its part of all that a saved walk depends on: every field but those that say which records are wanted."""
        names = {each.name for each in fields(Task)} - {"searches", "references", "seeds", "attention"}
        return {name: getattr(self, name) for name in names if getattr(self, name) not in (None, {})}

    @property
    def wanted(self) -> list[tuple[str, int]]:
        """The (search, size) of each record that this task yields."""
        references = [number for number, _ in self.references]
        return self.searches.wanted({REFERENCE: references, ATTENTION: [self.attention] if self.attention else []})
