"""The key/value slots: how many there are, who has them, and who loses them when they run short.

No search can get stuck. Sources never take the last `max_length` slots, and any node may lose its slot and be computed
again, so there is always room for the chain of nodes that leads to one prefix.
"""

import math
import os
from collections.abc import Callable

import numpy as np
import torch

from distsearch.records import Context, Tuning, UserError
from distsearch.records.memory import CPU_POOL_MB, MB, cpu_pool_mb
from distsearch.search.arrays import NO_INTS, Bools, Ints
from distsearch.search.protocol import Model
from distsearch.search.tree.nodes import NO_NODE, Tree
from distsearch.search.tree.prompts import Prompts, Stretch

CPU_MIN_SLOTS = 16_384  # for large models, as far as a quarter of the memory allows
CPU_MAX_SLOTS = 65_536  # for small ones: more would go unused
GPU_SHARE = 0.6  # of the free memory; the rest is for logits and activations
GPU_MAX_SLOTS = 1_048_576
CROWDED = 2 / 3  # past this share of the pool, young sentences wait and exact searches go depth first
IDLE_SHARE = 1 / 4  # of the pool, at most, for the prompts of finished sentences
NODES_BETWEEN_SWEEPS = 32_768  # at least; more if more survived the last sweep


def pool_slots(model: Model, tuning: Tuning) -> int:
    size = model.slot_cost.bytes
    if tuning.pool_mb is not None:
        return tuning.pool_mb * MB // size
    if on_gpus := {device: share for device, share in model.slot_cost.by_device.items() if device.type == "cuda"}:
        torch.cuda.empty_cache()
        return min(GPU_MAX_SLOTS, *(int(_free_bytes(gpu) * GPU_SHARE) // share for gpu, share in on_gpus.items()))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    useful = max(CPU_POOL_MB * MB, min(CPU_MIN_SLOTS * size, memory // 4))
    most = GPU_MAX_SLOTS if model.device.type == "cuda" else CPU_MAX_SLOTS
    return min(min(useful, cpu_pool_mb(model.weight_bytes) * MB) // size, most)


def _free_bytes(gpu: torch.device) -> int:
    free, total = torch.cuda.mem_get_info(gpu)
    own_share = torch.cuda.get_per_process_memory_fraction(gpu) * total  # workers may share a card
    return min(free, int(own_share) - torch.cuda.memory_reserved(gpu))


class SlotBudget:
    """Each running sentence has a *seat*, which numbers its rows in the tables of the engine and of the model.

    Nodes are not freed one by one. A sweep finds those that searches still hold, and frees the rest all at once.
    """

    def __init__(self, model: Model, tree: Tree, slots: int, seats: int) -> None:
        self.capacity = self._unused = slots
        self.prompts = Prompts()
        self.used = np.zeros(seats, np.int64)  # by each seat's nodes, with those that the next sweep will free
        self.arrival = np.zeros(seats, np.int64)  # by seat; an older sentence has a lower number
        self._held = np.zeros(seats, np.int64)  # by seat, at the last sweep
        self._shared_root = np.zeros(seats, np.int64)  # of a sentence whose nodes may serve another of its searches
        self._tree = tree
        self._reserve = model.codec.max_length
        self._slot_bytes = model.slot_cost.bytes
        self._free_slots = np.arange(slots, 0, -1)
        self._arrivals = self._taken_since_sweep = self._survivors = 0
        self.require(1)

    @property
    def free(self) -> int:
        return self._unused + self.prompts.idle_slots

    @property
    def spare(self) -> int:
        """Slots that the largest sentence could still get, by taking those of the others' nodes."""
        return self.slots_for_nodes - int(self._held.max())

    @property
    def crowded(self) -> bool:
        return bool(self._held.sum() > CROWDED * self.slots_for_nodes)

    @property
    def slots_for_nodes(self) -> int:
        return self.capacity - self.prompts.in_use

    @property
    def sweep_is_due(self) -> bool:
        if self._tree.size - self._survivors > max(self._survivors, NODES_BETWEEN_SWEEPS):
            return True
        room = self.slots_for_nodes
        return self._taken_since_sweep > room // 8 and bool(self.used.sum() > CROWDED * room)

    def require(self, context_slots: int) -> None:
        needed = context_slots + self._reserve
        if needed > self.capacity:
            raise UserError(
                f"the key/value pool holds {self.capacity:,} tokens and a sentence needs {needed:,}: "
                f"set --pool-mb to {math.ceil(needed * self._slot_bytes / MB):,} or more, or lower --max-length"
            )

    def hold(self, context: Context, is_alone: bool, sweep: Callable[[int], None]) -> Stretch | None:
        """The last stretch of a new sentence's context, or None if it must wait for room."""
        self.require(context.slots)
        prompts = self.prompts
        known, new = prompts.hold(context.slot_keys())
        # What sentences have in common aside, they and their nodes may fill half of the pool.
        taken = prompts.in_use - prompts.shared + len(new) + int(self.used.sum())
        fits = 2 * taken <= self.capacity - prompts.shared and len(new) <= self.slots_for_nodes - self._reserve
        if not fits and not is_alone:
            prompts.release(known)
            return None
        if len(new) > self.free:
            sweep(len(new))
        return prompts.extend(known, new, self._take(len(new)).tolist())

    def seat(self, seats: Ints, shared_roots: Ints) -> None:
        self.used[seats] = self._held[seats] = 0
        self._shared_root[seats] = shared_roots
        self.arrival[seats] = self._arrivals + np.arange(len(seats))
        self._arrivals += len(seats)

    def unseat(self, seat: int, context: Stretch) -> None:
        self.used[seat] = self._held[seat] = self._shared_root[seat] = 0
        self.prompts.release(context)

    def may_grow(self, seats: Ints) -> Bools:
        """Of seats in order of arrival: the first, and all others that leave room for those before them."""
        allowed = self.used[seats].cumsum() <= CROWDED * self.slots_for_nodes
        allowed[0] = True
        return allowed

    def give_slots(self, nodes: Ints) -> None:
        self._tree.slot[nodes] = self._take(len(nodes))
        self.used += np.bincount(self._tree.seat[nodes], minlength=len(self.used))

    def forget(self) -> None:
        """After the model has lost what it held."""
        self._evict(self._tree.slot.nonzero()[0])
        self.used[:] = 0
        self.prompts.mark_all_unfilled()

    def sweep(self, held_nodes: Ints, needed: int = 0, pinned_nodes: Ints = NO_INTS) -> None:
        """Free all that no search can use. If that leaves fewer than `needed` slots free, take more from the others."""
        tree = self._tree
        held = tree.with_ancestors(held_nodes)
        is_shared = np.zeros(tree.capacity, bool)
        is_shared[self._shared_root] = True
        is_shared[NO_NODE] = False
        self._evict(((tree.slot > 0) & ~held & ~is_shared[tree.root]).nonzero()[0])
        if self.free < needed:
            self._evict(self._least_useful(held, tree.with_ancestors(pinned_nodes), needed - self.free))
        has_slot = tree.slot > 0
        tree.keep_only(held | has_slot)
        self.used = np.bincount(tree.seat[has_slot], minlength=len(self.used))
        self._held = np.bincount(tree.seat[held], minlength=len(self.used))
        self._taken_since_sweep, self._survivors = 0, tree.size

    def _least_useful(self, held: Bools, pinned: Bools, lacking: int) -> Ints:
        """First the nodes that no search holds, then those of young sentences; of each, the unlikeliest first.

        A child comes before its parent, since it is no likelier and is held only if the parent is.
        """
        tree = self._tree
        nodes = ((tree.slot > 0) & ~pinned).nonzero()[0]
        seniority = np.where(held[nodes], self._arrivals - self.arrival[tree.seat[nodes]], 0)
        order = np.lexsort((-tree.depth[nodes], tree.logprob[nodes], seniority))
        # Take more than is lacking, so that the next sweep is not at the next step.
        unheld = min(np.count_nonzero(seniority == 0), self.capacity // 4)
        return nodes[order[: max(lacking, unheld, self.capacity // 16)]]

    def _evict(self, nodes: Ints) -> None:
        self._give_back(self._tree.slot[nodes])
        self._tree.slot[nodes] = 0

    def _take(self, count: int) -> Ints:
        assert count <= self.free
        too_many = self.prompts.idle_slots - int(IDLE_SHARE * self.capacity)
        if (lacking := max(count - self._unused, too_many if count else 0)) > 0:
            self._give_back(np.array(self.prompts.evict(lacking)))
        self._unused -= count
        self._taken_since_sweep += count
        return self._free_slots[self._unused : self._unused + count][::-1].copy()

    def _give_back(self, slots: Ints) -> None:
        self._free_slots[self._unused : self._unused + len(slots)] = slots[::-1]
        self._unused += len(slots)
