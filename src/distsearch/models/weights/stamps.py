"""Noticing that a checkpoint was written over between the time that it was fingerprinted and the end of loading."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from distsearch.records import UserError

_FILES = ("*.safetensors", "*.bin", "*config.json", "*.index.json", "tokenizer*")


class Stamps:
    """What the file system says of some checkpoints' files. No program can write to one and keep its change time."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._first = {folder: _stamps(folder) for folder in folders}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Whatever is read inside is what was there when these were taken."""
        try:
            yield
        finally:  # a file that is half written may also fail to load
            for folder, first in self._first.items():
                if _stamps(folder) != first:
                    raise UserError(
                        f"the model in {folder} changed while it was read; search a copy that stays as it is"
                    )


def _stamps(folder: Path) -> dict[Path, tuple[int, ...]]:
    found = {path: path.stat() for pattern in _FILES for path in folder.glob(pattern) if path.exists()}
    return {path: (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in found.items()}
