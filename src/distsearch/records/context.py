"""A source sentence as a model reads it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Speech:
    """An audio clip, ready for an encoder."""

    features: Any  # a tensor [frequency bands, frames]
    positions: int  # how many outputs the encoder makes of them


@dataclass(frozen=True, slots=True)
class Context:
    """All that every output of one sentence is conditioned on."""

    encoder_ids: tuple[int, ...]  # empty for a decoder-only or speech model
    decoder_ids: tuple[int, ...]  # the start token and those forced after it, or a decoder-only model's prompt
    source_length: int  # the bare source's tokens plus one for EOS: what the length ratios multiply
    max_length: int  # the setup's, or less if a decoder-only model's prompt leaves fewer positions
    shared: int = 0  # the first so many decoder tokens are the setup's shared prompt, which the model stores once
    speech: Speech | None = None
    members: tuple["Context", ...] = ()  # in an ensemble, each member's own context

    @property
    def encoder_length(self) -> int:
        return self.speech.positions if self.speech else len(self.encoder_ids)

    @property
    def slots(self) -> int:
        """Key/value slots that it fills. The last decoder token is the root of the search tree, so not one of them."""
        if self.members:
            return max(member.slots for member in self.members)
        return self.encoder_length + len(self.decoder_ids) - 1 - self.shared
