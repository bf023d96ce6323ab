"""Our attention and masks, as `transformers` calls them. What they cannot stand in for raises `Unfit`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

NAME = "distsearch"
# These restate what the mask and the positions already say.
_REDUNDANT = ("sliding_window", "position_ids", "decoder_position_ids", "cache_position", "logits_to_keep")


class Unfit(Exception):
    """Why a model cannot take the fast path."""


class Sight(NamedTuple):
    """Which earlier tokens a layer sees: all, the last `size`, or those in its own chunk of that size."""

    size: int | None = None
    chunked: bool = False

    def reach(self, positions: Tensor) -> Tensor | None:
        if self.size is None:
            return None
        return positions % self.size + 1 if self.chunked else torch.full_like(positions, self.size)


class _AllAlike(TorchFunctionMode):
    """A rule may look up a token's kind, such as text or image. It was made for one token, and all others are alike."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__getitem__:
            args = args[0], tree_map_only(Tensor, torch.zeros_like, args[1])
        return function(*args, **kwargs or {})


class Mask(NamedTuple):
    """What the model asked for. It has yet to be worked out, since a row's real past is in our slots."""

    rule: Callable[..., Tensor]
    size: int | None
    device: torch.device

    def sight(self) -> Sight:
        """Try the rule on both sides of its first two edges, and far away."""
        size = self.size or 2
        places = torch.tensor([0, 1, size - 1, size, size + 1, 2 * size - 1, 2 * size, 5 * size, 10_000])
        queries, keys, first = places[:, None], places, torch.zeros((), dtype=torch.long, device=self.device)
        with _AllAlike():
            seen = self.rule(first, first, queries.to(self.device), keys.to(self.device)).cpu()
        for sight in Sight(self.size), Sight(self.size, True):
            reach = sight.reach(queries)
            if torch.equal(seen, (keys <= queries) & (True if reach is None else queries - keys < reach)):
                return sight
        raise Unfit("its mask is neither causal, a window nor a chunk")


class Call(NamedTuple):
    """One layer's attention. Tensors are [sequences, heads, tokens, size]."""

    module: Any
    query: Tensor
    key: Tensor
    value: Tensor
    mask: Mask | None  # None if the model has made or changed it itself
    scale: float
    soft_cap: float | None
    sinks: Tensor | None
    position_bias: Tensor | None
    options: dict[str, Any]

    def unknown_options(self) -> list[str]:
        numbers = (
            name for name, value in self.options.items() if isinstance(value, Tensor) or type(value) in (int, float)
        )
        return [name for name in numbers if name not in _REDUNDANT]


Attend = Callable[[Call], Tensor]  # gives [tokens of all sequences, heads, size]

_PASS: ContextVar[tuple[Attend, list[Mask]]] = ContextVar("pass")


@contextmanager
def attending(attend: Attend) -> Iterator[None]:
    """For a model whose configs name our attention."""
    token = _PASS.set((attend, []))
    try:
        yield
    finally:
        _PASS.reset(token)


def _mask(mask_function: Any, local_size: int | None = None, device: Any = "cpu", **_: Any) -> Tensor:
    """A tensor without content, whose last size is the mask's number. That lasts when the model copies or moves it."""
    masks = _PASS.get()[1]
    masks.append(Mask(mask_function, local_size, device))
    return torch.empty(0, 0, 0, len(masks), dtype=torch.bool, device=device)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None = None,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    attend, masks = _PASS.get()
    is_ours = attention_mask is not None and attention_mask.shape[:-1] == (0, 0, 0)
    mask = masks[attention_mask.shape[-1] - 1] if attention_mask is not None and is_ours else None
    scale = query.shape[3] ** -0.5 if scaling is None else scaling
    mixed = attend(Call(module, query, key, value, mask, scale, softcap, s_aux, position_bias, options))
    return mixed.to(query.dtype).contiguous().unflatten(0, (len(query), -1)), None


transformers.AttentionInterface.register(NAME, _attention)
transformers.AttentionMaskInterface.register(NAME, _mask)
