"""Checks of a `probability` record. A walk gives bounds of its own, and both pairs must hold the same truth."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, pairwise
from typing import NamedTuple

from distsearch.audit.line import EXACTLY, Line, Skip
from distsearch.audit.plain import Ids
from distsearch.audit.space import SearchSpace
from distsearch.records import SEARCH_ERROR_TOLERANCE, Record

LISTED_TEXTS = 100
CUTOFF_STEP = 3.0  # by how much each walk's cutoff lies below the one before
ROUNDING_SHARE = 1e-6  # rounding moves a mass by more than this share of it, so closer bounds would tell nothing
NARROWEST = 1e-6  # no walk goes on to closer bounds, unless the tolerance is closer still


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
    if record.status != ("proven" if gap <= tolerance else "budget"):
        yield f"it is marked {record.status}, but its bounds are {gap:.3g} apart and the tolerance is {tolerance:g}"


def a_walk_finds_the_same_bounds(line: Line, record: Record) -> Iterator[str]:
    """Walks ever lower, until its own bounds are as close as the record's. Within the tolerance, it may give up."""
    assert record.mass is not None and record.mass_bound is not None
    gap, tolerance = math.inf, line.decoding.tolerance
    close_enough = max(record.mass_bound - record.mass, ROUNDING_SHARE * record.mass, min(tolerance, NARROWEST))
    for step in count(1):
        try:
            walked = _walk(line, -CUTOFF_STEP * step, line.space(record))
        except Skip:
            if gap <= tolerance:
                return
            raise
        faults, gap = list(_contradictions(line, record, walked)), walked.passed_over
        yield from faults
        if faults or gap <= close_enough:
            return


def _walk(line: Line, cutoff: float, space: SearchSpace) -> _Walked:
    by_text: dict[str, float] = defaultdict(float)
    outputs, passed_over, doubtful, states = [], 0.0, 0.0, 0
    for visit in line.visits(cutoff, space, sifted=bool(space.constraint)):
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
    for text in dict.fromkeys([*listed, *walked.by_text]):
        low, high, found = listed.get(text, 0.0), listed.get(text, unlisted) + gap, walked.by_text.get(text, 0.0)
        if contradict(low, high, found):
            yield f"it gives {text!r} {bounds(low, high - low)}, but a walk gives {bounds(found, walked.undecided)}"
