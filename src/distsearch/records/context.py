"""A source sentence as a model reads it."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Speech:
    """An audio clip, ready for an encoder."""

    features: Any  # a tensor [frequency bands, frames]
    positions: int  # how many outputs the encoder makes of them

    @property
    def identity(self) -> bytes:
        return hashlib.sha256(self.features.numpy().tobytes()).digest()


@dataclass(frozen=True, slots=True)
class Context:
    """All that every output of one sentence is conditioned on."""

    encoder_ids: tuple[int, ...]  # empty for a decoder-only or speech model
    decoder_ids: tuple[int, ...]  # the start token and those forced after it, or a decoder-only model's prompt
    source_length: int  # the bare source's tokens plus one for EOS: what the length ratios multiply
    max_length: int  # the setup's, or less if a decoder-only model's prompt leaves fewer positions
    variant: int = 0  # prompts share no slot unless this is equal, since longrope reads a long one's start differently
    speech: Speech | None = None
    members: tuple["Context", ...] = ()  # in an ensemble, each member's own context
    stored: int = 0  # for `Model.start`: so many of its first slots are shared, and hold their tokens already

    @property
    def encoder_length(self) -> int:
        return self.speech.positions if self.speech else len(self.encoder_ids)

    @property
    def slots(self) -> int:
        """Key/value slots that it fills. The last decoder token is the root of the search tree, so not one of them."""
        if self.members:
            return max(member.slots for member in self.members)
        return self.encoder_length + len(self.decoder_ids) - 1

    def slot_keys(self) -> tuple[Hashable, ...]:
        """One for each slot. As far as two contexts' keys are equal, so is what their slots hold."""
        if self.members:
            return tuple(zip_longest(*(member.slot_keys() for member in self.members)))
        keys: list[Hashable] = [None] * self.encoder_length
        keys += self.decoder_ids[:-1]
        if keys:  # each of an encoder's outputs depends on the whole source
            keys[0] = keys[0], self.variant, self.speech.identity if self.speech else self.encoder_ids
        return tuple(keys)
