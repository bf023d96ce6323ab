"""From a name to its sentences, whatever the file's form."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from distsearch.corpus.catalogue import sacrebleu_streams
from distsearch.corpus.document import Role, Stream, brief
from distsearch.corpus.files import Opener, open_directly, read_blocks, read_bytes
from distsearch.corpus.forms import FORMS, resembled_form
from distsearch.corpus.kaldi import lists_audio, read_audio_sources
from distsearch.corpus.names import parse_name
from distsearch.corpus.parallel import describe, is_blank, line_up
from distsearch.corpus.text import MAX_SENTENCE_CHARACTERS, split_lines
from distsearch.records import UserError


def read_streams(written: str, role: Role, opener: Opener = open_directly, *, may_be_m2: bool = False) -> list[Stream]:
    """Only references may be several. With `may_be_m2`, an M2 file needs no prefix and no ending."""
    name = parse_name(written)
    if name.form == "sacrebleu":
        streams = sacrebleu_streams(name, role)
    elif name.form == "kaldi" and role == "source" and lists_audio(name.location):
        streams = [read_audio_sources(name.location, opener)]
    else:
        data = read_bytes(name.location, opener)
        form = name.form or resembled_form(data)
        if form and not name.form and not (form == "m2" and may_be_m2):
            raise _not_plain(name.location, form, data)
        streams = FORMS[form or "text"].read(name.location, data).pick(name.column, role)
    if len(streams) > 1 and role != "reference":
        raise UserError(f"{written} has {len(streams)} strings a line, but only references may be lists")
    for stream in streams:
        if not stream.texts:
            raise UserError(f"{written} has a header but no rows")
        for number, sentence in enumerate(stream.texts, 1):
            if sentence and len(sentence) > MAX_SENTENCE_CHARACTERS:
                raise UserError(
                    f"{written} line {number} has {len(sentence):,} characters, over the limit of "
                    f"{MAX_SENTENCE_CHARACTERS:,}; put one sentence on each line"
                )
    return [replace(stream, name=written, role=role) for stream in streams]


def _not_plain(location: str, form: str, data: bytes) -> UserError:
    try:
        columns = FORMS[form].read(location, data).columns
    except UserError:
        columns = []
    listed = f", with the columns {brief(columns)}" if columns and form != "m2" else ""
    column = "" if form in ("m2", "sgml", "xml", "kaldi", "trn") else "#COLUMN"
    numbers = " (a name, or a number from 1 if there is no header)" if form in ("tsv", "csv") else ""
    return UserError(
        f"{location} looks like {FORMS[form].title}{listed}; write {form}:{location}{column}{numbers}, "
        f"or text:{location} if each line is a sentence"
    )


def whole(stream: Stream, needed: Sequence[bool] | None = None) -> list[str]:
    """The texts of a source or of outputs. A line that is not `needed` may be missing, and is then empty."""
    for index, text in enumerate(stream.texts):
        if text is None and (needed is None or needed[index]):
            what = describe(stream.ids[index]) if stream.ids else f"line {index + 1}"
            what = f"the id {stream.utterances[index]!r}" if stream.utterances else what
            raise UserError(f"{stream.name} has no {stream.role} for {what}; only references may be missing")
    return [text or "" for text in stream.texts]


def read_lines(name: str, opener: Opener = open_directly) -> list[str]:
    """One stream of sentences. Of a file that holds a whole test set, it is the source."""
    return whole(read_streams(name, "source", opener)[0])


def read_references(names: Sequence[str], opener: Opener = open_directly) -> list[Sequence[str | None]]:
    """One list for each reference set, as long as each other. A name may give several sets."""
    streams = [stream for name in names for stream in read_streams(name, "reference", opener)]
    return [stream.texts for stream in line_up(streams)]


def stream_lines(name: str, opener: Opener = open_directly) -> Iterator[str]:
    """For training data. Plain and gzipped text may be of any size; the other forms keep their limits."""
    return _plain_lines(name, opener) if _is_plain(name) else iter(read_lines(name, opener))


def stream_pairs(source: str, target: str, opener: Opener = open_directly) -> Iterator[tuple[str, str]]:
    """A target with several references gives its first. A line that lacks it gives no pair."""
    sources: Iterator[str]
    targets: Iterator[str | None]
    if _is_plain(target):
        sources, targets = stream_lines(source, opener), _plain_lines(target, opener)
    elif _is_plain(source):
        sources, targets = _plain_lines(source, opener), iter(read_references([target], opener)[0])
    else:
        first, second = line_up([*read_streams(source, "source", opener), read_streams(target, "reference", opener)[0]])
        sources, targets = iter(whole(first)), iter(second.texts)
    # Each text is wrapped in a tuple, so that the end of a file differs from a missing reference.
    pairs = zip_longest(zip(sources), zip(targets), fillvalue=())
    for count, (left, right) in enumerate(pairs):
        if not (left and right):
            surplus, blank = 0, True
            for rest in chain([(left, right)], pairs):
                surplus, blank = surplus + 1, blank and all(map(is_blank, chain(*rest)))
            if not blank:
                raise UserError(
                    f"{source} has {count + surplus * len(left)} lines but {target} has "
                    f"{count + surplus * len(right)}; they must match line by line, blank lines included"
                )
        elif right[0] is not None:
            yield left[0], right[0]


def _is_plain(name: str) -> bool:
    return parse_name(name).form in (None, "text")


def _plain_lines(written: str, opener: Opener) -> Iterator[str]:
    name, count = parse_name(written), 0
    for block in read_blocks(name.location, opener):
        if not count and not name.form and (form := resembled_form(block)):
            raise _not_plain(name.location, form, block)
        lines = split_lines(name.location, block, count)
        count += len(lines)
        yield from lines
