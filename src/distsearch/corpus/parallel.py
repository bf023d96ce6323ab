"""Making parallel files match line by line, or saying why they cannot."""

from collections.abc import Sequence
from dataclasses import replace

from distsearch.corpus.document import SegmentId, Stream
from distsearch.corpus.matching import match_utterances
from distsearch.records import UserError


def is_blank(text: str | None) -> bool:
    return not (text and text.strip())


def fits(stream: Stream, count: int) -> bool:
    """Whether it has this many lines, and after them only blank ones."""
    return len(stream.texts) >= count and all(map(is_blank, stream.texts[count:]))


def line_up(streams: Sequence[Stream]) -> list[Stream]:
    """The same streams at one length, and in one order."""
    streams = _match_segments(match_utterances(streams))
    shortest = min(streams, key=lambda stream: len(stream.texts))
    count = len(shortest.texts)
    if longer := next((stream for stream in streams if not fits(stream, count)), None):
        pair = (streams[0], longer if fits(streams[0], count) else shortest)
        surplus = len(longer.texts) - count == sum(map(is_blank, longer.texts))
        remedy = f"remove the blank lines of {longer.name}, or add them to the other"
        raise UserError(
            " but ".join([f"{pair[0].name} has {len(pair[0].texts)} lines", f"{pair[1].name} has {len(pair[1].texts)}"])
            + f"; {remedy if surplus and not (longer.ids or longer.utterances) else 'they must match line by line'}"
        )
    return [replace(stream, texts=stream.texts[:count], ids=stream.ids[:count]) for stream in streams]


def spread(stream: Stream, places: Sequence[object], among: Sequence[object]) -> Stream:
    """A stream that has lines only for `places`, with None for the rest of `among`."""
    texts = dict(zip(places, stream.texts, strict=False))
    return replace(stream, texts=[texts.get(place) for place in among])


def _match_segments(streams: Sequence[Stream]) -> Sequence[Stream]:
    """Markup is matched by its ids, since a system's documents often stand in another order than the references'.

    A plain file beside it has either every line, or, as sacreBLEU prints them, only the lines with a reference.
    """
    frame = next((stream for stream in streams if stream.ids), None)
    if frame is None:
        return streams
    known, referenced = set(frame.ids), frozenset().union(*(stream.referenced for stream in streams))
    scored = [segment for segment in frame.ids if segment in referenced]

    def is_short(stream: Stream) -> bool:
        return bool(scored) and fits(stream, len(scored)) and not fits(stream, len(frame.ids))

    ids = scored if not streams[0].ids and is_short(streams[0]) else frame.ids
    matched = []
    for stream in streams:
        if not known.isdisjoint(stream.ids):
            for segment, text in zip(stream.ids, stream.texts, strict=True):
                if segment not in known and stream.role == "reference" and text is not None:
                    raise UserError(f"{stream.name} has {describe(segment)}, but {frame.name} lacks it; add it there")
            stream = replace(spread(stream, stream.ids, ids), ids=ids)
        elif is_short(stream):
            stream = spread(stream, scored, ids)
        elif fits(stream, len(frame.ids)):
            stream = spread(stream, frame.ids, ids) if ids is scored else stream
        matched.append(stream)
    return matched


def describe(segment: SegmentId) -> str:
    return f"segment {segment[1]} of document {segment[0]!r}"
