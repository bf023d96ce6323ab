"""The few things that the results support, as sentences with their numbers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from distsearch.analysis import SearchErrors
from distsearch.analysis.comparisons import MIN_SENTENCES
from distsearch.analysis.kinds import KINDS
from distsearch.analysis.measures import Row, reference_uncertainty
from distsearch.analysis.quality import metric_title
from distsearch.analysis.rough import outer_range
from distsearch.records.kinds import BEAM, DRAWS, EXACT, GIVEN, MBR
from distsearch.report.exhibit import Filled
from distsearch.report.formats import (
    count_of,
    difference_and_interval,
    fixed,
    is_fraction,
    p_value,
    percent,
    score_and_interval,
)
from distsearch.report.setup import ReportedSetup

Exhibits = Mapping[str, Filled]  # by name. Findings are read from their rows, so that the two always agree.
_COMPARISONS_TOLD = 3  # more are only counted
_TYPICAL_OF = 5  # the fewest errors whose median is worth a sentence
_VERDICTS = {"better": "is better than", "worse": "is worse than", "unclear": "cannot be told apart from"}


class Finding(NamedTuple):
    claim: str
    detail: str  # how sure the claim is, or what goes with it
    exhibit: str  # the name of the figure or table that shows it


def overall_findings(setups: Sequence[ReportedSetup], exhibits: Exhibits) -> Iterator[Finding]:
    """What concerns several setups."""
    tested = [rows for setup in setups if (rows := _rows(exhibits, "comparisons", setup))]
    mains = {setup.name: setup.stored.main_search for setup in setups}
    for metric in dict.fromkeys(row["metric"] for rows in tested for row in rows):
        of_metric = [found for rows in tested if (found := [row for row in rows if row["metric"] == metric])]
        # One row a setup, chosen whatever its result: that of the main search.
        told = [max(rows, key=lambda row: (row["search"], row["size"]) == mains[row["setup"]]) for rows in of_metric]
        yield from map(_against_baseline, told) if len(told) <= _COMPARISONS_TOLD else [_tally_of_verdicts(told)]
    judged = {setup.name: _judged_beams(setup) for setup in setups if _judged_beams(setup)}
    sizes = Counter(size for beams in judged.values() for size in beams)
    if len(judged) > 2:
        size = max(sizes, key=lambda size: (sizes[size], size))
        rates = sorted(((name, beams[size]) for name, beams in judged.items() if size in beams), key=lambda p: p[1].low)
        if len(rates) > 1:
            (best, fewest), (worst, most) = rates[0], rates[-1]
            claim = (
                f"Of {len(rates)} setups, {_name(BEAM, size)} misses the mode least often for {best} "
                f"({_rate(fewest)}), and most often for {worst} ({_rate(most)})."
            )
            detail = f"With sampling, the 95% intervals are {_interval(fewest)}, and {_interval(most)}."
            if fewest.interval[1] >= most.interval[0]:
                detail += " They overlap, so the order is not sure."
            yield Finding(claim, detail, "search-errors")


def findings(setup: ReportedSetup, exhibits: Exhibits) -> Iterator[Finding]:
    """Of one setup, the most important first."""
    main = setup.stored.main_search or ("", 0)
    for row in _rows(exhibits, "probability", setup):
        yield _probability(row, setup)
    if beams := _judged_beams(setup):
        yield _search_errors(beams.get(main[1]) or beams[max(beams)], beams)
    if rows := _rows(exhibits, "modes", setup):
        yield _modes(rows, setup)
    for quality in setup.qualities:
        tests = [row for row in _rows(exhibits, "search-comparisons", setup) if row["metric"] == quality.name]
        groups = [[row for row in tests if row["search"] in searches] for searches in ((BEAM, EXACT), (MBR,))]
        yield from map(_better_search, filter(None, groups))
        if not any(groups):
            yield _score(next((row for row in quality.rows if row["search"] != DRAWS), quality.rows[-1]))
    if losses := [row for row in _rows(exhibits, "beam-losses", setup) if row["sentences"] >= _TYPICAL_OF]:
        yield _losses(max(losses, key=lambda row: ((BEAM, row["beam"]) == main, row["beam"])))
    for row in [row for row in _rows(exhibits, "mass", setup) if row["search"] == BEAM][-1:]:
        claim = f"The list of {_name(BEAM, row['size'])} holds {percent(row['mean'])} of the probability, on average."
        u = [each.value for each in reference_uncertainty(setup).values()] if len(setup.references) > 1 else []
        yield Finding(claim, f"The references' mean uncertainty u is {fixed(fmean(u))}." if u else "", "mass")


def _rows(exhibits: Exhibits, name: str, setup: ReportedSetup) -> list[Row]:
    return [row for row in exhibits[name].rows if row["setup"] == setup.name] if name in exhibits else []


def _name(search: str, size: int) -> str:
    if search == GIVEN:
        return "the given output"
    if search == EXACT:
        return "exact search"
    if search in (DRAWS, MBR):
        return f"{'MBR over' if search == MBR else 'the mean of'} {count_of(size, 'draw')}"
    return "greedy search" if (search, size) == (BEAM, 1) else f"{search} {size:,}"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _judged_beams(setup: ReportedSetup) -> dict[int, SearchErrors]:
    """By size, leaving out beams of which nothing is known."""
    return {each.beam: each for each in setup.summary.search_errors if each.unknown < each.sentences}


def _rate(errors: SearchErrors) -> str:
    return f"{percent(errors.low)} to {percent(errors.high)}" if errors.unknown else percent(errors.low)


def _interval(errors: SearchErrors) -> str:
    return " to ".join(map(percent, errors.interval))


def _search_errors(errors: SearchErrors, beams: Mapping[int, SearchErrors]) -> Finding:
    claim = (
        f"{_name(BEAM, errors.beam)} misses the mode on {_rate(errors)} of {count_of(errors.sentences, 'sentence')}."
    )
    detail = f"That is {count_of(errors.errors, 'certain error')}"
    detail += f", and {errors.unknown:,} unknown for lack of proof" if errors.unknown else ""
    detail += f"; with sampling, the 95% interval is {_interval(errors)}."
    for size in sorted({min(beams), max(beams)} - {errors.beam}):
        detail += f" For {_name(BEAM, size)} the rate is {_rate(beams[size])}."
    return Finding(_capital(claim), detail, "search-errors")


def _modes(rows: Sequence[Row], setup: ReportedSetup) -> Finding:
    def kinds(row: Row) -> str:
        found = [f"{words} on {row[kind]:,}" for kind, words in KINDS.items() if words and row[kind]]
        return ", ".join(found) or "never empty, a copy, repeating or cut short"

    modes = setup.summary.modes
    claim = f"The mode is proven for {modes.proven:,} of {count_of(modes.sentences, 'sentence')}."
    details = [
        f"Among those, it is {kinds(row)}." if row["proven"] else f"On the unproven, the best found is {kinds(row)}."
        for row in rows
    ]
    details += [f"No output exists on {modes.without_output:,} of the proven."] * bool(modes.without_output)
    return Finding(claim, " ".join(details), "modes")


def _probability(row: Row, setup: ReportedSetup) -> Finding:
    event = "satisfies the constraint" if setup.stored.decoding.constrained else "lies in the search space"
    claim = f"The probability that an output {event} is {outer_range(row['mass'], row['mass_bound'])}, on average."
    proven = row["sentences"] - row["unproven"]
    detail = f"The bounds and likeliest text are proven on {proven:,} of {count_of(row['sentences'], 'sentence')}."
    return Finding(claim, detail, "probability")


def _losses(row: Row) -> Finding:
    claim = f"Where {_name(BEAM, row['beam'])} errs, it typically loses the mode at step {row['step']:g}."
    detail = f"The mode is then {fixed(row['margin'])} in logprob below the beam's last entry. "
    return Finding(claim, f"{detail}These are medians over {row['sentences']:,} errors{_stand_in(row)}", "beam-losses")


def _stand_in(row: Row) -> str:
    return f"; on {row['unproven']:,} the best found stands in for the mode." if row["unproven"] else "."


def _evidence(row: Row) -> str:
    difference, interval = difference_and_interval(row, 2)
    text = f"The difference is {difference} on {count_of(row['sentences'], 'line')}"
    if row["sentences"] < MIN_SENTENCES:
        text += ", too few for a verdict"
    else:
        p = p_value(row["p_value"])
        text += f" (95% interval {interval}, p {p.replace('<', '< ') if '<' in p else f'= {p}'})"
    return text + _stand_in(row)


def _contest(row: Row, ours: str, theirs: str) -> str:
    scores = (fixed(row[name], 2 + 2 * is_fraction(row)) for name in ("score", "baseline_score"))
    verdict = _VERDICTS.get(row["verdict"], _VERDICTS["unclear"])
    return f"In {metric_title(row['metric'])}, {ours} {verdict} {theirs}: {' against '.join(scores)}."


def _better_search(rows: Sequence[Row]) -> Finding:
    """The most thorough search against the least."""
    row = next((row for row in rows if row["search"] == EXACT), rows[-1])
    names = _name(row["search"], row["size"]), _name(row["baseline_search"], row["baseline_size"])
    return Finding(_contest(row, *names), _evidence(row), "search-comparisons")


def _score(row: Row) -> Finding:
    score, interval = score_and_interval(row, 1)
    claim = f"{_capital(_name(row['search'], row['size']))} scores {score} in {metric_title(row['metric'])}."
    return Finding(claim, f"The 95% interval is {interval}, on {count_of(row['sentences'], 'line')}.", "quality")


def _against_baseline(row: Row) -> Finding:
    searches = dict.fromkeys([_name(row["search"], row["size"]), _name(row["baseline_search"], row["baseline_size"])])
    detail = f"{_evidence(row)} This is for {' against '.join(searches)}."
    return Finding(_contest(row, row["setup"], row["baseline"]), detail, "comparisons")


def _tally_of_verdicts(rows: Sequence[Row]) -> Finding:
    better, worse = ([row["setup"] for row in rows if row["verdict"] == verdict] for verdict in ("better", "worse"))
    claim = (
        f"In {metric_title(rows[0]['metric'])}, against {rows[0]['baseline']}: {count_of(len(better), 'setup')} "
        f"better, {len(worse)} worse, and {len(rows) - len(better) - len(worse)} that cannot be told apart."
    )
    detail = f"Better: {', '.join(better)}. " if better else ""
    return Finding(claim, f"{detail}Among many tests, about one in twenty gets a verdict by chance.", "comparisons")
