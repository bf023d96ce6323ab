"""The part of this machine that we were given, by Slurm, `taskset` or a container. Ray itself would take it all."""

import os
from dataclasses import dataclass

import joblib

_OVERHEAD_BYTES = 3 * 2**29  # for the driver, the reducer and Ray's own processes


@dataclass(frozen=True)
class Allocation:
    """None means that nothing narrows the machine, and Ray finds the amount."""

    cpus: int | None
    memory: int | None  # bytes that are left for workers
    gpus: int | None


def under_slurm() -> bool:
    """SLURM_JOB_ID would not do: `salloc` sets it on the login node too."""
    return "SLURM_CPUS_ON_NODE" in os.environ


def _slurm(name: str) -> int:
    return int(os.environ.get(f"SLURM_{name}") or 0)


def own_allocation() -> Allocation:
    machine = os.cpu_count() or 1
    cpus = joblib.cpu_count()
    if not under_slurm():
        return Allocation(cpus if cpus < machine else None, None, None)
    # Slurm's variables count even where the site does not enforce them.
    cpus = min(cpus, _slurm("CPUS_ON_NODE"))
    megabytes = (
        _slurm("MEM_PER_NODE")
        or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
        or _slurm("MEM_PER_GPU") * _slurm("GPUS_ON_NODE")
    )
    memory = max(megabytes * 2**20 - _OVERHEAD_BYTES, 2**28) if megabytes else None
    # Slurm names a job's GPUs in this variable. A job that has none may still be able to see those of other jobs.
    return Allocation(cpus, memory, None if "CUDA_VISIBLE_DEVICES" in os.environ else 0)
