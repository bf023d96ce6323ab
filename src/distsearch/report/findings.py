"""A setup's results in plain numbers, and what a reader should know before trusting them."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from distsearch.analysis import SearchErrors
from distsearch.analysis.measures import reference_uncertainty
from distsearch.report.formats import fixed, percent, score_and_interval
from distsearch.report.loading import Setup

_REASONS_SHOWN = 3


class Finding(NamedTuple):
    number: str
    meaning: str


def _name(search: str, size: int) -> str:
    if search == "given":
        return "the given outputs"
    return "the mode" if search == "exact" else "greedy search" if size == 1 else f"beam {size:,}"


def findings(setup: Setup) -> Iterator[Finding]:
    summary, modes = setup.summary, setup.summary.modes
    for errors in dict.fromkeys(summary.search_errors[:1] + summary.search_errors[-1:]):
        yield _search_errors(errors)
    if modes.sentences:
        yield Finding(percent(modes.proven_share), f"of modes are proven ({modes.proven:,} of {modes.sentences:,})")
    if modes.proven:
        # Empty modes are common among hard sentences, so the proven ones alone would understate them.
        unproven = (each for each in setup.sentences.values() if not each.mode)
        leads = sum(any(o.best and o.best.length == 1 for _, o in each.of_kind("exact")) for each in unproven)
        counts = f"{modes.empty:,}" + (f"; it is also the best found on {leads:,} unproven" if leads else "")
        yield Finding(percent(modes.empty_share), f"of proven modes are the empty output ({counts})")
    with_mass = [each for each in summary.lists if each.search == "beam" and each.mean_mass is not None]
    for widest in with_mass[-1:]:
        yield Finding(percent(widest.mean_mass), f"of the probability is in the list of {_name('beam', widest.size)}")
    for quality in setup.qualities:
        beams = [row for row in quality.rows if row["search"] == "beam"]
        shown = [quality.best(beams)] if beams else []
        for row in shown + quality.rows[len(beams) : len(beams) + 1]:
            remark = ", best of the beams" if row in beams and len(beams) > 1 else ""
            remark += f", or the best found on {row['unproven']:,} unproven" if row["unproven"] else ""
            score, interval = score_and_interval(row, 1)
            meaning = f"{quality.metric} for {_name(row['search'], row['size'])}{remark}"
            yield Finding(score, f"{meaning} (95% interval {interval})")
    if len(setup.references) > 1 and (values := reference_uncertainty(setup).values()):
        mean = fmean(each.value for each in values)
        yield Finding(fixed(mean), f"mean uncertainty u over {len(setup.references)} references")


def _search_errors(errors: SearchErrors) -> Finding:
    rate, counts = percent(errors.low), f"{errors.errors:,} of {errors.sentences:,}"
    if errors.unknown:
        rate, counts = f"{rate.rstrip('%')}–{percent(errors.high)}", f"{counts}, and {errors.unknown:,} unknown"
    return Finding(rate, f"search errors with {_name('beam', errors.beam)} ({counts})")


def _modes_without_text(setup: Setup) -> set[int]:
    exact = (texts for (search, _), texts in setup.outputs.items() if search == "exact")
    modes = {line: setup.sentences[line].mode for texts in exact for line, text in texts.items() if not text}
    return {line for line, mode in modes.items() if mode and mode.length > 1}


def cautions(setup: Setup) -> Iterator[str]:
    if setup.doubt:
        yield setup.doubt
    if unfinished := setup.unfinished_lines:
        yield (
            f"The run is unfinished: {unfinished:,} of {len(setup.stored.line_numbers()):,} lines lack results. Easy "
            "sentences finish first, so these numbers may flatter the model. Run the job again to resume it."
        )
    if mixed := setup.stored.mixed_lines_warning(setup.sentences):
        yield mixed
    for status in ("failed", "skipped"):
        if lines := sum(any(o.status == status for o in each.outcomes.values()) for each in setup.sentences.values()):
            reasons = [reason for (kind, reason), _ in setup.reasons.most_common() if kind == status]
            listed = "; ".join(reasons[:_REASONS_SHOWN]) + ("; ..." if len(reasons) > _REASONS_SHOWN else "")
            yield f"Lines with a {status} search: {lines:,} ({listed}). Counts and means leave those searches out."
    searched = (each.of_kind("beam", "exact") for each in setup.sentences.values())
    if capped := sum(any(outcome.capped for _, outcome in outcomes) for outcomes in searched):
        yield f"Lines where the maximum length cut off a prefix that could have entered a list: {capped:,}."
    if blank := len(_modes_without_text(setup)):
        yield (
            f"Lines whose mode has tokens but no text, such as a start token alone: {blank:,}. "
            "Only a bare end of sentence counts as the empty output."
        )
    for doubt in setup.doubts:
        yield f"Scoring: {doubt}."
