"""Where a beam lost the mode: the first step at which the mode fell below the beam's last entry."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from distsearch.records import SEARCH_ERROR_TOLERANCE, Hypothesis, Record


class Loss(NamedTuple):
    step: int  # the place of the mode's token, from 1
    token: str | None  # its text, or None for the end of the sentence
    margin: float  # the logprob of the beam's last entry, minus that of the mode up to this token
    length: int  # of the mode, in tokens


def find_losses(records: Sequence[Record], mode: Hypothesis, erring: Iterable[int]) -> dict[int, Loss | None]:
    """For each size of beam that missed `mode`, on one line. None where a record that it takes has no trace."""
    traces = (r.trace for r in records if r.trace and r.hypotheses and r.hypotheses[0].token_ids == mode.token_ids)
    trace = next((each for each in traces if each.logprobs), None)
    beams = {record.size: record for record in records if record.search == "beam"}
    losses: dict[int, Loss | None] = dict.fromkeys(erring)
    if trace and trace.tokens and trace.logprobs:
        for size in losses:
            margins = dict(_margins(beams[size], mode, trace.logprobs))
            below = [step for step, margin in margins.items() if margin > SEARCH_ERROR_TOLERANCE]
            # If it was never clearly below the last entry, it lost a tie. Greedy search has only one step to lose at.
            tied = [step for step, margin in margins.items() if size == 1 or margin >= -SEARCH_ERROR_TOLERANCE]
            if steps := tied if size == 1 else below or tied:
                step, length = steps[0], len(mode.token_ids)
                token = trace.tokens[step - 1] if step < length else None
                losses[size] = Loss(step, token, max(0.0, round(margins[step], 5)), length)
    return losses


def _margins(beam: Record, mode: Hypothesis, logprobs: Sequence[float]) -> Iterator[tuple[int, float]]:
    """(step, margin) for the steps at which the beam was full and may have lost the mode."""
    if not (beam.trace and beam.trace.last_kept and beam.trace.last_finished):
        return
    # A prefix of one of the beam's outputs was certainly kept, whatever rounding did to its logprob.
    kept = max((_common_length(mode.token_ids, output.token_ids) for output in beam.hypotheses), default=0)
    for place in range(kept, min(len(logprobs), len(beam.trace.last_kept))):
        threshold = (beam.trace.last_finished if place == len(logprobs) - 1 else beam.trace.last_kept)[place]
        if threshold is not None:
            yield place + 1, threshold - logprobs[place]


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
