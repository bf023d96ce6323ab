"""Faster stand-ins for a model's layers, which take their places while we run it."""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from distsearch.models.swaps import Swap, is_intercepted
from distsearch.models.weights.products import Head, Packed, can_pack

Forward = Callable[[Tensor], Tensor]


class WeightUses(TorchFunctionMode):
    """Notes how each tensor is used: as a linear layer's matrix, or in some other way."""

    def __init__(self) -> None:
        super().__init__()
        self.multiplied: Counter[int] = Counter()
        self.read: Counter[int] = Counter()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ != "__get__" or function.__self__.__name__ not in ("dtype", "device", "shape"):
            uses = self.multiplied if function in (functional.linear, torch.addmm) else self.read
            given = (*args, *(kwargs or {}).values())
            uses.update(id(each) for one in given for each in (one if isinstance(one, list | tuple) else [one]))
        return function(*args, **kwargs or {})


def faster_layers(model: Any, uses: WeightUses, release: bool) -> list[Swap]:
    """With `release`, a weight that only its own layer reads is held just once, in its packed form."""
    swaps: list[Swap] = []
    is_plain, head = not any(map(is_intercepted, model.modules())), model.get_output_embeddings()
    for module in model.modules():
        forward: Forward | None = None
        if "forward" in vars(module) or module._forward_pre_hooks:  # such a hook may work out the weight
            continue
        if type(module) is NewGELUActivation:  # written out in eight operations
            forward = partial(functional.gelu, approximate="tanh")
        elif type(module).__name__.endswith(("RMSNorm", "T5LayerNorm")):
            forward = _leaner_norm(module)
        elif (
            type(module) in (torch.nn.Linear, Conv1D) and uses.multiplied[id(module.weight)] and can_pack(module.weight)
        ):
            weight = module.weight
            matrix = weight.detach().T if type(module) is Conv1D else weight.detach()
            forward = Head(matrix, module.bias, is_plain) if module is head else Packed(matrix, module.bias)
            if release and not uses.read[id(weight)]:
                # Models look at its type and shape. Any that took its values would get NaN, never a wrong score.
                module.weight = torch.nn.Parameter(matrix.new_full((), torch.nan).expand(weight.shape), False)
        swaps += [(module, "forward", forward)] if forward else []
    return swaps


def _leaner_norm(module: Any) -> Forward | None:
    """For a CPU, with half the passes over the input. Each family has its own class, so try whether ours equals it."""
    weight, epsilon = getattr(module, "weight", None), getattr(module, "eps", getattr(module, "variance_epsilon", None))
    takes_more = len(inspect.signature(module.forward).parameters) > 1
    if weight is None or epsilon is None or takes_more or not weight.is_cpu or weight.dtype != torch.float32:
        return None
    sample = torch.randn(3, *weight.shape, generator=torch.Generator().manual_seed(0)) + 1
    sample[0] *= epsilon**0.5
    scales = weight.detach(), weight.detach() + 1  # Gemma stores its weights less one
    candidates = (partial(_rms_norm, scale, epsilon) for scale in scales)
    return next((norm for norm in candidates if norm(sample).allclose(module.forward(sample), 1e-5, 1e-7)), None)


def _rms_norm(scale: Tensor, epsilon: float, x: Tensor) -> Tensor:
    mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1])
    return torch.mul(x, mean_square.add_(epsilon).rsqrt_()).mul_(scale)
