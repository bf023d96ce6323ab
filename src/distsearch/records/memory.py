"""The key/value pool's memory. The engine takes it, and the driver counts on it when it places workers."""

import gc
from collections.abc import Mapping
from typing import Any, NamedTuple

MB = 2**20
CPU_POOL_MB = 1024
# PyTorch has a class for its own allocator's failures, but those of CUDA, its libraries and the CPU are plain errors.
_OUT_OF_MEMORY = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED", "can't allocate memory")


class SlotCost(NamedTuple):
    by_device: Mapping[Any, int]  # bytes
    slots_per_row: int = 0  # if a batch must be small beside the pool: the fewest slots for each of its rows

    @property
    def bytes(self) -> int:
        return sum(self.by_device.values())


def cpu_pool_mb(weight_bytes: int) -> int:
    """The most that it takes unless `pool_mb` is given. Large models have large slots, so they may need more."""
    return max(CPU_POOL_MB, weight_bytes // MB)


def is_out_of_memory(error: BaseException) -> bool:
    is_named = type(error).__name__ == "OutOfMemoryError"
    return isinstance(error, RuntimeError) and (is_named or any(words in str(error) for words in _OUT_OF_MEMORY))


def collect_garbage_less_often() -> None:
    """For processes of our own. PyTorch and transformers make a million lasting objects as they load, and Python
    would scan them all many times. Young garbage goes as soon as before."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
