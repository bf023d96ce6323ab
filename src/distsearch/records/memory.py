"""The size of the key/value pool on a CPU. The engine takes it, and the driver counts on it when it places workers."""

MB = 2**20
CPU_POOL_MB = 1024


def cpu_pool_mb(weight_bytes: int) -> int:
    """The most that it takes unless `pool_mb` is given. Large models have large slots, so they may need more."""
    return max(CPU_POOL_MB, weight_bytes // MB)
