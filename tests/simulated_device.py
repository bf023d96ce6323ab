"""Devices that compute on the CPU, but are as strict as a GPU. They bear the name of PyTorch's `lazy` device."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
CPU = torch.device("cpu")
# Their result, or its shape, is a value that the host must wait for.
READS = (aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select, aten._unique2, aten.is_nonzero)


def device(number):
    return torch.device("lazy", number)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held, device):
        layout = dict(strides=held.stride(), storage_offset=held.storage_offset(), dtype=held.dtype, device=device)
        with torch.inference_mode(False):  # or it could be no view of a weight
            tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        raise RuntimeError("a simulated device is used outside its simulation")


class Simulation(TorchDispatchMode):
    """Refuses an operation on tensors of several devices. `waits` lists those that would have stalled the host."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        target = kwargs.get("device") or next((each.device for each in tensors if isinstance(each, OnDevice)), CPU)
        if target == CPU and not any(isinstance(each, OnDevice) for each in tensors):
            return operation(*args, **kwargs)
        with self:  # so that `to` and `item` are seen as the copies and reads that they are
            if (result := operation.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        devices, name = {each.device for each in tensors if each.dim() or each.device != CPU}, operation.overloadpacket
        if name in (aten._to_copy, aten.copy_):
            target = args[0].device if name is aten.copy_ else target
            waits = CPU in {target, *devices} and not (kwargs.get("non_blocking") or args[2:] == (True,))
        else:
            is_indexing = name in (aten.index, aten.index_put_, aten.index_put)
            # Indices may come from the host, but then they are copied first.
            waits = name in READS or (is_indexing and (CPU in devices or any(map(_is_mask, args[1]))))
            if len(devices - ({CPU} if is_indexing and args[0].device != CPU else set())) > 1:
                raise RuntimeError(f"{operation} mixes {sorted(map(str, devices))}")
        self.waits += [str(operation)] * waits
        plain, options = tree_map_only(OnDevice, lambda each: each.held, (args, kwargs))
        if name is aten.histc:  # only a GPU has it for integers
            plain = plain[0].float(), *plain[1:]
        result = operation(*plain, **options | ({"device": CPU} if "device" in options else {}))
        if target == CPU:
            return args[0] if name is aten.copy_ else result
        result = tree_map_only(torch.Tensor, lambda each: OnDevice(each, target), result)
        return return_and_correct_aliasing(operation, args, kwargs, result) if operation._schema.is_mutable else result


class _FromPython(TorchFunctionMode):
    """Python's numbers become tensors, and tensors lists, where the simulation would not see it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") is not None:
            return function(*args, **kwargs | {"device": CPU}).to(kwargs["device"])
        if function is torch.Tensor.tolist:
            return function(args[0].cpu())
        if function is torch.Tensor.__setitem__ and not isinstance(args[2], torch.Tensor):
            args = *args[:2], args[0].new_full((), args[2])
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], OnDevice):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = args[0], tuple(torch.tensor(part) if isinstance(part, list) else part for part in index), *args[2:]
        return function(*args, **kwargs)


def _is_mask(index):
    return index is not None and index.dtype == torch.bool


@contextmanager
def simulated():
    with _FromPython(), Simulation() as simulation:
        yield simulation
