"""The audio of a Kaldi data folder: wav.scp names the recordings, and `segments`, if there is one, their stretches."""

import re
from dataclasses import replace

from distsearch.corpus.document import Stream
from distsearch.corpus.files import Opener, read_bytes
from distsearch.corpus.stretches import Stretch, seconds
from distsearch.corpus.utterances import read_kaldi
from distsearch.records import UserError

_LISTING = re.compile(r"(.*/|)(wav\.scp|segments|[^/]*\.scp)", re.DOTALL)
# Recipes use these only to decode a whole file. No command is ever run.
_DECODER = re.compile(r"(?:\S*/)?(?:flac(?:\s+-[cds]+)+|sph2pipe(?:\s+-f\s+(?:wav|rif)|\s+-p)+)\s+([^\s|]+)\s*\|")


def lists_audio(location: str) -> bool:
    return _LISTING.fullmatch(location) is not None


def read_audio_sources(location: str, opener: Opener) -> Stream:
    """Either wav.scp or segments stands for both."""
    found = _LISTING.fullmatch(location)
    assert found
    folder, name = found.groups()
    listing, segments = f"{folder}wav.scp" if name == "segments" else location, f"{folder}segments"
    recordings = {key: _path(listing, key, entry) for key, entry in _entries(listing, opener).items()}
    whole = Stream(list(recordings.values()), utterances=list(recordings))
    if name != "segments" and not (name == "wav.scp" and _exists(segments, opener)):
        return whole
    entries = _entries(segments, opener)
    sources = [_segment(f"{segments}, id {key}", entry, recordings).source for key, entry in entries.items()]
    return replace(whole, texts=sources, utterances=list(entries))


def _entries(location: str, opener: Opener) -> dict[str, str]:
    (stream,) = read_kaldi(location, read_bytes(location, opener)).pick(None, "source")
    return {key: text or "" for key, text in zip(stream.utterances, stream.texts, strict=True)}


def _exists(location: str, opener: Opener) -> bool:
    try:
        opener(location).close()
    except FileNotFoundError:
        return False
    except OSError:
        pass  # reading it will say what is wrong
    return True


def _path(listing: str, key: str, entry: str) -> str:
    if decoder := _DECODER.fullmatch(entry):
        return decoder[1]
    if entry.endswith("|") or re.search(r"\.ark:\d+$", entry):
        raise UserError(
            f"{listing}, id {key}: its audio comes from a command or an archive, which distsearch does not run or "
            "read; write the audio to files, and list their paths"
        )
    return entry


def _segment(where: str, entry: str, recordings: dict[str, str]) -> Stretch:
    if len(cells := entry.split()) != 3:
        raise UserError(f"{where} has {entry[:60]!r}, but must have a recording's id, a start and an end, and no more")
    recording, start, end = cells
    if recording not in recordings:
        raise UserError(f"{where} is of the recording {recording!r}, but wav.scp lacks it; add it there")
    last = None if re.fullmatch(r"-1(\.0*)?", end) else seconds(end, f"{where}: its end")  # -1 is the recording's
    return Stretch(recordings[recording], seconds(start, f"{where}: its start"), last)
