"""The size of the key/value pool on a CPU. The engine takes it, and the driver counts on it when it places workers."""

MB = 2**20
CPU_POOL_MB = 1024


def cpu_pool_mb(weight_bytes: int) -> int:
    """Unless `pool_mb` is given. A larger model has larger slots, so it gets half as much as its weights take."""
    return max(CPU_POOL_MB, weight_bytes // 2 // MB)
