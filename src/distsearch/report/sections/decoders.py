"""How do draws and MBR compare with the beams and exact search?"""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from distsearch.analysis import decoders
from distsearch.analysis.measures import Row
from distsearch.analysis.quality import Quality, metric_title
from distsearch.analysis.results import Missing
from distsearch.records.kinds import DRAWS, EXACT, MBR
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Rows, Section
from distsearch.report.formats import NOTHING, fixed, score_and_interval, search_name
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup

_COLUMNS = "search size sentences unproven metric score low high length_ratio length length_sem logprob logprob_sem"


def _rows_of(setups: Sequence[ReportedSetup], every_metric: bool = False) -> Rows:
    """If any setup has draws, the others stand beside it."""
    any_draws = any(setup.sizes(DRAWS) or setup.sizes(MBR) for setup in setups)

    def rows(setup: ReportedSetup) -> Iterator[Row]:
        verdicts = list(setup.verdicts.values())[: None if every_metric else 1] if any_draws else []
        qualities: list[Quality | None] = [each for each in verdicts if isinstance(each, Quality)]
        for quality in qualities or [None] * any_draws:
            yield from decoders.side_by_side(setup, quality)
        if lacks := [str(each) for each in verdicts if isinstance(each, Missing)]:
            raise Missing(f"no quality: {'; '.join(dict.fromkeys(lacks))}")

    return rows


def _name(row: Row) -> str:
    return search_name(row["search"], row["size"])


def _printed(row: Row) -> dict[str, str]:
    score, interval = score_and_interval(row, 2) if "score" in row else (NOTHING, NOTHING)
    return {
        "Search": _name(row),
        "Metric": metric_title(row.get("metric", NOTHING)),
        "Score": score,
        "95% interval": interval,
        "Length ratio": fixed(row.get("length_ratio")),
        "Length in tokens": fixed(row["length"], 1),
        "Logprob": fixed(row["logprob"]),
        "Sentences": f"{row['sentences']:,}",
        "Unproven": f"{row['unproven']:,}" if row["search"] == EXACT else "",
    }


def _points(axes: Axes, series: Series, y: Sequence[float], column: str) -> None:
    values = series[column]
    if column == "score":
        axes.hlines(y, series["low"], series["high"], color=series.colour, linewidth=0.6)
    else:
        axes.errorbar(values, y, xerr=series[f"{column}_sem"], color=series.colour, linestyle="", elinewidth=0.6)
    faces = ["white" if count else series.colour for count in series["unproven"]]
    axes.scatter(values, y, marker=series.marker, c=faces, edgecolors=series.colour, linewidths=0.8, zorder=3)


def _draw(series: list[Series]) -> Figure:
    rows = [row for each in series for row in each.rows]
    rows.sort(key=lambda row: (decoders.ORDER.index(row["search"]), row["size"]))
    names = list(dict.fromkeys(map(_name, rows)))
    titles = {"length": "Length in tokens", "logprob": "Logprob"}
    if scored := [row for row in rows if "score" in row]:
        titles = {"score": plotting.metric_label([Series("", 0, scored)])} | titles
    row_height = min(0.6, 0.16 + 0.05 * len(series))
    figure, axes = plotting.panels(len(titles), height=0.6 + row_height * len(names))
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        for place, each in enumerate(series):
            nudge = min(0.2, 0.55 / len(series)) * (place - (len(series) - 1) / 2)
            _points(panel, each, [names.index(_name(row)) + nudge for row in each.rows], column)
        panel.set_title(title)
        panel.xaxis.set_major_locator(MaxNLocator(5))
        panel.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    plotting.legend(figure, series, *plotting.unproven_keys(series))
    return figure


SECTION = Section(
    "Draws and MBR",
    [
        Exhibit(
            name="decoders-plot",
            title="Beams, exact search, MBR and draws",
            paper=None,
            reading="If the output with the highest logprob is not the best, the model's likeliest output is the wrong "
            "one to ask for. MBR takes the draw that is closest in chrF to all draws, so chrF favours it. Draws count "
            "by their mean. Whiskers are 95% bootstrap intervals for quality, and standard errors for the rest. They "
            "are not paired: "
            "the section on comparisons tests the differences.",
            columns=_COLUMNS,
            compare=_rows_of,
            per_metric=True,
            draw=_draw,
        ),
        Exhibit(
            name="decoders",
            title="Quality, length and logprob of each search",
            paper=None,
            reading="Each setup's rows are on the lines where all its searches have an output. For draws, each number "
            "is a mean over the draws, not that of the likeliest. A logprob is the model's own, whatever the "
            "temperature or length penalty. Where the mode is unproven, the best output found stands in for it.",
            columns=_COLUMNS,
            compare=lambda setups: _rows_of(setups, every_metric=True),
            table=_printed,
            labels=3,
        ),
    ],
    needs="--draws, and --mbr for MBR",
)
