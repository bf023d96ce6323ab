"""Is a difference in quality more than chance?"""

from collections.abc import Iterator

from distsearch.analysis import comparisons
from distsearch.analysis.measures import Row
from distsearch.analysis.quality import Quality, metric_title
from distsearch.analysis.results import Key, Missing
from distsearch.records.kinds import search_kind
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import difference_and_interval, p_value, search_name
from distsearch.report.setup import ReportedSetup

_COLUMNS = (
    "search size baseline metric sentences difference low high p_value "
    "baseline_search baseline_size score baseline_score unproven verdict sacrebleu_p_value differing"
)

_TEST = (
    "The interval, the p-value and the verdict come from one paired bootstrap: in each of 1,000 resamples, a sentence "
    f"counts twice or not at all. It needs {comparisons.MIN_SENTENCES} sentences. No p-value is corrected for the "
    "number of rows, so among many, a few are low by chance."
)


def against_baseline(baseline: ReportedSetup, setup: ReportedSetup) -> Iterator[Row]:
    if setup.name == baseline.name:
        return
    if setup.sources_digest != baseline.sources_digest:
        raise Missing(f"not on the test set of the baseline, {baseline.name}")
    lacks = []
    for metric, ours in setup.verdicts.items():
        theirs = baseline.verdicts.get(metric)
        if isinstance(ours, Missing):
            lacks.append(str(ours))
        elif not isinstance(theirs, Quality):
            lacks.append(f"the baseline has no {ours.metric} score ({theirs or 'choose one for both with --metric'})")
        elif _yardstick(setup, ours) != _yardstick(baseline, theirs):
            lacks.append(f"the baseline's {ours.metric} has other references or another tokeniser")
        elif ours.direction.sign != theirs.direction.sign:
            lacks.append(
                f"in {ours.metric} {ours.direction.words}, but for the baseline {theirs.direction.words}; "
                "negate the scores of all setups or of none"
            )
        else:
            rows = [comparisons.compare(ours, a, theirs, b) for a, b in _pairs(ours, baseline, theirs)]
            yield from (row | {"baseline": baseline.name} for row in rows if row)
            if not (rows and all(rows)):
                lacks.append("a search shares no scored line with the baseline; search the same lines")
    if lacks:
        raise Missing("; ".join(dict.fromkeys(lacks)))


def _yardstick(setup: ReportedSetup, quality: Quality) -> object:
    """What two scores must share to be comparable. Whether outputs need retokenising is each system's own matter."""
    return setup.corpus.metric_references, setup.corpus.m2, quality.scorer and quality.scorer.metric.signature


def _pairs(ours: Quality, baseline: ReportedSetup, theirs: Quality) -> list[tuple[Key, Key]]:
    """Each search meets the same one of the baseline. If they have none in common, all meet its main search."""
    if common := sorted(ours.lines.keys() & theirs.lines.keys()):
        return [(key, key) for key in common]
    return [(key, main) for key in sorted(ours.lines)] if (main := baseline.stored.main_search) else []


def _within(setup: ReportedSetup) -> Iterator[Row]:
    for quality in setup.qualities:
        yield from (row | {"baseline": setup.name} for row in comparisons.within(quality, setup.stored.main_beam))
    if len(setup.quality.lines) < 2:
        raise Missing("only one search has scores; run with --beams 1,4,10")


def _printed(row: Row) -> dict[str, str]:
    difference, interval = difference_and_interval(row, 2)
    ours, theirs = search_name(row["search"], row["size"]), search_name(row["baseline_search"], row["baseline_size"])
    against = [other for own, other in ((row["setup"], row["baseline"]), (ours, theirs)) if other != own]
    provable = search_kind(row["search"]).provable or search_kind(row["baseline_search"]).provable
    return {
        "Search": ours,
        "Against": ", ".join(against),
        "Metric": metric_title(row["metric"]),
        "Difference": difference,
        "95% interval": interval,
        "p": p_value(row["p_value"]),
        "Verdict": row["verdict"],
        "Sentences": f"{row['sentences']:,}",
        "Unproven": f"{row['unproven']:,}" if provable else "",
    }


SECTION = Section(
    "Comparisons",
    [
        Exhibit(
            name="comparisons",
            title="Each setup against the baseline",
            paper=None,
            reading=f"The setup's score minus the baseline's, for the same search unless another is named. {_TEST} The "
            "CSV file also has sacreBLEU's p-value, which is of another test.",
            columns=_COLUMNS,
            against=against_baseline,
            lines_note="Each row is on the lines that both its setup and the baseline have.",
            outside=True,
            table=_printed,
            labels=4,
        ),
        Exhibit(
            name="search-comparisons",
            title="Each search against the main beam",
            paper=None,
            reading="Each search's score minus the main beam's, on the lines that both have. The main beam is the one "
            "nearest to 4, or the job's --main-beam; a setup without beams is held against its draws or its first "
            f"search. Where the mode is unproven, the best output found stands in for it. {_TEST}",
            columns=_COLUMNS,
            rows=_within,
            table=_printed,
            labels=4,
        ),
    ],
    needs="references, and two or more searches or setups on one test set",
)
