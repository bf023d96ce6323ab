"""The look that all figures share. Sizes are those of a two-column paper, in inches."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from distsearch.analysis.measures import Row
from distsearch.analysis.quality import metric_title
from distsearch.records.kinds import BEAM, EXACT
from distsearch.report.formats import search_name

COLUMN, PAGE = 3.3, 6.8
# The first six are Okabe and Ito's, which the colour-blind can tell apart.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444", "#882255", "#999933", "#332288"),
    *("#E6194B", "#7FD13B", "#8C564B", "#9440ED", "#00CFC1", "#A0A0A0", "#FF9D9A", "#145A32", "#F032E6", "#D9CC00"),
)
MARKERS = "osD^vPX<>"
CROWD = 6  # with more series than this, a figure takes the width of the page and drops some detail
GREY = "#555555"
HATCH = "//////"
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "hatch.linewidth": 0.5,
    "text.parse_math": False,  # a setup's name is text
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "distsearch",
}


@dataclass(frozen=True)
class Series:
    """One setup's rows. Its number gives it the same colour and marker in every figure."""

    name: str
    number: int
    rows: list[Row]

    def __getitem__(self, column: str) -> list[Any]:
        return [math.nan if row.get(column) is None else row[column] for row in self.rows]

    def where(self, **wanted: Any) -> Self:
        return replace(self, rows=[row for row in self.rows if wanted.items() <= row.items()])

    @property
    def label(self) -> str:
        """The name, with the number of sentences behind each point."""
        return f"{self.name} (N = {_span(min(self['sentences']), max(self['sentences']))})"

    @property
    def colour(self) -> str:
        return COLOURS[self.number % len(COLOURS)]

    @property
    def marker(self) -> str:
        return MARKERS[self.number % len(MARKERS)]


def _span(low: int, high: int) -> str:
    return f"{low:,}–{high:,}" if high > low else f"{low:,}"


def panels(count: int = 1, across: int = 4, height: float = 2.2, share: bool = True) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure(figsize=(COLUMN if count == 1 else PAGE, height * down), layout="constrained")
    axes: list[Axes] = []
    for number in range(count):
        axes.append(figure.add_subplot(down, across, number + 1, sharey=axes[0] if axes and share else None))
        if share and number % across:
            axes[-1].tick_params(labelleft=False)
    return figure, axes


def grid(down: int, across: int, height: float = 1.9) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure(figsize=(COLUMN if across == 1 else PAGE, height * down), layout="constrained")
    return figure, [list(row) for row in figure.subplots(down, across, squeeze=False)]


def values_of(series: Iterable[Series], column: str) -> list[Any]:
    return sorted({row[column] for each in series for row in each.rows})


def in_order(series: Iterable[Series], column: str) -> list[Any]:
    """A column's values in the order of the job."""
    return list(dict.fromkeys(row[column] for each in series for row in each.rows))


def regroup(series: Sequence[Series], column: str) -> list[Series]:
    """One series for each of a column's values, in place of one for each setup."""
    rows = [row for each in series for row in each.rows]
    return [Series(name, number, rows).where(**{column: name}) for number, name in enumerate(in_order(series, column))]


def metric_label(series: Iterable[Series]) -> str:
    return " / ".join(metric_title(metric) for metric in in_order(series, "metric"))


def percent(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 6) + 0:g}%".replace("-", "−")))


def share_axis(axes: Axes) -> None:
    """Percentages from 0. There may be room above 100% for a bar's count, but no tick."""
    top = min(1.15, max(0.1, axes.get_ylim()[1]))
    axes.set_yticks([tick for tick in MaxNLocator(6, steps=[1, 2, 5]).tick_values(0, top) if 0 <= tick <= 1.001])
    axes.set_ylim(0, top)
    percent(axes.yaxis)


def from_zero(axes: Axes, series: Iterable[Series]) -> None:
    """An axis of scores starts at 0, unless an outside metric goes below it."""
    if not any(low < 0 for each in series for low in each["low"]):
        axes.set_ylim(bottom=0)


def span_at_least(axes: Axes, span: float) -> None:
    """Widens the axis so that a tiny difference does not look large, without taking a positive axis below 0."""
    low, high = axes.get_ylim()
    if high - low < span:
        bottom = max(min(0, low), (low + high - span) / 2)
        axes.set_ylim(bottom, bottom + span)


