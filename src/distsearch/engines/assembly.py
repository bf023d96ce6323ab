"""The one place that builds an engine. Importing it loads PyTorch."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from distsearch.engines.attending import AttendingEngine
from distsearch.models.checkpoint import load_checkpoint, load_with_preflight
from distsearch.models.cross_attention import CrossAttention
from distsearch.records import Decoding, Tuning
from distsearch.search import Engine
from distsearch.search.protocol import Model


def assemble(model: Model, decoding: Decoding, tuning: Tuning) -> Engine:
    """An engine over any model that is bound to `decoding`: loaded from a folder, wrapped, or the user's own."""
    return Engine(model, decoding, tuning)


class LoadedModel:
    """A checkpoint in memory. Setups that share its files and dtype can each have an engine over it, in turn.

    Given `preflight`, the sources to be searched, it refuses bad settings and logs warnings before it reads weights.
    """

    def __init__(
        self, folder: Path, decoding: Decoding, tuning: Tuning, preflight: Sequence[str] | None = None
    ) -> None:
        self._folder = folder
        self._attention: CrossAttention | None = None  # a second copy of the model, made once a setup wants attention
        if preflight is None:
            self.checkpoint = load_checkpoint(folder, decoding.dtype, tuning)
        else:
            self.checkpoint = load_with_preflight(folder, decoding, tuning, preflight)

    def engine(self, decoding: Decoding, tuning: Tuning, *, lazy_memory: bool = False) -> Engine:
        return assemble(self.checkpoint.bind(decoding, lazy_memory=lazy_memory), decoding, tuning)

    def attending_engine(self, decoding: Decoding, tuning: Tuning) -> AttendingEngine:
        """An engine that also serves `Task.attention`."""
        model = self.checkpoint.bind(decoding)
        # Load this copy first, since the engine sizes its pool from the memory that is left.
        self._attention = self._attention or CrossAttention(self._folder, decoding.dtype, self.checkpoint.device)
        return AttendingEngine(assemble(model, decoding, tuning), partial(self._attention, model.codec))
