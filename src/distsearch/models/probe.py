"""A short comparison with `transformers` at load time, so that an unusual checkpoint cannot give wrong proofs."""

from collections.abc import Callable
from typing import Any

import torch

from distsearch.models.generic import teacher_forced_logits
from distsearch.models.model import Slots
from distsearch.records import Context

STEPS = 6
# In logprob, averaged over the model's own distribution. A wrong map is off by a tenth of a nat or much more.
TOLERANCE = {"float32": 1e-3, "tf32": 5e-2, "float16": 5e-2, "bfloat16": 0.25}


class Probe:
    """Two sentences of unequal length, decoded side by side."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        special = set(tokenizer.all_special_ids)
        size = min(len(tokenizer), len(getattr(tokenizer, "target_encoder", tokenizer)))
        ordinary = [token for token in range(min(size, 1000)) if token not in special]
        picks = torch.randint(len(ordinary), (4, 2 * STEPS), generator=torch.Generator().manual_seed(0)).tolist()
        a, b, c, d = (tuple(ordinary[pick] for pick in row) for row in picks)
        if model.config.is_encoder_decoder:
            self._contexts = [Context(a[:7], a[7:8], 7, STEPS), Context(b[:4], b[7:9], 4, STEPS)]
        else:
            self._contexts = [Context((), a[:2], 2, STEPS), Context((), b[:5], 5, STEPS)]
        self._outputs = [c[: STEPS - 1], d[: STEPS - 1]]
        logits = [teacher_forced_logits(model, *pair) for pair in zip(self._contexts, self._outputs, strict=True)]
        self._expected = torch.stack(logits, dim=1).log_softmax(-1)  # [steps, sentences, vocabulary]

    @property
    def overflows(self) -> bool:
        return bool(self._expected.isnan().any())

    def error(self, make_slots: Callable[[int, int], Slots]) -> float:
        """How far a path's logprobs are from those of `transformers`; NaN if either overflows."""
        first, second = (context.slots for context in self._contexts)
        nodes = torch.arange(2 * STEPS).view(STEPS, 2) + 1 + first + second
        slots = make_slots(int(nodes.max()) + 1, 2)
        slots.start([0, 1], self._contexts, [range(1, 1 + first), range(1 + first, 1 + first + second)])
        pairs = zip(self._contexts, self._outputs, strict=True)
        tokens = torch.tensor([(context.decoder_ids[-1], *output) for context, output in pairs]).T
        found = []
        for depth in range(STEPS):
            parents = nodes[depth - 1] if depth else torch.zeros(2, dtype=torch.long)
            rows = torch.stack([torch.arange(2), nodes[depth], parents, tokens[depth], torch.full((2,), depth)])
            found.append(slots.step(rows).log_softmax(-1))
        difference = (torch.stack(found) - self._expected).abs().masked_fill(self._expected == -torch.inf, 0)
        return float((self._expected.exp() * difference).sum(-1).max())
