"""A source sentence as a model reads it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Context:
    """The tokens that every output of one sentence is conditioned on."""

    encoder_ids: tuple[int, ...]  # empty for a decoder-only model
    decoder_ids: tuple[int, ...]  # the start token and those forced after it, or a decoder-only model's prompt
    source_length: int  # the bare source's tokens plus one for EOS: what the length ratios multiply
    max_length: int  # the setup's, or less if a decoder-only model's prompt leaves fewer positions

    @property
    def slots(self) -> int:
        """Key/value slots that it fills. The last decoder token is the root of the search tree, so not one of them."""
        return len(self.encoder_ids) + len(self.decoder_ids) - 1
