"""Whether PyTorch can use the GPU that Ray found, and where a worker's model really is."""

import sys
import warnings

from distsearch.records import UserError


def gpu_problem() -> str | None:
    """Why PyTorch cannot use a GPU here, and the way out. Ray counts GPUs by the driver alone."""
    import torch

    with warnings.catch_warnings(record=True) as complaints:  # PyTorch gives its reason only as a warning
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return None
    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} is a build for CPUs; install one for CUDA"
    reason = f" ({str(complaints[0].message).partition('. ')[0]})" if complaints else ""
    return (
        f"PyTorch {torch.__version__} cannot start CUDA {torch.version.cuda}{reason}; "
        "update the NVIDIA driver, or install a PyTorch for an older CUDA"
    )


def require_gpu() -> None:
    if problem := gpu_problem():
        raise UserError(f"a worker cannot use its GPU: {problem}, or use --device cpu")


def device_in_use() -> str:
    torch = sys.modules.get("torch")
    return str(torch.cuda.get_device_name()) if torch and torch.cuda.is_initialized() else "the CPU"