def compact_numbers(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
    axis.set_minor_locator(NullLocator())


def compact(value: float) -> str:
    return f"{value / 1e6:.3g}M" if value >= 1e6 else f"{value / 1e3:.3g}k" if value >= 1e3 else f"{value:g}"


def size_axis(axes: Axes, sizes: Sequence[int], label: str, gap: float = 0.08) -> None:
    """A log axis with a tick at each size, as far as their labels have room."""
    axes.set_xscale("log")
    if len(sizes) == 1:  # or else the nudges between series would span the whole axis
        axes.update_datalim([(sizes[0] / 1.5, 1), (sizes[0] * 1.5, 1)], updatey=False)
        axes.autoscale(axis="x")
    ticks, span = {sizes[0], sizes[-1]}, math.log(sizes[-1] / sizes[0])
    for size in sorted(sizes, key=lambda size: str(size).rstrip("0") != "1"):  # powers of ten first
        if all(abs(math.log(tick / size)) >= gap * span for tick in ticks):
            ticks.add(size)
    axes.set_xticks(sorted(ticks))
    compact_numbers(axes.xaxis)
    axes.set_xlabel(label)


def line(axes: Axes, series: Series, x: Sequence[float], y: str, hollow: str | None = None, **style: Any) -> None:
    """Points with their standard errors. A point is hollow where its `hollow` column is above 0."""
    errors = series["sem"] if any(row.get("sem") is not None for row in series.rows) else None
    axes.errorbar(x, series[y], errors, color=series.colour, elinewidth=0.6, capsize=1.5, capthick=0.6, **style)
    faces = ["white" if hollow and row[hollow] else series.colour for row in series.rows]
    axes.scatter(
        x, series[y], marker=series.marker, c=faces, edgecolors=series.colour, linewidths=0.8, zorder=3, clip_on=False
    )


def nudged(series: Sequence[Series], span: float) -> Iterator[tuple[Series, float]]:
    """Each series with a factor for its places on a log axis that spans this ratio, so that whiskers stand apart."""
    step = min(0.015, 0.1 / len(series))
    for place, each in enumerate(series):
        yield each, max(span, 2) ** (step * (place - (len(series) - 1) / 2))


def beams_then_mode(axes: Axes, series: Sequence[Series], column: str, gap: float, whiskers: bool = False) -> None:
    """A curve over beam sizes for each series, with a dotted last leg to its exact search."""
    sizes = values_of((each.where(search=BEAM) for each in series), "size") or [1]
    mode = sizes[-1] * max(3, sizes[-1] ** 0.5)  # a place of its own, right of the widest beam
    size_axis(axes, sizes, "Beam size", gap)
    if exact := values_of((each.where(search=EXACT) for each in series), "size"):
        ticks, name = axes.get_xticks(), "\n".join(search_name(EXACT, size) for size in exact)
        axes.set_xticks([*ticks, mode], [*map(compact, ticks), name])
    for each, nudge in nudged(series, mode):
        x = [nudge * (row["size"] if row["search"] == BEAM else mode) for row in each.rows]
        beams = max(1, len(each.where(search=BEAM).rows))
        line(axes, replace(each, rows=each.rows[:beams]), x[:beams], column)
        line(axes, replace(each, rows=each.rows[beams - 1 :]), x[beams - 1 :], column, "unproven", linestyle=":")
        if whiskers:
            axes.vlines(x, each[f"{column}_low"], each[f"{column}_high"], color=each.colour, linewidth=0.6)


def error_rates(axes: Axes, series: Series, x: Sequence[float], prefix: str = "", faint: bool = False) -> None:
    """A line for certain errors, a band up to the possible ones, and outside those the 95% interval."""
    low, high, lowest, highest = (series[prefix + name] for name in ("low", "high", "interval_low", "interval_high"))
    open_rates = [top > bottom for bottom, top in zip(low, high, strict=True)]
    rows = [row | {"sem": None, "open": is_open} for row, is_open in zip(series.rows, open_rates, strict=True)]
    line(axes, replace(series, rows=rows), x, f"{prefix}low", hollow="open")
    if any(open_rates):
        if not faint:  # many bands would cover each other
            axes.fill_between(x, low, high, color=series.colour, alpha=0.14, linewidth=0)
        axes.vlines(x, low, high, color=series.colour, alpha=0.25, linewidth=2.5)
    for start, end in ((low, lowest), (high, highest)):
        axes.vlines(x, start, end, color=series.colour, linewidth=0.6)
        axes.plot(x, end, "_", color=series.colour, markersize=3, markeredgewidth=0.6, clip_on=False)


def bars(
    axes: Axes,
    series: Sequence[Series],
    column: str,
    groups: Sequence[Any],
    heights: Callable[[Row], tuple[float, float, float]],
    counts: bool = True,
) -> None:
    """`heights` gives a row's solid top, its estimate and its hatched top. Counts stand above the bars."""
    width = 0.8 / len(series)
    whisker: dict[str, Any] = {"elinewidth": 0.6, "capsize": 1.2, "capthick": 0.6}
    if len(series) > CROWD:
        whisker = {"elinewidth": 0.3}
    counted: defaultdict[float, list[tuple[float, int]]] = defaultdict(list)
    for place, each in enumerate(series):
        for row in each.rows:
            x = groups.index(row[column]) - 0.4 + width * (place + 0.5)
            solid, estimate, hatched = heights(row)
            if hatched > solid:
                axes.bar(x, hatched, width * 0.9, facecolor="white", edgecolor=each.colour, hatch=HATCH, linewidth=0.4)
            axes.bar(x, solid, width * 0.9, color=each.colour, edgecolor=each.colour, linewidth=0.4)
            if row["sem"]:
                axes.errorbar(x, estimate, row["sem"], color="#222222", **whisker)
            place_of_count = x if len(series) <= CROWD else groups.index(row[column])  # in a crowd, one for the group
            counted[place_of_count].append((max(hatched, estimate + (row["sem"] or 0)), row["sentences"]))
    for x, found in counted.items() if counts else ():
        tops, sentences = zip(*found, strict=True)
        text = _span(min(sentences), max(sentences))
        turn = 90 if len(series) <= CROWD and len(series) * len(text) > 6 else 0
        look: dict[str, Any] = {"ha": "center", "va": "bottom", "size": 5.5, "color": GREY, "rotation": turn}
        axes.annotate(text, (x, max(tops)), (0, 1.5), textcoords="offset points", **look)
    axes.set_xticks(range(len(groups)), [str(group).replace("-", "–") for group in groups])
    axes.set_xlim(-0.6, len(groups) - 0.4)
    axes.tick_params(axis="x", length=0)
    axes.margins(y=0.12)


def hatched_key(label: str) -> Artist:
    return Patch(facecolor="white", edgecolor=GREY, hatch=HATCH, linewidth=0.4, label=label)


def line_key(label: str, **style: Any) -> Artist:
    return Line2D([], [], color=style.pop("color", GREY), label=label, **style)


def hollow_key(label: str) -> Artist:
    return line_key(label, marker="o", markerfacecolor="white", linestyle="")


def unproven_keys(series: Sequence[Series]) -> list[Artist]:
    """The key for hollow points, if any point rests on an unproven mode."""
    return [hollow_key("some modes unproven")] if any(any(each["unproven"]) for each in series) else []


def legend(figure: Figure, series: Sequence[Series], *keys: Artist, as_bars: bool = False, counts: bool = True) -> None:
    handles: list[Artist] = []
    for each in series:
        look: dict[str, Any] = {"color": each.colour, "label": each.label if counts else each.name}
        handles.append(Patch(**look) if as_bars else Line2D([], [], marker=each.marker, **look))
    show_legend(figure, [*handles, *keys])


def footnote(figure: Figure, notes: Sequence[str]) -> None:
    if lines := [text for note in notes for text in textwrap.wrap(note, int(figure.get_figwidth() * 20))]:
        figure.set_figheight(figure.get_figheight() + 0.11 * len(lines))
        figure.supxlabel("\n".join(lines), size=6, color=GREY)


def show_legend(figure: Figure, handles: Sequence[Artist]) -> None:
    labels = [str(handle.get_label()) for handle in handles]
    if len(handles) > CROWD + 2:  # so many series need the width of the page
        figure.set_size_inches(
            PAGE, max(2.8, figure.get_figheight()) if len(figure.axes) == 1 else figure.get_figheight()
        )
    most = max(1, int(figure.get_figwidth() / (0.35 + 0.056 * max(map(len, labels)))))
    for across in range(min(most, len(handles)), 0, -1):  # that was a guess, and wide letters need fewer columns
        shown = figure.legend(
            handles, labels, loc="outside upper center", ncols=across, handlelength=1.6, columnspacing=1.2
        )
        if across == 1 or shown.get_window_extent().width <= figure.bbox.width:
            break
        shown.remove()
    figure.set_figheight(figure.get_figheight() + 0.15 * math.ceil(len(handles) / across))
