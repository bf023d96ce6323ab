"""From a `transformers` checkpoint to a decoder step over a pool of key/value slots."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distsearch.models.checkpoint import Checkpoint, load_checkpoint, preflight

__all__ = ["Checkpoint", "load_checkpoint", "preflight"]


def __getattr__(name: str) -> Any:
    """Imports on demand, so that `audit` can read a checkpoint without importing our ways to run it."""
    if name not in __all__:
        raise AttributeError(name)
    from distsearch.models import checkpoint

    return getattr(checkpoint, name)
