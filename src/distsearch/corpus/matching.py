"""Matching files by their utterances' ids, and noticing ids in a file that was read as sentences."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import PurePosixPath

from distsearch.corpus.document import Stream
from distsearch.corpus.names import parse_name
from distsearch.corpus.stretches import AUDIO_ENDING, Stretch
from distsearch.corpus.utterances import ID, id_first, id_last
from distsearch.records import UserError

_FEWEST_NUMBERED_LINES = 3  # fewer sentences may all start with a number by chance


def match_utterances(streams: Sequence[Stream]) -> Sequence[Stream]:
    """Streams with ids come back in the order of the test set's first. One without ids is taken to be in that order."""
    _refuse_unread_ids(streams)
    if not (known := {name for stream in streams for name in stream.utterances}):
        return streams
    streams = [_named_by_files(stream, known) for stream in streams]
    frame = min((stream for stream in streams if stream.utterances), key=lambda stream: stream.role == "output")
    plain = next((each for each in streams if not each.utterances and parse_name(each.name).form != "text"), None)
    if plain and frame.role != "source" and not _is_sorted(frame.utterances):
        raise UserError(
            f"{plain.name} has no ids and {frame.name} is not sorted by id, so their lines may be in different orders; "
            "give both files ids, add the --source that was searched, or write text:PATH if the order is the same"
        )
    return [_in_order_of(frame, stream) if stream.utterances else stream for stream in streams]


def _is_sorted(names: Sequence[str]) -> bool:
    """By letters, as Kaldi sorts, or with utt9 before utt10."""
    padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in names]
    return list(names) == sorted(names) or padded == sorted(padded)


def _named_by_files(stream: Stream, known: set[str]) -> Stream:
    """A list of audio files has ids if each file is named after one, as in LibriSpeech."""
    if stream.utterances or stream.role != "source":
        return stream
    sources = [text.strip() for text in stream.texts if text and text.strip()]
    paths = (Stretch.of(source).path for source in sources)
    names = [PurePosixPath(path).stem for path in paths if AUDIO_ENDING.search(path)]
    if len(set(names)) == len(sources) and not known.isdisjoint(names):
        return replace(stream, texts=sources, utterances=names)
    return stream


def _in_order_of(frame: Stream, stream: Stream) -> Stream:
    texts, known = dict(zip(stream.utterances, stream.texts, strict=True)), set(frame.utterances)
    if unknown := [name for name in texts if name not in known]:
        raise UserError(
            f"{stream.name} has {len(unknown):,} id(s) that {frame.name} lacks, first {unknown[0][:60]!r}; "
            "give both files the same ids"
        )
    return replace(stream, texts=[texts.get(name) for name in frame.utterances], utterances=frame.utterances)


def _refuse_unread_ids(streams: Sequence[Stream]) -> None:
    """Ids that one file does not give away, such as plain numbers, show when another file has the same."""
    plain = [stream for stream in streams if parse_name(stream.name).form is None and not stream.utterances]
    read = [set(stream.utterances) for stream in streams if stream.utterances]
    for form, split in (("kaldi", id_first), ("trn", id_last)):
        candidates = [(stream, names) for stream in plain if (names := _possible_ids(stream, split))]
        suspects = [stream for stream, names in candidates if any(_overlap(names, ids) for ids in read)]
        for (stream, names), (_, others) in combinations(candidates, 2):
            if _are_ids(names) and _are_ids(others) and _overlap(names, others):
                suspects.append(stream)
        if suspects:
            name = suspects[0].name
            raise UserError(
                f"each line of {name} has an id, which would count as a word; write {form}:{name}, and the same "
                f"before each other such file, or text:{name} if each line is a sentence"
            )


def _possible_ids(stream: Stream, split: Callable[[str], tuple[str, str]]) -> set[str]:
    """Empty unless every line has another, and most go on with words."""
    texts: dict[str, str] = {}
    for name, text in (split(line) for each in stream.texts if (line := (each or "").strip())):
        if not name or name in texts:
            return set()
        texts[name] = text
    return set(texts) if 2 * sum(map(bool, texts.values())) >= len(texts) else set()


def _overlap(names: set[str], others: set[str]) -> bool:
    return 2 * len(names & others) > min(len(names), len(others))


def _are_ids(names: set[str]) -> bool:
    return all(map(ID.fullmatch, names)) or (len(names) >= _FEWEST_NUMBERED_LINES and all(map(str.isdigit, names)))
