"""From the modules of `transformers` to our layers' weights."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from distsearch.models.adapters import low_rank_factors
from distsearch.models.layers import Activation, Linear, Weights
from distsearch.records.settings import MAX_OUTPUT_LENGTH, MAX_PROMPT_LENGTH

MAX_POSITIONS = MAX_PROMPT_LENGTH + MAX_OUTPUT_LENGTH


def weights_of(*modules: Any) -> Weights:
    """One linear map for several that read the same input."""
    matrices = [(module.weight.T if isinstance(module, Conv1D) else module.weight).detach() for module in modules]
    bias = None
    if any(getattr(module, "bias", None) is not None for module in modules):
        pairs = zip(modules, matrices, strict=True)
        bias = torch.cat([each.new_zeros(len(each)) if module.bias is None else module.bias for module, each in pairs])
        bias = bias.detach()
    matrix = torch.cat(matrices) if len(modules) > 1 else matrices[0]
    ups, downs = zip(*map(low_rank_factors, modules, matrices), strict=True)
    if not any(map(len, downs)):
        return Weights(matrix, bias)
    return Weights(matrix, bias, torch.block_diag(*ups), torch.cat(downs))


def linear(*modules: Any) -> Linear:
    return Linear(weights_of(*modules))


def embedding(module: Any) -> Tensor:
    return weights_of(module).merged()


def fused(activation: Activation) -> Activation:
    """`transformers` writes the activation of GPT-2 and flan-T5 out in eight operations."""
    return partial(functional.gelu, approximate="tanh") if isinstance(activation, NewGELUActivation) else activation
