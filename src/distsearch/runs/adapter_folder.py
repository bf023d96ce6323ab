"""An adapter that is saved without its base model. Links put the two into one folder, which loads like any other."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from distsearch.records import UserError
from distsearch.runs.model_files import ADAPTER_CONFIG

Files = dict[str, list[str]]  # by the part of the fingerprint that they belong to


def base_of(model: str, folder: Path) -> tuple[str, str | None]:
    """The base model's name, and the revision that the adapter asks for."""
    try:
        config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
        name = config["base_model_name_or_path"]
    except (ValueError, LookupError, TypeError):
        name = None
    if not name or not isinstance(name, str):
        raise UserError(f"adapter {model} names no base model; set base_model_name_or_path in its {ADAPTER_CONFIG}")
    # A relative path is from wherever the training ran: most likely here, or a folder above the adapter.
    places = (start / name for start in (Path.cwd(), *(folder / ADAPTER_CONFIG).parents))
    return next((str(place) for place in places if (place / "config.json").is_file()), name), config.get("revision")


def linked(base: Path, base_files: Files, adapter: Path, adapter_files: Files) -> tuple[Path, Files]:
    """The adapter's own files win. If it has a tokenizer, that replaces the base's whole."""
    sources: dict[str, Path] = {ADAPTER_CONFIG: adapter}
    files = {}
    for part, names in base_files.items():
        own = adapter_files[part]
        is_replaced = part == "tokenizer" and {"tokenizer.json", "vocab.json"}.intersection(own)
        origins = dict.fromkeys([] if is_replaced else names, base) | dict.fromkeys(own, adapter)
        files[part] = list(origins)
        sources |= origins
    return _folder_of_links({name: str((origin / name).absolute()) for name, origin in sources.items()}), files


def _folder_of_links(targets: Mapping[str, str]) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    key = hashlib.sha256(json.dumps(targets, sort_keys=True).encode()).hexdigest()[:32]
    folder = cached_assets_path("distsearch", "adapters", key)
    with FileLock(folder / ".lock"):
        for name, target in targets.items():
            if not (folder / name).is_symlink():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).symlink_to(target)
    return folder
