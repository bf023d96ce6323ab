"""Checks of a `probability` record. A walk gives bounds of its own, and both pairs must hold the same truth."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, pairwise
from typing import NamedTuple

from distsearch.audit.line import EXACTLY, Line, Skip
from distsearch.audit.plain import Ids
from distsearch.audit.space import SearchSpace
from distsearch.constraints.constraint import Choices
from distsearch.records import SEARCH_ERROR_TOLERANCE, Hypothesis, Record, Unsearchable

LISTED_TEXTS = 100
CUTOFF_STEP = 3.0  # by how much each walk's cutoff lies below the one before
ROUNDING_SHARE = 1e-6  # rounding moves a mass by more than this share of it, so closer bounds would tell nothing
NARROWEST = 1e-6  # no walk goes on to closer bounds, unless the tolerance or the first text's lead is closer still


class _Walked(NamedTuple):
    by_text: dict[str, float]  # the probability found
    passed_over: float  # the probability that a lower cutoff may still find
    undecided: float  # that and all other probability that may belong to any text
    likeliest: Ids | None


def texts_are_true(line: Line, record: Record) -> Iterator[str]:
    for rank, output in enumerate(record.hypotheses, 1):
        logprob, allowed = line.rescore(output.token_ids)
        if not output.logprob >= logprob - allowed:
            yield f"entry {rank} has logprob {output.logprob:.4f}, but its tokens alone have {logprob:.4f}"
        yield from score_and_text_agree(line, rank, output)


def score_and_text_agree(line: Line, rank: int, output: Hypothesis) -> Iterator[str]:
    """For an entry that is ranked by its logprob, and listed without its outer white space."""
    if not math.isclose(output.score, output.logprob, rel_tol=EXACTLY):
        yield f"entry {rank} has score {output.score:.4f}, which does not follow from its logprob"
    if (text := line.model.codec.decode(output.token_ids).strip()) != output.text:
        yield f"entry {rank} has the text {output.text!r}, but its tokens say {text!r}"


def bounds_agree(line: Line, record: Record) -> Iterator[str]:
    outputs, mass, bound = record.hypotheses, record.mass, record.mass_bound
    if len(outputs) > LISTED_TEXTS:
        yield f"the list has {len(outputs)} entries"
    if len({output.text for output in outputs}) < len(outputs):
        yield "a text is listed twice"
    if any(first.logprob < second.logprob for first, second in pairwise(outputs)):
        yield "the list is not in order of logprob"
    if mass is None or bound is None or not 0 <= mass <= bound:
        yield f"mass is {mass} and mass_bound {bound}, which are no lower and upper bound"
        return
    listed = math.fsum(math.exp(min(output.logprob, 0)) for output in outputs)
    rounding = SEARCH_ERROR_TOLERANCE * listed  # a mass is cut off at 1, where a sum of rounded terms may lie above it
    if listed > mass + rounding or (len(outputs) < LISTED_TEXTS and listed < mass - rounding):
        yield f"mass is {mass}, but the entries sum to {listed}"
    gap, tolerance = bound - mass, line.decoding.tolerance
    is_close, is_settled = gap <= tolerance, bool(record.proven) or bound == 0
    if record.status != ("proven" if is_close and is_settled else "budget"):
        apart = f"its bounds are {gap:.3g} apart and the tolerance is {tolerance:g}"
        yield f"it is marked {record.status}, but {'no rank is certain' if is_close and not is_settled else apart}"
    if (record.proven or 0) > len(outputs):
        yield f"it counts {record.proven} entries as proven, but has {len(outputs)}"
    left_open = max(gap, record.text_gap or 0)
    # The last text needs no lead if no other can match, which the walk checks.
    for rank, lead in enumerate(_leads(record)[: min(record.proven or 0, len(outputs) - 1)], 1):
        if lead < left_open - EXACTLY * bound:
            yield f"it counts rank {rank} as proven, but that text leads by less than the {left_open:.3g} left open"


def _leads(record: Record) -> list[float]:
    """Of each text over the next, with a tie allowed for."""
    found = [math.exp(min(output.logprob, 0)) for output in record.hypotheses]
    return [first * math.exp(SEARCH_ERROR_TOLERANCE) - second for first, second in pairwise([*found, 0.0])]


def choices_are_listed(line: Line, record: Record) -> Iterator[str]:
    constraint, codec = line.prospects and line.prospects.constraint, line.model.codec
    choices = constraint.choices if isinstance(constraint, Choices) else frozenset()
    unlisted = choices - {output.text for output in record.hypotheses}
    for choice in sorted(unlisted) if record.status == "proven" and len(choices) <= LISTED_TEXTS else ():
        with suppress(Unsearchable):
            ids = codec.encode_output(record.source, choice)
            is_output = line.space(record).holds(ids) and codec.decode(ids).strip() == choice
            if is_output and line.rescore(ids)[0] > -math.inf:
                yield f"the list lacks the choice {choice!r}"


def a_walk_finds_the_same_bounds(line: Line, record: Record) -> Iterator[str]:
    """Walks ever lower, until its bounds are as close as the record's. It may give up once they bear out its claims."""
    assert record.mass is not None and record.mass_bound is not None
    gap, claimed, own_gap = math.inf, line.decoding.tolerance, record.mass_bound - record.mass
    if record.proven and (lead := _leads(record)[0]) >= own_gap:
        claimed = min(claimed, lead)
    close_enough = max(own_gap, ROUNDING_SHARE * record.mass, min(claimed, NARROWEST))
    for step in count(1):
        try:
            walked = _walk(line, -CUTOFF_STEP * step, line.space(record))
        except Skip:
            if gap <= claimed:
                return
            raise
        faults, gap = list(_contradictions(line, record, walked)), walked.passed_over
        yield from faults
        if faults or gap <= close_enough:
            return


