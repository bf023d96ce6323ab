"""What a job may change in the audio of a stored speech setup, and which skipped lines it then searches again."""

import pyarrow.compute as pc

from distsearch.corpus.files import Opener
from distsearch.corpus.stretches import Stretch
from distsearch.records import UserError
from distsearch.runs.clips import Clips, folder_of
from distsearch.runs.manifest import StoredAudio
from distsearch.runs.reader import Run
from distsearch.runs.settings import Setup

_UNREAD_BY_0_2_0 = "the file cannot be read as WAV, FLAC or MP3 audio"


def with_stored_names(stored: list[str], wanted: list[str]) -> list[str]:
    """An outside system's sources. Those that 0.2.0 stored without their file's length stay as they are."""
    if len(stored) != len(wanted):
        return wanted
    pairs = ((was, now, Stretch.of(now)) for was, now in zip(stored, wanted, strict=True))
    return [was if each.end and each[:2] == (was.strip(), None) else now for was, now, each in pairs]


class AudioRevision:
    """`run` is None unless the setup has records. The methods add to `redone`."""

    def __init__(self, setup: Setup, run: Run | None, opener: Opener) -> None:
        self._name, self._folder = setup.name, folder_of(setup.source)
        self._clips = Clips(self._folder, opener=opener)
        self._stored = run.setup(setup.name).audio if run else None
        self._heard: set[int] = set()
        self.redone: set[int] = set()  # lines with only skipped records, which no longer hold
        if run:
            records = run.table(setup.name, ["status", "reason"])
            self._heard = set(records.filter(pc.field("status") != "skipped")["line"].to_pylist())
            self.redone = set(records.filter(pc.field("reason") == _UNREAD_BY_0_2_0)["line"].to_pylist())

    def adopt_stretches(self, stored: list[str], wanted: list[str]) -> tuple[list[str], list[str]]:
        """The stored and the wanted sources, made equal where a line has gained times that make no record wrong.

        0.2.0 read no times from a manifest. Most of them only give a whole file's length.
        """
        stored, wanted = list(stored), list(wanted)
        for line, (was, now) in enumerate(zip(stored, wanted, strict=False), 1):
            if was == now or not (stretch := Stretch.of(now)).has_times or was.strip() != stretch.path:
                continue
            if line not in self._heard:
                stored[line - 1] = now
                self.redone.add(line)
            elif self._clips.is_whole_file(now):
                wanted[line - 1] = was
            else:
                raise UserError(
                    f"setup {self._name} holds the transcript of all of {was} for line {line}, whose source is the "
                    f"stretch {now}; do not use those records, and search under another output or setup name"
                )
        return stored, wanted

    def fingerprint(self, sources: list[str], chosen: list[int]) -> StoredAudio:
        now = self._clips.digests(sources[line - 1] for line in chosen)
        if not any(now.values()):
            raise UserError(
                f"setup {self._name} has a speech model, but no line of its source names a file in {self._folder}; "
                "give each audio file's path, relative to the file that lists it"
            )
        was = self._stored.digests if self._stored else {}
        changed = {
            line for line, name in enumerate(sources, 1) if name in now and was.get(name, now[name]) != now[name]
        }
        if heard := changed & self._heard:
            raise UserError(
                f"in setup {self._name}, the audio changed, first at line {min(heard)}; "
                "undo that, or choose another output or setup name"
            )
        self.redone |= changed
        return StoredAudio(folder=self._folder, digests=was | now)
