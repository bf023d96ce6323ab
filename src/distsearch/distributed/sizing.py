"""How large a worker is, and how many the machine or the cluster holds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from distsearch.records import Tuning, UserError
from distsearch.records.memory import MB, cpu_pool_mb
from distsearch.runs.job import Job

Resources = Mapping[str, float]  # of one node, by Ray's names: CPU, GPU and memory

_WORKER_BYTES = 2**30  # beside its weights and its pool
_GPU_WORKER_THREADS = 4


@dataclass(frozen=True)
class Sizing:
    tuning: Tuning  # as a worker sees it
    cpus: int  # asked of Ray for each worker
    gpus: float
    memory: int  # expected of a CPU worker
    count: int | None  # None: follow the cluster

    def capacity(self, nodes: Sequence[Resources]) -> int:
        def fit(node: Resources) -> float:
            by_cpu = node.get("CPU", 0) / self.cpus if self.cpus else float("inf")
            if self.gpus:
                gpus = int(node.get("GPU", 0))
                return min(by_cpu, gpus // self.gpus if self.gpus > 1 else gpus * int(1 / self.gpus + 1e-6))
            return min(by_cpu, max(1, node.get("memory", 0) / self.memory))

        return sum(int(fit(node)) for node in nodes)

    def wanted(self, nodes: Sequence[Resources]) -> int:
        """One more than fits, on a cluster: the worker that waits is what makes an autoscaler add a node."""
        return self.count or self.capacity(nodes) + 1

    def reserved_memory(self, nodes: Sequence[Resources]) -> int:
        """Bytes to ask for each worker, or Ray would place them by cores alone. It never exceeds the largest node."""
        largest = max((node.get("memory", 0) for node in nodes if node.get("CPU", 0) >= self.cpus), default=0)
        return int(min(self.memory, largest)) if self.cpus and not self.gpus else 0

    def describe(self) -> str:
        return " and ".join(f"{amount:g} {kind}" for amount, kind in ((self.gpus, "GPU"), (self.cpus, "CPU")) if amount)


def size_workers(job: Job, nodes: Sequence[Resources], model_bytes: int, sentences: int, local: bool) -> Sizing:
    cpus, gpus = (int(sum(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU"))
    tuning = replace(job.tuning, device=job.tuning.device.partition(":")[0])  # Ray shows a worker only its own GPUs
    # A cluster with nothing to compute on is waiting for its autoscaler, and GPUs are the default.
    on_gpu = tuning.device == "cuda" or job.gpus_per_worker or (tuning.device == "auto" and (gpus or not cpus))
    # A checkpoint in half precision takes twice its size once it is loaded in float32.
    sizing = Sizing(
        tuning=replace(tuning, threads=tuning.threads or 1, device="cuda" if on_gpu else "cpu"),
        cpus=tuning.threads or 1,
        gpus=(job.gpus_per_worker or 1) if on_gpu else 0,
        memory=_WORKER_BYTES + 2 * model_bytes + (tuning.pool_mb or cpu_pool_mb(2 * model_bytes)) * MB,
        count=job.workers,
    )
    if not local:
        return sizing

    if on_gpu:
        fitting = replace(sizing, cpus=0).capacity(nodes)
        if fitting < (job.workers or 1):
            raise UserError(
                f"{job.workers or 1} worker(s) with {sizing.gpus:g} GPU each do not fit this machine's {gpus} GPU(s); "
                "use --device cpu, fewer --workers or a smaller --gpus-per-worker"
            )
    else:
        fitting = max(1, sizing.capacity(nodes))
    count = min(job.workers or fitting, sentences)
    stated = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    most = int(stated) if stated.isdecimal() else _GPU_WORKER_THREADS if on_gpu else cpus
    threads = tuning.threads or max(1, min(cpus // count, most))
    # The instance is ours alone, so Ray need not count CPUs, and --workers may exceed them.
    return replace(sizing, tuning=replace(sizing.tuning, threads=threads), cpus=0, count=count)
