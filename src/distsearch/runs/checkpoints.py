"""From a model's name (Hugging Face name, folder or s3:// prefix) to a local folder, and its fingerprint."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from distsearch.records import UserError
from distsearch.runs.storage import Storage, is_remote

TRAINING_RECORD = "training.json"  # what `distsearch train` leaves beside a model
_CONFIG = ("config.json", "generation_config.json")
_TOKENIZER = (
    *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
    *("*vocab*.json", "vocab.txt", "merges.txt", "*.model", "*.spm", "*.tiktoken"),
)
# In the order that transformers prefers them. Only the first kind that a checkpoint has is fetched.
_WEIGHT_KINDS = (
    ("model*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model*.bin", "pytorch_model.bin.index.json"),
)


@dataclass(frozen=True)
class ModelIdentity:
    """`fingerprint` holds SHA-256 digests of the weights, tokenizer and config. They depend on content, not place."""

    revision: str | None
    fingerprint: dict[str, str]
    bytes: int  # of the weights
    kind: str | None = None  # this and the next from the training record, if there is one
    train_size: int | None = None


@dataclass(frozen=True)
class LocalModel:
    """A checkpoint on this machine. `revision` is the hub's commit, if it came from there."""

    folder: Path
    revision: str | None = None

    def identity(self) -> ModelIdentity:
        names = [path.name for path in self.folder.iterdir()]
        groups = {
            "weights": _weights(names),
            "tokenizer": _matching(names, _TOKENIZER),
            "config": _matching(names, _CONFIG),
        }
        fingerprint = {
            group: _digest_of({name: _file_digest(self.folder / name) for name in files})
            for group, files in groups.items()
        }
        size = sum((self.folder / name).stat().st_size for name in groups["weights"])
        return ModelIdentity(self.revision, fingerprint, size, *self._training())

    def _training(self) -> tuple[str | None, int | None]:
        try:
            record = json.loads((self.folder / TRAINING_RECORD).read_bytes())
            return str(record["kind"]), int(record["pairs"])
        except (OSError, ValueError, LookupError, TypeError):  # none, or another trainer's file of that name
            return None, None


def fetch_model(model: str, revision: str | None = None, patience: float = 3.0) -> LocalModel:
    """Download what this machine lacks. Processes that ask at the same time share one download."""
    folder = Path(model).expanduser()
    if is_remote(model):
        local = LocalModel(_from_s3(Storage(model, patience)))
    elif folder.is_dir():
        local = LocalModel(folder.absolute())
    elif folder.exists() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise UserError(f"model {model} is not a folder; give a transformers folder, a Hugging Face name or s3://")
    else:
        local = _from_hub(model, revision)
    _require_checkpoint(model, [path.name for path in local.folder.iterdir()])
    return local


def _matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    return sorted(name for name in names if any(fnmatch(name, pattern) for pattern in patterns))


def _weights(names: list[str]) -> list[str]:
    return next((found for kind in _WEIGHT_KINDS if (found := _matching(names, kind))), [])


def _require_checkpoint(model: str, names: list[str]) -> None:
    if "config.json" not in names or not _weights(names):
        lacking = "weights (model.safetensors)" if "config.json" in names else "config.json"
        raise UserError(f"model {model} has no {lacking}; give a checkpoint written by transformers' save_pretrained")


def _digest_of(files: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    blob = path.resolve()
    if blob.parent.name == "blobs" and re.fullmatch(r"[0-9a-f]{64}", blob.name):
        return blob.name  # the hub's cache names large files by their SHA-256
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _from_hub(model: str, revision: str | None) -> LocalModel:
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        # The commit that transformers would load. A mirror's model API may name one whose files it lacks.
        commit = Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
        for kind in _WEIGHT_KINDS:
            wanted = [TRAINING_RECORD, *_CONFIG, *_TOKENIZER, *kind]
            folder = Path(snapshot_download(model, revision=commit, allow_patterns=wanted, ignore_patterns="*/*"))
            if _weights([path.name for path in folder.iterdir()]):
                return LocalModel(folder, commit)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        status = status or getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise UserError(
                f"unknown model {model}: it is not a folder, and Hugging Face answers {status}; "
                "check the name, or set HF_TOKEN if the model is private or gated"
            ) from error
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"model {model} is not a folder and cannot be downloaded: {cause}") from error
    raise UserError(f"model {model} has no PyTorch weights on Hugging Face; give a transformers checkpoint")


def _from_s3(storage: Storage) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    listing = storage.list()
    _require_checkpoint(storage.uri, list(listing))
    names = [*_matching(listing, (TRAINING_RECORD, *_CONFIG, *_TOKENIZER)), *_weights(list(listing))]
    version = _digest_of({storage.path(name): listing[name]["ETag"] for name in names})
    folder = cached_assets_path("distsearch", "models", version[:32])
    with FileLock(folder / ".lock"):
        for name in names:
            if not (folder / name).exists():
                storage.download(name, folder / ".partial")
                (folder / ".partial").replace(folder / name)
    return folder
