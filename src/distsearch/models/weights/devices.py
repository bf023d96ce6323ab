"""Where a model runs, and at what precision."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from distsearch.models.swaps import Swap, swapped
from distsearch.models.weights.threads import THREADS
from distsearch.records import UserError


def choose_device(name: str) -> torch.device:
    return choose_devices(name, 1)[0]


def choose_devices(name: str, gpus: int) -> list[torch.device]:
    """The CPU, or so many GPUs from the named one on."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return [torch.device("cpu")]
    index = int(name.partition(":")[2] or 0)
    if index + gpus > (count := torch.cuda.device_count()):
        raise UserError(f"device {name} was asked for, but PyTorch sees {count} GPUs: use --device cpu or auto")
    return [torch.device("cuda", index + number) for number in range(gpus)]


def devices_to_hold(size: int, first: torch.device) -> list[torch.device]:
    """As few GPUs as hold so many bytes, or all that there are."""
    if first.type != "cuda":
        return [first]
    needed = math.ceil(size / torch.cuda.get_device_properties(first).total_memory)
    return choose_devices(str(first), min(needed, torch.cuda.device_count() - first.index))


def configure_torch(device: torch.device, dtype: str, threads: int | None) -> None:
    """The thread count and the current GPU."""
    if dtype == "tf32" and device.type != "cuda":
        raise UserError("tf32 needs a GPU: use --dtype float32 or bfloat16")
    if threads or device.type == "cpu":
        THREADS.limit(threads)
    if device.type == "cuda":
        torch.cuda.set_device(device)


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Float32 products and convolutions round only if `dtype` is tf32. The caller's own switches are put back."""
    backends: Any = torch.backends
    on_gpu, on_cpu = (backends.cuda.matmul, backends.cudnn.conv), (backends.mkldnn.matmul, backends.mkldnn.conv)
    before = [(switch, switch.fp32_precision) for switch in (*on_gpu, *on_cpu)]
    try:
        for switch, _ in before:
            switch.fp32_precision = "tf32" if dtype == "tf32" and switch in on_gpu else "ieee"
        yield
    finally:
        for switch, value in before:
            switch.fp32_precision = value


@contextmanager
def running(dtype: str, layers: Sequence[Swap] = ()) -> Iterator[None]:
    """Around each use of a model, with the stand-ins for its layers."""
    THREADS.give_way()
    with swapped(layers), precision(dtype):
        yield


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """A GPU copies in the background only from pinned memory. A plain copy would wait for all the work before it."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def place(model: Any, devices: Sequence[torch.device]) -> Any:
    """Deal the layers out in order, so that the devices hold about equal weights. All else goes to the first."""
    stacks = _stacks(model) if len(devices) > 1 else []
    layers = [layer for stack in stacks for layer in stack]
    dealt, homes = _bytes(model) - sum(map(_bytes, layers)), {}
    for layer in layers:
        homes[layer] = devices[min(len(devices) * (dealt + _bytes(layer) // 2) // _bytes(model), len(devices) - 1)]
        dealt += _bytes(layer)
    if set(devices[1:]) - set(homes.values()):
        raise UserError(f"this model has too few layers to lie across {len(devices)} GPUs: give each worker fewer")
    for layer, home in homes.items():
        layer.register_forward_pre_hook(partial(_bring_inputs, home), with_kwargs=True)
    for stack in stacks:
        stack[-1].register_forward_hook(lambda _, __, output: _moved(output, devices[0]))
    # Each part goes straight to its own device, since no one device may have room for all.
    device_of = {part: home for layer, home in homes.items() for part in layer.modules()}
    for part in model.modules():
        part._apply(partial(Tensor.to, device=device_of.get(part, devices[0])), recurse=False)
    return model


def _stacks(module: Any) -> list[Any]:
    """The outermost lists of layers."""
    if isinstance(module, torch.nn.ModuleList) and len(module):
        return [module]
    return [stack for child in module.children() for stack in _stacks(child)]


def _bytes(module: Any) -> int:
    return sum(weight.nbytes for weight in module.parameters())


def _bring_inputs(device: torch.device, _: Any, args: Any, kwargs: Any) -> Any:
    return _moved((args, kwargs), device)


def _moved(values: Any, device: torch.device) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device), values)
