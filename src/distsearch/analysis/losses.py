"""Where a beam lost the mode: the first step at which the mode fell below the beam's last entry."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from distsearch.analysis.measures import Row
from distsearch.analysis.results import Missing, Results
from distsearch.records import SEARCH_ERROR_TOLERANCE, Hypothesis, Record, Trace
from distsearch.records.kinds import BEAM, EXACT


class Loss(NamedTuple):
    step: int  # the place of the mode's token, from 1
    token: str | None  # its text, or None for the end of the sentence
    margin: float  # the logprob of the beam's last entry, minus that of the mode up to this token
    length: int  # of the mode, in tokens


Losses = Mapping[int, Mapping[int, Loss | None]]  # of each certain search error, by line and beam size


def trace_of(records: Sequence[Record], output: Hypothesis) -> Trace | None:
    """An output's tokens and logprobs, from any of a line's records that has it first."""
    traces = (r.trace for r in records if r.trace and r.hypotheses and r.hypotheses[0].token_ids == output.token_ids)
    return next((each for each in traces if each.logprobs), None)


def find_losses(records: Sequence[Record], mode: Hypothesis, erring: Iterable[int]) -> dict[int, Loss | None]:
    """For each size of beam that missed `mode`, on one line. None where a record that it takes has no trace."""
    trace = trace_of(records, mode)
    beams = {record.size: record for record in records if record.search == BEAM}
    losses: dict[int, Loss | None] = dict.fromkeys(erring)
    if trace and trace.tokens and trace.logprobs:
        for size in losses:
            margins = dict(_margins(beams[size], mode, trace.logprobs))
            below = [step for step, margin in margins.items() if margin > SEARCH_ERROR_TOLERANCE]
            # If it was never clearly below the last entry, it lost a tie. Beam 1 has only one step to lose at.
            tied = [step for step, margin in margins.items() if size == 1 or margin >= -SEARCH_ERROR_TOLERANCE]
            if steps := tied if size == 1 else below or tied:
                step, length = steps[0], len(mode.token_ids)
                token = trace.tokens[step - 1]
                at_end = step == length and not token  # an open-ended output's last token may be a word
                losses[size] = Loss(step, None if at_end else token, max(0.0, round(margins[step], 5)), length)
    return losses


def each_loss(results: Results, losses: Losses) -> Iterator[Row]:
    """A row for each certain search error. Its last columns are empty if its records have no trace."""
    for size in results.sizes(BEAM):
        for line, _ in results.outcomes(BEAM, size):
            if size in losses[line]:
                loss = losses[line][size]
                row = {"line": line, "beam": size, "proven": int(bool(results.sentences[line].mode))}
                yield row | (loss._asdict() | {"at_end": int(loss.token is None)} if loss else {})


def by_beam(results: Results, losses: Losses) -> Iterator[Row]:
    results.require(BEAM, example="1,4,10")
    errors = list(each_loss(results, losses))
    for size in results.sizes(BEAM):
        mine = [row for row in errors if row["beam"] == size]
        if traced := [row for row in mine if "step" in row]:
            row: Row = {"beam": size, "errors": len(mine), "sentences": len(traced)}
            row["unproven"] = sum(not each["proven"] for each in traced)
            for name in ("step", "margin"):
                quartiles = np.percentile([each[name] for each in traced], [50, 25, 75]).tolist()
                row |= zip((name, f"{name}_low", f"{name}_high"), quartiles, strict=True)
            row["at_first"] = sum(each["step"] == 1 for each in traced) / len(traced)
            row["at_end"] = sum(each["at_end"] for each in traced) / len(traced)
            yield row
    if untraced := sum("step" not in row for row in errors):
        raise Missing(
            f"the step is unknown for {untraced:,} of {len(errors):,} search errors, since their records hold no "
            "trace (an earlier release stored none); to get it, run the job with a new output or setup name"
        )
    results.require(EXACT)
    if not errors:
        unknown = any(each.unknown for each in results.summary.search_errors)
        raise Missing("no search error is certain" + ", but some are unknown; a larger --budget settles them" * unknown)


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
