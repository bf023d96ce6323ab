"""How likely is the model to satisfy a constraint?"""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from distsearch.analysis import probability
from distsearch.analysis.measures import Row
from distsearch.analysis.rough import outer_range
from distsearch.report import plotting
from distsearch.report.exhibit import Exhibit, Section
from distsearch.report.plotting import Series
from distsearch.report.setup import ReportedSetup


def _printed(row: Row) -> dict[str, str]:
    return {
        "Mean probability": outer_range(row["mass"], row["mass_bound"]),
        "Widest gap": f"{row['widest_gap']:.3g}",
        "Mean states": f"{row['mean_states']:,.0f}",
        "Sentences": f"{row['sentences']:,}",
        "Unproven": f"{row['unproven']:,}",
    }


def _by_line(setup: ReportedSetup) -> Iterator[Row]:
    entries = {entry["line"]: entry for entry in setup.entries}
    for row in probability.by_line(setup):
        likeliest = entries[row["line"]]["probable"][:1]
        yield row | (dict(zip(("text", "text_mass"), likeliest[0], strict=True)) if likeliest else {})


def _draw(series: list[Series]) -> Figure:
    figure, (axes,) = plotting.panels()
    for each in series:
        edges = [0, *(row["last_rank"] / row["sentences"] for row in each.rows)]
        axes.stairs(each["mass_bound"], edges, baseline=each["mass"], fill=True, color=each.colour, alpha=0.2, lw=0)
        axes.stairs(each["mass"], edges, baseline=None, color=each.colour, linewidth=1.2, clip_on=False)
    axes.set(xlabel="Sentences, by falling lower bound", ylabel="Probability", xlim=(0, 1))
    axes.set_ylim(0, min(1, axes.get_ylim()[1]))
    plotting.percent(axes.xaxis)
    keys = [plotting.line_key(each.label, color=each.colour) for each in series]
    plotting.show_legend(figure, [*keys, Patch(color=plotting.GREY, alpha=0.2, lw=0, label="up to the upper bound")])
    return figure


SECTION = Section(
    "Probability bounds",
    [
        Exhibit(
            name="probability-bounds",
            title="Each sentence's probability",
            paper=None,
            reading="The chance that the model's output lies in the search space: under a constraint, that it is a "
            "match. The truth lies from the line up to the top of the band, which a larger budget narrows. The "
            "sentence browser has each sentence's bounds and likeliest texts.",
            columns="first_rank last_rank sentences mass mass_bound",
            rows=probability.ranked,
            draw=_draw,
        ),
        Exhibit(
            name="probability",
            title="Mean probability",
            paper=None,
            reading="The true mean over these sentences lies within the range, which is rounded outward. An unproven "
            "sentence's budget did not bring its bounds within the tolerance, or did not settle its likeliest text. "
            "The bounds hold all the same.",
            columns="sentences mass mass_bound unproven widest_gap mean_states",
            rows=probability.summary,
            table=_printed,
            labels=1,
        ),
        Exhibit(
            name="probability-by-line",
            title="Every line's bounds",
            paper=None,
            reading="A row for each line, with its bounds and the likeliest text that was found.",
            columns="line mass mass_bound proven states text text_mass",
            rows=_by_line,
        ),
    ],
    needs="--probability",
)
