"""A whole test set: sources, references and how outputs are scored against them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from distsearch.corpus.names import parse_name
from distsearch.corpus.reading import read_lines, read_references, require_parallel
from distsearch.corpus.text import read_text_lines
from distsearch.records import UserError

METRICS = ("bleu", "chrf", "gleu", "m2")
BLEU_TOKENIZERS = ("13a", "intl", "char", "zh", "ja-mecab", "ko-mecab", "flores101", "flores200", "none")


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How quality is measured. It changes no search, so it lies outside a run's fingerprint."""

    metric: str | None = None  # None: m2 against an M2 file, otherwise bleu
    bleu_tokenizer: str = "13a"
    retokenize: bool = False  # split outputs into tokens as English GEC references are

    def __post_init__(self) -> None:
        if self.metric is not None and self.metric not in METRICS:
            raise UserError(f"metric is {self.metric!r}, but must be one of {', '.join(METRICS)}")
        if self.bleu_tokenizer not in BLEU_TOKENIZERS:
            choices = ", ".join(BLEU_TOKENIZERS)
            raise UserError(f"bleu_tokenizer is {self.bleu_tokenizer!r}, but must be one of {choices}")


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Every line of a test set: line N is at index N - 1. References are one list for each reference set."""

    sources: list[str]
    references: list[list[str]] = field(default_factory=list)
    score_references: list[list[str]] = field(default_factory=list)  # empty: the metric takes `references`
    m2: list[str] = field(default_factory=list)  # the M2 file's lines, where the metric is m2
    scoring: Scoring = Scoring()

    @property
    def metric_references(self) -> list[list[str]]:
        return self.score_references or self.references

    @property
    def metric(self) -> str | None:
        """None where there is nothing to score against."""
        return (self.scoring.metric or "bleu") if self.metric_references else None

    def to_json(self) -> str:
        """The form that a run stores, which every later release must read."""
        return json.dumps({**vars(self), "scoring": vars(self.scoring)}, ensure_ascii=False, sort_keys=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = _known_fields(cls, json.loads(text))
        stored["scoring"] = Scoring(**_known_fields(Scoring, stored.get("scoring", {})))
        return cls(**stored)


def _known_fields(kind: type, stored: dict[str, Any]) -> dict[str, Any]:
    return {known.name: stored[known.name] for known in fields(kind) if known.name in stored}


def read_corpus(
    source: str,
    references: Sequence[str] = (),
    score_references: Sequence[str] = (),
    scoring: Scoring | None = None,
) -> Corpus:
    """Read and check a test set. An M2 or sacreBLEU source brings its own references unless others are named."""
    scoring = scoring or Scoring()
    sources = read_lines(source)
    name = parse_name(source)
    if not references and name.form in ("m2", "sacrebleu") and name.part is None:
        references = [source]
    corpus = Corpus(
        sources=sources,
        references=read_references(references, (source, sources)),
        score_references=read_references(score_references, (source, sources)),
        scoring=scoring,
    )
    return _with_gold_edits(corpus, score_references or references)


def read_outputs(
    name: str, references: Sequence[str], source: str | None, scoring: Scoring
) -> tuple[list[str], Corpus]:
    """A system's outputs, and the test set to score them against. Only GLEU needs the source."""
    if scoring.metric == "gleu" and source is None:
        raise UserError("GLEU compares outputs with their sources; add --source FILE")
    outputs = read_lines(name)
    sources = read_lines(source) if source else [""] * len(outputs)
    require_parallel((name, outputs), (source or name, sources))
    corpus = Corpus(sources=sources, references=read_references(references, (name, outputs)), scoring=scoring)
    return outputs, _with_gold_edits(corpus, references)


def _with_gold_edits(corpus: Corpus, references: Sequence[str]) -> Corpus:
    names = [parse_name(name) for name in references]
    one_m2_file = len(names) == 1 and names[0].form == "m2" and names[0].part is None
    if corpus.scoring.metric == "m2" and not one_m2_file:
        raise UserError("the m2 metric needs exactly one reference: a whole M2 file, with a name that ends in .m2")
    if one_m2_file and corpus.scoring.metric in (None, "m2"):
        return replace(corpus, m2=read_text_lines(names[0].location), scoring=replace(corpus.scoring, metric="m2"))
    return corpus
