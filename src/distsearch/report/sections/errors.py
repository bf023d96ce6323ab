"""Is it the search that errs, or the model?"""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from distsearch.analysis import errors, losses
from distsearch.analysis.measures import Row
from distsearch.analysis.results import Missing
from distsearch.analysis.summary import share
from distsearch.records.kinds import BEAM
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import NOTHING, percent, search_name
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup


def _draw(series: list[Series]) -> Figure:
    # A band from 0% to 100% says nothing, and would hide the others.
    series = [each for each in series if each["unknown"] != each["sentences"]] or series
    figure, (axes,) = plotting.panels()
    sizes = plotting.values_of(series, "beam")
    for each, nudge in plotting.nudged(series, sizes[-1] / sizes[0]):
        x = [nudge * size for size in each["beam"]]
        plotting.error_rates(axes, each, x, faint=len(series) > 3)
    plotting.size_axis(axes, sizes, "Beam size")
    axes.set_ylabel("Search errors")
    axes.set_ylim(0, min(1.02, max(0.1, axes.get_ylim()[1])))
    plotting.percent(axes.yaxis)
    keys = [Patch(color=plotting.GREY, alpha=0.2, linewidth=0, label="unknown, for lack of proof")]
    keys *= any(any(each["unknown"]) for each in series)
    whisker = plotting.line_key("95% interval", marker="|", markersize=7, linestyle="")
    plotting.legend(figure, series, *keys, whisker)
    return figure


def _draw_losses(series: list[Series]) -> Figure:
    figure, axes = plotting.panels(3, height=2.0, share=False)
    sizes = plotting.values_of(series, "beam")
    titles = {"step": "Step of the loss", "margin": "Logprob below the last entry", "at_end": "Lost at the end token"}
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        for each, nudge in plotting.nudged(series, sizes[-1] / sizes[0]):
            x = [nudge * size for size in each["beam"]]
            plotting.line(panel, each, x, column, hollow="unproven")
            panel.vlines(x, each[f"{column}_low"], each[f"{column}_high"], color=each.colour, linewidth=0.6)
        plotting.size_axis(panel, sizes, "Beam size", gap=0.14)
        panel.set_title(title)
        panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    axes[0].yaxis.set_major_locator(MaxNLocator(6, integer=True))
    plotting.share_axis(axes[2])
    plotting.legend(figure, series, *plotting.unproven_keys(series))
    return figure


def _losses_by_beam(setup: ReportedSetup) -> Iterator[Row]:
    yield from losses.by_beam(setup, setup.losses)
    if (dtype := setup.stored.decoding.dtype) != "float32":
        raise Missing(f"in {dtype}, rounding can place a loss with a small margin at the wrong step")


def _printed(row: Row) -> dict[str, str]:
    def contest(first: str, second: str, total: int) -> str:
        wins, losses = row[f"{first}_over_{second}"], row[f"{second}_over_{first}"]
        return f"{percent(share(wins, total))} / {percent(share(losses, total))}" if total else NOTHING

    return {
        "Search": search_name(BEAM, row["beam"]),
        "Reference / beam": contest("reference", "beam", row["sentences"]),
        "Empty / beam": contest("empty", "beam", row["with_empty"]),
        "Empty / reference": contest("empty", "reference", row["with_empty"]),
        "Sentences": f"{row['sentences']:,}",
    }


SECTION = Section(
    "Search errors",
    [
        Exhibit(
            name="search-errors",
            title="Search errors by beam size",
            paper="Fig. 3",
            reading="A search error means that a likelier output exists than the beam's best. The line counts "
            "certain errors. Where proofs are lacking, its point is hollow, and the rate on these sentences lies in "
            "the band, which a larger --budget narrows. The whiskers outside the band add a 95% interval, which more "
            "sentences narrow. A setup of which nothing is known is left out beside others.",
            columns="beam sentences errors unknown low high sem interval_low interval_high",
            rows=errors.search_errors,
            draw=_draw,
        ),
        Exhibit(
            name="beam-losses",
            title="Where the beam lost the mode",
            paper=None,
            reading="For each certain search error: the token of the mode that the beam did not keep, and how far "
            "the mode then lay below the beam's last entry. In the first two panels, points are medians and whiskers "
            "span the middle half. The third is the share of errors at the mode's last token. N counts errors. "
            "The larger the margin, the less a slightly wider beam would help. Where the "
            "mode is unproven, the best output found stands in for it.",
            columns="beam errors sentences unproven step step_low step_high margin margin_low margin_high at_first "
            "at_end",
            rows=_losses_by_beam,
            draw=_draw_losses,
        ),
        Exhibit(
            name="beam-losses-by-line",
            title="Each search error",
            paper=None,
            reading="The step, token and margin of every certain search error are under Sentences, and in this file.",
            columns="line beam proven step token margin length at_end",
            rows=lambda setup: losses.each_loss(setup, setup.losses),
        ),
        Exhibit(
            name="model-errors",
            title="Search errors against model errors",
            paper=None,
            reading="Each cell gives how often the first outscores the second, then the reverse; the rest are ties. A "
            "reference above the beam's output is something that better search could mend. The beam's output or the "
            "empty output above every reference is the model's own preference, which no search can change.",
            columns=" ".join(["beam sentences with_empty", *errors.CONTESTS]),
            rows=errors.model_errors,
            table=_printed,
        ),
    ],
)
