"""How many slots there are, and who may take them.

No search can get stuck. The oldest sentence may take all but a reserve of `max_length` slots, and then still extend
one chain of nodes into that reserve, which is all that depth-first search or a recomputing beam needs. Younger
sentences leave a third of the pool free, so that the oldest seldom has to go one node at a time.
"""

import math
import os

import torch

from distsearch.records import Context, Tuning, UserError
from distsearch.search.base import Offer
from distsearch.search.protocol import Model
from distsearch.search.tree import Tree

MB = 2**20
CPU_POOL_BYTES = 1024 * MB
CPU_MIN_SLOTS = 16_384  # for large models, as far as a quarter of the memory allows
CPU_MAX_SLOTS = 65_536  # for small ones: more would go unused
GPU_SHARE = 0.6  # of the free memory; the rest is for logits and activations
GPU_MAX_SLOTS = 1_048_576
OPEN_NODES_PER_ROW = 64  # beyond this, scanning a frontier costs more than best-first order saves


def pool_slots(model: Model, tuning: Tuning) -> int:
    if tuning.pool_mb is not None:
        return tuning.pool_mb * MB // model.slot_bytes
    if model.device.type == "cuda":
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info(model.device)
        own_share = torch.cuda.get_per_process_memory_fraction(model.device) * total  # workers may share a card
        free = min(free, int(own_share) - torch.cuda.memory_reserved(model.device))
        return min(int(free * GPU_SHARE) // model.slot_bytes, GPU_MAX_SLOTS)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    size = max(CPU_POOL_BYTES, min(CPU_MIN_SLOTS * model.slot_bytes, memory // 4))
    return min(size // model.slot_bytes, CPU_MAX_SLOTS)


class SlotBudget:
    def __init__(self, model: Model, slots: int, window: int, batch_size: int) -> None:
        self.tree = Tree(slots, window)
        self.max_open = OPEN_NODES_PER_ROW * batch_size
        self._reserve = model.codec.max_length
        self._slot_bytes = model.slot_bytes
        self._kept_for_oldest = max(self._reserve, slots // 3)
        self.keep_above = max(self._reserve, slots // 6)  # with fewer free slots, beams drop nodes and recompute them
        self.require(1)

    def require(self, context_slots: int) -> None:
        needed = context_slots + self._reserve
        if needed > self.tree.capacity:
            raise UserError(
                f"the key/value pool holds {self.tree.capacity:,} tokens and a sentence needs {needed:,}: "
                f"set --pool-mb to {math.ceil(needed * self._slot_bytes / MB):,} or more, or lower --max-length"
            )

    def admits(self, context: Context) -> bool:
        """Whether a sentence may join those that are running."""
        return self.tree.free - context.slots >= max(self._reserve, self.tree.capacity // 2)

    def offer(self, rows: int, *, oldest: bool, busy: bool) -> Offer:
        free = self.tree.free
        slots = free - (self._reserve if oldest else self._kept_for_oldest)
        return Offer(rows, slots, pool_has_room=free > self._kept_for_oldest, may_use_reserve=oldest, busy=busy)
