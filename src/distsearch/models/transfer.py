"""Copies to the device for which the host does not wait."""

import torch
from torch import Tensor


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """A GPU copies in the background only from pinned memory. A plain copy would wait for all the work before it."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
