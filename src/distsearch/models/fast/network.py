"""A model's own forward pass over rows whose past is in our slots, and what its layers need to have stored."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import cache_utils

from distsearch.models.fast import interface
from distsearch.models.fast.encoder import encode
from distsearch.models.fast.interface import Attend, Call, Mask, Sight, Unfit
from distsearch.models.fast.positions import Positions
from distsearch.models.inputs import cache_argument, model_inputs
from distsearch.models.sizes import MAX_POSITIONS
from distsearch.models.swaps import configs_of, swapped, until
from distsearch.records import Context
from distsearch.records.memory import is_out_of_memory

_USUAL_ATTENTION = ("eager", "sdpa", "flash", "flex")
_KNOWN_LAYERS = (
    *("DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer", "LinearAttentionLayer"),
    *("LinearAttentionAndFullAttentionLayer", "LinearAttentionAndSlidingWindowAttentionLayer"),
)


@dataclass(frozen=True)
class Layer:
    """One call for attention in a forward pass. Calls are told apart by their order."""

    store: int  # layers that read the same keys share one, and cross-attention shares that of the layer before
    writes: bool
    is_cross: bool
    distance_bias: Tensor | None  # [heads, distances]


class _NoPast(cache_utils.DynamicCache):
    """Hands each token's keys and values straight on to our attention."""

    def __init__(self, layers: list[Any], length: int = 0) -> None:
        cache_utils.Cache.__init__(self, layers=layers)
        self._length = length

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return key_states, value_states

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._length

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return query_length, 0


