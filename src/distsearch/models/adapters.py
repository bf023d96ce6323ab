"""A model with LoRA adapters, seen as the plain model and the low-rank factors that add to its weights."""

import sys
from typing import Any

import torch
from torch import Tensor

from distsearch.models.alterations import is_intercepted

_FACTORS = "low_rank_factors"


def plain_view(module: Any) -> Any:
    """A tree of modules that shares `module`'s weights, with PEFT's wrappers replaced by what they wrap.

    It is for reading weights, never for running. A wrapper that does more than plain LoRA stays, as an alteration.
    """
    if "peft" not in sys.modules:
        return module
    module = _unwrapped(module)
    children = {name: child if child is None else plain_view(child) for name, child in module._modules.items()}
    return module if children == module._modules else _twin(module, _modules=children)


def low_rank_factors(module: Any, matrix: Tensor) -> tuple[Tensor, Tensor]:
    """For a module of a `plain_view`: [outputs, rank] and [rank, inputs] in float32. The rank may be 0."""
    ups, downs = [matrix[:, :0].float()], [matrix[:0].float()]
    for up, down, scale in vars(module).get(_FACTORS, ()):
        ups.append(up.detach().float() * scale)
        downs.append(down.detach().float())
    return torch.cat(ups, dim=1), torch.cat(downs)


def adapter_switches(view: Any) -> list[Any]:
    """Which weights a `plain_view` uses, and how strongly. That can change while no weight does."""
    factors = (each for module in view.modules() for each in vars(module).get(_FACTORS, ()))
    return [*(weight.data_ptr() for weight in view.parameters()), *((up.data_ptr(), scale) for up, _, scale in factors)]


def _unwrapped(module: Any) -> Any:
    if not type(module).__module__.startswith("peft.") or is_intercepted(module):
        return module
    import peft
    from peft.tuners import lora

    if isinstance(module, peft.PeftModel):
        is_lora = type(module.base_model) is peft.LoraModel and not is_intercepted(module.base_model)
        return module.get_base_model() if is_lora else module
    if type(module) is peft.utils.ModulesToSaveWrapper:
        names = [] if module.disable_adapters else module.active_adapters
        is_replaced = names and all(name in module.modules_to_save for name in names)
        return module.modules_to_save[names[0]] if is_replaced else module.original_module
    if type(module) in (lora.Linear, lora.Embedding) and (factors := _factors(module)) is not None:
        return _twin(module.base_layer, **{_FACTORS: factors})
    return module


def _factors(layer: Any) -> list[tuple[Tensor, Tensor, float]] | None:
    """None for variants such as DoRA."""
    active = [] if layer.disable_adapters or layer.merged else layer.active_adapters
    if any(name in layer.lora_variant for name in active) or any(map(is_intercepted, layer.modules())):
        return None
    factors = []
    for name in active:
        if name in layer.lora_A:
            up, down = layer.lora_B[name], layer.lora_A[name]
            if any(type(part) is not torch.nn.Linear or part.bias is not None for part in (up, down)):
                return None
            factors.append((up.weight, down.weight, layer.scaling[name]))
        elif name in layer.lora_embedding_A:
            if layer.base_layer.weight.dtype != torch.float32:  # merged, a small adapter would be rounded away
                return None
            factors.append((layer.lora_embedding_A[name].T, layer.lora_embedding_B[name].T, layer.scaling[name]))
    return factors


def _twin(module: Any, **changes: Any) -> Any:
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), **changes)
    return twin
