"""All that the search knows of a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from distsearch.constraints.spelling import Spelling
from distsearch.records import Context
from distsearch.records.fields import Fields
from distsearch.records.memory import SlotCost

if TYPE_CHECKING:
    import torch


class Codec(Protocol):
    """Text to tokens and back, and the bounds of the search space."""

    @property
    def max_length(self) -> int: ...

    @property
    def stop_ids(self) -> Sequence[int]: ...

    def proposable(self, width: int) -> "torch.Tensor":
        """Which of `width` logits may appear in an output."""

    def warnings(self, sources: Sequence[str]) -> list[str]:
        """What the user should know of how the model reads these."""

    def with_fields(self, fields: Fields) -> "Codec":
        """For one line, whose prompt holds these."""

    def encode_source(self, source: str) -> Context:
        """Raises Unsearchable if the source is past the model's limit."""

    def encode_output(self, source: str, text: str) -> tuple[int, ...]:
        """Its usual tokens, and a stop."""

    def decode(self, token_ids: Sequence[int]) -> str:
        """The text of an output. An open-ended one may lack its stop token."""

    def spelling(self, source: str) -> Spelling:
        """The same for all sentences; one is given for a model that must be run to learn its vocabulary's size."""


class Model(Protocol):
    """A decoder that keeps what it computed for each prefix in a numbered slot."""

    @property
    def codec(self) -> Codec: ...

    @property
    def device(self) -> "torch.device": ...

    @property
    def slot_cost(self) -> SlotCost: ...

    @property
    def weight_bytes(self) -> int: ...

    def allocate(self, slots: int, seats: int) -> None:
        """Make room for this many prefixes, and for `seats` sentences at once. Slot 0 is never a prefix.

        A second call drops all that the model holds.
        """

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        """Read new sentences. Each may keep `context.slots` slots until its seat is given to another.

        Its first `context.stored` are those of a sentence before it, in this call or an earlier one.
        """

    def step(self, rows: "torch.Tensor") -> "torch.Tensor":
        """Next-token logits [rows, vocabulary] in float32, the caller's to overwrite until the next step.

        `rows` is [5, rows] on the host: each prefix's seat, slot, parent's slot, last token and depth.
        The empty prefix has depth 0, and the context's last decoder token as its own.
        """
