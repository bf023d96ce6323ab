"""The protocol for searching a model that does not come from `transformers`."""

from collections.abc import Sequence
from typing import Any, Protocol


class CustomModel(Protocol):
    """Any left-to-right model of outputs given a source."""

    @property
    def stop_ids(self) -> Sequence[int]:
        """The tokens that end an output."""

    def tokenize(self, text: str) -> Sequence[int]:
        """The tokens of a source or a reference, without a stop token."""

    def detokenize(self, token_ids: Sequence[int]) -> str:
        """The text of an output, given without its stop token."""

    def next_logits(self, sources: Sequence[tuple[int, ...]], prefixes: Sequence[tuple[int, ...]]) -> Any:
        """A tensor or array [len(prefixes), vocabulary]: the next token's logits for each source and output prefix.

        A row must depend on its own source and prefix alone. Give -inf to tokens that may never appear.
        """
