"""A line's sampler and event, worked out from the plain model's logits and from decoded texts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import Levenshtein
import torch
from torch import Tensor

from distsearch.audit.plain import Ids
from distsearch.audit.space import REPLACEMENT, SearchSpace
from distsearch.constraints.automaton import DEAD, START, Automaton
from distsearch.constraints.searching import SearchFilter, holds_match
from distsearch.constraints.time_limit import verdicts_of
from distsearch.records import Decoding, Task
from distsearch.records.event_function import EventFunction
from distsearch.records.fields import REFERENCE, filled_pattern

Verdict = Callable[[Ids, bool], bool | None]  # of some tokens, and whether they are a whole draw


@dataclass(frozen=True)
class PlainSampler:
    decoding: Decoding
    space: SearchSpace
    rounding: float  # by how much a logprob of the run's may differ

    def chances(self, logprobs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The least and the most that the run may have given each token. They differ at the edge of what is kept."""
        codec, width = self.space.codec, logprobs.shape[1]
        is_stop = torch.isin(torch.arange(width), torch.tensor(codec.stop_ids))
        must_stop = (lengths == self.space.longest) & (not self.space.open_ended)
        allowed = torch.where(is_stop, lengths[:, None] >= self.space.shortest, ~must_stop[:, None])
        scores = logprobs.masked_fill(~(allowed & (codec.proposable(width) | is_stop)), -torch.inf)
        weights = (scores / self.decoding.temperature).softmax(1).nan_to_num()
        few, many = (
            self._kept(weights, math.exp(sign * self.rounding / self.decoding.temperature)) for sign in (1, -1)
        )
        return (few / many.sum(1, keepdim=True)).nan_to_num(), (many / few.sum(1, keepdim=True)).nan_to_num().clamp(
            max=1
        )

    def _kept(self, weights: Tensor, doubt: float) -> Tensor:
        """With `doubt` above 1, those that are surely kept, and below 1 those that may be."""
        rules, best = self.decoding, weights.amax(1, keepdim=True)
        if rules.top_k and rules.top_k < weights.shape[1]:
            last, first_dropped = weights.topk(rules.top_k + 1).values[:, -2:].split(1, dim=1)
            weights = weights.where((weights >= (first_dropped if doubt > 1 else last) * doubt) | (weights == best), 0)
        if rules.top_p < 1:
            falling = weights.sort(descending=True).values
            count = ((falling.cumsum(1) - falling) * doubt < rules.top_p * falling.sum(1, keepdim=True)).sum(1)
            weights = weights.where(weights >= falling.gather(1, count[:, None].clamp(min=1) - 1) * min(doubt, 1), 0)
        return weights.where(weights >= best.minimum(rules.epsilon * doubt * weights.sum(1, keepdim=True)), 0)


def verdict_of(decoding: Decoding, task: Task, space: SearchSpace, function: EventFunction | None) -> Verdict | None:
    """None for a function that the user has not given."""
    codec = space.codec

    def text_of(ids: Ids, finished: bool) -> str:
        return codec.decode(ids) if finished else codec.decode(ids).rstrip(REPLACEMENT)

    def written(ids: Ids) -> list[int]:
        return [token for token in ids if token not in codec.stop_ids]

    if decoding.event is not None:
        pattern = filled_pattern(decoding.event, task.source, task.fields)
        automaton = Automaton(SearchFilter(pattern).expression)

        def by_pattern(ids: Ids, finished: bool) -> bool | None:
            if verdicts_of(partial(holds_match, pattern, finished), [text := text_of(ids, finished)])[0]:
                return True
            return False if finished or automaton.after(START, text.strip().encode()) == DEAD else None

        return by_pattern
    if (edits := decoding.event_near) is not None:
        texts = [text for text in task.fields[REFERENCE] if text.strip()]
        references = [written(codec.encode_output(task.source, text)) for text in texts]

        def near(ids: Ids, finished: bool) -> bool | None:
            verdicts = {_is_near(written(ids), each, edits, finished) for each in references}
            return True if True in verdicts else None if None in verdicts else False

        return near
    return (lambda ids, finished: function.verdict(text_of(ids, finished).strip(), finished)) if function else None


def _is_near(tokens: list[int], reference: list[int], edits: int, finished: bool) -> bool | None:
    if finished or len(tokens) >= len(reference):
        return Levenshtein.distance(tokens[: len(reference)], reference) <= edits
    ends = range(max(0, len(tokens) - edits), len(tokens) + edits + 1)
    return None if any(Levenshtein.distance(tokens, reference[:end]) <= edits for end in ends) else False
