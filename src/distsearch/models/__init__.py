"""From a `transformers` checkpoint to a decoder step over a pool of key/value slots."""

from distsearch.models.checkpoint import Checkpoint
from distsearch.models.loading import load_checkpoint, preflight

__all__ = ["Checkpoint", "load_checkpoint", "preflight"]
