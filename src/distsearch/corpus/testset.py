"""A whole test set: sources, references and how outputs are scored against them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, NamedTuple, Self

from distsearch.records import UserError
from distsearch.records.options import Option


class MetricKind(NamedTuple):
    title: str
    lower_is_better: bool = False
    counts_edits: bool = False  # such a metric reads M2 files


METRICS = {
    "bleu": MetricKind("BLEU"),
    "chrf": MetricKind("chrF"),
    "chrf++": MetricKind("chrF++"),
    "accuracy": MetricKind("Accuracy"),
    "gleu": MetricKind("GLEU"),
    "m2": MetricKind("M2 F0.5", counts_edits=True),
    "errant": MetricKind("ERRANT F0.5", counts_edits=True),
    "ter": MetricKind("TER", lower_is_better=True),
    "wer": MetricKind("WER", lower_is_better=True),
    "wer-exact": MetricKind("WER-exact", lower_is_better=True),
}
BLEU_TOKENIZERS = ("13a", "intl", "char", "zh", "ja-mecab", "ko-mecab", "flores101", "flores200", "none")
DEFAULT_TOKENIZER = "13a"
# sacreBLEU's choices, under the codes that WMT, M2M-100, mBART, NLLB and Marian give these languages.
_TOKENIZER_OF_LANGUAGE = {
    **dict.fromkeys(("zh", "zho", "chi", "cmn", "yue", "chinese"), "zh"),
    **dict.fromkeys(("ja", "jpn", "japanese"), "ja-mecab"),
    **dict.fromkeys(("ko", "kor", "korean"), "ko-mecab"),
}
WER_NORMALIZERS = ("whisper-english", "basic", "basic-turkic")
_NORMALIZER_OF_LANGUAGE = {
    **dict.fromkeys(("en", "eng", "english"), "whisper-english"),
    # In these, the capital of ı is I.
    **dict.fromkeys(("tr", "tur", "turkish", "az", "aze", "azj", "azerbaijani"), "basic-turkic"),
}


def normalizer_of_language(code: str) -> str:
    return _NORMALIZER_OF_LANGUAGE.get(code, "basic")


def require_metric(name: str) -> None:
    if name not in METRICS:
        raise UserError(f"metric is {name!r}, but must be one of {', '.join(METRICS)}")


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How quality is measured. It changes no search, so it lies outside a run's fingerprint."""

    # None: m2 against an M2 file, otherwise bleu.
    metric: Annotated[str | None, Option("NAME", f"The report's metric: {', '.join(METRICS)}.")] = None
    bleu_tokenizer: Annotated[str | None, Option("NAME", "sacreBLEU's tokeniser. Default: by language.")] = None
    # None: by the language that the references seem to be in.
    wer_normalizer: Annotated[str | None, Option("NAME", f"{', '.join(WER_NORMALIZERS)}. Default: by language.")] = None
    retokenize: Annotated[bool, Option(help="Score outputs tokenised as for GEC.")] = False
    target_lang: str | None = None  # the option of `Decoding`

    def __post_init__(self) -> None:
        if self.metric is not None:
            require_metric(self.metric)
        for name, choices in (("bleu_tokenizer", BLEU_TOKENIZERS), ("wer_normalizer", WER_NORMALIZERS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise UserError(f"{name} is {value!r}, but must be one of {', '.join(choices)}")

    def settled(self, language: str | None = None) -> Self:
        """With the tokeniser and the normaliser that a language decides. `target_lang` wins over `language`."""
        code = re.split("[-_]", (self.target_lang or language or "").lower())[0]
        tokenizer = self.bleu_tokenizer or _TOKENIZER_OF_LANGUAGE.get(code, DEFAULT_TOKENIZER)
        normalizer = self.wer_normalizer or (normalizer_of_language(code) if code else None)
        return replace(self, bleu_tokenizer=tokenizer, wer_normalizer=normalizer, target_lang=None)


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Every line of a test set: line N is at index N - 1.

    References are one list for each reference set, with None on a line that the set lacks.
    """

    sources: list[str]
    references: Sequence[Sequence[str | None]] = field(default_factory=list)
    score_references: Sequence[Sequence[str | None]] = field(default_factory=list)  # empty: use `references`
    m2: list[str] = field(default_factory=list)  # the M2 file's lines, where the metric's references are one
    scoring: Scoring = Scoring()
    # Each has a cell for every line, or is empty.
    fields: Mapping[str, Sequence[str | Sequence[str]]] = field(default_factory=dict)
    choices: Sequence[Sequence[str]] = ()
    terms: Sequence[Sequence[str]] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "scoring", self.scoring.settled())

    @property
    def metric_references(self) -> Sequence[Sequence[str | None]]:
        return self.score_references or self.references

    @property
    def metric(self) -> str | None:
        """None where there is nothing to score against."""
        return (self.scoring.metric or ("m2" if self.m2 else "bleu")) if self.metric_references else None

    def references_of(self, line: int) -> dict[int, str]:
        """Those that a line has, by their number from 1."""
        return {n: text for n, texts in enumerate(self.references, 1) if (text := texts[line - 1]) is not None}

    def metric_references_of(self, line: int) -> list[str]:
        return present(self.metric_references, line)

    def is_scored(self, line: int) -> bool:
        """Quality leaves out a line that lacks every reference, unless the whole test set has none."""
        return not self.metric_references or bool(self.metric_references_of(line))

    def rescored(self, scoring: Scoring) -> Self:
        """The stored test set under a later job's scoring keys, if it has any."""
        if replace(scoring, target_lang=None) == Scoring():
            return self
        if not scoring.target_lang:
            scoring = replace(
                scoring,
                bleu_tokenizer=scoring.bleu_tokenizer or self.scoring.bleu_tokenizer,
                wer_normalizer=scoring.wer_normalizer or self.scoring.wer_normalizer,
            )
        return replace(self, scoring=scoring)

    def to_json(self) -> str:
        """The form that a run stores, which every later release must read."""
        scoring = {name: value for name, value in vars(self.scoring).items() if name != "target_lang"}
        if self.scoring.wer_normalizer is None:
            del scoring["wer_normalizer"]  # a file is named by its content, so an earlier release's keeps its name
        stored = {
            name: value for name, value in vars(self).items() if value or name not in ("fields", "choices", "terms")
        }
        return json.dumps({**stored, "scoring": scoring}, ensure_ascii=False, sort_keys=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = _known_fields(cls, json.loads(text))
        stored["scoring"] = Scoring(**_known_fields(Scoring, stored.get("scoring", {})))
        return cls(**stored)


def present(reference_sets: Sequence[Sequence[str | None]], line: int) -> list[str]:
    """The references that a line has."""
    return [text for texts in reference_sets if (text := texts[line - 1]) is not None]


def _known_fields(kind: type, stored: dict[str, Any]) -> dict[str, Any]:
    return {known.name: stored[known.name] for known in fields(kind) if known.name in stored}
