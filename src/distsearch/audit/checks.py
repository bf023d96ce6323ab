"""What must be true of each kind of record. A check yields a reason for each fault that it finds.

A new kind of search gets a row in `CHECKS`. Until it has one, its records count as skipped.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from distsearch.audit.bounds import a_walk_finds_the_same_bounds, bounds_agree, choices_are_listed, texts_are_true
from distsearch.audit.events import EVENT_CHECKS
from distsearch.audit.line import EXACTLY, Line
from distsearch.audit.plain import Ids
from distsearch.audit.samples import counts_add_up, scores_are_mean_chrf
from distsearch.records import Hypothesis, Record
from distsearch.records.kinds import (
    ATTENTION,
    BEAM,
    DRAWS,
    EVENT,
    EXACT,
    LENGTH,
    MBR,
    PROBABILITY,
    REFERENCE,
    search_kind,
)


def outputs_are_allowed(line: Line, record: Record) -> Iterator[str]:
    for rank, output in enumerate(record.hypotheses, 1):
        if not line.space(record).holds(output.token_ids):
            yield f"entry {rank} lies outside the search space"


def reference_is_the_test_sets(line: Line, record: Record) -> Iterator[str]:
    if record.size not in line.references:
        yield "the test set has no such reference"
        return
    expected = line.model.codec.encode_output(record.source, line.references[record.size])
    if [output.token_ids for output in record.hypotheses] != [expected if line.references_stop else expected[:-1]]:
        yield "its tokens are not those of the test set's reference"


def logprobs_and_texts_are_true(line: Line, record: Record) -> Iterator[str]:
    for rank, output in enumerate(record.hypotheses, 1):
        logprob, allowed = line.rescore(output.token_ids)
        if not abs(logprob - output.logprob) <= allowed:
            yield f"entry {rank} has logprob {output.logprob:.4f}, but the model gives {logprob:.4f}"
        if (text := line.model.codec.decode(output.token_ids)) != output.text:
            yield f"entry {rank} has the text {output.text!r}, but its tokens say {text!r}"


def scores_follow_from_logprobs(line: Line, record: Record) -> Iterator[str]:
    for rank, output in enumerate(record.hypotheses, 1):
        if not math.isclose(output.score, line.score(output.logprob, len(output.token_ids)), rel_tol=EXACTLY):
            yield f"entry {rank} has score {output.score:.4f}, which does not follow from its logprob"


def list_is_in_order(line: Line, record: Record) -> Iterator[str]:
    outputs = record.hypotheses
    if len(outputs) > _list_size(record):
        yield f"the list has {len(outputs)} entries"
    if len({output.token_ids for output in outputs}) < len(outputs):
        yield "an output is listed twice"
    if any(first.score < second.score for first, second in pairwise(outputs)):
        yield "the list is not in order of score"


def mass_is_the_lists(line: Line, record: Record) -> Iterator[str]:
    mass = math.fsum(math.exp(min(output.logprob, 0)) for output in record.hypotheses)
    if record.mass is None or not math.isclose(record.mass, mass, rel_tol=EXACTLY):
        yield f"mass is {record.mass}, but the entries sum to {mass}"


def trace_is_true(line: Line, record: Record) -> Iterator[str]:
    if record.trace is None or record.trace.logprobs is None:
        return
    best = record.hypotheses[0].token_ids if record.hypotheses else ()
    if not best or len(record.trace.logprobs) != len(best):
        yield "its trace is not of its best output"
        return
    steps = line.model.forced_logits(best).log_softmax(1)[range(len(best)), best].cumsum(0).tolist()
    allowed = line.rescore(best)[1]
    for step, (stored, true) in enumerate(zip(record.trace.logprobs, steps, strict=True), 1):
        if not abs(stored - true) <= allowed:
            yield f"its trace has {stored:.4f} at step {step}, but the model gives {true:.4f}"


def claims_agree(line: Line, record: Record) -> Iterator[str]:
    outputs, bound = record.hypotheses, -math.inf if record.bound is None else record.bound
    certain = sum(output.score >= bound for output in outputs)
    if record.proven != certain:
        yield f"it counts {record.proven} entries as proven, but {certain} reach its bound"
    if record.status == "proven" and certain < len(outputs):
        yield "it is marked proven, but its bound lies above an entry"
    if record.status == "proven" and len(outputs) < _list_size(record) and record.bound is not None:
        yield f"it is marked proven with {len(outputs)} of {_list_size(record)} entries, though more outputs exist"


def no_other_search_beats_the_bound(line: Line, record: Record) -> Iterator[str]:
    listed, bound = {output.token_ids for output in record.hypotheses}, record.bound
    space = line.space(record)
    for other in line.records:
        for rival in other.hypotheses:
            ids = rival.token_ids
            seems_better = ids not in listed and (bound is None or rival.score > bound)
            # The model decides, since the fault may lie in the other record.
            if seems_better and space.holds(ids) and not space.is_doubtful(ids) and _truly_beats(line, ids, bound):
                yield f"{other.search} {other.size} found {_describe(line, ids)}, above this list's bound"
                return


def no_output_is_missing(line: Line, record: Record) -> Iterator[str]:
    """Walks all prefixes that could beat the last entry whose rank is claimed as certain."""
    complete = record.status == "proven"
    certain: Sequence[Hypothesis] = record.hypotheses if complete else record.hypotheses[: record.proven or 0]
    if not complete and not certain:
        return
    if (record.floor or 0) > line.max_states:
        raise line.too_long()
    gamma = None if complete and len(certain) < _list_size(record) else certain[-1].score
    space = line.space(record)
    cutoff = -math.inf if gamma is None else gamma * math.pow(space.longest, line.decoding.length_penalty)
    # A prefix this close to the cutoff may have fallen on either side of it in the run.
    doubt = max((line.rescore(output.token_ids)[1] for output in certain), default=0.0)
    listed, fewest, most = {output.token_ids for output in certain}, 0, 0
    for visit in line.visits(cutoff - doubt, space):
        for logprob, ids in sorted(visit.outputs, reverse=True):
            seems_better = ids not in listed and (gamma is None or line.score(logprob, len(ids)) > gamma)
            if seems_better and _truly_beats(line, ids, gamma):
                yield f"the list lacks {_describe(line, ids)}"
                return
        fewest += sum(logprob > cutoff + doubt for logprob in visit.prefixes)
        most += sum(logprob > cutoff - doubt for logprob in visit.prefixes)
        if most > line.max_states:
            raise line.too_long()
    if space.prospects:  # the run may also leave out a prefix that has no room left to become a match
        fewest = 0
    if complete and not (record.floor is not None and fewest <= record.floor <= most):
        yield f"its floor is {record.floor}, but {fewest if fewest == most else f'{fewest} to {most}'} prefixes beat γ"


def _list_size(record: Record) -> int:
    return 1 if search_kind(record.search).size_is_length else record.size


def _truly_beats(line: Line, output: Ids, score: float | None) -> bool:
    """By more than rounding explains. Any possible output beats None."""
    logprob, allowed = line.rescore(output)
    return line.score(logprob - allowed, len(output)) > (-math.inf if score is None else score)


def _describe(line: Line, output: Ids) -> str:
    return f"{line.model.codec.decode(output)!r}, which scores {line.score(line.rescore(output)[0], len(output)):.4f}"


Check = Callable[[Line, Record], Iterator[str]]
_SCORES: tuple[Check, ...] = (logprobs_and_texts_are_true, scores_follow_from_logprobs)
_LIST: tuple[Check, ...] = (outputs_are_allowed, *_SCORES, list_is_in_order, mass_is_the_lists)
_PROOF: tuple[Check, ...] = (*_LIST, claims_agree, no_other_search_beats_the_bound, no_output_is_missing, trace_is_true)
# A record's checks run in this order, and end with the first that finds a fault.
CHECKS: dict[str, tuple[Check, ...]] = {
    BEAM: (*_LIST, trace_is_true),
    EXACT: _PROOF,
    LENGTH: _PROOF,
    REFERENCE: (reference_is_the_test_sets, *_SCORES),
    ATTENTION: (outputs_are_allowed, *_SCORES),
    PROBABILITY: (outputs_are_allowed, texts_are_true, bounds_agree, a_walk_finds_the_same_bounds, choices_are_listed),
    EVENT: EVENT_CHECKS,
    DRAWS: (*_LIST, counts_add_up, trace_is_true),
    MBR: (outputs_are_allowed, logprobs_and_texts_are_true, list_is_in_order, counts_add_up, scores_are_mean_chrf),
}
