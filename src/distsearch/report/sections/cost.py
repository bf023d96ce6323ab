"""How hard is exact search?"""

import textwrap
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distsearch.analysis import cost
from distsearch.analysis.measures import Row
from distsearch.analysis.rough import rough, with_range
from distsearch.records.kinds import EXACT
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import search_name
from distsearch.report.plotting import Series

_SOLVED = "size states sentences solved censored share"
_CUT_OFF = "budget ran out"


def _curve(axes: Axes, series: Series, colour: Any) -> None:
    axes.step(series["states"], series["share"], where="post", color=colour)
    if series.rows[-1]["censored"]:
        axes.plot(series["states"][-1], series["share"][-1], "o", color=colour, markerfacecolor="white", clip_on=False)
    axes.set_xscale("log")
    axes.set_ylim(0, 1.02)
    axes.set_xlabel("States (floor)")
    plotting.compact_numbers(axes.xaxis)
    plotting.percent(axes.yaxis)


def _draw_modes(series: list[Series]) -> Figure:
    figure, (axes,) = plotting.panels()
    for each in series:
        _curve(axes, each, each.colour)
    axes.set_ylabel("Modes proven")
    cut_off = any(any(each["censored"]) for each in series)
    plotting.legend(figure, series, *[plotting.hollow_key(_CUT_OFF)] * cut_off, as_bars=True)
    return figure


def _draw_lists(series: list[Series]) -> Figure:
    figure, axes = plotting.panels(len(series), across=3)
    sizes = plotting.values_of(series, "size")
    colours = {size: colormaps["viridis"](0.78 * place / max(1, len(sizes) - 1)) for place, size in enumerate(sizes)}
    for panel, each in zip(axes, series, strict=True):
        for size in plotting.values_of([each], "size"):
            _curve(panel, each.where(size=size), colours[size])
        panel.set_title(textwrap.fill(each.label, 32))
        panel.set_xlim(0.8, 1.3 * plotting.values_of(series, "states")[-1])
    for panel in axes[::3]:
        panel.set_ylabel("Lists proven")
    keys = [plotting.line_key(search_name(EXACT, size), color=colours[size]) for size in sizes]
    plotting.show_legend(figure, keys + [plotting.hollow_key(_CUT_OFF)] * any(any(each["censored"]) for each in series))
    return figure


def _draw_unproven(series: list[Series]) -> Figure:
    figure, (axes,) = plotting.panels()
    plotting.bars(axes, series, "size", plotting.values_of(series, "size"), lambda row: (row["share"],) * 3)
    axes.set_xlabel("Size of the exact list")
    axes.set_ylabel("Lists unproven")
    plotting.share_axis(axes)
    plotting.legend(figure, series, as_bars=True, counts=False)
    return figure


def _print_larger_budget(row: Row) -> dict[str, str]:
    return {
        "Search": search_name(row["search"], row["size"]),
        "Unproven": f"{row['sentences']:,}",
        "Budget": f"{row['budget']:,}",
        "Would prove (estimate)": with_range("{:,}".format, row["proven"], row["proven_low"], row["proven_high"]),
        "Further states (estimate)": with_range(rough, row["states"], row["states_low"], row["states_high"]),
    }


SECTION = Section(
    "Cost of exact search",
    [
        Exhibit(
            name="modes-solved",
            title="Modes proven within a number of states",
            paper="Fig. 4",
            reading="The further left a curve rises, the easier the task. States are the floor: the prefixes that any "
            "exact search must expand, a lower bound on the paper's count. A curve that ends in a ring was cut off by "
            "the budget, and the sentences above it are unproven.",
            columns=_SOLVED,
            rows=cost.modes_solved,
            draw=_draw_modes,
        ),
        Exhibit(
            name="unproven",
            title="Exact lists left unproven by the budget",
            paper="Fig. 7",
            reading="The share of sentences whose exact list ran out of budget. These are the hard ones, and a larger "
            "--budget continues only them. Whiskers are standard errors, and the number above a bar counts its "
            "sentences, proven or not.",
            columns="size sentences unproven share sem budget states_per_floor",
            rows=cost.unproven,
            draw=_draw_unproven,
        ),
        Exhibit(
            name="lists-solved",
            title="Exact lists proven within a number of states",
            paper="Fig. 8",
            reading="The share of sentences proven, for each exact list. The distance between two curves is what "
            "the longer list costs.",
            columns=_SOLVED,
            rows=cost.solved,
            draw=_draw_lists,
        ),
        Exhibit(
            name="larger-budget",
            title="What a larger budget would buy: estimates",
            paper=None,
            reading="For the searches that ran out of budget, from each one's floor_estimate. A range takes all those "
            "estimates to be twice too high or too low. None of this is proven, and no other exhibit counts it.",
            columns="search size budget sentences proven proven_low proven_high states states_low states_high",
            rows=cost.larger_budget,
            table=_print_larger_budget,
        ),
    ],
)
