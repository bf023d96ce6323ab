"""Takes the tokens that a generation config bans out of a batch's logits, before the softmax."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from distsearch.models.text.codec import TextCodec
from distsearch.models.weights.devices import upload
from distsearch.records import Context

_NO_TOKEN = -1


class Bans:
    def __init__(self, codec: TextCodec, width: int, device: torch.device) -> None:
        self._everywhere, self._first = (
            torch.tensor([token for token in tokens if 0 <= token < width], dtype=torch.long, device=device)
            for tokens in (codec.banned_ids, codec.banned_first_ids)
        )
        phrases = [phrase for phrase in codec.banned_phrases if phrase[-1] < width]
        self._reach = max(map(len, phrases), default=1) - 1  # how many earlier tokens can matter
        self._leads = np.array([self._tail(phrase[:-1]) for phrase in phrases], np.int32)
        self._ends = np.array([phrase[-1] for phrase in phrases], np.int64)

    def allocate(self, slots: int, seats: int) -> None:
        self._tail_of_slot, self._tail_of_seat = (np.zeros((count, self._reach), np.int32) for count in (slots, seats))

    def start(self, seats: Sequence[int], contexts: Sequence[Context]) -> None:
        for seat, context in zip(seats, contexts, strict=True) if self._reach else ():
            self._tail_of_seat[seat] = self._tail(context.decoder_ids)  # as in `generate`, a phrase may start there

    def apply(self, rows: Tensor, logits: Tensor) -> None:
        """`rows` are those of `Model.step`."""
        logits.index_fill_(1, self._everywhere, -torch.inf)
        width = logits.shape[1]
        if len(self._first):
            roots = upload((rows[4] == 0).nonzero(), logits.device)
            logits.view(-1).index_fill_(0, (roots * width + self._first).flatten(), -torch.inf)
        if self._reach:
            seat, slot, parent, token, depth = rows.numpy()
            tails = np.column_stack([self._tail_of_slot[parent, 1:], token])
            self._tail_of_slot[slot] = tails = np.where(depth[:, None] == 0, self._tail_of_seat[seat], tails)
            row, phrase = ((tails[:, None] == self._leads) | (self._leads == _NO_TOKEN)).all(2).nonzero()
            cells = upload(torch.from_numpy(row * width + self._ends[phrase]), logits.device)
            logits.view(-1).index_fill_(0, cells, -torch.inf)

    def _tail(self, tokens: Sequence[int]) -> list[int]:
        return [*[_NO_TOKEN] * self._reach, *tokens][-self._reach :]
