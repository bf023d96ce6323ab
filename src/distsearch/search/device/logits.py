"""From a batch's logits to the few logprobs that the searches asked for.

All work as wide as the vocabulary is done on the device, in the logits' own buffer. One copy brings the answers to the
host, and only `Answers.wait` waits for it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distsearch.records import Decoding
from distsearch.search.arrays import NO_INTS, Ints
from distsearch.search.device.masks import Masks
from distsearch.search.device.sampler import DrawQuestions, RaceQuestions, Sampler
from distsearch.search.device.top import top
from distsearch.search.device.verdicts import EventQuestions, read_verdicts, renormalise
from distsearch.search.protocol import Codec


class Questions(NamedTuple):
    """What is wanted of a batch's rows."""

    stops: int  # of each row, this many of the best stop tokens
    children: int  # and this many of the best other tokens that an output may hold
    more_children: Sequence[tuple[Ints, int]]  # rows that want more, and how many
    picked_rows: Ints  # rows that want the logprob of one given token
    picked_tokens: Ints
    last_rows: Ints = NO_INTS  # of open-ended outputs at their limit, where every token is a stop
    sums: bool = False
    draws: DrawQuestions = DrawQuestions()
    races: RaceQuestions = RaceQuestions()
    masks: Masks | None = None
    events: EventQuestions | None = None


class TopTokens(NamedTuple):
    """Tables [rows, count], best first."""

    logprob: NDArray[np.float32]
    token: NDArray[np.int32]


class Answers(NamedTuple):
    any_logprob: NDArray[np.float32]  # of each row; a NaN or +inf anywhere in its logits makes all of them NaN
    picked: NDArray[np.float32]
    drawn_logprob: NDArray[np.float32]
    drawn_token: NDArray[np.int32]
    race: NDArray[np.float32]  # [rows, 3, tokens]: see `Sampler.race`
    race_token: NDArray[np.int32]
    race_allowed: NDArray[np.float32]
    cut_off: NDArray[np.float32]  # for each cramped row, the best token that only the length limit rules out
    sums: NDArray[np.float32]  # [2, rows]: the log of the summed probability of all stops, and of all children
    event_sums: NDArray[np.float32]  # this and the next two: see `read_verdicts`
    path_logprob: NDArray[np.float32]
    path_token: NDArray[np.int32]
    stops: TopTokens
    witnesses: TopTokens  # of each of an event's rows, the best tokens that decide for it
    last_tokens: TopTokens
    children: TopTokens
    more_children: list[TopTokens]


class Download:
    """Tables on their way to the host, packed into one buffer."""

    def __init__(self, tables: Sequence[Tensor]) -> None:
        self._layout = [(table.shape, np.float32 if table.is_floating_point() else np.int32) for table in tables]
        packed = torch.cat([(t.view(torch.int32) if t.is_floating_point() else t.int()).flatten() for t in tables])
        self._buffer = packed.to("cpu", non_blocking=True)
        self._copied = torch.cuda.current_stream(packed.device).record_event() if packed.is_cuda else None

    def wait(self) -> Answers:
        if self._copied is not None:
            self._copied.synchronize()
        buffer = self._buffer.numpy()
        tables: list[NDArray[Any]] = []
        for shape, dtype in self._layout:
            tables.append(buffer[: shape.numel()].view(dtype).reshape(shape))
            buffer = buffer[shape.numel() :]
        single = Answers._fields.index("stops")
        stops, witnesses, last_tokens, children, *more = map(TopTokens, tables[single::2], tables[single + 1 :: 2])
        return Answers._make([*tables[:single], stops, witnesses, last_tokens, children, more])


