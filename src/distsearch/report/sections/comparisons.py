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
    "baseline_search baseline_size score baseline_score unproven verdict"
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
    yield from (row | {"baseline": setup.name} for each in setup.qualities for row in comparisons.within(each))
    if len(setup.quality.lines) < 2:
        raise Missing("only one search has scores; run with --beams 1,4,10")


def _printed(row: Row) -> dict[str, str]:
    difference, interval = difference_and_interval(row, 2)
    against = search_name(row["baseline_search"], row["baseline_size"])
    provable = search_kind(row["search"]).provable or search_kind(row["baseline_search"]).provable
    return {
        "Search": search_name(row["search"], row["size"]),
        "Against": against if row["baseline"] == row["setup"] else f"{row['baseline']}, {against}",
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
            reading="The setup's score minus the baseline's, by a paired bootstrap as in sacreBLEU. A verdict of "
            "better or worse needs an interval that excludes 0, and p below 0.05; for TER and WER, lower is better. "
            "No p-value is corrected for the number of rows, so among many, a few are low by chance.",
            columns=_COLUMNS,
            against=against_baseline,
            lines_note="Each row is on the lines that both its setup and the baseline have.",
            outside=True,
            table=_printed,
        ),
        Exhibit(
            name="search-comparisons",
            title="Each search against the narrowest beam",
            paper=None,
            reading="Whether searching harder changes the quality by more than chance, by a paired bootstrap on the "
            "lines that both searches have. Where the mode is unproven, the best output found stands in for it. "
            "A setup without beams is held against its draws or its first search.",
            columns=_COLUMNS,
            rows=_within,
            table=_printed,
        ),
    ],
    needs="references, and two or more searches or --baseline SETUP",
)