def _walk(line: Line, cutoff: float, space: SearchSpace) -> _Walked:
    by_text: dict[str, float] = defaultdict(float)
    outputs, passed_over, doubtful, states = [], 0.0, 0.0, 0
    for visit in line.visits(cutoff, space, sifted=bool(space.prospects)):
        if (states := states + len(visit.prefixes)) > line.max_states:
            raise line.too_long()
        passed_over += visit.passed_over
        doubtful += visit.doubtful
        outputs += visit.outputs
    for logprob, ids in outputs:
        by_text[line.model.codec.decode(ids).strip()] += math.exp(logprob)
    return _Walked(by_text, passed_over, passed_over + doubtful, max(outputs)[1] if outputs else None)


def _contradictions(line: Line, record: Record, walked: _Walked) -> Iterator[str]:
    assert record.mass is not None and record.mass_bound is not None
    rescored = [output.token_ids for output in record.hypotheses] + [walked.likeliest] * bool(walked.likeliest)
    factor = math.exp(max((line.rescore(ids)[1] for ids in rescored if ids), default=SEARCH_ERROR_TOLERANCE))

    def contradict(low: float, high: float, found: float) -> bool:
        return low > (found + walked.undecided) * factor or found > high * factor

    def bounds(low: float, gap: float) -> str:
        return f"{low:.4g} to {low + gap:.4g}"

    gap, found = record.mass_bound - record.mass, math.fsum(walked.by_text.values())
    if contradict(record.mass, record.mass_bound, found):
        yield f"its bounds are {bounds(record.mass, gap)}, but a walk gives {bounds(found, walked.undecided)}"
    listed = {output.text: math.exp(output.logprob) for output in record.hypotheses}
    unlisted = min(listed.values()) if len(listed) == LISTED_TEXTS else 0.0  # the most that was found of another text
    # Records of 0.2.0 have no `text_gap`. There, a text may own all that the list does not hold.
    text_gap = max(gap, record.mass_bound - math.fsum(listed.values()) if record.text_gap is None else record.text_gap)
    is_all = record.proven == len(listed) and 0 < len(listed) < LISTED_TEXTS  # no other text may pass the last
    for text in dict.fromkeys([*listed, *walked.by_text]):
        low, high, found = listed.get(text, 0.0), listed.get(text, unlisted) + text_gap, walked.by_text.get(text, 0.0)
        if is_all and text not in listed:
            high = min(high, min(listed.values()) * math.exp(SEARCH_ERROR_TOLERANCE))
        if contradict(low, high, found):
            yield f"it gives {text!r} {bounds(low, high - low)}, but a walk gives {bounds(found, walked.undecided)}"
