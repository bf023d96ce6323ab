"""Which of a checkpoint's files `transformers` loads. Just these are fetched and fingerprinted."""

import json
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from distsearch.records import UserError

ListFolder = Callable[[str], Iterable[str]]  # from a subfolder, or "" for the top, to the names of its files
Read = Callable[[str], bytes]

CONFIG = ("config.json", "generation_config.json")
TOKENIZER = (
    *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
    *("*vocab*.json", "vocab.txt", "merges.txt", "*.model", "*.spm", "*.tiktoken"),
    *("bpe.codes", "dict.txt", "prophetnet.tokenizer", "tekken.json", "tokenizer.model.*", "byte_maps.json"),
    *("emoji.json", "normalizer.json", "word_pronunciation.json", "word_shape.json"),
)
_AUDIO_CONFIG = ("preprocessor_config.json", "processor_config.json")
_TEMPLATES = "additional_chat_templates"
# Each in the order that transformers prefers them.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_CONFIG = "adapter_config.json"


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    return sorted(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))


def loaded_files(model: str, list_folder: ListFolder, read: Read) -> dict[str, list[str]]:
    """By the part of the fingerprint that they belong to. An adapter may come without its base model."""
    names = set(list_folder(""))
    is_whole = "config.json" in names
    if not is_whole and ADAPTER_CONFIG not in names:
        raise _lacks(model, "config.json")
    weights = _weights(model, names, list_folder, read) if is_whole else []
    if ADAPTER_CONFIG in names:
        if not (adapters := [name for name in _ADAPTER_WEIGHTS if name in names]):
            raise _lacks(model, f"weights for its adapter ({_ADAPTER_WEIGHTS[0]})")
        weights += [ADAPTER_CONFIG, adapters[0]]
    templates = [f"{_TEMPLATES}/{name}" for name in matching(list_folder(_TEMPLATES), ["*.jinja"])]
    config = matching(names, (*CONFIG, *_AUDIO_CONFIG) if is_whole and hears(read("config.json")) else CONFIG)
    return {"weights": weights, "tokenizer": matching(names, TOKENIZER) + templates, "config": config}


def hears(config: bytes) -> bool:
    """Whether this config.json is a speech model's."""
    try:
        return bool(json.loads(config).get("model_type") == "whisper")
    except (ValueError, AttributeError):
        return False  # loading the model will say that the file is damaged


def _weights(model: str, names: set[str], list_folder: ListFolder, read: Read) -> list[str]:
    def require(name: Any) -> str:
        path = PurePosixPath(str(name))
        if path.is_absolute() or ".." in path.parts:
            raise UserError(f"model {model} names weights outside its folder ({name}); copy them into it")
        if path.name not in (names if len(path.parts) == 1 else list_folder(str(path.parent))):
            raise _lacks(model, f"weights ({name})")
        return str(path)

    def field(name: str, key: str) -> Any:
        try:
            return json.loads(read(name)).get(key)
        except (ValueError, AttributeError):
            return None  # loading the model will say that the file is damaged

    usual = next((name for name in _WEIGHTS if name in names), _WEIGHTS[0])
    first = require(field("config.json", "transformers_weights") or usual)
    shards = field(first, "weight_map") or {} if first.endswith(".index.json") else {}
    return [first, *map(require, sorted(set(shards.values())))]


def _lacks(model: str, what: str) -> UserError:
    return UserError(f"model {model} has no {what}; give a checkpoint written by transformers' save_pretrained")
