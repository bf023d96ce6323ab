"""From a name to its sentences, whatever the file's form."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from distsearch.corpus.catalogue import sacrebleu_files
from distsearch.corpus.columns import jsonl_columns, tsv_column
from distsearch.corpus.m2 import annotators, parse_m2
from distsearch.corpus.names import Name, parse_name
from distsearch.corpus.text import MAX_SENTENCE_CHARACTERS, read_text_lines, stream_text_lines
from distsearch.records import UserError

Named = tuple[str, Sequence[str]]


def read_lines(name: str) -> list[str]:
    """One stream of sentences. Of an M2 file or a sacreBLEU test set, it is the source."""
    streams = _read_streams(name, references=False)
    if len(streams) > 1:
        raise UserError(f"{name} has {len(streams)} strings a line, but only references may be lists")
    return streams[0]


def stream_lines(name: str) -> Iterator[str]:
    """For training data. Plain and gzipped text may be of any size; the other forms keep their limits."""
    return stream_text_lines(name) if parse_name(name).form == "text" else iter(read_lines(name))


def stream_pairs(source: str, target: str) -> Iterator[tuple[str, str]]:
    """As the target, an M2 file or a sacreBLEU test set gives its first reference."""
    targets = stream_lines(target) if parse_name(target).form == "text" else iter(read_references([target])[0])
    pairs = zip_longest(stream_lines(source), targets)
    for count, pair in enumerate(pairs):
        if None in pair:
            counts = [count if side is None else count + 1 + sum(1 for _ in pairs) for side in pair]
            raise UserError(
                f"{source} has {counts[0]} lines but {target} has {counts[1]}; they must match line by line, "
                "blank lines included"
            )
        yield pair


def read_references(names: Sequence[str], beside: Named | None = None) -> list[list[str]]:
    """One list for each reference set, as long as each other and as `beside`. A name may give several sets."""
    sets = []
    for name in names:
        for stream in _read_streams(name, references=True):
            beside = beside or (name, stream)
            require_parallel(beside, (name, stream))
            sets.append(stream)
    return sets


def require_parallel(first: Named, second: Named) -> None:
    if len(first[1]) == len(second[1]):
        return
    (_, short), (long_name, long) = sorted((first, second), key=lambda named: len(named[1]))
    if len(long) - len(short) == sum(not line.strip() for line in long):
        way_out = f"remove the blank lines of {long_name}, or add them to the other"
    elif not any(line.strip() for line in long[len(short) :]):
        way_out = f"remove the blank lines at the end of {long_name}, or add them to the other"
    else:
        way_out = "they must match line by line"
    raise UserError(f"{first[0]} has {len(first[1])} lines but {second[0]} has {len(second[1])}; {way_out}")


def _read_streams(text: str, *, references: bool) -> list[list[str]]:
    name = parse_name(text)
    match name.form:
        case "sacrebleu":
            streams = [read_text_lines(file) for file in sacrebleu_files(name, references=references)]
        case "tsv":
            streams = [tsv_column(name.location, read_text_lines(name.location), name.part)]
        case "jsonl":
            streams = jsonl_columns(name.location, read_text_lines(name.location), name.part)
        case "m2":
            streams = _m2_streams(name, references=references)
        case "text":
            streams = [read_text_lines(name.location)]
    for stream in streams:
        if not stream:
            raise UserError(f"{text} has a header but no rows")
        for number, sentence in enumerate(stream, 1):
            if len(sentence) > MAX_SENTENCE_CHARACTERS:
                raise UserError(
                    f"{text} line {number} has {len(sentence):,} characters, over the limit of "
                    f"{MAX_SENTENCE_CHARACTERS:,}; put one sentence on each line"
                )
    return streams


def _m2_streams(name: Name, *, references: bool) -> list[list[str]]:
    sentences = parse_m2(read_text_lines(name.location), name.location)
    if name.part is None and not references:
        return [[sentence.source for sentence in sentences]]
    known = annotators(sentences)
    chosen = [annotator for annotator in known if name.part in (None, str(annotator))]
    if not chosen:
        raise UserError(f"{name.location} has no annotator {name.part!r}; it has {', '.join(map(str, known))}")
    return [[sentence.corrected(annotator) for sentence in sentences] for annotator in chosen]
