"""The one place that builds an engine. Importing it loads PyTorch."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from distsearch.engines.attending import AttendingEngine
from distsearch.models.checkpoint import load_checkpoint
from distsearch.models.cross_attention import AttentionReader
from distsearch.models.ensemble import joined
from distsearch.models.refusals import preflight_members
from distsearch.models.weights.devices import choose_devices
from distsearch.models.weights.loading import load_text_side
from distsearch.models.weights.stamps import Stamps
from distsearch.records import Decoding, Tuning
from distsearch.runs.clips import Clips
from distsearch.search.engine import Engine
from distsearch.search.protocol import Model

log = logging.getLogger(__name__)


def assemble(model: Model, decoding: Decoding, tuning: Tuning) -> Engine:
    """An engine over any model that is bound to `decoding`: loaded from a folder, wrapped, or the user's own."""
    return Engine(model, decoding, tuning)


class LoadedModel:
    """A checkpoint or an ensemble in memory. Setups that share its files and dtype can each have an engine, in turn.

    Given `preflight`, the sources to be searched, it refuses bad settings and logs warnings before it reads weights.
    With `gpus` above 1, each model lies across so many.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        decoding: Decoding,
        tuning: Tuning,
        preflight: Sequence[str] | None = None,
        *,
        gpus: float | None = None,
    ) -> None:
        self._folders, self._stamps, self._gpus = folders, Stamps(folders), math.ceil(gpus or 1)
        self._attention: AttentionReader | None = None  # a second copy of the model, made once a setup wants attention
        tokenizers = [None] * len(folders)
        if preflight is not None:
            text_sides = [load_text_side(folder) for folder in folders]
            for warning in preflight_members(text_sides, decoding, preflight):
                log.warning("%s", warning)
            tokenizers = [tokenizer for tokenizer, _, _ in text_sides]
        with self._stamps.unchanged():
            self._members = [
                load_checkpoint(folder, decoding.dtype, tuning, tokenizer, self._gpus)
                for folder, tokenizer in zip(folders, tokenizers, strict=True)
            ]

    def bind(self, decoding: Decoding, clips: Clips, *, lazy_memory: bool = False) -> Model:
        """`clips` serves a speech model."""
        return joined([each.bind(decoding, lazy_memory=lazy_memory, read_clip=clips.read) for each in self._members])

    def engine(self, decoding: Decoding, tuning: Tuning, clips: Clips, *, lazy_memory: bool = False) -> Engine:
        return assemble(self.bind(decoding, clips, lazy_memory=lazy_memory), decoding, tuning)

    def attending_engine(self, decoding: Decoding, tuning: Tuning) -> AttendingEngine:
        """An engine that also serves `Task.attention`."""
        model = self._members[0].bind(decoding)
        # Load this copy first, since the engine sizes its pool from the memory that is left.
        if not self._attention:
            devices = choose_devices(tuning.device, self._gpus)
            with self._stamps.unchanged():
                self._attention = AttentionReader(self._folders[0], decoding.dtype, devices)
        return AttendingEngine(assemble(model, decoding, tuning), partial(self._attention, model.codec))
