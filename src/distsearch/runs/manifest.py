"""manifest.json: what a run's records are the results of."""

import hashlib
import json
import platform
from collections.abc import Iterable
from importlib import metadata
from itertools import groupby

from pydantic import BaseModel, Field, ValidationError

from distsearch.corpus import Corpus, Selection, parse_ranges
from distsearch.records import Decoding, Searches, UserError
from distsearch.records.kinds import ATTENTION, BEAM, EXACT, GIVEN, REFERENCE
from distsearch.runs.clips import Clips
from distsearch.runs.conventions import CONVENTIONS, OF_0_2_0, changed_meaning, takes_no_more
from distsearch.runs.remote import PatientOpener
from distsearch.runs.storage import Storage

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_LIBRARIES = ("distsearch", "torch", "transformers", "tokenizers", "ray", "pyarrow")


class Member(BaseModel):
    model: str
    revision: str | None = None


class StoredAudio(BaseModel):
    folder: str  # what the sources are relative to
    digests: dict[str, str]  # by source, for the lines that any job has chosen


class StoredSetup(BaseModel):
    """`fingerprint` and `decoding` are fixed by the first record. The rest is what the latest job asked for."""

    model: str | None  # None for an outside system; for an ensemble, its members' names joined by " + "
    revision: str | None = None
    fingerprint: dict[str, str] = {}  # weights, tokenizer, config, source and, for speech, audio
    conventions: int = 1  # the first release stored none
    decoding: Decoding = Decoding()
    searches: Searches
    reference_logprobs: bool = False
    lines: str  # such as "1-200,305"
    test_set: str  # a file in the run's folder
    main_beam: int | None = None
    attention: bool = False
    source_name: str = ""  # the source's folder and file; this and the rest only label the report
    file_names: dict[str, list[str]] = {}  # likewise of its other files, by job key
    selection: Selection = Selection()  # how the latest job chose `lines`
    kind: str | None = None
    train_size: int | None = None
    ensemble: list[Member] = []
    audio: StoredAudio | None = None

    @property
    def members(self) -> list[Member]:
        """The models to load: none, one or an ensemble's."""
        return self.ensemble or ([Member(model=self.model, revision=self.revision)] if self.model else [])

    @property
    def outdated(self) -> str | None:
        """Why it takes no more records, if it may have meant something else than it would today."""
        if self.model is None or self.conventions >= CONVENTIONS:
            return None
        if self.conventions < OF_0_2_0:
            return takes_no_more("read some checkpoints differently")
        difference = changed_meaning(self.decoding, self.searches, self.reference_logprobs)
        return difference and takes_no_more(difference)

    @property
    def main_search(self) -> tuple[str, int] | None:
        """Whose output stands for the setup where the report compares systems."""
        if self.model is None:
            return GIVEN, 1
        beams = [(BEAM, size) for size in ([self.main_beam] if self.main_beam else self.searches.beams)]
        return next(iter([*beams, *((EXACT, size) for size in self.searches.exact)]), None)

    def wanted(self, references: int) -> list[tuple[str, int]]:
        """The (search, size) of each record that the latest job asked of a line."""
        others: dict[str, Iterable[int]] = {
            GIVEN: [1] if self.model is None else [],
            REFERENCE: range(1, references + 1) if self.reference_logprobs else [],
            ATTENTION: [self.main_beam] if self.attention and self.main_beam else [],
        }
        return self.searches.wanted(others)

    def clips(self, patience: float = 3.0) -> Clips:
        """A speech model's audio, held to its fingerprint."""
        return Clips(self.audio.folder, self.audio.digests, PatientOpener(patience)) if self.audio else Clips()

    def line_numbers(self) -> list[int]:
        return parse_ranges(self.lines)

    def mixed_lines_warning(self, searched: Iterable[int]) -> str | None:
        """Nothing stored is dropped, so a job with another seed or fewer lines does not get statistics of its own."""
        if others := len(set(searched).difference(self.line_numbers())):
            return (
                f"Statistics include {others:,} line(s) that an earlier job chose and the latest did not. "
                "For the latest job's lines alone, use a new output or setup name."
            )
        return None


def _library_versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {**installed, "python": platform.python_version()}


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    versions: dict[str, str] = Field(default_factory=_library_versions)
    setups: dict[str, StoredSetup]


def format_ranges(numbers: Iterable[int]) -> str:
    """The inverse of `parse_ranges`."""
    spans = ([n for _, n in span] for _, span in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return ",".join(str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans)


def read_manifest(storage: Storage) -> Manifest | None:
    data = b""
    try:
        content = json.loads(data := storage.read(MANIFEST))
        if content["format_version"] > FORMAT_VERSION:
            raise UserError(f"{storage.uri} is in format {content['format_version']}, a later one; upgrade distsearch")
        return Manifest.model_validate(content)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, ValidationError):
        if b"format_version" in data or storage.list("records") or storage.list("test-sets"):
            raise UserError(
                f"{storage.path(MANIFEST)} is damaged, perhaps cut short by a copy. The records are safe: "
                f"copy the file again, or read {storage.path('records')} as plain Parquet"
            ) from None
        raise UserError(f"{storage.path(MANIFEST)} is not a distsearch manifest; choose another folder") from None


def write_manifest(storage: Storage, manifest: Manifest) -> None:
    storage.write(MANIFEST, manifest.model_dump_json(indent=2).encode() + b"\n")


def write_test_set(storage: Storage, corpus: Corpus) -> str:
    """Store a test set under a name made from its content, which setups may then share."""
    data = corpus.to_json().encode()
    name = f"{hashlib.sha256(data).hexdigest()[:32]}.json"
    if name not in storage.list("test-sets"):
        storage.write(f"test-sets/{name}", data)
    return f"test-sets/{name}"


def read_test_set(storage: Storage, setup: StoredSetup) -> Corpus:
    try:
        return Corpus.from_json(storage.read(setup.test_set))
    except (FileNotFoundError, ValueError):
        raise UserError(f"{storage.path(setup.test_set)} is missing or damaged; copy the run's whole folder") from None
