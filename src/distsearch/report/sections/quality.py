"""Does a better search give better output?"""

from collections.abc import Iterator

from matplotlib.figure import Figure

from distsearch.analysis.measures import Row
from distsearch.analysis.quality import BEAM_1, metric_title
from distsearch.analysis.results import Missing
from distsearch.records.kinds import BEAM, EXACT, search_kind
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import fixed, is_fraction, percent, score_and_interval, search_name
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup

_COLUMNS = (
    "search size metric score low high sentences unproven length_ratio empty change change_low change_high "
    "precision recall copies"
)


def _printed(row: Row) -> dict[str, str]:
    score, interval = score_and_interval(row, 2)
    edits = {} if row["precision"] is None else {"Precision": fixed(row["precision"]), "Recall": fixed(row["recall"])}
    return {
        "Search": search_name(row["search"], row["size"]),
        "Metric": metric_title(row["metric"]),
        "Score": score,
        "95% interval": interval,
        **edits,
        "Length ratio": fixed(row["length_ratio"]),
        "Empty": percent(row["empty"]),
        "Sentences": f"{row['sentences']:,}",
        "Unproven": f"{row['unproven']:,}" if search_kind(row["search"]).provable else "",
        "Copies": percent(row["copies"]),
        "Oracle": fixed(row["oracle"], 2 + 2 * is_fraction(row)),
    }


def _every_metric(setup: ReportedSetup) -> Iterator[Row]:
    for quality in setup.qualities:
        scores = setup.oracles[quality.name].scores
        yield from (row | {"oracle": scores.get((row["search"], row["size"]))} for row in quality.rows)
    lacks = [str(verdict) for verdict in setup.verdicts.values() if isinstance(verdict, Missing)]
    if lacks := lacks + [oracle.lacking for oracle in setup.oracles.values() if oracle.lacking]:
        raise Missing("; ".join(dict.fromkeys(lacks)))


def _beams_then_mode(setup: ReportedSetup) -> Iterator[Row]:
    rows = setup.quality.rows
    setup.require(BEAM, [1])
    if (rows[0]["search"], rows[0]["size"]) != BEAM_1:
        raise Missing(f"{setup.quality.metric} has no scores for beam 1")
    yield from (row for row in rows if row["search"] == BEAM)
    yield from [row for row in rows if row["search"] == EXACT][:1]
    if rows[0]["score"] <= 0:
        remedy = "try more lines or another --metric"
        raise Missing(f"beam 1 scores 0 or less, so a relative change is undefined; {remedy}")
    setup.require(EXACT)


def _draw(series: list[Series]) -> Figure:
    figure, axes = plotting.panels(3, height=2.1, share=False)
    titles = {
        "change": f"{plotting.metric_label(series)} relative to beam 1",
        "length_ratio": "Length ratio to the reference",
        "empty": "Empty outputs",
    }
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        plotting.beams_then_mode(panel, series, column, gap=0.14, whiskers=column == "change")
        panel.set_title(title)
    axes[0].axhline(0, color=plotting.GREY, linewidth=0.5)
    axes[1].set_ylim(0, max(1.05, axes[1].get_ylim()[1]))
    axes[2].set_ylim(0, max(0.1, axes[2].get_ylim()[1]))
    plotting.percent(axes[0].yaxis)
    plotting.percent(axes[2].yaxis)
    plotting.legend(figure, series, *plotting.unproven_keys(series))
    return figure


SECTION = Section(
    "Quality",
    [
        Exhibit(
            name="quality-by-beam",
            title="Quality by beam size, out to exact search",
            paper="Fig. 2",
            reading="If the left curve worsens as search improves, the model's likeliest outputs are not its best, "
            "and the other two panels show whether short or empty outputs are the cause. Whiskers are 95% intervals "
            "of the paired test against beam 1; the findings test against the main beam. Where the mode is unproven, "
            "the best output found stands in for it.",
            columns=_COLUMNS,
            rows=_beams_then_mode,
            per_metric=True,
            draw=_draw,
        ),
        Exhibit(
            name="quality",
            title="Quality of each search's best output",
            paper="Tables 3, 4",
            reading="Scores are percentages, with intervals from 1,000 bootstrap resamples of the sentences. An "
            "outside metric keeps its own scale. Skipped and failed lines are scored as empty outputs. For draws, the "
            "score is a mean over the draws. The length ratio is the output's words over the references'. "
            "Unproven counts the sentences where the best output found stands in for "
            "the mode. The oracle takes from each list the entry with the best sentence score: "
            "far better than the score, it means that the list holds good outputs which the model ranks too low.",
            columns=f"{_COLUMNS} oracle",
            rows=_every_metric,
            outside=True,
            table=_printed,
            labels=3,
        ),
    ],
)
