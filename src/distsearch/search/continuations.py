"""From a batch's logits to the few continuations of each row that the host needs. All wide work is on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from distsearch.search.protocol import Codec
from distsearch.search.tree import Floats, Ints

BLOCK = 64


def top(logprobs: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`topk` along the vocabulary, padded with -inf if that is narrower than `count`.

    The best `count` entries lie in the `count` blocks with the highest maxima, so only those are sorted.
    """
    rows, width = logprobs.shape
    if width < count:
        values, tokens = logprobs.sort(descending=True)
        padding = (0, count - width)
        return torch.nn.functional.pad(values, padding, value=-torch.inf), torch.nn.functional.pad(tokens, padding)
    blocks = width // BLOCK
    if blocks < 4 * count:
        values, tokens = logprobs.topk(count)
        return values, tokens
    maxima = logprobs[:, : blocks * BLOCK].unflatten(1, (blocks, BLOCK)).amax(2)
    ids = torch.arange(width, device=logprobs.device)
    best_blocks = maxima.topk(count, sorted=False).indices
    in_best_blocks = (best_blocks[:, :, None] * BLOCK + ids[:BLOCK]).flatten(1)
    candidates = torch.cat([in_best_blocks, ids[blocks * BLOCK :].expand(rows, -1)], dim=1)
    values, places = logprobs.gather(1, candidates).topk(count)
    return values, candidates.gather(1, places)


@dataclass(slots=True)
class Continuations:
    """Token logprobs after some prefixes, best first. Stops end an output; children are all other proposable tokens."""

    stop_logprob: Floats  # [rows, stops]
    stop_token: Ints
    child_logprob: Floats  # [rows, window + 1]: the last column bounds every child outside the window
    child_token: Ints
    _logprobs: torch.Tensor  # [batch, vocabulary], on the device
    _not_children: torch.Tensor
    _first_row: int = 0

    def part(self, start: int, stop: int) -> "Continuations":
        rows = slice(start, stop)
        return Continuations(
            self.stop_logprob[rows],
            self.stop_token[rows],
            self.child_logprob[rows],
            self.child_token[rows],
            self._logprobs,
            self._not_children,
            self._first_row + start,
        )

    def best_children(self, rows: Ints | Sequence[int], count: int) -> tuple[Floats, Ints]:
        """Logprobs and tokens [rows, count], for the rare row that needs more than its window."""
        chosen = torch.as_tensor(rows, device=self._logprobs.device) + self._first_row
        values, tokens = top(self._logprobs[chosen].index_fill_(1, self._not_children, -torch.inf), count)
        return values.cpu().numpy().astype(np.float64), tokens.cpu().numpy()

    def of_token(self, row: int, token: int) -> float:
        return float(self._logprobs[self._first_row + row, token])


class Pruner:
    """Normalises logits and picks each row's best stops and children, without making the host wait."""

    def __init__(self, codec: Codec, window: int, in_place: bool) -> None:
        self._codec = codec
        self._in_place = in_place
        self._window = window
        self._ids: tuple[torch.Tensor, torch.Tensor] | None = None

    def launch(self, logits: torch.Tensor, stops: int) -> "PendingContinuations":
        stop_ids, not_children = self._ids = self._ids or self._special_ids(logits)
        logprobs = torch.log_softmax(logits, 1, out=logits if self._in_place else None)
        stop_logprob, stop_place = logprobs[:, stop_ids].topk(min(stops, len(stop_ids)))
        hidden = logprobs[:, not_children]
        children = top(logprobs.index_fill_(1, not_children, -torch.inf), self._window + 1)
        logprobs.index_copy_(1, not_children, hidden)  # a reference may need any token's logprob
        return PendingContinuations((stop_logprob, stop_ids[stop_place], *children), logprobs, not_children)

    def _special_ids(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        stop_ids = torch.tensor(self._codec.stop_ids)
        is_child = self._codec.proposable(logits.shape[1]).index_fill(0, stop_ids, False)
        return stop_ids.to(logits.device), (~is_child).nonzero()[:, 0].to(logits.device)


class PendingContinuations:
    def __init__(self, tables: Sequence[torch.Tensor], logprobs: torch.Tensor, not_children: torch.Tensor) -> None:
        self._tables = [table.to("cpu", non_blocking=True) for table in tables]
        self._on_device = logprobs, not_children
        self._copied = torch.cuda.current_stream(logprobs.device).record_event() if logprobs.is_cuda else None

    def wait(self) -> Continuations:
        if self._copied is not None:
            self._copied.synchronize()
        stop_logprob, stop_token, child_logprob, child_token = (table.numpy() for table in self._tables)
        return Continuations(
            stop_logprob.astype(np.float64), stop_token, child_logprob.astype(np.float64), child_token, *self._on_device
        )
