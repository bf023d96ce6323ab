"""What a reader should know before trusting a setup's numbers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from distsearch.records.kinds import EVENT, EXACT, searches_where
from distsearch.report.setup import ReportedSetup

_REASONS_SHOWN = 3


def lines_cautions(setups: Sequence[ReportedSetup]) -> Iterator[str]:
    """One for each test set whose setups differ in their lines."""
    groups = defaultdict(list)
    for setup in setups:
        if setup.lines_note:
            groups[setup.lines_note].append(setup)
    for note, group in groups.items():
        fewest, *_, most = sorted(group, key=lambda setup: len(setup.whole.sentences))
        low, high = len(fewest.whole.sentences), len(most.whole.sentences)
        counts = f": {fewest.name} has {low:,}, and {most.name} has {high:,}" if low < high else ""
        yield (
            f"Setups differ in their lines{counts}. Findings, figures and tables are {note[0].lower()}{note[1:]} "
            "Tests against a baseline take the lines that each pair has. To leave a setup out, choose the others with "
            "--setup."
        )


def _modes_without_text(setup: ReportedSetup) -> set[int]:
    exact = (texts for (search, _), texts in setup.outputs.items() if search == EXACT)
    modes = {line: setup.sentences[line].mode for texts in exact for line, text in texts.items() if not text}
    return {line for line, mode in modes.items() if mode and not mode.empty}


def cautions(setup: ReportedSetup) -> Iterator[str]:
    if setup.stored.outdated:
        yield setup.stored.outdated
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
    lists = searches_where(lambda kind: kind.n_best)
    searched = (each.of_kind(*lists) for each in setup.sentences.values())
    if capped := sum(any(outcome.capped for _, outcome in outcomes) for outcomes in searched):
        yield f"Lines where the maximum length cut off a prefix that could have entered a list: {capped:,}."
    drawn = [list(each.of_kind(*searches_where(lambda kind: kind.sampled))) for each in setup.sentences.values()]
    if short := sum(any(outcome.status == "budget" for _, outcome in outcomes) for outcomes in drawn):
        yield f"Lines with fewer draws than were asked for, as the budget ran out under the constraint: {short:,}."
    if capped := sum(any(outcome.capped for _, outcome in outcomes) for outcomes in drawn):
        yield f"Lines where a draw reached the maximum length, and had to end there: {capped:,}."
    if capped := sum(outcome.capped for _, outcome in setup.outcomes(EVENT, 1)):
        yield f"Lines where the maximum length leaves no room for the text that the event names: {capped:,}."
    if impossible := setup.summary.modes.without_output:
        yield (
            f"Lines that are proven to have no output within the constraint and the length rules: {impossible:,}. "
            "They count as proven and as no search error, and are scored as empty outputs."
        )
    if blank := len(_modes_without_text(setup)):
        yield (
            f"Lines whose mode has tokens but no text, such as a start token alone: {blank:,}. "
            "Only a bare end of sentence counts as the empty output."
        )
    for doubt in setup.doubts:
        yield f"Scoring: {doubt}."