class Network:
    """Raises `Unfit`, or any error of the model's, if that needs more than our slots can give it."""

    def __init__(self, model: Any, sample: Context) -> None:
        self.model, self.device = model, model.device
        self._cache_argument, self._head = cache_argument(model), model.get_output_embeddings()
        configs = [config for config in configs_of(model) if hasattr(config, "_attn_implementation")]
        if not all(
            any(usual in (each._attn_implementation or "eager") for usual in _USUAL_ATTENTION) for each in configs
        ):
            raise Unfit("it was given an attention of its own")
        self._our_attention = [(config, "_attn_implementation_internal", interface.NAME) for config in configs]
        encoded = encode(model, [sample]) if sample.encoder_length else None
        self.has_encoder = encoded is not None
        self.positions = Positions(model, sample, encoded)
        self._sights: dict[tuple[int, int | None], Sight] = {}
        self._template, self._cross_template = self._own_cache_layers(sample, encoded)
        # A sample of each tensor that recurrent layers keep, and of each store's keys and values.
        self.states = [table[key] for table, key in _state_places(self._template)]
        self.stores: list[tuple[Tensor, Tensor]] = []
        self.layers: list[Layer] = []
        # For a pass that has no new source to store. Its two tokens tell cross-attention from the rows' own.
        self._no_source = encoded and type(encoded)(last_hidden_state=encoded.last_hidden_state[:, :2].clone())
        self._survey(sample)
        self.resumes_prompts = self._reads_on_from_states(sample)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        is_long: Tensor,
        attend: Attend,
        states: Sequence[Tensor] = (),
        sources: Any = None,
        *,
        for_logits: bool = True,
        cache_length: int = 0,
    ) -> Tensor | None:
        """For [sequences, tokens]. It changes `states` in place, and hands the keys of `sources` to `attend`."""
        layers = [copy.copy(layer) for layer in self._template] if self.states else self._template
        for layer in layers if self.states else ():
            vars(layer).update({name: dict(value) for name, value in vars(layer).items() if isinstance(value, dict)})
        for (table, key), state in zip(_state_places(layers), states, strict=True):
            table[key] = state
        cache: Any = _NoPast(layers, cache_length)
        inputs = {"input_ids": tokens, "position_ids": positions}
        if self._no_source is not None:
            # A model computes the keys of the sources that it is given only if its cache seems to have none.
            cache = cache_utils.EncoderDecoderCache(cache, _NoPast([]) if sources else _NoPast(self._cross_template, 1))
            inputs = {f"decoder_{name}": value for name, value in inputs.items()}
            inputs["encoder_outputs"] = _dealt(sources, len(tokens)) if sources else self._no_source
        swaps = self._our_attention + self.positions.swaps(positions, is_long)
        with swapped(swaps), interface.attending(attend), until(None if for_logits else self._head):
            logits: Tensor = self.model(**inputs, **{self._cache_argument: cache}, use_cache=True).logits
            if any(table[key] is not state for (table, key), state in zip(_state_places(layers), states, strict=True)):
                raise Unfit("it replaces its recurrent state")
            return logits[:, -1].float()
        return None

    def sight(self, layer: int, mask: Mask | None) -> Sight:
        """The size is read from the mask at each pass, so that the check at loading can narrow it."""
        if mask is None:
            raise Unfit("it makes its own mask")
        if (layer, mask.size) not in self._sights:
            self._sights[layer, mask.size] = mask.sight()
        return self._sights[layer, mask.size]

    def _own_cache_layers(self, sample: Context, encoded: Any) -> tuple[list[Any], list[Any]]:
        output = self.model(**model_inputs(self.model, [sample], [sample.decoder_ids], encoded=encoded), use_cache=True)
        cache = output.get(self._cache_argument)
        cache, cross_layers = (
            (cache.self_attention_cache, cache.cross_attention_cache.layers) if encoded else (cache, [])
        )
        for layer in cross_layers:
            layer.keys, layer.values = layer.keys[:, :, :1].clone(), layer.values[:, :, :1].clone()
        if type(cache) is not cache_utils.DynamicCache or any(
            type(x).__name__ not in _KNOWN_LAYERS for x in cache.layers
        ):
            raise Unfit("it has a cache of its own kind")
        return cache.layers, cross_layers

    def _survey(self, sample: Context) -> None:
        calls: list[Call] = []

        def note(call: Call) -> Tensor:
            calls.append(call)
            return _stand_in(call)

        def logits(cache_length: int) -> Any:
            calls.clear()
            token, zero = torch.tensor([[sample.decoder_ids[-1:]], [(0,)]], device=self.device)
            states = [torch.zeros_like(state) for state in self.states]
            try:
                found: Any = self.forward(
                    token, zero, zero.bool(), note, states, self._no_source, cache_length=cache_length
                )
            except (ValueError, IndexError, RuntimeError) as error:
                if calls or is_out_of_memory(error):
                    raise
                raise Unfit("its attention cannot be replaced") from error
            return found.clone()

        # Some models do so only at positions that no short check would reach.
        if not torch.equal(logits(MAX_POSITIONS), logits(0)):
            raise Unfit("it takes positions from the length of its cache")
        biases: Tensor | None = None
        for number, call in enumerate(calls):
            is_cross = call.key.shape[2] != 1
            if unknown := call.unknown_options():
                raise Unfit(f"its attention takes {unknown[0]}")
            if is_cross and (call.key.shape[2] != 2 or (call.position_bias is not None and call.position_bias.any())):
                raise Unfit("its cross-attention is of a kind of its own")
            if not is_cross:
                self.sight(number, call.mask)
                biases = None if call.position_bias is None else _distance_bias(call.module, biases)
            self.layers.append(
                Layer(*self._store(calls[: number + 1], is_cross), is_cross, None if is_cross else biases)
            )
        cached = sum(getattr(layer, "keys", None) is not None for layer in self._template)
        if sum(not layer.is_cross for layer in self.layers) < cached:
            raise Unfit("its attention cannot be replaced")

    def _reads_on_from_states(self, sample: Context) -> bool:
        """Given several tokens, Mamba ignores its state. That changes scores too little to trust a comparison."""
        tokens, positions = torch.tensor([[sample.decoder_ids[-1:] * 2], [(1, 2)]], device=self.device)
        for spoilt in {state.shape: state for state in self.states if state.is_floating_point()}.values():
            states = [torch.full_like(state, torch.nan if state is spoilt else 0) for state in self.states]
            logits: Any = self.forward(tokens, positions, positions < 0, _stand_in, states)
            if not logits.isnan().any():
                return False
        return True

    def _store(self, calls: list[Call], is_cross: bool) -> tuple[int, bool]:
        """For the last of `calls`: its store, and whether it writes there."""
        *earlier, call = calls
        for other, layer in zip(earlier, self.layers, strict=True):
            if other.key is call.key and other.value is call.value:
                return layer.store, False
        sample = call.key[0, :, :1], call.value[0, :, :1]
        # A slot holds a source's token or an output's, never both.
        follows_own = is_cross and not self.layers[-1].is_cross and self.layers[-1].writes
        if follows_own and all(a.shape == b.shape for a, b in zip(sample, self.stores[-1], strict=True)):
            return len(self.stores) - 1, True
        self.stores.append(sample)
        return len(self.stores) - 1, True


def _dealt(sources: Any, sequences: int) -> Any:
    """Some models expect a source for each sequence. Any cut will do, since our attention puts the tokens together."""
    tokens = sources.last_hidden_state[0]
    padded = torch.nn.functional.pad(tokens, (0, 0, 0, -len(tokens) % sequences))
    return type(sources)(last_hidden_state=padded.unflatten(0, (sequences, -1)))


def _stand_in(call: Call) -> Tensor:
    """For attention where there are no slots yet. It only has to depend on the query."""
    return call.query.transpose(1, 2)[0].mean(2, keepdim=True).expand(-1, -1, call.value.shape[3]).tanh()


def _state_places(layers: list[Any]) -> list[tuple[dict[int, Tensor], int]]:
    tables = [getattr(layer, name, {}) for layer in layers for name in ("conv_states", "recurrent_states")]
    return [(table, key) for table in tables for key, state in table.items() if state is not None]


def _distance_bias(module: Any, earlier: Tensor | None) -> Tensor:
    """T5's relative positions. A layer without a table of its own uses that of the layer before."""
    if getattr(module, "has_relative_attention_bias", False):
        table: Tensor = module.compute_bias(1, MAX_POSITIONS, past_seen_tokens=MAX_POSITIONS - 1)
        return table[0, :, 0].flip(1).float().contiguous()
    if earlier is None:
        raise Unfit("it adds a bias of its own to its attention")
    return earlier
