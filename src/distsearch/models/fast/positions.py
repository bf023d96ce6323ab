"""Rows of one batch lie at different positions. Most models take `position_ids`, and two kinds need more."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from distsearch.models.inputs import model_inputs
from distsearch.models.sizes import MAX_POSITIONS, output_positions, rotation_switches
from distsearch.models.swaps import Swap, until
from distsearch.records import Context


class Positions:
    def __init__(self, model: Any, sample: Context, encoded: Any) -> None:
        self.long_from = min(rotation_switches(model.config), default=MAX_POSITIONS)
        rotaries = [module for module in model.modules() if type(module).__name__.endswith("RotaryEmbedding")]
        self._long_ropes = rotaries if self.long_from < MAX_POSITIONS else []
        self._tables: dict[Any, Tensor] = {}
        # BART and its kin give all rows one position, the length of their cache. So look theirs up in a table.
        if isinstance(embedding := getattr(model.get_decoder(), "embed_positions", None), torch.nn.Module):
            word = (sample.encoder_ids or sample.decoder_ids)[0]  # the padding id may have no position
            row = [word] * min(output_positions(model.config) or MAX_POSITIONS, MAX_POSITIONS)
            with until(embedding) as arguments:
                model(**model_inputs(model, [sample], [row], encoded=encoded), use_cache=False)
            self._tables[embedding] = embedding(*arguments[0], **arguments[1]).view(len(row), -1)

    def swaps(self, positions: Tensor, is_long: Tensor) -> list[Swap]:
        """Both are [sequences, tokens]. `is_long` marks those whose prompt has more than `long_from` tokens."""
        swaps: list[Swap] = [
            (each, "forward", partial(_look_up, table, positions)) for each, table in self._tables.items()
        ]
        return swaps + [(each, "forward", partial(self._rotations, each.forward, is_long)) for each in self._long_ropes]

    def _rotations(
        self, rotary: Callable[..., Any], is_long: Tensor, x: Tensor, position_ids: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, ...]:
        """longrope goes by the highest position in the batch, but each row must go by its own prompt."""
        short = rotary(x, position_ids.clamp(max=self.long_from - 1), *args, **kwargs)
        long = rotary(x, torch.nn.functional.pad(position_ids, (0, 1), value=self.long_from), *args, **kwargs)
        return tuple(torch.where(is_long[..., None], a[:, :-1], b) for a, b in zip(long, short, strict=True))


def _look_up(table: Tensor, positions: Tensor, *_: Any, **__: Any) -> Tensor:
    return table[positions]
