"""Checks of an `event` record: by its own numbers, by teacher forcing, by plain draws, and by a walk of its own."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import torch
from scipy.stats import binom
from torch import Tensor

from distsearch.audit.bounds import score_and_text_agree
from distsearch.audit.draws import PlainSampler, Verdict, verdict_of
from distsearch.audit.line import TEXTS_PER_STATE, Line, Skip
from distsearch.audit.plain import Ids
from distsearch.records import Record, Unsearchable
from distsearch.records.chances import LISTED_WITNESSES, event_status
from distsearch.records.fields import REFERENCE

MOST_DRAWS, MOST_DRAWN_STATES = 1000, 3000
BY_CHANCE = 1e-7  # draws contradict a record if they are less likely than this under it
ERRORS = 10  # an estimate may be off by this many of its own, since rare paths make their tails heavy
FIRST_WIDTH, CELLS = 4, 2**24  # of a walk; the second bounds its table of logits
BORNE_OUT = 0.1  # a walk confirms a proof if its bounds come within this share of the upper one, or of the threshold
NOT_REPEATED = "no check contradicts this event's proof, but a plain walk could not repeat it within --max-states"
NO_FUNCTION = "only its witnesses' probabilities were checked; to run its function, add --event-function FILE.py:NAME"


class _Prefix(NamedTuple):
    ids: Ids
    parent: int  # its row in the level before
    least: float  # its probability; for plain draws, how many have come to it
    most: float


def event_numbers_agree(line: Line, record: Record) -> Iterator[str]:
    outputs, low, high, estimate = record.hypotheses, record.mass, record.mass_bound, record.estimate
    if low is None or high is None or not 0 <= low <= high <= 1:
        yield f"mass is {low} and mass_bound {high}, which are no lower and upper bound"
        return
    if estimate is not None and not (low <= estimate <= high and (record.estimate_error or 0) >= 0):
        yield f"its estimate is {estimate} ± {record.estimate_error}, but its bounds are {low} and {high}"
    if record.status != (status := event_status(line.decoding, low, high, estimate, record.estimate_error)):
        yield f"it is marked {record.status}, but its numbers say {status}"
    if len(outputs) > LISTED_WITNESSES or any(one.logprob < other.logprob for one, other in pairwise(outputs)):
        yield "the list is too long, or not in order of logprob"
    if any(other[: len(one)] == one for one, other in pairwise(sorted(each.token_ids for each in outputs))):
        yield "one witness begins another"
    if (listed := math.fsum(math.exp(min(each.logprob, 0)) for each in outputs)) > low * (1 + 1e-4):
        yield f"mass is {low}, but the witnesses sum to {listed}"


def witnesses_are_true(line: Line, record: Record) -> Iterator[str]:
    for rank, output in enumerate(record.hypotheses, 1):
        least, most = _forced(line, record, output.token_ids)
        if not least <= output.logprob <= most:
            yield f"entry {rank} has logprob {output.logprob:.4f}, but the sampler gives {least:.4f} to {most:.4f}"
        yield from score_and_text_agree(line, rank, output)


def witnesses_decide(line: Line, record: Record) -> Iterator[str]:
    """Each must be in the event if it ends at once, and also if it says itself again to the length limit."""
    verdict, space = _verdict(line, record), line.space(record)
    for rank, output in enumerate(record.hypotheses, 1):
        ids = output.token_ids
        endings = [ids] if _is_whole(line, record, ids) else [(*ids, space.codec.stop_ids[0]), ids * space.longest]
        if not all(verdict(each[: space.longest], True) for each in endings):
            yield f"entry {rank} does not decide the event"


def references_are_counted(line: Line, record: Record) -> Iterator[str]:
    """A rare passage is out of reach of the other checks."""
    verdict, space = _verdict(line, record), line.space(record)
    assert record.mass_bound is not None and line.task
    for text in line.task.fields.get(REFERENCE, ()):
        with suppress(Unsearchable):
            ids = space.codec.encode_output(record.source, text)[: space.longest]
            starts = (ids[:end] for end in range(1, len(ids) + 1))
            decided = next((each for each in starts if verdict(each, _is_whole(line, record, each)) is not None), ())
            if decided and verdict(decided, _is_whole(line, record, decided)):
                least = math.exp(_forced(line, record, decided)[0])
                if least > record.mass_bound:
                    yield f"mass_bound is {record.mass_bound:.4g}, but a reference's tokens alone have {least:.4g}"


def plain_draws_agree(line: Line, record: Record) -> Iterator[str]:
    assert record.mass is not None and record.mass_bound is not None
    chance, longest = torch.Generator().manual_seed(0), line.space(record).longest
    if not (count := min(MOST_DRAWS, min(line.max_states, MOST_DRAWN_STATES) // longest)):
        raise line.too_long()

    def drawn(parent: _Prefix, least: Tensor, most: Tensor) -> Iterator[tuple[int, float, float]]:
        if most.any():
            tokens, counts = most.multinomial(int(parent.least), True, generator=chance).unique(return_counts=True)
            yield from zip(tokens.tolist(), counts.tolist(), counts.tolist(), strict=True)

    hits = int(_descend(line, record, count, drawn, count)[0])
    low, high, claim = record.mass, record.mass_bound, f"its bounds are {record.mass:.4g} to {record.mass_bound:.4g}"
    if record.estimate is not None and record.estimate_error is not None:
        low, high = (
            max(low, record.estimate - (doubt := ERRORS * record.estimate_error)),
            min(high, record.estimate + doubt),
        )
        claim += f" and its estimate is {record.estimate:.4g}"
    factor = math.exp(_sampler(line, record).rounding * longest / line.decoding.temperature)
    if min(binom.cdf(hits, count, low / factor), binom.sf(hits - 1, count, min(high * factor, 1))) < BY_CHANCE:
        yield f"{claim}, but {hits} of {count} plain draws are in the event"


def a_walk_agrees(line: Line, record: Record) -> Iterator[str]:
    """A beam, which judges each prefix's likeliest tokens. For a proof it widens until it has bounds as close."""
    assert record.mass is not None and record.mass_bound is not None
    states_left, width = line.max_states, FIRST_WIDTH
    factor = math.exp(_sampler(line, record).rounding * line.space(record).longest / line.decoding.temperature)

    def likeliest(parent: _Prefix, least: Tensor, most: Tensor) -> Iterator[tuple[int, float, float]]:
        tokens = most.topk(min(TEXTS_PER_STATE, int(most.count_nonzero()))).indices
        pairs = (parent.least * least[tokens]).tolist(), (parent.most * most[tokens]).tolist()
        yield from zip(tokens.tolist(), *pairs, strict=True)

    while True:
        low, high, states = _descend(line, record, 1.0, likeliest, width)
        if low > record.mass_bound * factor or record.mass > high * factor:
            claim = f"its bounds are {record.mass:.4g} to {record.mass_bound:.4g}"
            yield f"{claim}, but a walk gives {low:.4g} to {high:.4g}"
            return
        is_close = max(record.mass - low, high - record.mass_bound) <= BORNE_OUT * record.mass_bound
        if record.status != "proven" or is_close or event_status(line.decoding, low, high, None, None) == "proven":
            return
        states_left, width = states_left - states, 4 * width
        if 4 * states > states_left or width > min(line.max_states, CELLS // len(line.model.codec.output_ids)):
            raise Skip(NOT_REPEATED)


def _descend(
    line: Line,
    record: Record,
    at_root: float,
    children: Callable[[_Prefix, Tensor, Tensor], Iterator[tuple[int, float, float]]],
    width: int,
) -> tuple[float, float, int]:
    """A level at a time. Returns the least that is in the event, the most, and the states."""
    verdict, sampler = _verdict(line, record), _sampler(line, record)
    level, cache, inside, perhaps, states = [_Prefix((), 0, at_root, at_root)], None, 0.0, 0.0, 0
    while level:
        logprobs, cache = line.model.next_logprobs([each.ids for each in level], cache, [each.parent for each in level])
        chances = sampler.chances(logprobs, torch.full([len(level)], len(level[0].ids) + 1))
        undecided, states = [], states + len(level)
        for row, (parent, least, most) in enumerate(zip(level, *chances, strict=True)):
            tried = list(children(parent, least, most))
            perhaps += parent.most * float(
                most.index_fill(0, torch.tensor([each[0] for each in tried]).long(), 0).sum()
            )
            for token, *masses in tried:
                child = _Prefix((*parent.ids, token), row, *masses)
                if (found := verdict(child.ids, _is_whole(line, record, child.ids))) is None:
                    undecided.append(child)
                elif found:
                    inside, perhaps = inside + child.least, perhaps + child.most
        undecided.sort(key=lambda each: -each.most)
        level, perhaps = undecided[:width], perhaps + math.fsum(each.most for each in undecided[width:])
    return inside, min(perhaps, 1.0), states


def _forced(line: Line, record: Record, ids: Ids) -> tuple[float, float]:
    """The least and the most that an honest run may give as the sampler's logprob."""
    space, allowed = line.space(record), line.rescore(ids)[1]
    if len(ids) > space.longest or not set(space.codec.stop_ids).isdisjoint(ids[:-1]):
        return -math.inf, -math.inf
    logprobs = line.model.forced_logits(ids).log_softmax(1)
    chances = PlainSampler(line.decoding, space, allowed).chances(logprobs, torch.arange(1, len(ids) + 1))
    least, most = (float(each[range(len(ids)), ids].log().sum()) for each in chances)
    allowed *= 2 / min(line.decoding.temperature, 1)
    return least - allowed, most + allowed


def _is_whole(line: Line, record: Record, ids: Ids) -> bool:
    return ids[-1] in line.model.codec.stop_ids or len(ids) == line.space(record).longest


def _sampler(line: Line, record: Record) -> PlainSampler:
    first = record.hypotheses[0].token_ids if record.hypotheses else (line.model.codec.stop_ids[0],)
    return PlainSampler(line.decoding, line.space(record), line.rescore(first)[1] / math.sqrt(len(first)))


def _verdict(line: Line, record: Record) -> Verdict:
    assert line.task
    if not (verdict := verdict_of(line.decoding, line.task, line.space(record), line.function)):
        raise Skip(NO_FUNCTION)
    return verdict


EVENT_CHECKS = (
    event_numbers_agree,
    witnesses_are_true,
    witnesses_decide,
    references_are_counted,
    plain_draws_agree,
    a_walk_agrees,
)
