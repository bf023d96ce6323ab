"""Several models searched as one: each token's probability is the mean of theirs.

A slot's number means the same prefix in every member, so a slot costs what the members' slots cost together.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from distsearch.models.model import BoundModel
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.ensemble_codec import EnsembleCodec
from distsearch.records import Context, UserError
from distsearch.records.memory import SlotCost

BLOCK = 2**17  # logits that are mixed at a time on a CPU, so that they stay in its cache


def joined(members: Sequence[BoundModel[TextCodec]]) -> BoundModel[TextCodec] | BoundModel[EnsembleCodec]:
    """A single model stays as it is."""
    if len(members) == 1:
        return members[0]
    if len(devices := {str(member.device) for member in members}) > 1:
        raise UserError(f"an ensemble's members must be on one device, but are on {' and '.join(sorted(devices))}")
    codec = EnsembleCodec([member.codec for member in members])
    costs = [member.slot_cost for member in members]
    sizes = sum((Counter(each.by_device) for each in costs), Counter[torch.device]())
    cost = SlotCost(sizes, max(each.slots_per_row for each in costs))
    weight_bytes = sum(member.weight_bytes for member in members)
    return BoundModel(codec, members[0].device, cost, partial(_MemberSlots, members), weight_bytes=weight_bytes)


class _MemberSlots:
    def __init__(self, members: Sequence[BoundModel[TextCodec]], slots: int, seats: int) -> None:
        self._members = members
        self._roots = torch.zeros(len(members), seats, dtype=torch.long)  # each member's own last token of context
        for member in members:
            member.allocate(slots, seats)

    def start(self, seats: Sequence[int], contexts: Sequence[Context], slots: Sequence[Sequence[int]]) -> None:
        for number, member in enumerate(self._members):
            own = [replace(context.members[number], stored=context.stored) for context in contexts]
            self._roots[number, list(seats)] = torch.tensor([context.decoder_ids[-1] for context in own])
            member.start(seats, own, [each[: context.slots] for each, context in zip(slots, own, strict=True)])

    def step(self, rows: Tensor) -> Tensor:
        total = None
        for member, roots in zip(self._members, self._roots, strict=True):
            own = rows.clone()
            own[3] = torch.where(rows[4] == 0, roots[rows[0]], rows[3])
            total = _add_probabilities(total, member.step(own))
        assert total is not None
        return total  # the log of the sum; as logits, that is the mean


def _add_probabilities(total: Tensor | None, logits: Tensor) -> Tensor:
    """In logarithms, so that no unlikely token is lost. Members may have different numbers of spare ids."""
    if total is None:
        return logits.log_softmax(1)  # a copy, since two members may share one output table
    if (missing := logits.shape[1] - total.shape[1]) > 0:
        total = torch.nn.functional.pad(total, (0, missing), value=-torch.inf)
    rows = max(1, BLOCK // logits.shape[1]) if logits.is_cpu else len(logits)
    for sums, more in zip(total[:, : logits.shape[1]].split(rows), logits.split(rows), strict=True):
        torch.logaddexp(sums, more.log_softmax(1), out=sums)
    return total