class LogitReader:
    def __init__(self, codec: Codec, decoding: Decoding) -> None:
        self._codec = codec
        self._sampler = Sampler(codec, decoding)
        self._ids: tuple[Tensor, Tensor, Tensor] | None = None

    def launch(self, logits: Tensor, questions: Questions) -> Download:
        """Overwrites the logits."""
        stop_ids, never, not_children = self._ids = self._ids or self._special_ids(logits)
        draws, races, (picked_rows, picked_tokens, last_rows), masking, judging, wide_rows = _upload(
            logits.device,
            questions.draws,
            questions.races[:2],
            (questions.picked_rows, questions.picked_tokens, questions.last_rows),
            questions.masks[1:] if questions.masks else (),
            questions.events.indices if questions.events else (),
            [rows for rows, _ in questions.more_children],
        )
        logprobs = torch.log_softmax(logits, 1, out=logits)
        nothing = logprobs[0, :0], stop_ids[:0]
        drawn = self._sampler.draw(logprobs, *draws) if len(questions.draws.rows) else nothing
        any_logprob = logprobs[:, 0].clone()
        if questions.events:
            renormalise(self._sampler, logprobs, *judging[:2])
        tables = [any_logprob, logprobs[picked_rows, picked_tokens], *drawn]
        count = questions.races.tokens
        scale = self._sampler.scale(logprobs, races[0]) if count else nothing[0]
        # From here on, only what the search space holds. Nothing is renormalised.
        cut_off = _mask(logprobs, questions.masks.table, *masking) if questions.masks else nothing[0]
        tables += self._sampler.race(logprobs, races[0], races[1], scale, count) if count else (*nothing, nothing[0])
        tables.append(cut_off)
        stops = logprobs.index_select(1, stop_ids)
        stop_sums = stops.logsumexp(1) if questions.sums else nothing[0]
        stop_logprob, stop_index = top(stops, min(questions.stops, len(stop_ids)))
        lists = [stop_logprob, stop_ids[stop_index], *nothing]
        if len(last_rows):
            last = logprobs.index_select(0, last_rows).index_fill_(1, never, -torch.inf)
            logprobs.index_fill_(0, last_rows, -torch.inf)
            lists[2:] = top(last, questions.stops)
            if questions.sums:
                stop_sums[last_rows] = _sum_in_place(last, lists[2][:, :1])
        judged = [nothing[0], *nothing, *nothing]
        if questions.events:  # a stop may be a child there, until its judge has seen it
            judged = read_verdicts(logprobs, questions.events, judging, questions.stops)
            kept = logprobs[judging[0][:, None], stop_ids]
        logprobs.index_fill_(1, not_children, -torch.inf)
        if questions.events:
            logprobs[judging[0][:, None], stop_ids] = kept
        lists += (children := top(logprobs, questions.children))
        for rows, (_, count) in zip(wide_rows, questions.more_children, strict=True):
            lists += top(logprobs.index_select(0, rows), count)
        sums = torch.stack([stop_sums, _sum_in_place(logprobs, children[0][:, :1])]) if questions.sums else nothing[0]
        return Download([*tables, sums, *judged[:3], *lists[:2], *judged[3:], *lists[2:]])

    def _special_ids(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The stop tokens, those that no output may hold, and both together."""
        stop_ids = torch.tensor(self._codec.stop_ids)
        never = (~self._codec.proposable(logits.shape[1]).index_fill(0, stop_ids, True)).nonzero()[:, 0]
        return stop_ids.to(logits.device), never.to(logits.device), torch.cat([stop_ids, never]).to(logits.device)


def _mask(logprobs: Tensor, table: Tensor, *indices: Tensor) -> Tensor:
    """Returns `Answers.cut_off`."""
    of_rows, cramped_rows, of_cramped_rows, refused_rows, refused_tokens = indices
    ruled_out = table.index_select(0, of_rows)
    for_other_reasons = table.index_select(0, of_cramped_rows) | ~ruled_out.index_select(0, cramped_rows)
    cut_off = logprobs.index_select(0, cramped_rows).masked_fill_(for_other_reasons, -torch.inf).amax(1)
    logprobs.masked_fill_(ruled_out, -torch.inf)
    logprobs.view(-1).index_fill_(0, refused_rows * logprobs.shape[1] + refused_tokens, -torch.inf)
    return cut_off


def _sum_in_place(logprobs: Tensor, best: Tensor) -> Tensor:
    """`logsumexp` of each row, without a second buffer."""
    best = best.nan_to_num(neginf=0.0)
    return logprobs.sub_(best).exp_().sum(1).log_() + best[:, 0]


def _upload(device: torch.device, *groups: Sequence[Ints]) -> list[list[Tensor]]:
    """All in one copy."""
    arrays = [array for group in groups for array in group]
    packed = torch.from_numpy(np.concatenate(arrays))
    packed = packed.pin_memory() if device.type == "cuda" else packed
    parts = iter(packed.to(device, non_blocking=True).split(list(map(len, arrays))))
    return [[next(parts) for _ in group] for group in groups]
