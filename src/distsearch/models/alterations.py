"""Whether a model is still what its class says. Our decoder reads bare weights, so it would miss any alteration.

A comparison of scores cannot stand in for this: in bfloat16 a small adapter hides in the rounding.
"""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules import module as torch_module

from distsearch.models.loading import auto_class, quietly

_LIBRARIES = ("torch.", "transformers.")


def first_alteration(model: Any) -> str | None:
    """How `model` differs from the one that `transformers` builds from its config, in a few words."""
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return "all modules have a hook"
    config = copy.deepcopy(model.config)
    with quietly(), torch.device("meta"):
        plain = dict(auto_class(config).from_config(config).named_modules(remove_duplicate=False))
    found = dict(model.named_modules(remove_duplicate=False))
    for name in {**plain, **found}:
        if name not in plain or name not in found:
            return f"{name} was {'added' if name in found else 'removed'}"
        if change := next(_changes(found[name], plain[name]), None):
            return f"{name or 'the model'} {change}"
    return None


def is_intercepted(module: Any) -> bool:
    """By a hook, or by a forward method of the module's own."""
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    # transformers leaves hooks of its own behind, which only record.
    return "forward" in vars(module) or not all(getattr(h, "__module__", "").startswith("transformers.") for h in hooks)


def _changes(module: Any, plain: Any) -> Iterator[str]:
    forward = type(module).forward
    if not isinstance(module, type(plain)) or forward is not type(plain).forward:
        yield f"is a {type(module).__module__}.{type(module).__name__}"
    if "forward" in vars(module) or not forward.__module__.startswith(_LIBRARIES):
        yield "has another forward method"
    if is_intercepted(module):
        yield "has a hook"
    if _weights(module) != _weights(plain):
        yield "has other weights"
    for key, value in vars(plain).items():
        if isinstance(value, float) and key != "p" and "drop" not in key and getattr(module, key, None) != value:
            yield f"has another {key}"


def _weights(module: Any) -> dict[str, tuple[Any, ...]]:
    """Quantised weights have a class of their own, or hold integers."""
    return {name: (type(w), w.shape, w.is_floating_point()) for name, w in module.named_parameters(recurse=False)}
