"""Putting a test set together from its files, with a system's outputs if there are any."""

from collections.abc import Sequence
from dataclasses import replace

from distsearch.corpus.cells import LineFiles, read_line_files
from distsearch.corpus.document import Stream
from distsearch.corpus.files import Opener, open_directly
from distsearch.corpus.m2 import parse_m2
from distsearch.corpus.parallel import fits, line_up, spread
from distsearch.corpus.reading import read_streams, whole
from distsearch.corpus.selection import Selection
from distsearch.corpus.testset import METRICS, Corpus, Scoring
from distsearch.records import UserError


def read_corpus(
    source: str,
    references: Sequence[str] = (),
    score_references: Sequence[str] = (),
    scoring: Scoring | None = None,
    opener: Opener = open_directly,
    line_files: LineFiles | None = None,
) -> Corpus:
    return read_setup_files(source, references, score_references, None, scoring or Scoring(), opener, line_files)[0]


def read_setup_files(
    source: str,
    references: Sequence[str],
    score_references: Sequence[str],
    hypotheses: str | None,
    scoring: Scoring,
    opener: Opener,
    line_files: LineFiles | None = None,
) -> tuple[Corpus, list[str]]:
    """A test set, and an outside system's outputs. A source that holds references brings them, if none are named."""
    may_be_m2 = _counts_edits([scoring.metric])
    (sources,) = read_streams(source, "source", opener, may_be_m2=may_be_m2)
    if not references and sources.brings_references:
        references = [source]
    first, second = (_read_references(names, opener, may_be_m2) for names in (references, score_references))
    given = read_streams(hypotheses, "output", opener) if hypotheses else []
    sources, *rest = line_up([sources, *first, *second, *given])
    first, second = rest[: len(first)], rest[len(first) : len(first) + len(second)]
    corpus = _corpus(whole(sources), first, second, scoring, [scoring.metric])
    corpus = replace(corpus, **read_line_files(line_files, sources, opener)) if line_files else corpus
    return corpus, whole(rest[-1], _scored(corpus)) if given else []


def read_outputs(
    name: str,
    references: Sequence[str],
    source: str | None,
    scoring: Scoring,
    metrics: Sequence[str] = (),
    selection: Selection | None = None,
    opener: Opener = open_directly,
) -> tuple[dict[int, str], Corpus]:
    """A system's outputs for the chosen lines, and the test set to score them against."""
    may_be_m2, selection = _counts_edits(metrics), selection or Selection()
    (outputs,) = read_streams(name, "output", opener)
    sources = read_streams(source, "source", opener, may_be_m2=may_be_m2) if source else []
    others = [*sources, *_read_references(references, opener, may_be_m2)]
    if selection.narrows and not (outputs.ids or outputs.utterances):
        outputs = _onto_chosen_lines(outputs, line_up(others)[0], selection)
    outputs, *others = line_up([outputs, *others])
    corpus = _corpus([""] * len(outputs.texts), others[len(sources) :], [], scoring, metrics)
    if source:
        corpus = replace(corpus, sources=whole(others[0], _scored(corpus)))
    elif corpus.m2:
        corpus = replace(corpus, sources=[sentence.source for sentence in parse_m2(corpus.m2)])
    elif needy := next((metric for metric in metrics if metric in ("gleu", "errant")), None):
        raise UserError(f"{METRICS[needy].title} compares outputs with their sources; add --source FILE")
    lines = dict.fromkeys(selection.choose(len(outputs.texts)))
    texts = whole(outputs, [scored and line in lines for line, scored in enumerate(_scored(corpus), 1)])
    return {line: texts[line - 1] for line in lines}, corpus


def _onto_chosen_lines(outputs: Stream, test_set: Stream, selection: Selection) -> Stream:
    """A file of outputs has either a line for every line of the test set, or one for each chosen line."""
    count = len(test_set.texts)
    if len(outputs.texts) >= count:
        return outputs
    lines = selection.choose(count)
    return spread(outputs, lines, range(1, count + 1)) if fits(outputs, len(lines)) else outputs


def _counts_edits(metrics: Sequence[str | None]) -> bool:
    return any(METRICS[metric].counts_edits for metric in metrics if metric)


def _read_references(names: Sequence[str], opener: Opener, may_be_m2: bool) -> list[Stream]:
    streams = [stream for name in names for stream in read_streams(name, "reference", opener, may_be_m2=may_be_m2)]
    # Gold edits stand for the references only if there are no others.
    return streams if len(names) == 1 else [replace(stream, m2=()) for stream in streams]


def _scored(corpus: Corpus) -> list[bool]:
    return [corpus.is_scored(line) for line in range(1, len(corpus.sources) + 1)]


def _corpus(
    sources: list[str],
    references: Sequence[Stream],
    score_references: Sequence[Stream],
    scoring: Scoring,
    metrics: Sequence[str | None],
) -> Corpus:
    scored = score_references or references
    m2 = list(scored[0].m2) if scored else []
    if "m2" in metrics and not m2:
        raise UserError("the m2 metric needs exactly one reference: a whole M2 file")
    language = next((stream.language for stream in scored if stream.language), None)
    return Corpus(
        sources=sources,
        references=[list(stream.texts) for stream in references],
        score_references=[list(stream.texts) for stream in score_references],
        m2=m2,
        scoring=replace(scoring, metric=scoring.metric or ("m2" if m2 else None)).settled(language),
    )
