"""Is it the search that errs, or the model?"""

from matplotlib.figure import Figure

from distsearch.analysis import errors
from distsearch.analysis.measures import Row
from distsearch.analysis.summary import share
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.formats import NOTHING, percent
from distsearch.report.plotting import Series


def _draw(series: list[Series]) -> Figure:
    # A band from 0% to 100% says nothing, and would hide the others.
    series = [each for each in series if each["unknown"] != each["sentences"]] or series
    figure, (axes,) = plotting.panels()
    for each in series:
        plotting.line(axes, each, each["beam"], "low")
        if any(each["unknown"]):
            axes.fill_between(each["beam"], each["low"], each["high"], color=each.colour, alpha=0.14, linewidth=0)
            axes.plot(each["beam"], each["high"], "_--", color=each.colour, linewidth=0.7)
    plotting.size_axis(axes, plotting.values_of(series, "beam"), "Beam size")
    axes.set_ylabel("Search errors")
    axes.set_ylim(0, min(1.02, max(0.1, axes.get_ylim()[1])))
    plotting.percent(axes.yaxis)
    key = plotting.line_key("with unknown", linestyle="--", linewidth=0.7)
    plotting.legend(figure, series, *[key] * any(any(each["unknown"]) for each in series))
    return figure


def _printed(row: Row) -> dict[str, str]:
    def contest(first: str, second: str, total: int) -> str:
        wins, losses = row[f"{first}_over_{second}"], row[f"{second}_over_{first}"]
        return f"{percent(share(wins, total))} / {percent(share(losses, total))}" if total else NOTHING

    return {
        "Beam": f"{row['beam']:,}",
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
            reading="A search error means that a likelier output exists than the beam's best. The solid line counts "
            "certain errors, with their standard error. Where proofs are lacking, the true rate lies in the band.",
            columns="beam sentences errors unknown low high sem",
            rows=errors.search_errors,
            draw=_draw,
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
