"""The few things that the results support, as sentences with their numbers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from distsearch.analysis import SearchErrors
from distsearch.analysis.events import estimate_text
from distsearch.analysis.kinds import KINDS
from distsearch.analysis.measures import Row, reference_uncertainty
from distsearch.analysis.rough import outer_range
from distsearch.records.kinds import BEAM, EXACT
from distsearch.report.exhibit import Exhibits, Finding, setup_rows
from distsearch.report.formats import capital, count_of, fixed, percent, search_name
from distsearch.report.quality_findings import between_searches, between_setups, stand_ins
from distsearch.report.setup import ReportedSetup

_TYPICAL_OF = 5  # the fewest errors whose median is worth a sentence


def overall_findings(setups: Sequence[ReportedSetup], exhibits: Exhibits) -> Iterator[Finding]:
    """What concerns several setups."""
    yield from between_setups(setups, exhibits)
    judged = {setup.name: _judged_beams(setup) for setup in setups if _judged_beams(setup)}
    sizes = Counter(size for beams in judged.values() for size in beams)
    if len(judged) > 2:
        size = max(sizes, key=lambda size: (sizes[size], size))
        rates = sorted(((name, beams[size]) for name, beams in judged.items() if size in beams), key=lambda p: p[1].low)
        (best, fewest), (worst, most) = rates[0], rates[-1]
        if fewest.low < most.low:
            claim = (
                f"Of {len(rates)} setups, {search_name(BEAM, size)} has the lowest rate of certain search errors for "
                f"{best} ({fewest.rate}), and the highest for {worst} ({most.rate})."
            )
            detail = f"The 95% intervals are {_interval(fewest)}, and {_interval(most)}."
            if fewest.interval[1] >= most.interval[0]:
                detail += " They overlap, so the order is not sure."
            yield Finding(claim, detail, "search-errors")


def findings(setup: ReportedSetup, exhibits: Exhibits) -> Iterator[Finding]:
    """Of one setup, the most important first."""
    main = setup.stored.main_search or ("", 0)
    for row in setup_rows(exhibits, "event", setup):
        yield _event(row)
    for row in setup_rows(exhibits, "probability", setup):
        yield _probability(row, setup)
    beams = {each.beam: each for each in setup.summary.search_errors}
    if beams := beams if setup.sizes(EXACT) else _judged_beams(setup):
        yield _search_errors(beams[main[1] if main[0] == BEAM and main[1] in beams else max(beams)], beams)
    if rows := setup_rows(exhibits, "modes", setup):
        yield _modes(rows, setup)
    yield from between_searches(setup, exhibits)
    if losses := [row for row in setup_rows(exhibits, "beam-losses", setup) if row["sentences"] >= _TYPICAL_OF]:
        yield _losses(max(losses, key=lambda row: ((BEAM, row["beam"]) == main, row["beam"])))
    for row in [row for row in setup_rows(exhibits, "mass", setup) if row["search"] == BEAM][-1:]:
        name = search_name(BEAM, row["size"])
        claim = f"The list of {name} holds {percent(row['mean'])} of the probability, on average."
        u = [each.value for each in reference_uncertainty(setup).values()] if len(setup.references) > 1 else []
        yield Finding(claim, f"The references' mean uncertainty u is {fixed(fmean(u))}." if u else "", "mass")


def _judged_beams(setup: ReportedSetup) -> dict[int, SearchErrors]:
    """By size, leaving out beams of which nothing is known."""
    return {each.beam: each for each in setup.summary.search_errors if each.unknown < each.sentences}


def _interval(errors: SearchErrors) -> str:
    return " to ".join(map(percent, errors.interval))


def _search_errors(errors: SearchErrors, beams: Mapping[int, SearchErrors]) -> Finding:
    name, sentences = search_name(BEAM, errors.beam), count_of(errors.sentences, "sentence")
    if errors.unknown == errors.sentences:
        claim = f"Whether {name} misses the mode is unknown on {errors.unknown:,} of {sentences}."
        detail = "A larger --budget settles that."
    else:
        claim = f"{capital(name)} misses the mode on {errors.rate} of {sentences}."
        detail = f"That is {count_of(errors.errors, 'certain error')}"
        detail += f", and {errors.unknown:,} unknown for lack of proof" if errors.unknown else ""
        detail += f"; the 95% interval is {_interval(errors)}."
    for size in sorted({min(beams), max(beams)} - {errors.beam}):
        detail += f" For {search_name(BEAM, size)} the rate is {beams[size].rate}."
    return Finding(claim, detail, "search-errors")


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
    is_constrained = setup.stored.decoding.constrained or setup.corpus.choices or setup.corpus.terms
    event = "satisfies the constraint" if is_constrained else "lies in the search space"
    claim = f"The probability that an output {event} is {outer_range(row['mass'], row['mass_bound'])}, on average."
    proven = row["sentences"] - row["unproven"]
    detail = f"The bounds and likeliest text are proven on {proven:,} of {count_of(row['sentences'], 'sentence')}."
    return Finding(claim, detail, "probability")


def _event(row: Row) -> Finding:
    bounds, estimate = outer_range(row["mass"], row["mass_bound"]), estimate_text(row)
    claim = f"The chance that a draw is in the event is {estimate or bounds}, on average."
    detail = f"It is surely {bounds}. " if estimate else ""
    detail += f"Of {count_of(row['sentences'], 'sentence')}, {row['proven']:,} are proven, {row['estimated']:,} "
    return Finding(claim, f"{detail}estimated and {row['budget']:,} out of budget.", "event")


def _losses(row: Row) -> Finding:
    claim = f"Where {search_name(BEAM, row['beam'])} errs, it typically loses the mode at step {row['step']:g}."
    detail = f"The mode is then {fixed(row['margin'])} in logprob below the beam's last entry. "
    return Finding(claim, f"{detail}These are medians over {row['sentences']:,} errors{stand_ins(row)}", "beam-losses")
