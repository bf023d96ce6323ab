"""Each step's batch is a function of the seed and the step alone, so a resume and any number of workers agree."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from distsearch.training.pairs import TokenPairs

IGNORED = -100
WINDOW = 50  # batches whose pairs are sorted by length together, to save padding
Batch = dict[str, Tensor]


class Batches(torch.utils.data.Dataset[Batch]):
    """Item `step * pieces + piece` is one worker's micro-batch. `start_ids` begin each output and are not scored."""

    def __init__(
        self, pairs: TokenPairs, start_ids: Sequence[int], pad_id: int, *, size: int, pieces: int, steps: int, seed: int
    ) -> None:
        self._pairs, self._start_ids, self._pad_id = pairs, list(start_ids), pad_id
        self._size, self._pieces, self._steps, self._seed = size, pieces, steps, seed
        self._epoch_order = lru_cache(1)(self._shuffled)
        self._window = lru_cache(1)(self._sorted_window)

    def __len__(self) -> int:
        return self._steps * self._pieces

    def __getitem__(self, item: int) -> Batch:
        step, piece = divmod(item, self._pieces)
        return self._padded(self.numbers(step)[piece :: self._pieces])

    def numbers(self, step: int) -> NDArray[np.int64]:
        batches = max(1, min(WINDOW, len(self._pairs) // self._size))  # so that a batch seldom repeats a pair
        window, place = divmod(step, batches)
        return np.asarray(self._window(window, batches)[place])

    def once(self, worker: int, workers: int) -> Iterator[Batch]:
        """One worker's share of all pairs."""
        order = np.argsort(self._pairs.lengths(np.arange(len(self._pairs))), kind="stable")
        size = -(-self._size // self._pieces)
        return (self._padded(order[at : at + size]) for at in range(worker * size, len(order), workers * size))

    def _shuffled(self, epoch: int) -> NDArray[np.uint32]:
        order = np.arange(len(self._pairs), dtype=np.uint32)
        np.random.default_rng([self._seed, 0, epoch]).shuffle(order)
        return order

    def _sorted_window(self, window: int, batches: int) -> NDArray[np.int64]:
        count = batches * self._size
        epochs, places = np.divmod(np.arange(window * count, (window + 1) * count), len(self._pairs))
        drawn = [self._epoch_order(int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
        numbers = np.concatenate(drawn).astype(np.int64)
        by_length = numbers[np.argsort(self._pairs.lengths(numbers), kind="stable")].reshape(batches, self._size)
        return np.random.default_rng([self._seed, 1, window]).permutation(by_length)

    def _padded(self, numbers: NDArray[np.int64]) -> Batch:
        def pad(rows: Iterator[list[int]], value: int) -> Tensor:
            return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)

        pairs, start = [self._pairs[int(number)] for number in numbers], self._start_ids
        sources = pad((source for source, _ in pairs), IGNORED)
        return {
            "input_ids": sources.masked_fill(sources == IGNORED, self._pad_id),
            "attention_mask": (sources != IGNORED).long(),
            # No scored step sees what follows an output, and the source's padding id may be no id of the decoder's.
            "decoder_input_ids": pad((start + target[:-1] for _, target in pairs), start[0]),
            "labels": pad(([IGNORED] * (len(start) - 1) + target for _, target in pairs), IGNORED),
        }
