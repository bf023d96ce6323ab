"""From a model's name (Hugging Face name, folder or s3:// prefix) to a local folder, and its fingerprint."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from distsearch.corpus.names import is_remote
from distsearch.records import UserError
from distsearch.runs.adapter_folder import base_of, linked
from distsearch.runs.model_files import (
    ADAPTER_CONFIG,
    ListFolder,
    Read,
    hears,
    loaded_files,
    matching,
)
from distsearch.runs.storage import Storage, local_path

TRAINING_RECORD = "training.json"  # what `distsearch train` leaves beside a model
STORAGE_PATIENCE = 3.0  # at a start, silence from S3 most likely means a wrong address
HUB_PATIENCE = 60.0


@dataclass(frozen=True)
class ModelIdentity:
    """`fingerprint` holds SHA-256 digests of the weights, tokenizer and config. They depend on content, not place."""

    revision: str | None
    fingerprint: dict[str, str]
    bytes: int  # of the weights
    kind: str | None = None  # this and the next from the training record, if there is one
    train_size: int | None = None
    folder: Path | None = field(default=None, compare=False)
    hears: bool = False  # its sources name audio files

    def changed_parts(self, stored: Mapping[str, str]) -> list[str]:
        """The parts of the model that differ from those of a stored fingerprint."""
        return [part for part, digest in self.fingerprint.items() if stored.get(part) != digest]


def joint_identity(members: Sequence[ModelIdentity]) -> ModelIdentity:
    """Of an ensemble. A single model keeps its own."""
    if len(members) == 1:
        return members[0]
    parts = members[0].fingerprint if members else ()
    fingerprint = {part: _digest_of({str(n): m.fingerprint[part] for n, m in enumerate(members)}) for part in parts}
    size = sum(member.bytes for member in members)
    return ModelIdentity(None, fingerprint, size, hears=any(member.hears for member in members))


@dataclass(frozen=True)
class LocalModel:
    """A checkpoint on this machine. `revision` is the hub's commit, or for an adapter and its base ADAPTER+BASE."""

    folder: Path
    files: dict[str, list[str]]  # by the part of the fingerprint that they belong to
    revision: str | None = None

    def identity(self) -> ModelIdentity:
        fingerprint = {part: _digest(self.folder, names) for part, names in self.files.items()}
        size = sum((self.folder / name).stat().st_size for name in self.files["weights"])
        is_speech = hears((self.folder / "config.json").read_bytes())
        return ModelIdentity(self.revision, fingerprint, size, *self._training(), folder=self.folder, hears=is_speech)

    def _training(self) -> tuple[str | None, int | None]:
        try:
            record = json.loads((self.folder / TRAINING_RECORD).read_bytes())
            return str(record["kind"]), int(record["pairs"])
        except (OSError, ValueError, LookupError, TypeError):  # none, or another trainer's file of that name
            return None, None


def fetch_model(model: str, revision: str | None = None, patience: float | None = None) -> LocalModel:
    """Download what this machine lacks. Processes that ask at the same time share one download.

    `patience` is how many seconds an outage is waited out.
    """
    own_revision, _, base_revision = (revision or "").partition("+")
    own = _fetch(model, own_revision or None, patience)
    if "config.json" in own.files["config"]:
        return own
    name, asked_revision = base_of(model, own.folder)
    try:
        base = _fetch(name, base_revision or asked_revision, patience)
        if (base.folder / ADAPTER_CONFIG).exists():
            raise UserError(f"{name} has an adapter itself; merge that into it with PEFT")
    except UserError as error:
        raise UserError(f"the base of adapter {model} cannot be used: {error}") from error
    revisions = f"{own.revision or ''}+{base.revision}" if base.revision else own.revision
    return LocalModel(*linked(base.folder, base.files, own.folder, own.files), revisions)


def _fetch(model: str, revision: str | None, patience: float | None) -> LocalModel:
    def choose(list_folder: ListFolder, read: Read) -> tuple[dict[str, list[str]], list[str]]:
        files = loaded_files(model, list_folder, read)
        small = matching(list_folder(""), [TRAINING_RECORD, ADAPTER_CONFIG])
        return files, sorted({*small, *(name for names in files.values() for name in names)})

    folder = local_path(model)
    if is_remote(model):
        storage = Storage(model, STORAGE_PATIENCE if patience is None else patience)
        files, names = choose(storage.list, storage.read)
        return LocalModel(_from_s3(storage, names), files)
    if folder.is_dir():
        try:
            files, _ = choose(lambda inner: _files_in(folder / inner), lambda name: (folder / name).read_bytes())
        except OSError as error:
            raise UserError(f"cannot read the model in {model}: {error.strerror}; check its owner") from error
        return LocalModel(folder, files)
    if folder.exists() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise UserError(f"model {model} is not a folder; give a transformers folder, a Hugging Face name or s3://")

    from distsearch.runs.hub import HubModel

    remote = HubModel(model, revision, HUB_PATIENCE if patience is None else patience)
    files, names = choose(remote.list_folder, remote.read)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(remote.download, names))
    return LocalModel(remote.folder, files, remote.commit)


def _files_in(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir() if path.is_file()] if folder.is_dir() else []


def _digest(folder: Path, names: Iterable[str]) -> str:
    return _digest_of({name: _file_digest(folder / name) for name in names})


def _digest_of(files: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _from_s3(storage: Storage, names: list[str]) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    places = {name: name.rpartition("/") for name in names}
    listings = {inner: storage.list(inner) for inner in {inner for inner, _, _ in places.values()}}
    tags = {storage.path(name): listings[inner][last]["ETag"] for name, (inner, _, last) in places.items()}
    folder = cached_assets_path("distsearch", "models", _digest_of(tags)[:32])
    with FileLock(folder / ".lock"):
        for name in names:
            if not (folder / name).exists():
                storage.download(name, folder / ".partial")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / ".partial").replace(folder / name)
    return folder
