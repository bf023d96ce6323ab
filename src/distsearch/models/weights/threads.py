"""How many threads PyTorch runs. They wait for each other at every operation, so one without a core stalls them all."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

LOOK_SECONDS = 0.2
SPARE_ENOUGH = 0.6  # of a core, to be worth a thread


class _Threads:
    def __init__(self) -> None:
        self._most = self._chosen = self._fitted = 0
        self._looked_at, self._others_seconds = time.monotonic(), _seconds_of_others()

    def limit(self, asked: int | None) -> None:
        """By default PyTorch's own number, which follows OMP_NUM_THREADS but not a container's quota."""
        current = torch.get_num_threads()
        usual = self._most if current == self._chosen else current
        self._most = asked or (usual if usual == 1 else min(usual, _usable_cores()))
        self._choose(self._most)

    def give_way(self) -> None:
        """Leave other programs the cores that they have lately kept busy."""
        if self._most < 2 or (elapsed := time.monotonic() - self._looked_at) < LOOK_SECONDS:
            return
        seconds = _seconds_of_others()
        spare = len(_own_cores()) - (seconds - self._others_seconds) / elapsed
        self._looked_at, self._others_seconds = self._looked_at + elapsed, seconds
        fits = max(1, min(self._most, math.floor(spare + 1 - SPARE_ENOUGH)))
        self._choose(min(self._most, max(fits, self._fitted or self._most)))  # one busy moment is not worth a change
        self._fitted = fits

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """For a caller's own process, which gets its number back."""
        before = torch.get_num_threads()
        try:
            yield
        finally:
            self._choose(before)
            self._most = self._chosen = 0

    def _choose(self, count: int) -> None:
        if count != torch.get_num_threads():  # each call empties oneDNN's caches
            torch.set_num_threads(count)
        self._chosen = count


def _usable_cores() -> int:
    from joblib import cpu_count  # imported late, as it takes a while

    cores: int = cpu_count()
    return cores


def _own_cores() -> list[int]:
    return list(psutil.Process().cpu_affinity() if psutil.LINUX else range(psutil.cpu_count()))


def _seconds_of_others() -> float:
    """All that other processes have computed so far on the cores that we may use."""
    cores = psutil.cpu_times(percpu=True)
    busy: float = sum(cores[own].user + cores[own].nice + cores[own].system for own in _own_cores() if own < len(cores))
    return busy - time.process_time()


THREADS = _Threads()
